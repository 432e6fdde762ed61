package platformtest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gardener/gardener-extension-provider-openstack/pkg/apis/openstack"
	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
)

func TestAWorkerBringsUpItsMachinesAndItsDeletionLeavesNothing(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	w.prepareForWorker()
	worker := w.reconcileWorker()

	w.assertRunning(3)
	equal(t, "the autoscaler's node groups", []extensionsv1alpha1.MachineDeployment{
		{Name: deploymentName("main-z1"), Minimum: 1, Maximum: 3},
		{Name: deploymentName("main-z2"), Minimum: 1, Maximum: 3},
		{Name: deploymentName("spread-z1"), Minimum: 1, Maximum: 1},
	}, worker.MachineDeployments())

	groups := decodeStrictly(t, w.workerStatus().ProviderStatus, &openstack.WorkerStatus{}).ServerGroupDependencies
	equal(t, "number of server groups", 1, len(groups))
	equal(t, "server groups", w.cloud.ids("server_groups"), []string{groups[0].ID})
	network, names, vms := w.cloud.ids("networks")[0], w.vms.names(), w.vms.all()
	equal(t, "VMs", []vm{
		{AvailabilityZone: "zone-a", ImageID: "image-amd64", NetworkID: network},
		{AvailabilityZone: "zone-b", ImageID: "image-amd64", NetworkID: network},
		{AvailabilityZone: "zone-a", ImageID: "image-amd64", NetworkID: network, ServerGroupID: groups[0].ID},
	}, []vm{vms[names[0]], vms[names[1]], vms[names[2]]})

	finalizers := func() []string { return get(w.seed, constants.SecretNameCloudProvider, &corev1.Secret{}).Finalizers }
	equal(t, "finalizers of the credentials", []string{"machine.sapcloud.io/machine-controller"}, finalizers())

	w.destroy(w.worker())
	equal(t, "VMs after the deletion", nil, w.vms.names())
	equal(t, "machine objects after the deletion", nil, w.seed.machineObjects())
	equal(t, "server groups after the deletion", nil, w.cloud.ids("server_groups"))
	equal(t, "finalizers of the credentials after the deletion", nil, finalizers())
}

func TestScalingFollowsTheBoundsAndNeverUndoesTheAutoscaler(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	w.createShoot()

	w.autoscale("main-z1", 3)
	w.shoot.pool("main").Minimum = 4
	w.reconcileWorker()
	equal(t, "replicas", map[string]int32{"main-z1": 3, "main-z2": 2, "spread-z1": 1}, w.seed.replicas())
	w.assertRunning(6)

	w.shoot.pool("main").Maximum = 4
	w.reconcileWorker()
	equal(t, "replicas under a lower maximum", map[string]int32{"main-z1": 2, "main-z2": 2, "spread-z1": 1}, w.seed.replicas())
	w.assertRunning(5)
	equal(t, "VMs ever created", 6, w.vms.everCreated())
}

func TestARollReplacesOnlyTheChangedPoolAndDropsItsOldClasses(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	w.createShoot()
	oldVMs, oldClasses := w.vms.names(), namesOf(w.seed.classes())

	w.shoot.nodeGeneration["main"]++
	w.reconcileWorker()

	w.assertRunning(3)
	equal(t, "surviving VMs", ofPool("spread", oldVMs), common(oldVMs, w.vms.names()))
	equal(t, "VMs ever created", 5, w.vms.everCreated())
	// MCM lets go of a class and its Secret in its own time.
	eventually(t, "three classes and their Secrets are left", func() bool {
		return len(w.seed.classes()) == 3 && len(w.seed.classSecrets()) == 3
	})
	equal(t, "surviving classes", ofPool("spread", oldClasses), common(oldClasses, namesOf(w.seed.classes())))
}

func TestARemovedPoolTakesItsMachinesAndItsServerGroupAlong(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	w.createShoot()
	kept := ofPool("main", w.vms.names())

	w.shoot.Spec.Provider.Workers = []gardencorev1beta1.Worker{*w.shoot.pool("main")}
	w.reconcileWorker()

	equal(t, "replicas", map[string]int32{"main-z1": 1, "main-z2": 1}, w.seed.replicas())
	equal(t, "VMs", kept, w.vms.names())
	equal(t, "server groups", nil, w.cloud.ids("server_groups"))
}

func TestHibernationEndsEveryMachineBeforeMCMAndWakingReturnsToTheMinimum(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	w.createShoot()
	w.autoscale("main-z1", 2)

	w.shoot.setHibernation(true)
	w.reconcileWorker()
	equal(t, "VMs while hibernated", nil, w.vms.names())
	equal(t, "MCM's replicas while hibernated", 0, w.mcm.replicas())

	// gardenlet also reconciles a shoot that sleeps, when no MCM answers.
	w.reconcileWorker()
	equal(t, "MCM's replicas after another pass", 0, w.mcm.replicas())

	w.wake()
	equal(t, "replicas after waking", map[string]int32{"main-z1": 1, "main-z2": 1, "spread-z1": 1}, w.seed.replicas())
	w.assertRunning(3)
}

func TestAFailedMachineReachesGardenletWithItsCodeAndBlocksNoDeletion(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	w.prepareForWorker()
	w.vms.refuse("Quota exceeded for cores: Requested 2, but already used 20 of 20 cores")

	worker := w.worker()
	w.run(worker.Deploy)
	err := worker.Wait(t.Context())
	equal(t, fmt.Sprintf("codes of %q", err), []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraQuotaExceeded}, helper.ExtractErrorCodes(err))

	w.destroy(worker)
	equal(t, "machine objects after the deletion", nil, w.seed.machineObjects())
}

func common(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(name string) bool { return !slices.Contains(b, name) })
}
