// Package shim does all that gardenlet expects of an Infrastructure and Worker extension, and leaves the
// decisions to the Trowel service. It watches to wake up, reads live to decide, and writes what its policy allows.
//
//	watch ─ trigger ─ queue ─ run ─ gRPC ─ policy ─ write
//
// It caches no Secret, Cluster or Machine, and needs only the rights in examples/rbac.yaml.
package shim

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"trowel.test/go/client"
	"trowel.test/go/internal/budget"
	"trowel.test/go/internal/operation"
	"trowel.test/go/internal/seed"
	"trowel.test/go/trowelv1"
)

const (
	// grace is how long runs get to finish at shutdown. Kubernetes kills a pod after 30 s.
	grace = 20 * time.Second
	// resync replays the cache, and asks nothing of the API server.
	resync = time.Minute
)

// ControllerOptions are the options of the controller for one kind of object.
type ControllerOptions struct {
	Kind client.Actuator
	// Types are the values of spec.type to handle. Empty: all that the service offers.
	Types []string
	// Concurrency is how many are worked on at once. One that waits does not count, nor one whose cloud is slow.
	Concurrency int
}

// Patience holds the retry timings for trouble in reaching the service or the API server.
type Patience = operation.Patience

// Options have no defaults. Those of the command are in cmd/trowel-shim.
type Options struct {
	Controllers []ControllerOptions
	// Classes are the values of spec.class to handle.
	Classes []string
	// IgnoreOperationAnnotation also reconciles at start-up and whenever a spec changes.
	IgnoreOperationAnnotation bool
	Patience                  Patience
	// MemoryBudget is the most resident memory to take, in bytes. Runs beyond it wait their turn. Zero: no limit.
	MemoryBudget int64
	// Election is nil if this is the only shim.
	Election  *Election
	Heartbeat Heartbeat
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// Shim is good for one Run.
type Shim struct {
	config  *rest.Config
	service *client.Client
	options Options
	metrics *metrics
	// budget is nil if there is no limit.
	budget *budget.Budget
}

// New registers the metrics, and makes no request.
func New(config *rest.Config, service *client.Client, options Options) *Shim {
	s := &Shim{config: config, service: service, options: options, metrics: newMetrics(options.Metrics, service)}
	if options.MemoryBudget > 0 {
		s.budget = budget.New(options.MemoryBudget)
	}
	return s
}

// Run works until the context ends. If it returns an error, another shim may be leading: exit at once.
func (s *Shim) Run(ctx context.Context) error {
	allOptions := s.controllerOptions(ctx)
	if ctx.Err() != nil {
		return nil
	}
	leases, err := coordinationv1.NewForConfig(s.config)
	if err != nil {
		return err
	}
	runs, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	work := func(ctx context.Context) error {
		defer abort()
		s.metrics.leader.Set(1)
		go s.options.Heartbeat.beat(runs, leases, s.options.Log)
		return s.work(ctx, runs, allOptions)
	}
	if s.options.Election == nil {
		return work(ctx)
	}
	return s.options.Election.lead(ctx, leases, s.options.Log, work)
}

// controllerOptions fills in the types that are not given, for which it waits for the service.
func (s *Shim) controllerOptions(ctx context.Context) (allOptions []ControllerOptions) {
	for _, options := range s.options.Controllers {
		if len(options.Types) == 0 {
			offered := s.offered(ctx)
			if options.Types = offered.GetInfrastructureTypes(); options.Kind == client.Worker {
				options.Types = offered.GetWorkerTypes()
			}
		}
		allOptions = append(allOptions, options)
	}
	return allOptions
}

// offered is nil if the context ends first.
func (s *Shim) offered(ctx context.Context) (offered *trowelv1.ListProvidersResponse) {
	_ = wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (done bool, err error) {
		if offered, err = s.service.Providers(ctx); err != nil && ctx.Err() == nil {
			s.options.Log.Warn("waiting to learn the provider types: " + err.Error())
		}
		return err == nil, nil
	})
	return offered
}

func (s *Shim) work(ctx, runs context.Context, allOptions []ControllerOptions) error {
	mgr, err := manager.New(s.config, manager.Options{
		Cache:                   cache.Options{SyncPeriod: new(resync), DefaultTransform: slim},
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		GracefulShutdownTimeout: new(grace),
	})
	if err != nil {
		return err
	}
	live, err := seed.Of(mgr)
	if err != nil {
		return err
	}
	var controllers []*kindController
	for _, options := range allOptions {
		added, err := s.addController(runs, mgr, live, options)
		if err != nil {
			return err
		}
		controllers = append(controllers, added)
	}
	clusters, err := metadata.NewForConfigAndClient(s.config, mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	go watchClusters(ctx, clusters, func(namespace string, generation int64) {
		for _, controller := range controllers {
			controller.clusterChanged(namespace, generation)
		}
	})
	err = mgr.Start(ctx)
	if err != nil && ctx.Err() != nil {
		s.options.Log.Warn("leaving runs unfinished: " + err.Error())
		return nil
	}
	return err
}

// slim keeps in the cache only what tells whether to wake up. A Worker's state may take a megabyte.
func slim(cached any) (any, error) {
	if object, isWhole := cached.(*seed.Object); isWhole {
		slimmed := client.Trim(&trowelv1.Query{Fields: extensionFields}, object.Object)
		// A Shoot's owner may write anything into a pool.
		spec, _ := slimmed["spec"].(map[string]any)
		pools, _ := spec["pools"].([]any)
		for i, item := range pools {
			whole, _ := item.(map[string]any)
			strategy, _ := whole["updateStrategy"].(string)
			pools[i] = map[string]any{"updateStrategy": strategy}
		}
		return &seed.Object{Object: slimmed}, nil
	}
	return cache.TransformStripManagedFields()(cached)
}
