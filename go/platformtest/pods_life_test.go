package platformtest

import (
	"os"
	"strings"
	"testing"

	"github.com/gardener/gardener/pkg/client/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// worldOf is a Shoot that gardenlet's code and MCM drive, and the release's pods serve.
func worldOf(r *release) *openStackWorld {
	inPods := func(*testing.T, *seed, service) func() { return func() {} }
	w := openStackWorldOn(r.t, service{sandboxURL: "http://" + r.sandbox.address}, func() *seed { return r.seed }, inPods)
	// The Shoot's Nodes would attract the seed's pods.
	config := startAPIServer(r.t)
	shootClient, err := client.New(config, client.Options{Scheme: kubernetes.ShootScheme})
	must(r.t, err)
	w.vms.nodes.cluster = &seed{Client: shootClient, t: r.t, config: config}
	return w
}

func TestPodsTakeAShootThroughItsLife(t *testing.T) {
	r := newRelease(t)
	r.install("planRole: {enabled: true, subjects: [{kind: User, name: planner}]}",
		"--set=shim.gardener.types={openstack,metal}", "--set-file=service.metalConfig="+repository+"/examples/settings/metal.yaml")
	equal(t, "whether the service has a token", false, *r.pods("service")[0].Spec.AutomountServiceAccountToken)
	r.kubectl("get", "workers", "--all-namespaces", "--as=planner")
	empty := r.sandbox.inventory()

	w := worldOf(r)
	w.createShoot()
	w.assertRunning(3)
	r.leader()
	r.kubectl("get", "lease", "--namespace", r.namespace, "gardener-extension-heartbeat")
	contains(t, run(t, os.Getenv(binaryVariable), "status"), "1 cluster")
	refuses(t, "ValidatingAdmissionPolicy", "kubectl", "patch", "infrastructure", shootName, "--namespace", namespace,
		"--as=system:serviceaccount:extension-provider-openstack:go", "--as-group=system:masters",
		"--subresource=status", "--type=merge", "--patch", `{"status": {"lastOperation": {"state": "Processing"}}}`)

	w.shoot.nodeGeneration["main"]++
	w.reconcileWorker()
	w.assertRunning(3)
	equal(t, "VMs ever created", 5, w.vms.everCreated())

	w.shoot.setHibernation(true)
	w.reconcileWorker()
	equal(t, "VMs while hibernated", nil, w.vms.names())
	w.wake()
	w.assertRunning(3)

	w.destroy(w.worker())
	w.destroy(w.infrastructure())
	equal(t, "the cloud after the deletion", empty, r.sandbox.inventory())
}

func TestPodsTakeKubermaticsClustersThroughTheirLifeWithCertificatesOfTheOperators(t *testing.T) {
	r := newRelease(t)
	r.kubectl("create", "namespace", "credentials")
	r.prepareKubermatic()
	issueCertificates(r)
	values := kubermaticValues(r, repository) + "tls: {source: existing, existing: {serviceSecret: own-service, shimSecret: own-shim}}"
	r.install(values, "--set=shim.kubermatic.credentialNamespaces={credentials}")
	empty := r.sandbox.inventory()

	r.applyExample("kubermatic/aws.yaml", r.sandbox.address, "namespace: kubermatic", "namespace: credentials")
	r.applyExample("kubermatic/azure.yaml", r.sandbox.address)
	r.applyExample("kubermatic/openstack.yaml", r.sandbox.address)
	r.awaitKubermaticsClusters()
	equal(t, "networks", 1, len(r.sandbox.ids("networks")))

	r.assertUpgradeIsUndone(values, "there is no Seed typo", "--set=shim.kubermatic.seedName=typo")
	r.kubectl("delete", "clusters.kubermatic.k8c.io", "--all", "--timeout", patience.String())
	equal(t, "the cloud after the deletion", empty, r.sandbox.inventory())
}

func (r *release) prepareKubermatic() {
	r.kubectl("apply", "--filename", tempFile(r.t, "{apiVersion: v1, kind: Namespace, metadata: {name: kubermatic}}"))
	r.applyExample("kubermatic/seed.yaml", r.sandbox.address)
}

// kubermaticValues has the example settings of the given source tree, since an older service refuses newer ones.
func kubermaticValues(r *release, source string) string {
	settings := strings.ReplaceAll(readFile(r.t, source, "examples/settings/compose.yaml"), "sandbox:5080", r.sandbox.address)
	return `
platform: kubermatic
shim: {kubermatic: {seedName: demo}, extraArgs: [--kubermatic-version=v2.29.0]}
service:
  settings:
    ` + strings.ReplaceAll(settings, "\n", "\n    ") + "\n"
}

func (r *release) awaitKubermaticsClusters() {
	r.t.Helper()
	r.kubectl("wait", "clusters.kubermatic.k8c.io", "--all", "--timeout", patience.String(),
		"--for=jsonpath={.status.extendedHealth.cloudProviderInfrastructure}=HealthStatusUp")
}

func TestPodsRunTheDemoAsNobodyWithNothingButTheProgram(t *testing.T) {
	nodeSeed(t)
	image := imageRepository + ":" + currentTag
	contains(t, run(t, "podman", "image", "inspect", "--format={{.Config.User}}", image), "65532:65532")
	inImage := []string{"run", "--rm", "--read-only", "--network=none", "--cap-drop=all"}
	contains(t, run(t, "podman", append(inImage, image)...), "Usage: trowel")
	contains(t, run(t, "podman", append(inImage, image, "demo")...), "deleted")
	refuses(t, "/bin/sh", "podman", append(inImage, "--entrypoint=/bin/sh", image)...)
	root := strings.TrimSpace(run(t, "podman", "image", "mount", image))
	contains(t, readFile(t, root, "etc/ssl/certs/ca-certificates.crt"), "BEGIN CERTIFICATE")
}
