package platformtest

import (
	"encoding/json"
	"testing"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
	"sigs.k8s.io/yaml"
)

type poolHashVectors struct {
	About    []string        `json:"about"`
	BasePool json.RawMessage `json:"basePool"`
	Cases    []poolHashCase  `json:"cases"`
}

type poolHashCase struct {
	Name                  string                  `json:"name"`
	Pool                  json.RawMessage         `json:"pool"`
	Shoot                 gardencorev1beta1.Shoot `json:"shoot"`
	AdditionalData        []string                `json:"additionalData"`
	AdditionalDataInPlace []string                `json:"additionalDataInPlace"`
	ClassHash             string                  `json:"classHash"`
	StatusHash            string                  `json:"statusHash"`
}

// TestPoolHashVectorsAreGardeners checks the file that the Rust tests hold Trowel to.
//
// The library in go.mod computes three hashes: that of a rolling pool, that of an in-place pool, and the one in
// status.inPlaceUpdates. It can no longer compute these, so the file has no case for them:
//
//   - The first hash, of a rolling pool without nodeAgentSecretName, in any of its versions.
//   - The hash of an in-place pool without nodeAgentSecretName.
//   - An in-place hash that adds the kubelet's systemReserved to kubeReserved, as Gardener did before v1.141.
//
// Nor does the library choose what a provider adds to a hash, so those items are arbitrary text here.
func TestPoolHashVectorsAreGardeners(t *testing.T) {
	// Decoding is strict, because a misspelled input would otherwise be ignored and its case would check nothing.
	var vectors poolHashVectors
	must(t, yaml.UnmarshalStrict([]byte(readFile(t, repository, "tests/data/pool-hashes.json")), &vectors))
	if len(vectors.Cases) == 0 {
		t.Fatal("the file has no cases")
	}

	for _, vector := range vectors.Cases {
		// Decoding twice into one value merges the case's fields into the base pool.
		var pool extensionsv1alpha1.WorkerPool
		must(t, yaml.UnmarshalStrict(vectors.BasePool, &pool))
		must(t, yaml.UnmarshalStrict(vector.Pool, &pool))
		cluster := &extensionscontroller.Cluster{Shoot: &vector.Shoot}

		classHash, err := worker.WorkerPoolHash(pool, cluster, vector.AdditionalData, vector.AdditionalDataInPlace)
		must(t, err)
		if classHash != vector.ClassHash {
			t.Errorf("%s: classHash is %q, but Gardener computes %q", vector.Name, vector.ClassHash, classHash)
		}

		// Only an in-place pool has a hash in the status.
		statusHash := ""
		if pool.UpdateStrategy != nil && *pool.UpdateStrategy != gardencorev1beta1.AutoRollingUpdate {
			statusHash, err = gardenerutils.CalculateWorkerPoolHashForInPlaceUpdate(
				pool.Name, pool.KubernetesVersion, pool.KubeletConfig, pool.MachineImage.Version, vector.Shoot.Status.Credentials)
			must(t, err)
		}
		if statusHash != vector.StatusHash {
			t.Errorf("%s: statusHash is %q, but Gardener computes %q", vector.Name, vector.StatusHash, statusHash)
		}
	}
}
