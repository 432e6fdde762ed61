package platformtest

import (
	"testing"

	"github.com/gardener/gardener-extension-provider-openstack/pkg/apis/openstack"
)

func TestAMigrationKeepsEveryMachineAndItsServerGroup(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	w.createShoot()
	w.autoscale("main-z2", 2)
	vms, machines, cloud := w.vms.all(), namesOf(w.seed.machines()), w.cloud.inventory()
	status := decodeStrictly(t, w.workerStatus().ProviderStatus, &openstack.WorkerStatus{})

	w.migrateShoot()

	w.assertRunning(4)
	equal(t, "MCM's replicas", 1, w.mcm.replicas())
	equal(t, "replicas", map[string]int32{"main-z1": 1, "main-z2": 2, "spread-z1": 1}, w.seed.replicas())
	equal(t, "Machines", machines, namesOf(w.seed.machines()))
	equal(t, "VMs", vms, w.vms.all())
	equal(t, "VMs ever created", 4, w.vms.everCreated())
	equal(t, "cloud", cloud, w.cloud.inventory())
	equal(t, "providerStatus", status, decodeStrictly(t, w.workerStatus().ProviderStatus, &openstack.WorkerStatus{}))

	// The new seed really owns them.
	w.destroy(w.worker())
	equal(t, "VMs after the deletion", nil, w.vms.names())
	equal(t, "server groups after the deletion", nil, w.cloud.ids("server_groups"))
}

func TestAHibernatedShootSleepsThroughAMigrationAndWakesOnTheNewSeed(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	w.shoot.setHibernation(true)
	w.createShoot()
	cloud := w.cloud.inventory()

	w.migrateShoot()
	equal(t, "MCM's replicas", 0, w.mcm.replicas())
	equal(t, "VMs ever created", 0, w.vms.everCreated())

	w.wake()
	w.assertRunning(3)
	equal(t, "cloud", cloud, w.cloud.inventory())
}
