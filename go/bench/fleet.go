package main

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"text/template"
	"time"

	"sigs.k8s.io/yaml"
)

const (
	operation          = "gardener.cloud/operation"
	timestamp          = "gardener.cloud/timestamp"
	clustersPerProject = 10
)

//go:embed *.yaml
var templateFiles embed.FS

var shootTemplates = map[string]*template.Template{
	"openstack": must(template.ParseFS(templateFiles, "shoot.yaml", "openstack.yaml")),
	"aws":       must(template.ParseFS(templateFiles, "shoot.yaml", "aws.yaml")),
}

type fields = map[string]any

// shoot is one cluster. Its fields fill the template.
type shoot struct {
	Number, Rolls           int
	Provider, Name, Project string
	// A zone's name is ZonePrefix and a letter.
	Region, ZonePrefix string
	// Keystone is for OpenStack. The other two are for AWS, where the Infrastructure lists its zones.
	Keystone  string
	AccessKey accessKey
	Zones     []string
	hasWorker bool
}

type manifests struct{ Namespace, Credentials, UserData, MCM, Infrastructure, Worker, Cluster fields }

// fleet is all clusters of the seed.
type fleet struct {
	*lab
	sandboxes []*process
	// The next cluster goes into the newest OpenStack, or the newest AWS account.
	keystone  *keystone
	accessKey accessKey
	// built have their Infrastructure. Others serve a scenario for a while.
	built        []*shoot
	count        int
	clusterBytes int
	// asked counts the patches with which the benchmark has asked for passes.
	asked int
}

func (s *shoot) manifests() (all manifests) {
	var text bytes.Buffer
	check(shootTemplates[s.Provider].Execute(&text, s))
	check(yaml.Unmarshal(text.Bytes(), &all))
	return all
}

func (s *shoot) in(api, plural string) string { return api + "/namespaces/" + s.Name + "/" + plural }
func (s *shoot) infrastructure() string       { return s.in(extensions, "infrastructures/bench") }
func (s *shoot) worker() string               { return s.in(extensions, "workers/bench") }

// name makes up more clusters, and finds room for them in the cloud.
func (f *fleet) name(count int) (shoots []*shoot) {
	for range count {
		project := fmt.Sprint("p", f.count/clustersPerProject)
		name := fmt.Sprintf("shoot--%s--c%d", project, f.count)
		shoots = append(shoots, &shoot{Number: f.count, Provider: f.provider.name, Name: name, Project: project})
		f.count++
	}
	f.provider.place(f, shoots)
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
		shoots := f.name(missing)
		f.build(shoots)
		f.built = append(f.built, shoots...)
	}
	return f.built[:count]
}

// build has Trowel create their Infrastructures.
func (f *fleet) build(shoots []*shoot) {
	defer f.enter(trowel).stop()
	f.seed.await(infrastructures, len(shoots), patience, succeeded, func(func()) {
		each(shoots, func(s *shoot) { f.seed.create(s.in(extensions, "infrastructures"), f.prepare(s)) })
	})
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
	return fields{"metadata": fields{"annotations": fields{operation: what, timestamp: time.Now().UTC()}}}
}
