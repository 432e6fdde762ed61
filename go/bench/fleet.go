package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"text/template"
	"time"

	"sigs.k8s.io/yaml"
)

const (
	operation          = "gardener.cloud/operation"
	clustersPerProject = 10
	// So that a simulator holds as much on a large seed as on a small one, and its own cost does not grow.
	clustersPerCloud = 250
)

//go:embed shoot.yaml
var shootYAML string

var shootTemplate = template.Must(template.New("shoot").Parse(shootYAML))

type fields = map[string]any

// shoot is one cluster. Its fields fill the template.
type shoot struct {
	Number, Rolls           int
	Name, Project, Keystone string
	hasWorker               bool
}

type manifests struct{ Namespace, Credentials, UserData, MCM, Infrastructure, Worker, Cluster fields }

// fleet is all clusters of the seed.
type fleet struct {
	*lab
	clouds []*cloud
	// built have their Infrastructure. Others serve a scenario for a while.
	built        []*shoot
	count        int
	clusterBytes int
	// asked counts the requests to the API server that asking for passes has taken.
	asked int
}

func (s *shoot) manifests() (all manifests) {
	var text bytes.Buffer
	check(shootTemplate.Execute(&text, s))
	check(yaml.Unmarshal(text.Bytes(), &all))
	return all
}

func (s *shoot) in(api, plural string) string { return api + "/namespaces/" + s.Name + "/" + plural }
func (s *shoot) infrastructure() string       { return s.in(extensions, "infrastructures/bench") }
func (s *shoot) worker() string               { return s.in(extensions, "workers/bench") }

// name makes up more clusters, and the projects that they need.
func (f *fleet) name(count int) (shoots []*shoot) {
	var projects []func()
	for range count {
		if f.count%clustersPerCloud == 0 {
			f.clouds = append(f.clouds, f.startCloud())
		}
		cloud, project := f.clouds[len(f.clouds)-1], fmt.Sprint("p", f.count/clustersPerProject)
		if f.count%clustersPerProject == 0 {
			projects = append(projects, func() { cloud.addProject(project) })
		}
		name := fmt.Sprintf("shoot--%s--c%d", project, f.count)
		shoots = append(shoots, &shoot{Number: f.count, Name: name, Project: project, Keystone: cloud.keystone})
		f.count++
	}
	each(projects, func(add func()) { add() })
	return shoots
}

// prepare creates what comes before the Infrastructure, and returns that.
func (f *fleet) prepare(s *shoot) (infrastructure fields) {
	all := s.manifests()
	f.seed.create("/api/v1/namespaces", all.Namespace)
	f.seed.create(s.in("/api/v1", "secrets"), all.Credentials)
	if size := len(f.seed.create(extensions+"/clusters", all.Cluster)); s.Number == 0 {
		f.clusterBytes = size
	}
	return all.Infrastructure
}

// first returns that many clusters, after Trowel has built those that are missing.
func (f *fleet) first(count int) []*shoot {
	if missing := count - len(f.built); missing > 0 {
		defer f.enter(trowel).stop()
		shoots := f.name(missing)
		f.seed.await(extensions+"/infrastructures", missing, patience, succeeded, func(func()) {
			each(shoots, func(s *shoot) { f.seed.create(s.in(extensions, "infrastructures"), f.prepare(s)) })
		})
		f.built = append(f.built, shoots...)
	}
	return f.built[:count]
}

// prepareWorker creates what comes between the Infrastructure and the Worker, and returns that.
func (f *fleet) prepareWorker(s *shoot) (worker fields) {
	all := s.manifests()
	if !s.hasWorker {
		f.seed.create(s.in("/api/v1", "secrets"), all.UserData)
		f.seed.create(s.in("/apis/apps/v1", "deployments"), all.MCM)
		s.hasWorker = true
	}
	var infrastructure struct{ Status fields }
	check(json.Unmarshal(f.seed.send(f.seed.Get(), s.infrastructure()), &infrastructure))
	all.Worker["spec"].(fields)["infrastructureProviderStatus"] = infrastructure.Status["providerStatus"]
	return all.Worker
}

// remove takes an object away behind the controllers' backs.
func (s *seed) remove(path string) {
	s.patch(path, fields{"metadata": fields{"finalizers": nil}})
	s.send(s.Delete(), path)
}

func asking(what string) fields {
	return fields{"metadata": fields{"annotations": fields{operation: what, "gardener.cloud/timestamp": time.Now().UTC()}}}
}

// cloudRequests counts those to the services whose names match.
func (f *fleet) cloudRequests(services string) (count float64) {
	for _, cloud := range f.clouds {
		count += cloud.metric(`^trowel_sandbox_requests_total\{service="` + services)
	}
	return count
}
