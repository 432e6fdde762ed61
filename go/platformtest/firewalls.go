package platformtest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// firewallKind is one of firewall-controller-manager's. Each owns the next.
type firewallKind string

const (
	firewallDeployments firewallKind = "FirewallDeployment"
	firewallSets        firewallKind = "FirewallSet"
	firewalls           firewallKind = "Firewall"
)

var (
	firewallGroup = schema.GroupVersion{Group: "firewall.metal-stack.io", Version: "v2"}
	firewallKinds = []firewallKind{firewallDeployments, firewallSets, firewalls}
)

func (k firewallKind) object() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(firewallGroup.WithKind(string(k)))
	return object
}

func (k firewallKind) list() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(firewallGroup.WithKind(string(k) + "List"))
	return list
}

// minimalCRD accepts any content.
func (k firewallKind) minimalCRD() *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(string(k)) + "s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + firewallGroup.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: firewallGroup.Group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: string(k), Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: firewallGroup.Version, Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}

// installFirewallCRDs prefers upstream's, which are where scripts/test looks for upstream's files.
func (s *seed) installFirewallCRDs() {
	dir := filepath.Join(cmp.Or(os.Getenv("TROWEL_TEST_DATA"), "../shared/data"), "metal/crd")
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(repository, dir)
	}
	options := envtest.CRDInstallOptions{MaxTime: patience}
	if _, err := os.Stat(dir); err == nil {
		options.Paths = []string{dir}
	} else {
		leaveOut(s.t, "validation by the firewalls' own CRDs, which needs "+dir+" (set TROWEL_TEST_DATA)")
		for _, kind := range firewallKinds {
			options.CRDs = append(options.CRDs, kind.minimalCRD())
		}
	}
	_, err := envtest.InstallCRDs(s.config, options)
	must(s.t, err)
	s.explainFailure(firewallDeployments.list(), firewallSets.list(), firewalls.list())
}

// leaveOut reports a check that cannot be made here. In CI it fails the test, because nobody reads a run that passes.
func leaveOut(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI=true allows no check to be left out: %s", what)
	}
	path := os.Getenv("TROWEL_TEST_LEFT_OUT")
	if path == "" {
		// t.Log would show only if the test failed.
		fmt.Fprintln(os.Stderr, "left out:", what)
		return
	}
	// scripts/test prints this list at its end.
	list, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(t, err)
	defer list.Close()
	_, err = fmt.Fprintln(list, what)
	must(t, err)
}

func (s *seed) firewallDeployment() *unstructured.Unstructured {
	return get(s, "shoot-firewall", firewallDeployments.object())
}

func (s *seed) firewallObjects() map[string]map[string]any {
	var all []client.Object
	for _, kind := range firewallKinds {
		all = slices.Concat(all, s.objects(kind.list()))
	}
	return s.whole(all)
}

// field returns the map at a path, and nil if there is none.
func field(object *unstructured.Unstructured, path ...string) map[string]any {
	found, _, _ := unstructured.NestedMap(object.Object, path...)
	return found
}

// templateOf returns the spec that a FirewallDeployment or FirewallSet gives its Firewalls.
func templateOf(object *unstructured.Unstructured) map[string]any {
	return field(object, "spec", "template", "spec")
}

func orderOf(spec map[string]any) (order firewallOrder, err error) {
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &order)
	return order, err
}
