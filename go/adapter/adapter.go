// Package adapter lets an existing Go extension hand its Infrastructures and Workers to the Trowel service.
// It implements Gardener's Actuator interfaces, under the same policy as the shims.
//
// Those interfaces cannot say "not yet". So unlike a shim, the adapter holds one of its controller's slots for as long
// as an operation waits.
package adapter

import (
	"context"
	"time"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/infrastructure"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/cache"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"trowel.test/go/client"
	"trowel.test/go/internal/operation"
	"trowel.test/go/internal/seed"
)

// Patience holds the retry timings for trouble in reaching the service or the API server.
type Patience = operation.Patience

// DefaultPatience holds the timings that the shims use by default.
var DefaultPatience = Patience{Settle: 30 * time.Second, Quiet: 2 * time.Minute}

// Adapter makes the actuators.
type Adapter struct {
	seed     seed.Seed
	service  *client.Client
	patience Patience
	// holds say until when an object must get no call, though Gardener may retry at once.
	holds *cache.Expiring
}

// New uses the manager's rights, but never its cache.
func New(mgr manager.Manager, service *client.Client, patience Patience) (*Adapter, error) {
	live, err := seed.Of(mgr)
	if err != nil {
		return nil, err
	}
	return &Adapter{live, service, patience, cache.NewExpiring()}, nil
}

// Infrastructure is for infrastructure.AddArgs.
func (a *Adapter) Infrastructure() infrastructure.Actuator {
	return actuator[*extensionsv1alpha1.Infrastructure]{a, client.Infrastructure}
}

// Worker is for worker.AddArgs.
func (a *Adapter) Worker() worker.Actuator {
	return actuator[*extensionsv1alpha1.Worker]{a, client.Worker}
}

// actuator takes only names from its arguments. Their types would drop fields that this Gardener does not know.
type actuator[O kube.Object] struct {
	*Adapter
	kind client.Actuator
}

type cluster = *extensionscontroller.Cluster

func (a actuator[O]) Reconcile(ctx context.Context, log logr.Logger, object O, _ cluster) error {
	return a.operate(ctx, log, object, client.Step{Actuator: a.kind, Operation: client.Reconcile})
}

func (a actuator[O]) Delete(ctx context.Context, log logr.Logger, object O, _ cluster) error {
	return a.operate(ctx, log, object, client.Step{Actuator: a.kind, Operation: client.Delete})
}

func (a actuator[O]) ForceDelete(ctx context.Context, log logr.Logger, object O, _ cluster) error {
	return a.operate(ctx, log, object, client.Step{Actuator: a.kind, Operation: client.Delete, Force: true})
}

func (a actuator[O]) Migrate(ctx context.Context, log logr.Logger, object O, _ cluster) error {
	return a.operate(ctx, log, object, client.Step{Actuator: a.kind, Operation: client.Migrate})
}

func (a actuator[O]) Restore(ctx context.Context, log logr.Logger, object O, _ cluster) error {
	return a.operate(ctx, log, object, client.Step{Actuator: a.kind, Operation: client.Restore})
}
