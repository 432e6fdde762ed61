package platformtest

import (
	"fmt"
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
)

// extension starts whatever handles Infrastructures and Workers: startShim or startGoExtension.
type extension func(*testing.T, *seed, service) (stop func())

// world is one shoot, its cloud, and the seed that it is on.
type world struct {
	*gardenlet
	service       service
	cloud         cloud
	vms           *vms
	mcm           *mcm
	stopExtension func()
}

// newWorld has deployed nothing yet. The variants are files in testdata.
func newWorld(t *testing.T, start extension, variants ...string) *world {
	t.Parallel()
	service, seed := startService(t), startSeed(t)
	return &world{
		gardenlet:     newGardenlet(t, seed, newShoot(t, service.keystoneURL, variants...)),
		service:       service,
		cloud:         logIn(t, service.keystoneURL),
		vms:           &vms{nodes: &nodes{cluster: seed}, running: map[string]vm{}},
		stopExtension: start(t, seed, service),
	}
}

// prepareForWorker does what precedes the Worker in a shoot's creation.
func (w *world) prepareForWorker() {
	w.t.Helper()
	w.reconcileInfrastructure()
	w.mcm = deployMCM(w.t, w.seed, w.vms, 1)
}

func (w *world) createShoot() {
	w.t.Helper()
	w.prepareForWorker()
	w.reconcileWorker()
}

// wake scales MCM up first, which is gardenlet's job.
func (w *world) wake() {
	w.t.Helper()
	w.shoot.setHibernation(false)
	w.mcm.scale(1)
	w.reconcileWorker()
}

// autoscale does what the cluster-autoscaler would, and waits for the machines.
func (w *world) autoscale(deployment string, replicas int32) {
	name := deploymentName(deployment)
	w.seed.patch(&machinev1alpha1.MachineDeployment{ObjectMeta: named(name)}, fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
	eventually(w.t, name+" has scaled", func() bool {
		return get(w.seed, name, &machinev1alpha1.MachineDeployment{}).Status.AvailableReplicas == replicas
	})
}

func (w *world) handOverTo(start extension) {
	w.stopExtension()
	w.stopExtension = start(w.t, w.seed, w.service)
}

// moveToNewSeed starts a second seed with a shim of its own. All later calls go there.
func (w *world) moveToNewSeed() {
	w.gardenlet = newGardenlet(w.t, startSeed(w.t), w.shoot)
	w.handOverTo(startShim)
}

// assertRunning allows no time for Machines to come up, since a ready Worker promises that they have.
// It promises nothing about those that MCM is still to remove.
func (w *world) assertRunning(count int) {
	w.t.Helper()
	if running := w.seed.runningMachines(); len(running) < count {
		w.t.Fatalf("want %d running Machines, got %v", count, running)
	}
	eventually(w.t, "surplus Machines are gone", func() bool { return len(w.seed.machines()) <= count })
	equal(w.t, "running Machines", w.vms.names(), w.seed.runningMachines())
	equal(w.t, "number of VMs", count, len(w.vms.names()))
}
