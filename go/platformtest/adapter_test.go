package platformtest

import (
	"testing"

	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
)

func TestGardenersOwnReconcilersTakeAShootThroughItsLifeWithTheAdapter(t *testing.T) {
	w := newOpenStackWorld(t, startAdapter)
	empty := w.cloud.inventory()
	type codes = []gardencorev1beta1.ErrorCode

	credentials := &corev1.Secret{ObjectMeta: named(constants.SecretNameCloudProvider)}
	w.seed.patch(credentials, `{"stringData": {"password": "wrong"}}`)
	w.run(w.infrastructure().Deploy)
	eventually(t, "the Infrastructure has failed", func() bool { return w.infrastructureStatus().LastError != nil })
	equal(t, "codes", codes{gardencorev1beta1.ErrorInfraUnauthenticated}, w.infrastructureStatus().LastError.Codes)
	w.seed.patch(credentials, `{"stringData": {"password": "demo-password"}}`)
	eventually(t, "it has been retried", func() bool { return w.infrastructureStatus().LastError == nil })

	w.createShoot()
	w.assertRunning(3)
	built, vms := w.cloud.inventory(), w.vms.names()

	state := w.leaveSeed()
	w.gardenlet = newGardenlet(t, w.platform.startSeed(), w.shoot)
	w.handOverTo(startAdapter)
	w.restore(w.infrastructure(), state)
	w.deployControlPlane(0)
	w.restore(w.worker(), state)
	equal(t, "cloud after the migration", built, w.cloud.inventory())
	equal(t, "VMs after the migration", vms, w.vms.names())

	// The Go shim holds a roll, and the adapter takes over and releases it.
	w.handOverTo(startGoShim)
	hold := func(pools string) {
		annotation := `{"metadata": {"annotations": {"trowel/hold-pools": ` + pools + `}}}`
		w.seed.patch(&extensionsv1alpha1.Worker{ObjectMeta: named(shootName)}, annotation)
	}
	held := func() *gardencorev1beta1.Condition {
		return helper.GetCondition(w.workerStatus().Conditions, "RollHeld")
	}
	hold(`"main"`)
	w.shoot.nodeGeneration["main"]++
	w.reconcileWorker()
	equal(t, "whether a roll is held", true, held() != nil)
	equal(t, "message", "trowel/hold-pools keeps on its old class: pool main (2 machine(s))", held().Message)
	w.handOverTo(startAdapter)
	hold("null")
	w.reconcileWorker()
	w.assertRunning(3)
	equal(t, "condition after the release", nil, held())
	equal(t, "surviving VMs", ofPool("spread", vms), common(vms, w.vms.names()))

	w.vms.refuse("Quota exceeded for cores")
	w.shoot.pool("main").Minimum = 4
	w.run(w.worker().Deploy)
	eventually(t, "the Worker has failed", func() bool { return w.workerStatus().LastError != nil })
	equal(t, "codes", codes{gardencorev1beta1.ErrorInfraQuotaExceeded}, w.workerStatus().LastError.Codes)

	w.destroy(w.worker())
	w.destroy(w.infrastructure())
	equal(t, "VMs after the deletion", nil, w.vms.names())
	equal(t, "cloud after the deletion", empty, w.cloud.inventory())

	w.reconcileInfrastructure()
	built = w.cloud.inventory()
	w.shoot.Annotations = map[string]string{constants.AnnotationConfirmationForceDeletion: "true"}
	w.destroy(w.infrastructure())
	equal(t, "cloud after a forced deletion", built, w.cloud.inventory())
}
