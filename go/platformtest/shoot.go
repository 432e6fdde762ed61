package platformtest

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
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
	return fmt.Sprintf("gardener-node-agent-%s-%016x", pool, s.nodeGeneration[pool])
}

func (s *shoot) wantsHibernation() bool {
	return s.Spec.Hibernation != nil && *s.Spec.Hibernation.Enabled
}

func (s *shoot) setHibernation(enabled bool) {
	s.Spec.Hibernation = &gardencorev1beta1.Hibernation{Enabled: &enabled}
}
