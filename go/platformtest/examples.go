package platformtest

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
)

const examplePrefix = "shoot--dev--"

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
	s.kubectl("wait", "--namespace="+examplePrefix+name, "infrastructure/demo", "--timeout", patience.String(),
		"--for=jsonpath={.status.lastOperation.state}="+state)
}

// order creates the example's Infrastructure for each of these Shoots, all at once.
func (r *release) order(names ...string) {
	r.t.Helper()
	example := strings.ReplaceAll(readFile(r.t, repository, "examples/openstack.yaml"), "127.0.0.1:5080", r.sandbox.address)
	var documents []string
	for _, name := range names {
		documents = append(documents, strings.ReplaceAll(example, examplePrefix+"demo", examplePrefix+name))
	}
	r.kubectl("apply", "--filename", tempFile(r.t, strings.Join(documents, "\n---\n")))
}

// provision also waits until they have succeeded.
func (r *release) provision(names ...string) {
	r.t.Helper()
	r.order(names...)
	r.awaitAllSucceeded()
}

func (s *seed) infrastructures() []extensionsv1alpha1.Infrastructure {
	var list extensionsv1alpha1.InfrastructureList
	must(s.t, s.List(context.Background(), &list))
	return list.Items
}

func stateOf(infrastructure extensionsv1alpha1.Infrastructure) gardencorev1beta1.LastOperationState {
	if last := infrastructure.Status.LastOperation; last != nil && infrastructure.Annotations[constants.GardenerOperation] == "" {
		return last.State
	}
	return gardencorev1beta1.LastOperationStatePending
}

// allAre is about every Infrastructure of the seed.
func (s *seed) allAre(state gardencorev1beta1.LastOperationState) bool {
	return !slices.ContainsFunc(s.infrastructures(), func(it extensionsv1alpha1.Infrastructure) bool { return stateOf(it) != state })
}

func (s *seed) awaitAllSucceeded() {
	s.t.Helper()
	eventually(s.t, "every Infrastructure has succeeded", func() bool { return s.allAre(gardencorev1beta1.LastOperationStateSucceeded) })
}

// clear removes every cluster from a seed on which nothing runs any more.
func (s *seed) clear() {
	const kinds = "infrastructures,workers,machinedeployments,machinesets,machines,machineclasses,clusters.kubermatic.k8c.io,secrets"
	left := tempFile(s.t, s.kubectl("get", kinds, "--all-namespaces", "--output=json"))
	if strings.Contains(readFile(s.t, left), `"finalizers"`) {
		s.kubectl("patch", "--type=merge", "--patch", `{"metadata": {"finalizers": null}}`, "--filename", left)
	}
	s.kubectl("delete", "infrastructures,workers,clusters.extensions.gardener.cloud,clusters.kubermatic.k8c.io", "--all", "--all-namespaces")
	// Every test's Shoots have names of their own, except the one that gardenlet's code drives.
	s.kubectl("delete", "namespace", namespace, "--ignore-not-found")
}
