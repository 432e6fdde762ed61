package shim

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"trowel.test/go/trowelv1"
)

const machineChangedMessage = "a machine object has changed"

var (
	// Not Machines: there are far more, and whatever matters about them shows in these.
	machineKinds = []metav1.TypeMeta{
		{APIVersion: "machine.sapcloud.io/v1alpha1", Kind: "MachineDeployment"},
		{APIVersion: "machine.sapcloud.io/v1alpha1", Kind: "MachineSet"},
	}

	anyChange = predicate.ResourceVersionChangedPredicate{}
	// The status of a followed kind may change every few seconds.
	notOnlyStatus = predicate.Or[kube.Object](
		predicate.GenerationChangedPredicate{},
		predicate.LabelChangedPredicate{},
		predicate.AnnotationChangedPredicate{},
	)
)

// machineChanges hears when the controller of a kind has done something, so that no Worker need be polled.
// It reads only metadata.
func (c *kindController) machineChanges(
	mgr manager.Manager, kind metav1.TypeMeta, matters predicate.Predicate,
) source.Source {
	onChange := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object kube.Object) []reconcile.Request {
		for _, key := range c.tracker.machineChanged(object.GetNamespace()) {
			c.log(key).Debug(machineChangedMessage)
			c.queue.AddAfter(reconcile.Request{NamespacedName: key}, burst)
		}
		return nil
	})
	changes := source.Kind[kube.Object](mgr.GetCache(), &metav1.PartialObjectMetadata{TypeMeta: kind}, onChange, matters)
	// Wrapped so that the controller does not wait for it: every wait also has a delay.
	return source.Func(changes.Start)
}

// endsWithMachines says whether one of these changes should end the wait.
func endsWithMachines(wait *trowelv1.Wait) bool {
	return slices.ContainsFunc(wait.GetWakeOn(), func(query *trowelv1.Query) bool {
		return slices.Contains(machineKinds, metav1.TypeMeta{APIVersion: query.GetApiVersion(), Kind: query.GetKind()})
	})
}
