package platformtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	chart       = repository + "/charts/trowel"
	someImage   = "--set=image.repository=" + imageRepository
	metricsPort = 8080
)

// release is the chart on the node, and a cloud for it to work on.
type release struct {
	*seed
	name, namespace string
	sandbox         *sandbox
}

// newRelease makes a namespace that admits only restricted pods. The test leaves the cluster as it found it.
func newRelease(t *testing.T) *release {
	r := &release{seed: nodeSeed(t), name: "trowel", sandbox: startSandbox(t)}
	own := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "trowel-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	must(t, r.Create(t.Context(), own))
	r.namespace = own.Name
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.kubectl("get", "pods,events", "--namespace", r.namespace))
			logs, _ := exec.Command("kubectl", "logs", "--namespace", r.namespace, "--prefix", "--tail=60",
				"--ignore-errors", "--selector=app.kubernetes.io/name=trowel").CombinedOutput()
			t.Log(string(logs))
		}
		r.helm("uninstall", "--ignore-not-found", "--no-hooks")
		eventually(t, "the pods are gone", func() bool { return len(r.allPods()) == 0 })
		r.clear()
	})
	return r
}

func (r *release) helmArgs(command string, args ...string) []string {
	return append([]string{command, r.name, "--namespace", r.namespace}, args...)
}

func (r *release) helm(command string, args ...string) string {
	r.t.Helper()
	return run(r.t, "helm", r.helmArgs(command, args...)...)
}

func (r *release) upgradeArgs(values string, flags ...string) []string {
	own := []string{chart, "--install", someImage, "--set=image.tag=" + currentTag, "--values", tempFile(r.t, values)}
	return r.helmArgs("upgrade", append(own, flags...)...)
}

// install installs or upgrades, and returns when only new pods are left.
func (r *release) install(values string, flags ...string) {
	r.t.Helper()
	run(r.t, "helm", r.upgradeArgs(values, flags...)...)
	r.awaitRollout()
}

func (r *release) awaitRollout() {
	r.t.Helper()
	for _, component := range []string{"service", "shim"} {
		r.kubectl("rollout", "status", "deployment/"+r.name+"-"+component, "--namespace", r.namespace, "--timeout", patience.String())
	}
	eventually(r.t, "the old pods are gone", func() bool {
		return !slices.ContainsFunc(r.allPods(), func(p pod) bool { return p.DeletionTimestamp != nil })
	})
}

// The test's own context has ended by the time of the clean-up.
func (r *release) read(name string, object client.Object) {
	r.t.Helper()
	must(r.t, r.Get(context.Background(), client.ObjectKey{Namespace: r.namespace, Name: name}, object))
}

func (r *release) replicas(component string) int32 {
	var deployment appsv1.Deployment
	r.read(r.name+"-"+component, &deployment)
	return *deployment.Spec.Replicas
}

type pod struct {
	*corev1.Pod
	t *testing.T
}

func (r *release) allPods(options ...client.ListOption) (all []pod) {
	var list corev1.PodList
	must(r.t, r.List(context.Background(), &list, append(options, client.InNamespace(r.namespace))...))
	for _, it := range list.Items {
		all = append(all, pod{&it, r.t})
	}
	return all
}

// pods are those of the component that are ready.
func (r *release) pods(component string) []pod {
	all := r.allPods(client.MatchingLabels{"app.kubernetes.io/component": component})
	return slices.DeleteFunc(all, func(p pod) bool { return !p.isReady() })
}

func (r *release) leader() (leader pod) {
	eventually(r.t, "one shim leads", func() bool {
		leaders := slices.DeleteFunc(r.pods("shim"), func(p pod) bool { return p.sample("trowel_shim_leader") != 1 })
		if len(leaders) == 1 {
			leader = leaders[0]
		}
		return len(leaders) == 1
	})
	return leader
}

func (p pod) isReady() bool {
	return p.DeletionTimestamp == nil && len(p.Status.ContainerStatuses) == 1 && p.Status.ContainerStatuses[0].Ready
}

func podNames(pods []pod) (names []string) {
	for _, p := range pods {
		names = append(names, p.Name)
	}
	return names
}

// fetch waits for a page to be served with 200.
func (p pod) fetch(port int32, path string) (page string) {
	p.t.Helper()
	url := fmt.Sprintf("http://%s:%d%s", p.Status.PodIP, port, path)
	direct := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	eventually(p.t, url+" answers", func() bool {
		response, err := direct.Get(url)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		page = string(body)
		return err == nil && response.StatusCode == http.StatusOK
	})
	return page
}

// sample reads a metric that has no labels.
func (p pod) sample(name string) (value float64) {
	p.t.Helper()
	line := regexp.MustCompile(`(?m)^` + name + ` .*`).FindString(p.fetch(metricsPort, "/metrics"))
	if _, err := fmt.Sscanf(line, name+" %g", &value); err != nil {
		p.t.Fatalf("reading %s: %v", name, err)
	}
	return value
}

// signal goes to the container's process, past the kubelet.
func (p pod) signal(name string) {
	id := strings.TrimPrefix(p.Status.ContainerStatuses[0].ContainerID, "containerd://")
	run(p.t, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal", name, id)
}

func selects(selector map[string]string, p *corev1.Pod) bool {
	return labels.SelectorFromSet(selector).Matches(labels.Set(p.Labels))
}
