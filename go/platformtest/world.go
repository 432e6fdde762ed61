package platformtest

import (
	"fmt"
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
)

// extension starts whatever handles Infrastructures and Workers: startShim or startGoExtension.
type extension func(*testing.T, *seed, service) (stop func())

// platform is what differs between clouds.
type platform struct {
	// name is a directory in testdata, whose files get the url in place of CLOUD_URL.
	name, url   string
	credentials map[string][]byte
	startSeed   func() *seed
	// driverNeeds are the keys that MCM's driver for this cloud reads in a class's Secrets.
	driverNeeds []string
	readClass   func(providerSpec []byte) (vm, error)
	// deployControlPlane, if set, does the part of the Go extension's ControlPlane controller.
	deployControlPlane func(*seed)
}

// world is one shoot and the seed that it is on.
type world struct {
	*gardenlet
	service       service
	platform      platform
	vms           *vms
	mcm           *mcm
	stopExtension func()
	// startOnNewSeed is what serves the shoot after a migration.
	startOnNewSeed extension
}

// newWorld has deployed nothing yet. The variants are files in testdata.
func newWorld(t *testing.T, service service, on platform, start extension, variants ...string) *world {
	seed := on.startSeed()
	return &world{
		gardenlet:      newGardenlet(t, seed, newShoot(t, on, variants...)),
		service:        service,
		platform:       on,
		vms:            &vms{nodes: &nodes{cluster: seed}, platform: on, running: map[string]vm{}},
		stopExtension:  start(t, seed, service),
		startOnNewSeed: startShim,
	}
}

// prepareForWorker does what precedes the Worker in a shoot's creation.
func (w *world) prepareForWorker() {
	w.t.Helper()
	w.reconcileInfrastructure()
	w.deployControlPlane(1)
}

func (w *world) deployControlPlane(mcmReplicas int32) {
	w.mcm = deployMCM(w.seed, w.vms, mcmReplicas)
	if deploy := w.platform.deployControlPlane; deploy != nil {
		deploy(w.seed)
	}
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

// moveToNewSeed starts a second seed with controllers of its own. All later calls go there.
func (w *world) moveToNewSeed() {
	w.gardenlet = newGardenlet(w.t, w.platform.startSeed(), w.shoot)
	w.handOverTo(w.startOnNewSeed)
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
