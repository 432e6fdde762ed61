package platformtest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// startLoad keeps asking for a reconcile of every Infrastructure that has succeeded, and fails the test if one fails.
func startLoad(r *release) (stop func()) {
	return background(r.t, func(ctx context.Context) {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			// Whatever fails here is tried again in the next round.
			var all extensionsv1alpha1.InfrastructureList
			_ = r.List(ctx, &all)
			for _, it := range all.Items {
				if it.Status.LastError != nil {
					r.t.Errorf("%s failed: %s", it.Namespace, it.Status.LastError.Description)
				}
				if stateOf(it) == gardencorev1beta1.LastOperationStateSucceeded {
					_ = r.Patch(ctx, &it, mergePatch(`{"metadata": {"annotations": {"gardener.cloud/operation": "reconcile"}}}`))
				}
			}
		}, 2*time.Second)
	})
}

// underLoad takes a step under load. Afterwards every cluster must come to rest.
func (r *release) underLoad(what string, step func()) {
	r.t.Helper()
	r.t.Log(what)
	stop := startLoad(r)
	step()
	stop()
	r.awaitAllSucceeded()
}

func shootNames(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func TestPodsLoseAndDuplicateNothingUnderLoad(t *testing.T) {
	r := newRelease(t)
	run(t, "helm", r.upgradeArgs("")...)
	equal(t, "the service's first replicas", 2, r.replicas("service"))
	r.awaitRollout()
	empty := r.sandbox.inventory()
	r.sandbox.delay(200 * time.Millisecond)
	r.provision(shootNames("first", 6)...)
	var certificates, kept corev1.Secret
	r.read("trowel-tls", &certificates)

	r.underLoad("scaling the service", func() {
		r.order(shootNames("scaled", 2)...)
		r.scaleAsAutoscaler(3)
		r.install("service: {autoscaling: {enabled: false}, replicas: 4}")
		r.install("")
		equal(t, "the replicas after turning autoscaling on", 4, r.replicas("service"))
		r.scaleAsAutoscaler(3)
		r.install("logLevel: warn")
		equal(t, "the replicas after an upgrade", 3, r.replicas("service"))
		r.scaleAsAutoscaler(2)
		r.awaitRollout()
	})
	r.read("trowel-tls", &kept)
	equal(t, "the certificates after the upgrades", certificates.Data, kept.Data)

	r.underLoad("deleting a replica and the leader", func() {
		r.order(shootNames("deleted", 2)...)
		r.kubectl("delete", "pods", "--namespace", r.namespace, r.pods("service")[0].Name, r.leader().Name)
		r.awaitRollout()
	})

	r.underLoad("freezing a replica and the leader", func() {
		frozen := []pod{r.pods("service")[0], r.leader()}
		for _, p := range frozen {
			p.signal("SIGSTOP")
		}
		r.order(shootNames("frozen", 2)...)
		for _, p := range frozen {
			eventually(t, p.Name+" is restarted", func() bool {
				r.read(p.Name, p.Pod)
				return p.Status.ContainerStatuses[0].RestartCount == 1 && p.isReady()
			})
			equal(t, "the grace of a frozen "+p.Name, 1, *p.Spec.Containers[0].LivenessProbe.TerminationGracePeriodSeconds)
		}
	})

	r.underLoad("renewing the certificates and their authority", func() {
		const expiry = "trowel_tls_certificate_expiry_timestamp_seconds"
		pods := slices.Concat(r.pods("service"), r.pods("shim"))
		before := pods[0].sample(expiry)
		must(t, r.Delete(t.Context(), &kept))
		r.install("{logLevel: warn, tls: {generated: {days: 3000}}}")
		r.order(shootNames("renewed", 2)...)
		for _, p := range pods {
			// The kubelet would otherwise take a minute or two to renew the files.
			r.kubectl("annotate", "pod", p.Name, "--namespace", r.namespace, "renewed=true")
			eventually(t, p.Name+" reads the new certificate", func() bool { return p.sample(expiry) > before })
		}
		equal(t, "the pods after the renewal", podNames(pods), podNames(slices.Concat(r.pods("service"), r.pods("shim"))))
	})

	for _, kind := range []string{"networks", "routers", "keypairs"} {
		equal(t, kind, len(r.infrastructures()), len(r.sandbox.ids(kind)))
	}
	r.kubectl("delete", "infrastructures", "--all", "--all-namespaces", "--timeout", patience.String())
	equal(t, "the cloud after the deletion", empty, r.sandbox.inventory())
}

// scaleAsAutoscaler writes what the autoscaler would. The node has no metrics for the real one to act on.
func (r *release) scaleAsAutoscaler(replicas int) {
	r.kubectl("patch", "deployment", r.name+"-service", "--namespace", r.namespace, "--subresource=scale",
		"--field-manager=kube-controller-manager", "--type=merge", "--patch", fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
}
