package platformtest

import (
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"
)

// disturbancesPerStep is how often the owner changes, or a controller is killed, in each of gardenlet's steps.
const disturbancesPerStep = 3

// The passes are checked for overlaps by `watched`. No request is made twice, so one that is lost ends no wait.
func TestAShootGoesBackAndForthAtRandomThroughItsWholeLife(t *testing.T) {
	w, b := newWorldBeside(t, "per-shoot")
	number, err := strconv.ParseUint(os.Getenv("TROWEL_CHAOS_SEED"), 10, 64)
	if err != nil {
		number = 1
	}
	s := shuttle{w, b, rand.New(rand.NewPCG(number, 0))}
	t.Logf("TROWEL_CHAOS_SEED=%d", number)
	empty := w.cloud.inventory()

	infrastructure := w.infrastructure()
	s.step("create the Infrastructure", infrastructure.Deploy, infrastructure.Wait)
	w.deployControlPlane(1)
	s.reconcileWorker("create the Worker")
	b.awaitRest()
	w.assertRunning(3)
	cloud := w.cloud.inventory()
	equal(t, "networks, routers and server groups", []int{1, 1, 1},
		[]int{len(cloud["networks"]), len(cloud["routers"]), len(cloud["server_groups"])})

	w.shoot.nodeGeneration["main"]++
	s.reconcileWorker("roll a pool")
	w.shoot.setHibernation(true)
	s.reconcileWorker("hibernate")
	// A reconcile that still sees the sleeping Shoot would stop MCM after gardenlet has started it.
	b.awaitRest()
	equal(t, "VMs while hibernated", nil, w.vms.names())
	w.shoot.setHibernation(false)
	w.run()
	w.mcm.scale(1)
	s.reconcileWorker("wake")
	b.awaitRest()
	w.assertRunning(3)
	vms := w.vms.all()

	w.mcm.halt()
	worker := w.worker()
	s.step("migrate the Worker", worker.Migrate, worker.WaitMigrate)
	state := w.saveState()
	s.step("remove the migrated Worker", worker.Destroy, worker.WaitCleanup)
	s.step("migrate the Infrastructure", infrastructure.Migrate, infrastructure.WaitMigrate)
	w.destroy(infrastructure)
	w.moveToNewSeed()
	infrastructure = w.infrastructure()
	s.step("restore the Infrastructure", func(ctx context.Context) error { return infrastructure.Restore(ctx, state) }, infrastructure.Wait)
	w.deployControlPlane(0)
	worker = w.worker()
	s.step("restore the Worker", func(ctx context.Context) error { return worker.Restore(ctx, state) }, worker.Wait)
	b.awaitRest()
	w.assertRunning(3)
	equal(t, "VMs after the migration", vms, w.vms.all())
	equal(t, "the cloud after the migration", cloud, w.cloud.inventory())

	s.step("delete the Worker", worker.Destroy, worker.WaitCleanup)
	s.step("delete the Infrastructure", infrastructure.Destroy, infrastructure.WaitCleanup)
	// Three at first, two for the roll, and three on waking.
	equal(t, "VMs ever created", 8, w.vms.everCreated())
	equal(t, "VMs after the deletion", nil, w.vms.names())
	equal(t, "the cloud after the deletion", empty, w.cloud.inventory())
	equal(t, "whether both controllers have worked", true, b.goPasses.Load() > 0 && b.trowelsCalls("Worker") > 0)
}

// shuttle takes gardenlet's steps, and disturbs each of them.
type shuttle struct {
	*openStackWorld
	beside *beside
	random *rand.Rand
}

func (s shuttle) reconcileWorker(what string) {
	worker := s.worker()
	s.step(what, worker.Deploy, worker.Wait)
	s.shoot.Status.IsHibernated = s.shoot.wantsHibernation()
}

// step makes one request, disturbs its execution, and waits for the answer.
func (s shuttle) step(what string, request, wait func(context.Context) error) {
	s.t.Helper()
	s.t.Log(time.Now().Format(time.TimeOnly), what)
	s.run(request)
	for range disturbancesPerStep {
		time.Sleep(time.Duration(s.random.IntN(2000)) * time.Millisecond)
		s.disturb()
	}
	// As in gardenlet, an error that has passed does not end the flow.
	var err error
	for deadline := time.Now().Add(2 * patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		if err = wait(s.t.Context()); err == nil {
			return
		}
	}
	s.t.Fatalf("%s: %v", what, err)
}

func (s shuttle) disturb() {
	switch b := s.beside; s.random.IntN(6) {
	case 0:
		s.t.Log("  the shim is killed")
		b.shim.stop()
		b.startShim()
	case 1:
		s.t.Log("  the Go extension is killed")
		b.stopGo()
		b.startGo()
	default:
		wanted := !b.isWanted()
		s.t.Log("  wanted:", wanted)
		b.setWanted(wanted)
	}
}
