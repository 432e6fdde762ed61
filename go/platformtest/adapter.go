package platformtest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/infrastructure"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"trowel.test/go/adapter"
	"trowel.test/go/client"
	"trowel.test/go/shim"
)

// startAdapter runs Gardener's generic reconcilers, with Trowel as their actuators.
func startAdapter(t *testing.T, seed *seed, service service) (stop func()) {
	scheme := runtime.NewScheme()
	must(t, extensionscontroller.AddToScheme(scheme))
	must(t, machinev1alpha1.AddToScheme(scheme))
	mgr, err := manager.New(seed.config, manager.Options{
		Scheme:     scheme,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	must(t, err)
	trowel, err := adapter.New(mgr, connect(t, service), adapter.Patience{Quiet: patience})
	must(t, err)
	ctx := t.Context()
	must(t, infrastructure.Add(mgr, infrastructure.AddArgs{
		Actuator: trowel.Infrastructure(), Type: "openstack",
		Predicates: infrastructure.DefaultPredicates(ctx, mgr, false),
	}))
	must(t, worker.Add(ctx, mgr, worker.AddArgs{
		Actuator: trowel.Worker(), Type: "openstack",
		Predicates: worker.DefaultPredicates(ctx, mgr, false),
	}))
	return untilStopped(t, mgr.Start)
}

// startGoShim runs it as a library, with the rights of examples/rbac.yaml.
func startGoShim(t *testing.T, seed *seed, service service) (stop func()) {
	rights, err := clientcmd.BuildConfigFromFlags("", seed.shimKubeconfig())
	must(t, err)
	rights.QPS = -1
	return untilStopped(t, shim.New(rights, connect(t, service), shim.Options{
		Controllers: []shim.ControllerOptions{
			{Kind: client.Infrastructure, Concurrency: 1}, {Kind: client.Worker, Concurrency: 1},
		},
		Classes:   []string{"shoot"},
		Patience:  shim.Patience{Quiet: patience},
		Heartbeat: shim.Heartbeat{Namespace: "trowel", Interval: time.Minute},
		Log:       slog.New(slog.DiscardHandler),
	}).Run)
}

func connect(t *testing.T, service service) *client.Client {
	connection, err := client.New([]string{service.url}, client.Options{})
	must(t, err)
	t.Cleanup(connection.Close)
	return connection
}

func untilStopped(t *testing.T, run func(context.Context) error) (stop func()) {
	return background(t, func(ctx context.Context) {
		if err := run(ctx); err != nil && ctx.Err() == nil {
			t.Errorf("the extension stopped: %v", err)
		}
	})
}
