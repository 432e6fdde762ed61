package platformtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"
)

// seed is an API server with Gardener's and MCM's CRDs, and the shim's rights.
type seed struct {
	client.Client
	t      *testing.T
	config *rest.Config
}

func startSeed(t *testing.T) *seed {
	s := seedOn(t, startAPIServer(t))
	rights := kubernetes.NewManifestReader([]byte(readFile(t, repository, "examples/rbac.yaml")))
	must(t, kubernetes.NewApplier(s.Client, s.RESTMapper()).ApplyManifest(t.Context(), rights, nil))
	return s
}

// seedOn installs the CRDs.
func seedOn(t *testing.T, config *rest.Config) *seed {
	_, err := envtest.InstallCRDs(config, envtest.CRDInstallOptions{
		Paths: []string{
			inModule(t, "github.com/gardener/gardener", "pkg/component/extensions/crds/assets"),
			inModule(t, "github.com/gardener/machine-controller-manager", "kubernetes/crds"),
		},
		ErrorIfPathMissing: true,
		MaxTime:            patience,
	})
	must(t, err)

	c, err := client.New(config, client.Options{Scheme: kubernetes.SeedScheme})
	must(t, err)
	s := &seed{Client: c, t: t, config: config}
	s.explainFailure(&extensionsv1alpha1.InfrastructureList{}, &extensionsv1alpha1.WorkerList{},
		&machinev1alpha1.MachineDeploymentList{}, &machinev1alpha1.MachineList{})
	return s
}

func inModule(t *testing.T, module, path string) string {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	must(t, err)
	return filepath.Join(strings.TrimSpace(string(dir)), path)
}

// shimKubeconfig writes a kubeconfig with the rights of examples/rbac.yaml and no more.
func (s *seed) shimKubeconfig() (path string) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "trowel", Name: "shim"}}
	request := &authenticationv1.TokenRequest{}
	must(s.t, s.SubResource("token").Create(s.t.Context(), account, request))
	return s.kubeconfig(request.Status.Token)
}

// collectGarbage must follow the last CRD. The collector finds later ones only every 30 s, and may then
// see an owner before what it owns: it orphans nothing, and deletes the rest as left over.
func (s *seed) collectGarbage() {
	startProcess(s.t, filepath.Join(os.Getenv(toolsVariable), "bin/kube-controller-manager"),
		"--controllers=garbagecollector", "--kubeconfig", s.kubeconfig(s.config.BearerToken), "--secure-port=0", "--leader-elect=false",
	).said(`(Proceeding to collect garbage)`)
}

func (s *seed) kubeconfig(token string) (path string) {
	path = filepath.Join(s.t.TempDir(), "kubeconfig")
	must(s.t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "seed",
		Contexts:       map[string]*clientcmdapi.Context{"seed": {Cluster: "seed", AuthInfo: "user", Namespace: "trowel"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"seed": {Server: s.config.Host, CertificateAuthority: s.config.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"user": {Token: token}},
	}, path))
	return path
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// get reads an object of the shoot's namespace.
func get[O client.Object](s *seed, name string, object O) O {
	s.t.Helper()
	must(s.t, s.Get(s.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, object))
	return object
}

// objects lists within the shoot's namespace.
func (s *seed) objects(list client.ObjectList, options ...client.ListOption) (all []client.Object) {
	s.t.Helper()
	// The test's own context has ended by the time a failure is explained.
	must(s.t, s.List(context.Background(), list, append(options, client.InNamespace(namespace))...))
	must(s.t, meta.EachListItem(list, func(item runtime.Object) error {
		all = append(all, item.(client.Object))
		return nil
	}))
	return all
}

func (s *seed) patch(object client.Object, merge string) {
	s.t.Helper()
	must(s.t, s.Patch(s.t.Context(), object, mergePatch(merge)))
}

func (s *seed) patchStatus(object client.Object, merge string) {
	s.t.Helper()
	must(s.t, s.Status().Patch(s.t.Context(), object, mergePatch(merge)))
}

func mergePatch(text string) client.Patch {
	return client.RawPatch("application/merge-patch+json", []byte(text))
}

// whole returns each object with its resourceVersion, so that any write shows.
func (s *seed) whole(objects []client.Object) map[string]map[string]any {
	all := map[string]map[string]any{}
	for _, object := range objects {
		kind, err := s.GroupVersionKindFor(object)
		must(s.t, err)
		object.SetManagedFields(nil)
		all[kind.Kind+" "+object.GetName()], err = runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		must(s.t, err)
	}
	return all
}

// explainFailure has a failed test end by printing the statuses of these kinds.
func (s *seed) explainFailure(lists ...client.ObjectList) {
	s.t.Cleanup(func() {
		if !s.t.Failed() {
			return
		}
		for _, list := range lists {
			for name, fields := range s.whole(s.objects(list)) {
				status, err := yaml.Marshal(fields["status"])
				must(s.t, err)
				s.t.Logf("status of %s:\n%s", name, status)
			}
		}
	})
}

// deploy creates a Deployment. It runs nothing, since no node is what it asks for.
func (s *seed) deploy(name string, replicas int32) *appsv1.Deployment {
	labels := map[string]string{"role": name}
	deployment := &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas,
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{
				NodeSelector: map[string]string{"exists": "false"},
				Containers:   []corev1.Container{{Name: name, Image: "never-pulled"}},
			},
		},
	}}
	must(s.t, s.Create(s.t.Context(), deployment))
	return deployment
}
