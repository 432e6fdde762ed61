package platformtest

import (
	"context"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/utils/kubernetes/health"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// revisionsDuring returns each version that the one object in the list goes through, up to the one that ends the step.
func revisionsDuring(s *seed, list client.ObjectList, step func()) (revisions []extensionsv1alpha1.Object) {
	watcher, err := client.NewWithWatch(s.config, client.Options{Scheme: kubernetes.SeedScheme})
	must(s.t, err)
	must(s.t, s.List(s.t.Context(), list))
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	events, err := watcher.Watch(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}})
	must(s.t, err)
	defer events.Stop()

	step()
	last := s.objects(list)[0].GetResourceVersion()
	for event := range events.ResultChan() {
		revision := event.Object.(extensionsv1alpha1.Object)
		if revisions = append(revisions, revision); revision.GetResourceVersion() == last {
			break
		}
	}
	return revisions
}

func TestGardenletIsContentWithTwoWritesAndNotBeforeTheSecond(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	w.createShoot()
	// The first pass gives the Shoot its node CIDR, which the second one hands on.
	w.reconcileInfrastructure()
	w.reconcileWorker()
	// Within the second of the last answer, the write of the status would change nothing, and so make no revision.
	time.Sleep(time.Second)

	for kind, revisions := range map[string][]extensionsv1alpha1.Object{
		"Infrastructure": revisionsDuring(w.seed, &extensionsv1alpha1.InfrastructureList{}, func() { w.reconcileInfrastructure() }),
		"Worker":         revisionsDuring(w.seed, &extensionsv1alpha1.WorkerList{}, func() { w.reconcileWorker() }),
	} {
		var isReady []bool
		for _, revision := range revisions {
			equal(t, kind+"'s state", gardencorev1beta1.LastOperationStateSucceeded, revision.GetExtensionStatus().GetLastOperation().State)
			isReady = append(isReady, health.CheckExtensionObject(revision) == nil)
		}
		equal(t, kind+" is ready after the request, and after each write", []bool{false, false, true}, isReady)
	}
	w.assertRunning(3)
}
