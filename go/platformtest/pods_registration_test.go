package platformtest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gardener/gardener/pkg/api/core/validation"
	"github.com/gardener/gardener/pkg/apis/core"
	"github.com/gardener/gardener/pkg/apis/core/install"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	resourcesv1alpha1 "github.com/gardener/gardener/pkg/apis/resources/v1alpha1"
	"github.com/gardener/gardener/pkg/chartrenderer"
	"github.com/gardener/gardener/pkg/resourcemanager/controller/networkpolicy"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const registrationScript = repository + "/scripts/registration"

func TestPodsRunFromTheRegistrationAsGardenletInstallsIt(t *testing.T) {
	refuses(t, "image.repository: is required", registrationScript, tempFile(t, "logLevel: info"))
	deployment, registration := register(t, "---\r\nimage:\r\n  repository: "+imageRepository+"\r\n  tag: "+currentTag+"\r\n")
	must(t, validation.ValidateControllerDeployment(deployment).ToAggregate())
	must(t, validation.ValidateControllerRegistration(registration).ToAggregate())
	equal(t, "the deployment", deployment.Name, registration.Spec.Deployment.DeploymentRefs[0].Name)
	secondary := new(false)
	equal(t, "the resources", []core.ControllerResource{
		{Kind: "Infrastructure", Type: "openstack", Primary: secondary},
		{Kind: "Worker", Type: "openstack", Primary: secondary},
	}, registration.Spec.Resources)

	r := newRelease(t)
	equal(t, "the name", r.name, registration.Name)
	installAsGardenlet(r, deployment.Helm)
	equal(t, "the service's first replicas", 2, r.replicas("service"))
	r.awaitRollout()
	service, shim := r.pods("service")[0], r.pods("shim")[0]
	r.provision("first")

	var certificates corev1.Secret
	r.read("trowel-tls", &certificates)
	equal(t, "whether new keys are ignored", "true", certificates.Annotations[resourcesv1alpha1.Ignore])
	for label, wanted := range map[string][2]string{
		constants.LabelNetworkPolicyToDNS:              {"allowed", "allowed"},
		constants.LabelNetworkPolicyToPublicNetworks:   {"allowed", ""},
		constants.LabelNetworkPolicyToPrivateNetworks:  {"allowed", ""},
		constants.LabelNetworkPolicyToRuntimeAPIServer: {"", "allowed"},
	} {
		equal(t, "the service's and the shim's "+label, wanted, [2]string{service.Labels[label], shim.Labels[label]})
	}

	r.kubectl("create", "namespace", "garden")
	r.kubectl("run", "prometheus", "--namespace=garden", "--image=never-pulled", "--labels",
		"networking.resources.gardener.cloud/to-extensions-"+constants.LabelNetworkPolicySeedScrapeTargets+"=allowed")
	prometheus := &corev1.Pod{}
	must(t, r.Get(t.Context(), client.ObjectKey{Namespace: "garden", Name: "prometheus"}, prometheus))
	deriveNetworkPolicies(r)
	equal(t, "the shim's ports at the service", []int{50051}, gardenerOpens(r, shim.Pod, service.Pod))
	equal(t, "the service's ports at the shim", nil, gardenerOpens(r, service.Pod, shim.Pod))
	for _, p := range []pod{service, shim} {
		equal(t, "Prometheus' ports at "+p.Name, []int{metricsPort}, gardenerOpens(r, prometheus, p.Pod))
	}
}

// register decodes what the script prints as Gardener's API server would.
func register(t *testing.T, values string) (*core.ControllerDeployment, *core.ControllerRegistration) {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDecoder()
	first, second, _ := strings.Cut(run(t, registrationScript, tempFile(t, values)), "\n---\n")
	deployment, registration := &core.ControllerDeployment{}, &core.ControllerRegistration{}
	must(t, runtime.DecodeInto(decoder, []byte(first), deployment))
	must(t, runtime.DecodeInto(decoder, []byte(second), registration))
	return deployment, registration
}

func installAsGardenlet(r *release, helm *core.HelmControllerDeployment) {
	values := map[string]any{"gardener": map[string]any{"version": "v1.154.0", "seed": map[string]any{}}}
	must(r.t, json.Unmarshal(helm.Values.Raw, &values))
	renderer, err := chartrenderer.NewForConfig(r.config)
	must(r.t, err)
	rendered, err := renderer.RenderArchive(helm.RawChart, r.name, r.namespace, values)
	must(r.t, err)

	var manifests []string
	for _, manifest := range rendered.AsSecretData() {
		manifests = append(manifests, string(manifest))
	}
	r.kubectl("create", "priorityclass", constants.PriorityClassNameSeedSystem900)
	file := tempFile(r.t, strings.Join(manifests, "\n---\n"))
	r.kubectl("apply", "--server-side", "--force-conflicts", "--filename", file)
	r.t.Cleanup(func() { r.kubectl("delete", "--filename", file) })
}

// deriveNetworkPolicies runs the resource manager's controller over the release's Services.
func deriveNetworkPolicies(r *release) {
	var services corev1.ServiceList
	must(r.t, r.List(r.t.Context(), &services, client.InNamespace(r.namespace)))
	controller := networkpolicy.Reconciler{TargetClient: r.Client, CacheSynced: true}
	for _, service := range services.Items {
		request := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&service)}
		_, err := controller.Reconcile(r.t.Context(), request)
		must(r.t, err)
	}
}

// gardenerOpens lists the ports that the derived policies let one pod reach at another.
func gardenerOpens(r *release, from, to *corev1.Pod) (ports []int) {
	derived := client.HasLabels{resourcesv1alpha1.NetworkingServiceName}
	var policies networkingv1.NetworkPolicyList
	must(r.t, r.List(r.t.Context(), &policies, client.InNamespace(from.Namespace), derived))
	for _, policy := range policies.Items {
		for _, rule := range policy.Spec.Egress {
			if selects(policy.Spec.PodSelector.MatchLabels, from) && selects(rule.To[0].PodSelector.MatchLabels, to) {
				ports = append(ports, rule.Ports[0].Port.IntValue())
			}
		}
	}
	return ports
}
