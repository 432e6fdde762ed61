package platformtest

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/Masterminds/semver/v3"
	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

// As in testdata/*/plain.yaml.
const (
	shootName = "demo"
	namespace = "shoot--dev--demo"
)

// shoot is what the garden cluster knows. A test changes it, and then has gardenlet act on it.
type shoot struct {
	gardencorev1beta1.Shoot
	profile     gardencorev1beta1.CloudProfile
	credentials map[string][]byte
	// nodeGeneration stands for all that gardenlet hashes into the name of a pool's node-agent Secret.
	// If it is nil, gardenlet's own code makes the name.
	nodeGeneration map[string]int
}

// newShoot lays the variants, which are files in testdata, over the plain Shoot and CloudProfile.
func newShoot(t *testing.T, on platform, variants ...string) *shoot {
	s := &shoot{credentials: on.credentials, nodeGeneration: map[string]int{}}
	document := []byte("{}")
	for _, name := range append([]string{"plain"}, variants...) {
		text, err := os.ReadFile("testdata/" + on.name + "/" + name + ".yaml")
		must(t, err)
		layer, err := yaml.YAMLToJSON(bytes.ReplaceAll(text, []byte("CLOUD_URL"), []byte(on.url)))
		must(t, err)
		document, err = jsonpatch.MergePatch(document, layer)
		must(t, err)
	}
	must(t, yaml.UnmarshalStrict(document, &struct {
		Shoot        *gardencorev1beta1.Shoot        `json:"shoot"`
		CloudProfile *gardencorev1beta1.CloudProfile `json:"cloudProfile"`
	}{&s.Shoot, &s.profile}))
	return s
}

func (s *shoot) pool(name string) *gardencorev1beta1.Worker {
	pools := s.Spec.Provider.Workers
	return &pools[slices.IndexFunc(pools, func(pool gardencorev1beta1.Worker) bool { return pool.Name == name })]
}

func (s *shoot) nodeAgentSecretName(pool string) string {
	if s.nodeGeneration != nil {
		return fmt.Sprintf("gardener-node-agent-%s-%016x", pool, s.nodeGeneration[pool])
	}
	worker, kubernetes := s.pool(pool), s.Spec.Kubernetes
	version, err := helper.CalculateEffectiveKubernetesVersion(semver.MustParse(kubernetes.Version), worker.Kubernetes)
	if err != nil {
		panic(err)
	}
	rotation := ptr.Deref(s.Status.Credentials, gardencorev1beta1.ShootCredentials{}).Rotation
	kubelet := helper.CalculateEffectiveKubeletConfiguration(kubernetes.Kubelet, worker.Kubernetes)
	return operatingsystemconfig.Key(version, rotation, worker, s.hasNodeLocalDNS(), kubelet, kubernetes.KubeProxy)
}

func (s *shoot) hasNodeLocalDNS() bool {
	return helper.IsNodeLocalDNSEnabled(s.Spec.SystemComponents)
}

func (s *shoot) wantsHibernation() bool {
	return s.Spec.Hibernation != nil && *s.Spec.Hibernation.Enabled
}

func (s *shoot) setHibernation(enabled bool) {
	s.Spec.Hibernation = &gardencorev1beta1.Hibernation{Enabled: &enabled}
}
