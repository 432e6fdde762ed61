package platformtest

import (
	"context"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/component"
	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func (g *gardenlet) migrate(deployed component.DeployMigrateWaiter) {
	g.t.Helper()
	g.run(deployed.Migrate, deployed.WaitMigrate)
}

// saveState computes what a migration carries. The garden cluster only stores it, so a fake will do.
func (g *gardenlet) saveState() *gardencorev1beta1.ShootState {
	g.t.Helper()
	garden := fake.NewClientBuilder().WithScheme(kubernetes.GardenScheme).Build()
	must(g.t, shootstate.Deploy(g.t.Context(), clock.RealClock{}, garden, g.seed, &g.shoot.Shoot, namespace, true))
	state := &gardencorev1beta1.ShootState{}
	must(g.t, garden.Get(g.t.Context(), client.ObjectKeyFromObject(&g.shoot.Shoot), state))
	return state
}

func (g *gardenlet) restore(deployed component.DeployMigrateWaiter, state *gardencorev1beta1.ShootState) {
	g.t.Helper()
	g.run(func(ctx context.Context) error { return deployed.Restore(ctx, state) }, deployed.Wait)
}

// migrateShoot follows gardenlet's two flows, but leaves the old seed's machine objects lying.
func (w *world) migrateShoot() {
	w.t.Helper()
	w.restoreOnNewSeed(w.leaveSeed())
}

func (w *world) leaveSeed() *gardencorev1beta1.ShootState {
	w.t.Helper()
	w.mcm.halt()
	objects := w.seed.machineObjectsWithoutNotes()
	w.migrate(w.worker())
	state := w.saveState()
	w.destroy(w.worker())
	equal(w.t, "machine objects on the old seed", objects, w.seed.machineObjectsWithoutNotes())
	w.migrate(w.infrastructure())
	w.destroy(w.infrastructure())
	return state
}

func (w *world) restoreOnNewSeed(state *gardencorev1beta1.ShootState) {
	w.t.Helper()
	w.moveToNewSeed()
	w.restore(w.infrastructure(), state)
	w.deployControlPlane(0)
	w.restore(w.worker(), state)
}
