package platformtest

import (
	"testing"

	"github.com/gardener/gardener-extension-provider-openstack/pkg/apis/openstack"
	"github.com/gardener/gardener-extension-provider-openstack/pkg/controller/infrastructure/infraflow"
)

func TestGardenletCreatesMigratesAndDestroysAnInfrastructure(t *testing.T) {
	w := newOpenStackWorld(t, startShim)
	empty := w.cloud.inventory()

	created := w.reconcileInfrastructure()
	status := decodeStrictly(t, created.ProviderStatus(), &openstack.InfrastructureStatus{})
	equal(t, "network", w.cloud.ids("networks"), []string{status.Networks.ID})
	equal(t, "router", w.cloud.ids("routers"), []string{status.Networks.Router.ID})
	equal(t, "node CIDRs", []string{"10.250.0.0/19"}, created.NodesCIDRs())
	equal(t, "egress CIDRs", []string{status.Networks.Router.IP + "/32"}, created.EgressCIDRs())
	stored := decodeStrictly(t, w.infrastructureStatus().State, &openstack.InfrastructureState{})
	equal(t, "network in the state", status.Networks.ID, stored.Data[infraflow.IdentifierNetwork])
	built := w.cloud.inventory()

	// gardenlet saves the state before it migrates the Infrastructure.
	state := w.saveState()
	w.migrate(w.infrastructure())
	w.destroy(w.infrastructure())
	equal(t, "cloud after leaving the seed", built, w.cloud.inventory())

	w.moveToNewSeed()
	w.restore(w.infrastructure(), state)
	equal(t, "cloud after the restore", built, w.cloud.inventory())
	equal(t, "restored status", status, decodeStrictly(t, w.infrastructureStatus().ProviderStatus, &openstack.InfrastructureStatus{}))

	w.destroy(w.infrastructure())
	equal(t, "cloud after the deletion", empty, w.cloud.inventory())
}
