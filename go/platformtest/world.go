package platformtest

import (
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

func (w *world) handOverTo(start extension) {
	w.stopExtension()
	w.stopExtension = start(w.t, w.seed, w.service)
}

// moveToNewSeed starts a second seed with a shim of its own. All later calls go there.
func (w *world) moveToNewSeed() {
	w.gardenlet = newGardenlet(w.t, startSeed(w.t), w.shoot)
	w.handOverTo(startShim)
}

// assertRunning holds the Machines against the VMs. It does not wait: a ready Worker promises this.
func (w *world) assertRunning(count int) {
	w.t.Helper()
	var running []string
	for _, machine := range w.seed.machines() {
		if machine.(*machinev1alpha1.Machine).Status.CurrentStatus.Phase == machinev1alpha1.MachineRunning {
			running = append(running, machine.GetName())
		}
	}
	equal(w.t, "running Machines", w.vms.names(), running)
	equal(w.t, "number of VMs", count, len(running))
}
