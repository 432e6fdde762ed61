package platformtest

import (
	"context"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/gardener/machine-controller-manager/pkg/util/nodeops"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// nodes plays kubelet and gardener-node-agent. To save a server, the first seed doubles as the shoot cluster.
type nodes struct {
	cluster *seed
}

func (n *nodes) register(ctx context.Context, name string) error {
	return n.cluster.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.NodeSpec{ProviderID: providerID(name)},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()},
		}},
	})
}

// updateInPlace reports success for each Node that MCM has drained for an update.
func (n *nodes) updateInPlace(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// Whatever fails here is tried again in the next round.
		var all corev1.NodeList
		_ = n.cluster.List(ctx, &all, client.HasLabels{machinev1alpha1.LabelKeyNodeSelectedForUpdate})
		for _, node := range all.Items {
			condition := nodeops.GetCondition(&node, machinev1alpha1.NodeInPlaceUpdate)
			if condition != nil && condition.Reason == machinev1alpha1.ReadyForUpdate {
				node.Labels[machinev1alpha1.LabelKeyNodeUpdateResult] = machinev1alpha1.LabelValueNodeUpdateSuccessful
				_ = n.cluster.Update(ctx, &node)
			}
		}
	}, pollInterval)
}

// selectForUpdate is the user's part in a manual in-place update.
func (n *nodes) selectForUpdate(name string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	n.cluster.patch(node, `{"metadata": {"labels": {"`+machinev1alpha1.LabelKeyNodeSelectedForUpdate+`": "true"}}}`)
}
