package platformtest

import (
	"testing"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
)

const holdMain = `{"metadata": {"annotations": {"trowel/hold-pools": "main"}}}`

func TestAShootIsShadowedTakenAndHandedBackBesideTheGoExtension(t *testing.T) {
	w, b := newWorldBeside(t, "per-shoot", "--shadow")
	w.createShoot()
	startGoHealthController(t, b.asGo())
	cloud, vms := w.cloud.inventory(), w.vms.names()

	// Shadowing finds nothing to change after the Go extension, and writes nothing.
	b.awaitShimMetric(`trowel_shim_shadow_checks_total{kind="Infrastructure",result="agreed"} 1`)
	b.awaitShimMetric(`trowel_shim_shadow_checks_total{kind="Worker",result="agreed"} 1`)
	for _, object := range b.extensionObjects() {
		for _, entry := range object.GetManagedFields() {
			equal(t, "whether Trowel has written the object", false, entry.Manager == "trowel")
		}
	}

	contains(t, b.command(0, "take", "-n", namespace, "--yes"), "Trowel has taken 1 Shoot.")
	goPasses := b.goPasses.Load()

	// The health check is the only one of the Go extension's writes that gets through.
	w.awaitCondition(theWorker(), everyNodeReady, "True")
	w.seed.patchStatus(theWorker(), `{"status": {"conditions": null}}`)
	w.awaitCondition(theWorker(), everyNodeReady, "True")

	// The Go extension would roll a held pool.
	w.seed.patch(theWorker(), holdMain)
	w.shoot.nodeGeneration["main"]++
	w.reconcileInfrastructure()
	w.reconcileWorker()
	contains(t, b.command(2, "hand-back", "-n", namespace, "--yes"), "would roll pool main")
	equal(t, "the Go extension's passes while Trowel has the Shoot", goPasses, b.goPasses.Load())
	equal(t, "whether the Shoot is still Trowel's", true, b.isWanted())

	w.shoot.nodeGeneration["main"]--
	w.reconcileWorker()
	contains(t, b.command(0, "hand-back", "-n", namespace, "--yes"), "The Go extension has 1 Shoot back.")
	b.awaitRest()
	equal(t, "whether the Go extension works again", true, b.goPasses.Load() > goPasses)
	equal(t, "the cloud", cloud, w.cloud.inventory())
	equal(t, "VMs", vms, w.vms.names())
	equal(t, "VMs ever created", 3, w.vms.everCreated())
}

func TestTheChoiceSurvivesAMigrationAndAShootsOwnerCannotMakeIt(t *testing.T) {
	w, b := newWorldBeside(t, "per-shoot")
	claims := map[string]string{wantedLabel: "true", ownedLabel: "true"}
	w.shoot.Labels, w.shoot.Annotations = claims, claims
	w.shoot.Spec.Resources = []v1beta1.NamedResourceReference{{Name: "trowel-owned"}}
	w.createShoot()
	equal(t, "whether the Shoot's owner has switched it", false, b.isWanted() || isOwned(b.extensionObjects()[0]))

	b.setWanted(true)
	b.awaitRest()
	w.seed.patch(theWorker(), holdMain)
	w.shoot.nodeGeneration["main"]++
	w.reconcileWorker()
	vms, goPasses := w.vms.all(), b.goPasses.Load()

	w.migrateShoot()

	equal(t, "whether the new namespace has the label", true, b.isWanted())
	b.awaitRest()
	equal(t, "the Go extension's passes", goPasses, b.goPasses.Load())
	w.awaitCondition(theWorker(), rollHeld, "True")
	equal(t, "VMs", vms, w.vms.all())
	equal(t, "VMs ever created", 3, w.vms.everCreated())
}

func TestTrowelStopsAndSaysSoWithoutItsPolicy(t *testing.T) {
	w, b := newWorldBeside(t, "per-shoot")
	w.reconcileInfrastructure()
	b.mayOverlap.Store(true)
	theInfrastructure := &extensionsv1alpha1.Infrastructure{ObjectMeta: named(shootName)}
	staysIdle := func() {
		t.Helper()
		b.awaitShimMetric("trowel_shim_policy_missing 1")
		contains(t, b.command(1, "take", "-A", "--yes"), "the admission policy is not in force for Infrastructures")
		calls := b.trowelsCalls("Infrastructure")
		w.seed.patch(theInfrastructure, `{"metadata": {"annotations": {"gardener.cloud/operation": "reconcile"}}}`)
		time.Sleep(3 * time.Second)
		equal(t, "Trowel's calls", calls, b.trowelsCalls("Infrastructure"))
	}

	for _, breakPolicy := range []func(){b.deletePolicy, func() { b.installPolicy("system:serviceaccount:other:shim") }} {
		breakPolicy()
		b.awaitShimMetric("trowel_shim_policy_missing 1")
		b.setWanted(true)
		staysIdle()
		equal(t, "whether Trowel has taken it", false, isOwned(b.extensionObjects()[0]))
	}
	b.shim.said(`(ERROR.*Trowel has stopped, because the admission policy is not in force)`)
	reasons := map[string]bool{}
	for _, event := range w.seed.objects(&corev1.EventList{}) {
		reasons[event.(*corev1.Event).Reason] = true
	}
	equal(t, "whether an event says so", true, reasons["PolicyMissing"])

	b.installPolicy(shimAccount)
	b.awaitRest()

	// It also leaves an object that it has.
	b.deletePolicy()
	staysIdle()
}

func TestAGoExtensionThatIsLeftEnabledDoesNothingWhenTrowelServesAll(t *testing.T) {
	w, b := newWorldBeside(t, "all")
	empty := w.cloud.inventory()
	w.createShoot()
	w.assertRunning(3)
	w.destroy(w.worker())
	w.destroy(w.infrastructure())

	equal(t, "the Go extension's passes", 0, b.goPasses.Load())
	equal(t, "the cloud after the deletion", empty, w.cloud.inventory())
}

// A Worker that fails at once is retried at once, and then the Go extension's passes need not show in the state.
func TestAWorkerWhosePassesMayBeHiddenIsTakenOnlyWhenNoneCanRun(t *testing.T) {
	w, b := newWorldBeside(t, "per-shoot")
	w.prepareForWorker()
	userDataSecret := &corev1.Secret{ObjectMeta: named("user-data")}
	w.seed.patch(userDataSecret, `{"data": null}`)
	w.run(w.worker().Deploy)
	eventually(t, "the Go extension has failed several times", func() bool { return b.goPasses.Load() > 5 })
	// A new shim has not seen how long the last pass took.
	b.shim.stop()
	b.setWanted(true)
	time.Sleep(2 * time.Second)
	last := w.workerStatus().LastOperation.LastUpdateTime
	b.startShim()

	eventually(t, "the Worker is taken", func() bool { return isOwned(get(w.seed, shootName, theWorker())) })
	equal(t, "whether the Go extension's longest pass was over", true, time.Since(last.Time) > goPassTimeout)
}
