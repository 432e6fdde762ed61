package platformtest

import (
	"math/rand/v2"
	"slices"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// As in testdata/openstack/offers.yaml, in ascending order.
var (
	kubernetesVersions = []string{"1.32.3", "1.32.7", "1.33.1", "1.33.5", "1.34.3"}
	imageVersions      = []string{"1877.4.0", "1877.4.1", "1877.4.2", "1877.5.0", "1877.7.0", "1878.1.0", "1880.0.0"}
)

// editor makes random edits of the kinds that Gardener accepts.
type editor struct{ *rand.Rand }

func oneOf[T any](e editor, choices ...T) T {
	return choices[e.IntN(len(choices))]
}

func (e editor) editShoot(spec *gardencorev1beta1.ShootSpec) {
	pool := &spec.Provider.Workers[e.IntN(len(spec.Provider.Workers))]
	switch e.IntN(12) {
	case 0:
		spec.Kubernetes.Version = e.versionFrom(spec.Kubernetes.Version)
	case 1:
		// The pool stays behind, or follows the control plane again.
		if pool.Kubernetes == nil {
			pool.Kubernetes = &gardencorev1beta1.WorkerKubernetes{}
		}
		pool.Kubernetes.Version = oneOf(e, nil, new(spec.Kubernetes.Version))
	case 2:
		pool.Machine.Image.Version = new(oneOf(e, imageVersions...))
	case 3:
		pool.Machine.Type = oneOf(e, "small", "premium")
	case 4:
		pool.Volume = &gardencorev1beta1.Volume{VolumeSize: oneOf(e, "50Gi", "80Gi"), Type: oneOf(e, nil, new("fast"))}
	case 5:
		spec.Kubernetes.Kubelet = e.kubelet()
	case 6:
		if pool.Kubernetes == nil {
			pool.Kubernetes = &gardencorev1beta1.WorkerKubernetes{}
		}
		pool.Kubernetes.Kubelet = e.kubelet()
	case 7:
		if !slices.Contains(pool.Zones, "zone-c") {
			pool.Zones = append(pool.Zones, "zone-c")
			pool.Maximum++
		}
	case 8:
		pool.Minimum = 1 + e.Int32N(min(pool.Maximum, 2))
		pool.MaxSurge = new(oneOf(e, intstr.FromInt32(3), intstr.FromString("100%")))
	case 9:
		pool.Labels = map[string]string{"team": oneOf(e, "a", "b")}
	case 10:
		spec.SystemComponents = &gardencorev1beta1.SystemComponents{
			NodeLocalDNS: &gardencorev1beta1.NodeLocalDNS{Enabled: oneOf(e, true, false)},
		}
	case 11:
		mode := oneOf(e, gardencorev1beta1.ProxyModeIPVS, gardencorev1beta1.ProxyModeIPTables)
		spec.Kubernetes.KubeProxy = &gardencorev1beta1.KubeProxyConfig{Mode: &mode}
	}
}

// versionFrom never goes back, and never skips a minor version.
func (e editor) versionFrom(current string) string {
	at := slices.Index(kubernetesVersions, current)
	return kubernetesVersions[min(at+1+e.IntN(2), len(kubernetesVersions)-1)]
}

func (e editor) kubelet() *gardencorev1beta1.KubeletConfig {
	amount := func(choices ...string) *resource.Quantity { return new(resource.MustParse(oneOf(e, choices...))) }
	return &gardencorev1beta1.KubeletConfig{
		MaxPods:          oneOf(e, nil, new(int32(64))),
		CPUManagerPolicy: oneOf(e, nil, nil, new("static")),
		EvictionHard: oneOf(e, nil, nil, &gardencorev1beta1.KubeletConfigEviction{},
			&gardencorev1beta1.KubeletConfigEviction{MemoryAvailable: new("200Mi")}),
		KubeReserved: &gardencorev1beta1.KubeletConfigReserved{
			CPU: amount("80m", "80m", "0.2"), Memory: amount("1Gi", "1024Mi"), PID: amount("20k"),
		},
	}
}

// offerImages gives the image a random choice of versions, each in a random stage of its life.
func (e editor) offerImages(image *gardencorev1beta1.MachineImage) {
	image.UpdateStrategy = new(oneOf(e,
		gardencorev1beta1.UpdateStrategyPatch, gardencorev1beta1.UpdateStrategyMinor, gardencorev1beta1.UpdateStrategyMajor))
	image.Versions = nil
	for _, version := range imageVersions {
		if e.IntN(4) == 0 {
			continue
		}
		image.Versions = append(image.Versions, gardencorev1beta1.MachineImageVersion{
			ExpirableVersion: gardencorev1beta1.ExpirableVersion{
				Version: version,
				Classification: oneOf(e, nil, new(gardencorev1beta1.ClassificationSupported),
					new(gardencorev1beta1.ClassificationDeprecated), new(gardencorev1beta1.ClassificationPreview)),
				ExpirationDate: oneOf(e, nil, nil, new(metav1.NewTime(time.Now().Add(-time.Hour)))),
			},
			Architectures:            oneOf(e, nil, nil, nil, []string{"arm64"}),
			KubeletVersionConstraint: oneOf(e, nil, nil, new(">= 1.30"), new(">= 1.33")),
		})
	}
}
