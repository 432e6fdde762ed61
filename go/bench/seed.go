package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	extensions = "/apis/extensions.gardener.cloud/v1alpha1"
	machines   = "/apis/machine.sapcloud.io/v1alpha1"
)

// seed is the API server, with the benchmark playing gardenlet.
type seed struct {
	*rest.RESTClient
	// forgives lets an object fail and be tried again. The peer fails now and then, and that must not end a long run.
	forgives bool
}

// object is what is read of any kind.
type object struct {
	Metadata struct {
		Name, Namespace, ResourceVersion string
		Generation                       int
		Annotations                      map[string]string
	}
	Spec struct {
		Replicas           int
		Selector, Template json.RawMessage
	}
	Status status
}

type status struct {
	LastOperation                    struct{ State, Description, LastUpdateTime string }
	MachineDeploymentsLastUpdateTime string
	// LastProviderReconciliation is Kubermatic's.
	LastProviderReconciliation string
}

// cluster is a Shoot's namespace, or the name of Kubermatic's Cluster.
func (o object) cluster() string { return cmp.Or(o.Metadata.Namespace, o.Metadata.Name) }

func (o object) isAsked() bool { return o.Metadata.Annotations[operation] != "" }

type event struct {
	Type   string
	Object object
}

func connect(kubeconfig string) *seed {
	config := must(clientcmd.BuildConfigFromFlags("", kubeconfig))
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	config.NegotiatedSerializer = serializer.WithoutConversionCodecFactory{CodecFactory: scheme.Codecs}
	return &seed{RESTClient: must(rest.UnversionedRESTClientFor(config))}
}

func (s *seed) send(request *rest.Request, path string) []byte {
	reply, err := request.RequestURI(path).DoRaw(context.Background())
	if err != nil {
		check(fmt.Errorf("%s: %w: %s", path, err, reply))
	}
	return reply
}

func (s *seed) create(collection string, body any) []byte {
	return s.send(s.Post().SetHeader("Content-Type", "application/json").Body(must(json.Marshal(body))), collection)
}

func (s *seed) patch(path string, merge any) {
	s.send(s.Patch(types.MergePatchType).Body(must(json.Marshal(merge))), path)
}

func (s *seed) list(collection string) (items []object, version string) {
	var list struct {
		Metadata struct{ ResourceVersion string }
		Items    []object
	}
	check(json.Unmarshal(s.send(s.Get(), collection), &list))
	return list.Items, list.Metadata.ResourceVersion
}

// requests counts those that the API server has answered, less its own and the watches.
func (s *seed) requests() float64 {
	metrics := string(s.send(s.Get(), "/metrics"))
	const all = `^apiserver_request_total\{.*`
	return sum(metrics, all+`resource="[a-z]`) - sum(metrics, all+`(resource="leases"|verb="WATCH")`)
}

// writes counts those of all kinds but Leases.
func (s *seed) writes() float64 {
	metrics := string(s.send(s.Get(), "/metrics"))
	const all = `^apiserver_request_total\{.*`
	return sum(metrics, all+`verb="(PATCH|PUT|POST)"`) - sum(metrics, all+`resource="leases".*verb="(PATCH|PUT|POST)"`)
}

// machineWrites counts the writes of machine objects, and of Secrets, since each MachineClass has one.
func (s *seed) machineWrites() float64 {
	return sum(string(s.send(s.Get(), "/metrics")),
		`^apiserver_request_total\{.*resource="(machine[a-z]*|secrets)".*verb="(POST|PUT|PATCH|APPLY|DELETE)`)
}

// watch returns a function that waits for the next event from now on. Once ctx has ended, its result means nothing.
func (s *seed) watch(ctx context.Context, collection string) func() event {
	_, version := s.list(collection + "?limit=1")
	var decoder *json.Decoder
	open := func() {
		stream, err := s.Get().RequestURI(collection + "?watch=true&resourceVersion=" + version).Stream(ctx)
		if ctx.Err() == nil {
			decoder = json.NewDecoder(must(stream, err))
		}
	}
	open()
	return func() (next event) {
		// The API server ends the watch of a reader that is slow, or frozen.
		for ctx.Err() == nil && decoder.Decode(&next) != nil {
			open()
		}
		if next.Type == "ERROR" {
			log.Fatalf("cannot resume the watch of %s", collection)
		}
		version = next.Object.Metadata.ResourceVersion
		return next
	}
}

// await does something, and returns the seconds until each of count clusters has had an event that is wanted.
// do calls start where the time is to begin. At the limit, await gives up and returns that.
func (s *seed) await(collection string, count int, limit time.Duration, wanted func(event) bool, do func(start func())) float64 {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	nextEvent := s.watch(ctx, collection)

	var began, ended time.Time
	var watching sync.WaitGroup
	watching.Go(func() {
		for done := map[string]bool{}; len(done) < count; {
			next := nextEvent()
			if ctx.Err() != nil {
				return
			}
			if last := next.Object.Status.LastOperation; last.State == "Error" {
				log.Printf("%s has failed: %s", next.Object.Metadata.Namespace, last.Description)
				if !s.forgives {
					os.Exit(1)
				}
			}
			if wanted(next) {
				done[next.Object.cluster()] = true
			}
		}
		ended = time.Now()
	})
	do(func() { began = time.Now() })
	defer time.AfterFunc(limit, cancel).Stop()
	watching.Wait()
	if ended.IsZero() && limit >= patience {
		check(fmt.Errorf("gave up watching %s", collection))
	} else if ended.IsZero() {
		return limit.Seconds()
	}
	return ended.Sub(began).Seconds()
}

func succeeded(e event) bool { return e.Object.Status.LastOperation.State == "Succeeded" }

// succeededAgain does not count a success from before the request, nor one whose request is still on the object.
func succeededAgain() func(event) bool {
	atRequest, hasWritten := map[string]status{}, map[string]bool{}
	return func(e event) bool {
		namespace := e.Object.Metadata.Namespace
		if _, isKnown := atRequest[namespace]; !isKnown {
			atRequest[namespace] = e.Object.Status
		}
		hasWritten[namespace] = hasWritten[namespace] || e.Object.Status != atRequest[namespace]
		return hasWritten[namespace] && succeeded(e) && !e.Object.isAsked()
	}
}

func says(text string) func(event) bool {
	return func(e event) bool { return strings.Contains(e.Object.Status.LastOperation.Description, text) }
}

func is(eventType string) func(event) bool {
	return func(e event) bool { return e.Type == eventType }
}

// each does it for several at a time.
func each[T any](all []T, do func(T)) {
	var tasks errgroup.Group
	tasks.SetLimit(8)
	for _, one := range all {
		tasks.Go(func() error { do(one); return nil })
	}
	check(tasks.Wait())
}
