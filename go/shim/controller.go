package shim

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"trowel.test/go/client"
	"trowel.test/go/internal/operation"
	"trowel.test/go/internal/seed"
	"trowel.test/go/policy"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// kindController turns watch events and timers into runs, for one kind of object. One that waits holds only a timer.
type kindController struct {
	*Shim
	ControllerOptions
	seed    seed.Seed
	tracker tracker
	queue   slottedQueue
	// follow begins to watch a kind, unless it is watched already.
	follow func(policy.Kind)
}

// addController gives the runs a context of their own, since the manager's ends as soon as a shutdown begins.
func (s *Shim) addController(
	runs context.Context, mgr manager.Manager, live seed.Seed, options ControllerOptions,
) (*kindController, error) {
	name := strings.ToLower(string(options.Kind))
	c := &kindController{
		Shim: s, ControllerOptions: options, seed: live, queue: newSlottedQueue(name, options.Concurrency),
		tracker: tracker{patience: s.options.Patience, objects: map[string]map[string]*objectState{}},
	}
	s.metrics.watchQueue(options.Kind, c.queue.Len)
	added, err := controller.New(name, mgr, controller.Options{
		MaxConcurrentReconciles: options.Concurrency*runsPerSlot + spareRuns,
		SkipNameValidation:      new(true), // Names are per process, which may hold Gardener's controllers too.
		NewQueue:                func(string, workqueue.TypedRateLimiter[reconcile.Request]) queue { return c.queue },
		Reconciler: reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
			return c.reconcile(runs, request.NamespacedName), nil
		}),
	})
	if err != nil {
		return nil, err
	}

	// These watches begin only when needed, since other seeds have neither the kind nor the right to watch it.
	var followed sync.Map
	c.follow = func(kind policy.Kind) {
		if _, isWatched := followed.LoadOrStore(kind, true); isWatched {
			return
		}
		// Watch blocks while the controller waits for its first events to be handled.
		go func() {
			changes := c.machineChanges(mgr, metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Kind}, notOnlyStatus)
			if err := added.Watch(changes); err != nil {
				s.options.Log.Error(fmt.Sprintf("cannot watch %ss: %v", kind.Kind, err))
			}
		}()
	}
	if options.Kind == client.Worker {
		for _, kind := range machineKinds {
			if err := added.Watch(c.machineChanges(mgr, kind, anyChange)); err != nil {
				return nil, err
			}
		}
	}
	s.options.Log.Info(fmt.Sprintf("watching %ss", options.Kind), "types", options.Types)
	return c, added.Watch(c.ownChanges(mgr))
}

// clusterChanged cuts pauses short. It starts no work on an object that is at rest.
func (c *kindController) clusterChanged(namespace string, generation int64) {
	for _, key := range c.tracker.clusterChanged(namespace, generation) {
		c.log(key).Debug("the Cluster has changed")
		c.queue.AddAfter(reconcile.Request{NamespacedName: key}, burst)
	}
}

func (c *kindController) ownChanges(mgr manager.Manager) source.Source {
	kind := seed.Place{APIVersion: operation.APIVersion, Kind: string(c.Kind)}.Stub()
	return source.Kind(mgr.GetCache(), kind, handler.TypedFuncs[*seed.Object, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*seed.Object], _ queue) {
			c.consider(nil, e.Object)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*seed.Object], _ queue) {
			c.consider(e.ObjectOld, e.ObjectNew)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*seed.Object], _ queue) {
			c.tracker.forget(kube.ObjectKeyFromObject(e.Object))
		},
	})
}

func (c *kindController) consider(old, object *seed.Object) {
	key := kube.ObjectKeyFromObject(object)
	now, err := extensionOf(object)
	if err != nil {
		c.log(key).Warn("skipping it: " + err.Error())
	}
	if err != nil || !c.handles(now) {
		return
	}
	var before *extension
	if old != nil {
		before, _ = extensionOf(old)
	}
	for _, kind := range now.followedKinds() {
		c.follow(kind)
	}
	isIdle := c.tracker.see(now)

	// While a watch was down, a request may have come that looks just like the last one. A resync finds it.
	missed := before != nil && before.ResourceVersion == now.ResourceVersion && isIdle && now.hasWork()
	if missed || fires(before, now, c.options.IgnoreOperationAnnotation) {
		c.tracker.ask(key)
		options := priorityqueue.AddOpts{}
		if now.isPeriodic() {
			options.Priority = new(handler.LowPriority)
		}
		c.queue.AddWithOpts(options, reconcile.Request{NamespacedName: key})
	} else if now.hasDriftCondition() && isIdle {
		c.queue.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, reconcile.Request{NamespacedName: key})
	} else if before == nil && now.followsMachines() {
		c.queue.AddAfter(reconcile.Request{NamespacedName: key}, burst)
	}
}

func (c *kindController) reconcile(ctx context.Context, key types.NamespacedName) reconcile.Result {
	defer c.queue.useSlot()()
	inFlight := c.metrics.inFlight.WithLabelValues(string(c.Kind))
	inFlight.Inc()
	defer inFlight.Dec()
	delay, sawMachineChange := c.tracker.track(key, func(m *memory, asked bool) pause {
		return c.runOnce(ctx, key, m, asked)
	})
	if sawMachineChange {
		c.log(key).Debug(machineChangedMessage)
	}
	return reconcile.Result{RequeueAfter: delay}
}

func (c *kindController) handles(object *extension) bool {
	return slices.Contains(c.Types, object.Spec.Type) && slices.Contains(c.options.Classes, object.class())
}

func (c *kindController) log(key types.NamespacedName) *slog.Logger {
	return c.options.Log.With("kind", c.Kind, "namespace", key.Namespace, "name", key.Name)
}
