package platformtest

import "testing"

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
