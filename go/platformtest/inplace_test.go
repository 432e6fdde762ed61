package platformtest

import (
	"testing"

	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
)

func TestAnInPlaceUpdateKeepsTheVMsAndIsReportedOnlyOnceItIsDone(t *testing.T) {
	w := newOpenStackWorld(t, startShim, "in-place")
	background(t, w.vms.nodes.updateInPlace)
	w.createShoot()
	vms, before := w.vms.names(), wantedHashes(w)
	equal(t, "hashes", before, reportedHashes(w))

	w.shoot.Spec.Kubernetes.Version = "1.35.0"
	after := wantedHashes(w)
	w.reconcileWorker()
	equal(t, "hashes before the user acts", map[string]string{"auto": after["auto"], "manual": before["manual"]}, reportedHashes(w))

	// gardenlet does not ask again, so Trowel has to notice by itself.
	w.vms.nodes.selectForUpdate(ofPool("manual", vms)[0])
	eventually(t, "the manual pool is reported as updated", func() bool { return reportedHashes(w)["manual"] == after["manual"] })

	equal(t, "VMs", vms, w.vms.names())
	equal(t, "VMs ever created", 2, w.vms.everCreated())
}

// wantedHashes are what gardenlet compares with, to clear the Shoot's pending updates.
func wantedHashes(w *openStackWorld) map[string]string {
	hashes, kubernetes := map[string]string{}, w.shoot.Spec.Kubernetes
	for _, pool := range w.shoot.Spec.Provider.Workers {
		hash, err := gardenerutils.CalculateWorkerPoolHashForInPlaceUpdate(
			pool.Name, &kubernetes.Version, kubernetes.Kubelet, *pool.Machine.Image.Version, w.shoot.Status.Credentials)
		must(w.t, err)
		hashes[pool.Name] = hash
	}
	return hashes
}

func reportedHashes(w *openStackWorld) map[string]string {
	if updates := w.workerStatus().InPlaceUpdates; updates != nil {
		return updates.WorkerPoolToHashMap
	}
	return nil
}
