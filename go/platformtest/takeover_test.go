package platformtest

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/gardener/gardener-extension-provider-openstack/pkg/apis/openstack"
	"github.com/gardener/gardener-extension-provider-openstack/pkg/apis/openstack/helper"
)

func TestTakingOverFromTheGoExtensionChangesNothing(t *testing.T) {
	assertSeamlessHandover(t, startGoExtension, startShim, "dual-stack", "varied")
}

func TestHandingBackToTheGoExtensionChangesNothing(t *testing.T) {
	assertSeamlessHandover(t, startShim, startGoExtension, "dual-stack", "varied", "capabilities")
}

func assertSeamlessHandover(t *testing.T, first, second extension, variants ...string) {
	w := newOpenStackWorld(t, first, variants...)
	empty := w.cloud.inventory()
	w.createShoot()
	w.assertRunning(4)

	// With MCM at rest, any write to a machine object is the extension's.
	w.mcm.halt()
	cloud, objects, status, state := w.cloud.inventory(), w.seed.machineObjects(), reported(w), stored(w)

	// The Go extension does not make sure that its time stamp is later than the last, and gardenlet insists on it.
	stamp := w.workerStatus().MachineDeploymentsLastUpdateTime
	eventually(t, "the next second", func() bool { return time.Since(stamp.Time) > time.Second })

	w.handOverTo(second)
	w.reconcileInfrastructure()
	equal(t, "cloud after the Infrastructure", cloud, w.cloud.inventory())

	// Looks before the wait too, which a changed MachineDeployment would never end.
	worker := w.worker()
	w.run(worker.Deploy, worker.WaitUntilWorkerStatusMachineDeploymentsUpdated)
	equal(t, "machine objects before the wait", objects, w.seed.machineObjects())
	w.run(worker.Wait)
	equal(t, "machine objects", objects, w.seed.machineObjects())
	equal(t, "cloud after the Worker", cloud, w.cloud.inventory())
	equal(t, "status", status, reported(w))

	// Trowel may add keys of its own, and the Go extension must carry them along.
	newState := stored(w)
	maps.DeleteFunc(newState, func(key, _ string) bool { return strings.HasPrefix(key, "Trowel") && state[key] == "" })
	equal(t, "Infrastructure state", state, newState)

	// The successor has also understood what there is to remove.
	w.mcm.resume()
	w.destroy(w.worker())
	w.destroy(w.infrastructure())
	equal(t, "VMs after the deletion", nil, w.vms.names())
	equal(t, "cloud after the deletion", empty, w.cloud.inventory())
}

// reported is all that other controllers read in the two statuses.
func reported(w *openStackWorld) map[string]any {
	w.t.Helper()
	infrastructure, worker := w.infrastructureStatus(), w.workerStatus()
	return map[string]any{
		"Infrastructure providerStatus": decodeStrictly(w.t, infrastructure.ProviderStatus, &openstack.InfrastructureStatus{}),
		"networking":                    infrastructure.Networking,
		"nodesCIDR":                     infrastructure.NodesCIDR,
		"egressCIDRs":                   infrastructure.EgressCIDRs,
		"Worker providerStatus":         decodeStrictly(w.t, worker.ProviderStatus, &openstack.WorkerStatus{}),
		"machineDeployments":            worker.MachineDeployments,
		"inPlaceUpdates":                worker.InPlaceUpdates,
	}
}

// stored is the Infrastructure's state, as the Go extension reads it.
func stored(w *openStackWorld) map[string]string {
	w.t.Helper()
	infrastructure := w.infrastructureStatus()
	recognised, err := helper.HasFlowState(infrastructure)
	must(w.t, err)
	equal(w.t, "the Go extension recognises the state", true, recognised)
	return decodeStrictly(w.t, infrastructure.State, &openstack.InfrastructureState{}).Data
}
