package platformtest

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
)

// installReleased installs the chart and the image of the release that proto/RELEASE names.
func (r *release) installReleased(values string) {
	released := os.Getenv("TROWEL_TEST_RELEASE_SOURCE") + "/charts/trowel"
	r.helm("install", released, someImage, "--set=image.tag="+releasedTag, "--values", tempFile(r.t, values))
	r.awaitRollout()
	r.assertAllRun(releasedTag)
}

func (r *release) rollBack() {
	r.scaleAsAutoscaler(3)
	r.helm("rollback")
	equal(r.t, "the replicas after the rollback", 3, r.replicas("service"))
	r.awaitRollout()
	r.assertAllRun(releasedTag)
}

func (r *release) assertAllRun(tag string) {
	r.t.Helper()
	for _, p := range r.allPods() {
		equal(r.t, "the image of "+p.Name, imageRepository+":"+tag, p.Spec.Containers[0].Image)
	}
}

func TestPodsAreUpgradedFromTheReleaseAndRolledBackWithNoCloudWriteAndNoRoll(t *testing.T) {
	r := newRelease(t)
	r.installReleased("")
	empty := r.sandbox.inventory()
	w := worldOf(r)
	w.createShoot()
	r.provision(shootNames("old", 3)...)
	w.assertRunning(3)
	machines, classes := w.seed.runningMachines(), namesOf(w.seed.classes())

	assertUntouched := func(change func()) {
		t.Helper()
		writes := r.sandbox.writes.Load()
		r.underLoad("changing the version", change)
		w.reconcileInfrastructure()
		w.reconcileWorker()
		equal(t, "the cloud writes", writes, r.sandbox.writes.Load())
		equal(t, "the Machines", machines, w.seed.runningMachines())
		equal(t, "the classes", classes, namesOf(w.seed.classes()))
		equal(t, "VMs ever created", 3, w.vms.everCreated())
	}
	assertUntouched(func() {
		r.install("", "--reuse-values")
		r.assertAllRun(currentTag)
	})
	r.provision(shootNames("new", 2)...)
	assertUntouched(r.rollBack)

	// An upgrade in the middle of their creation.
	r.sandbox.delay(time.Second)
	r.order(shootNames("midway", 3)...)
	r.install("")
	r.sandbox.delay(0)
	r.awaitAllSucceeded()
	equal(t, "networks", len(r.infrastructures()), len(r.sandbox.ids("networks")))

	w.destroy(w.worker())
	r.kubectl("delete", "infrastructures", "--all", "--all-namespaces", "--timeout", patience.String())
	equal(t, "the cloud after the deletion", empty, r.sandbox.inventory())
}

func TestPodsForKubermaticAreUpgradedFromTheReleaseAndRolledBackWithNoCloudWrite(t *testing.T) {
	r := newRelease(t)
	r.prepareKubermatic()
	values := kubermaticValues(r, os.Getenv("TROWEL_TEST_RELEASE_SOURCE"))
	r.installReleased(values)
	r.applyExample("kubermatic/openstack.yaml", r.sandbox.address)
	r.awaitKubermaticsClusters()
	writes := r.sandbox.writes.Load()

	for _, change := range []func(){func() { r.install(values) }, r.rollBack} {
		change()
		const cluster = "clusters.kubermatic.k8c.io/demo-openstack"
		r.kubectl("patch", cluster, "--subresource=status", "--type=merge", "--patch", `{"status": {"lastProviderReconciliation": null}}`)
		r.kubectl("wait", cluster, "--for=jsonpath={.status.lastProviderReconciliation}", "--timeout", patience.String())
		equal(t, "the cloud writes", writes, r.sandbox.writes.Load())
	}
}

// assertUpgradeIsUndone checks that a new shim which cannot work says why, and that the old ones outlive it.
func (r *release) assertUpgradeIsUndone(values, cause string, flags ...string) {
	r.t.Helper()
	working := podNames(r.pods("shim"))
	run(r.t, "helm", r.upgradeArgs(values, flags...)...)
	eventually(r.t, "a new shim says: "+cause, func() bool {
		logs, _ := exec.Command("kubectl", "logs", "--namespace", r.namespace, "--selector=app.kubernetes.io/component=shim").Output()
		return slices.ContainsFunc(strings.Split(string(logs), "\n"), func(line string) bool {
			return strings.Contains(line, "not ready: ") && strings.Contains(line, cause)
		})
	})
	// Several probes long.
	refuses(r.t, "timed out", "kubectl", "rollout", "status", "deployment/"+r.name+"-shim", "--namespace", r.namespace, "--timeout=6s")
	equal(r.t, "the ready shims", working, podNames(r.pods("shim")))
	r.helm("rollback")
	r.awaitRollout()
	equal(r.t, "the shims after the rollback", working, podNames(r.pods("shim")))
}

func TestPodsThatCannotWorkReplaceNoWorkingShim(t *testing.T) {
	r := newRelease(t)
	r.install("")
	working := podNames(r.pods("shim"))
	r.scaleAsAutoscaler(3)

	noAPIServer := `shim: {env: [{name: KUBERNETES_SERVICE_PORT, value: "1"}]}`
	refuses(t, "has been rolled back", "helm", r.upgradeArgs(noAPIServer, "--rollback-on-failure", "--timeout=20s")...)
	equal(t, "the shims after the rollback", working, podNames(r.pods("shim")))

	r.assertUpgradeIsUndone("shim: {env: [{name: TROWEL_HEARTBEAT_NAMESPACE, value: default}]}", "patch on leases in default")
	r.provision("afterwards")
}

func TestPodsFinishTheirWorkBeforeTheyAreUninstalled(t *testing.T) {
	r := newRelease(t)
	r.install("")
	r.sandbox.delay(time.Second)
	r.order(shootNames("unfinished", 5)...)
	eventually(t, "all are under way", func() bool { return r.allAre(gardencorev1beta1.LastOperationStateProcessing) })
	r.helm("uninstall")

	equal(t, "whether all have succeeded", true, r.allAre(gardencorev1beta1.LastOperationStateSucceeded))
	var lease coordinationv1.Lease
	r.read("trowel-leader-election", &lease)
	equal(t, "the Lease's holder", "", *lease.Spec.HolderIdentity)
	eventually(t, "the hook has left nothing", func() bool {
		left := r.kubectl("get", "jobs,pods,roles,rolebindings,networkpolicies", "--namespace", r.namespace, "--output=name")
		return left == ""
	})
}

func TestPodsResumeWhatAnUninstallHadNoTimeToFinish(t *testing.T) {
	r := newRelease(t)
	r.install("")
	empty := r.sandbox.inventory()
	r.sandbox.delay(8 * time.Second)
	r.order(shootNames("slow", 2)...)
	eventually(t, "the cloud is written to", func() bool { return r.sandbox.writes.Load() > 0 })
	r.helm("uninstall")
	equal(t, "whether all are unfinished", true, r.allAre(gardencorev1beta1.LastOperationStateProcessing))

	r.sandbox.delay(0)
	r.install("")
	r.awaitAllSucceeded()
	equal(t, "networks", 2, len(r.sandbox.ids("networks")))
	r.kubectl("delete", "infrastructures", "--all", "--all-namespaces", "--timeout", patience.String())
	equal(t, "the cloud after the deletion", empty, r.sandbox.inventory())
}
