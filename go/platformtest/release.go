package platformtest

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	chart       = repository + "/charts/trowel"
	someImage   = "--set=image.repository=trowel"
	metricsPort = 8080
)

// release is the chart in a seed. It stands in for the kubelet and the cluster's DNS.
type release struct {
	*seed
	name, namespace string
	network         *loopback
	image           containerImage
}

// newRelease makes a namespace that admits only restricted pods, and starts a sandbox with the name `sandbox`.
func newRelease(s *seed, name string) *release {
	r := &release{seed: s, name: name, namespace: name + "-system"}
	r.network, r.image = newLoopback(s.t), dockerfileImage(s.t)
	must(s.t, s.Create(s.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: r.namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}))
	sandbox := r.network.container(r.image, "sandbox")
	sandbox.start("sandbox", "--listen=0.0.0.0:5080")
	sandbox.said(`(simulating)`)
	return r
}

// install installs or upgrades with Helm.
func (r *release) install(values string, flags ...string) {
	r.t.Helper()
	run(r.t, "helm", append([]string{"upgrade", "--install", r.name, chart, someImage,
		"--values", tempFile(r.t, values), "--namespace", r.namespace,
		"--kubeconfig", r.kubeconfig(r.config.BearerToken)}, flags...)...)
}

func (r *release) read(name string, object client.Object) {
	r.t.Helper()
	must(r.t, r.Get(r.t.Context(), client.ObjectKey{Namespace: r.namespace, Name: name}, object))
}

type pod struct {
	*container
	*corev1.Pod
}

// startPod has the API server admit a pod of the component's Deployment, runs it, and waits for its probes.
func (r *release) startPod(component string) pod {
	r.t.Helper()
	var deployment appsv1.Deployment
	r.read(r.name+"-"+component, &deployment)
	p := pod{Pod: &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}}
	p.Namespace, p.GenerateName = r.namespace, component
	must(r.t, r.Create(r.t.Context(), p.Pod))

	spec := p.Spec.Containers[0]
	p.container = r.network.container(r.image, r.dnsNames(p)...)
	p.user = int(*p.Spec.SecurityContext.RunAsUser)
	for _, variable := range spec.Env {
		p.env = append(p.env, variable.Name+"="+variable.Value)
	}
	r.mountVolumes(p)
	if *p.Spec.AutomountServiceAccountToken {
		r.mountToken(p)
	}
	p.start(spec.Args...)

	ports := map[string]int32{}
	for _, port := range spec.Ports {
		ports[port.Name] = port.ContainerPort
	}
	for _, probe := range []*corev1.Probe{spec.LivenessProbe, spec.ReadinessProbe} {
		p.fetch(ports[probe.HTTPGet.Port.StrVal], probe.HTTPGet.Path)
	}
	return p
}

// dnsNames are those of the headless Services that select the pod.
func (r *release) dnsNames(p pod) (names []string) {
	var services corev1.ServiceList
	must(r.t, r.List(r.t.Context(), &services, client.InNamespace(r.namespace)))
	for _, it := range services.Items {
		if it.Spec.ClusterIP == corev1.ClusterIPNone && selects(it.Spec.Selector, p.Pod) {
			names = append(names, fmt.Sprintf("%s.%s.svc", it.Name, it.Namespace))
		}
	}
	return names
}

func selects(selector map[string]string, p *corev1.Pod) bool {
	return labels.SelectorFromSet(selector).Matches(labels.Set(p.Labels))
}

// mountVolumes may be called again, to show a running pod what has changed.
func (r *release) mountVolumes(p pod) {
	group := int(*p.Spec.SecurityContext.FSGroup)
	volumes := map[string]corev1.Volume{}
	for _, volume := range p.Spec.Volumes {
		volumes[volume.Name] = volume
	}
	for _, mount := range p.Spec.Containers[0].VolumeMounts {
		equal(r.t, "a subPath, which would never be renewed", "", mount.SubPath)
		files, mode := r.filesOf(volumes[mount.Name])
		for name, content := range files {
			p.write(filepath.Join(mount.MountPath, name), content, os.FileMode(mode), group)
		}
	}
}

func (r *release) filesOf(volume corev1.Volume) (files map[string][]byte, mode int32) {
	files = map[string][]byte{}
	if source := volume.ConfigMap; source != nil {
		var configMap corev1.ConfigMap
		r.read(source.Name, &configMap)
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
		return files, *source.DefaultMode
	}
	var secret corev1.Secret
	r.read(volume.Secret.SecretName, &secret)
	for _, item := range volume.Secret.Items {
		files[item.Path] = secret.Data[item.Key]
	}
	if len(files) == 0 {
		files = secret.Data
	}
	return files, *volume.Secret.DefaultMode
}

func (r *release) mountToken(p pod) {
	account, request := &corev1.ServiceAccount{}, &authenticationv1.TokenRequest{}
	r.read(p.Spec.ServiceAccountName, account)
	must(r.t, r.SubResource("token").Create(r.t.Context(), account, request))
	files := map[string]string{
		"token": request.Status.Token, "ca.crt": readFile(r.t, r.config.CAFile), "namespace": r.namespace,
	}
	for name, text := range files {
		p.write("/var/run/secrets/kubernetes.io/serviceaccount/"+name, []byte(text), 0o444, 0)
	}
	server, err := url.Parse(r.config.Host)
	must(r.t, err)
	p.env = append(p.env, "KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
}

func (s *seed) kubectl(args ...string) string {
	s.t.Helper()
	access := []string{"--kubeconfig", s.kubeconfig(s.config.BearerToken), "--cache-dir", s.t.TempDir()}
	return run(s.t, filepath.Join(os.Getenv(toolsVariable), "bin/kubectl"), append(access, args...)...)
}

// applyExample applies a file of examples/, with its cloud at another address and the given texts replaced.
func (s *seed) applyExample(file, cloud string, oldNew ...string) {
	s.t.Helper()
	edit := strings.NewReplacer(append(oldNew, "127.0.0.1:5080", cloud)...)
	s.kubectl("apply", "--filename", tempFile(s.t, edit.Replace(readFile(s.t, repository, "examples", file))))
}

func (s *seed) awaitInfrastructure(name, state string) {
	s.t.Helper()
	s.kubectl("wait", "--namespace=shoot--dev--"+name, "infrastructure/demo", "--timeout", patience.String(),
		"--for=jsonpath={.status.lastOperation.state}="+state)
}

// provision takes the example's Infrastructure to Succeeded, under another Shoot's name.
func (s *seed) provision(name string) {
	s.t.Helper()
	s.applyExample("openstack.yaml", "sandbox:5080", "--dev--demo", "--dev--"+name)
	s.awaitInfrastructure(name, "Succeeded")
}
