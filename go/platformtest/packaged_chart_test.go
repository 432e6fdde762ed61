package platformtest

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gardener/gardener/pkg/client/kubernetes"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

func TestPackagedChartPassesLintAndNamesBadValues(t *testing.T) {
	t.Parallel()
	run(t, "helm", "lint", "--strict", chart, someImage)
	run(t, "helm", "lint", "--strict", chart, someImage, "--set=platform=kubermatic,shim.kubermatic.seedName=demo")
	for values, complaint := range map[string]string{
		"image.repository=":                 "image.repository: is required",
		"platform=kubermatic":               "shim.kubermatic.seedName: is required",
		"shim.gardener.types={metal}":       "service.metalConfig: is required",
		"shim.gardener.types={aws}":         "/shim/gardener/types/0",
		"tls.source=existing":               "tls.existing.serviceSecret: is required",
		"service.autoscaling.minReplicas=7": "minReplicas: is above maxReplicas",
		"shim.shadow=true":                  "shim.shadow: needs shim.gardener.takeover",
		"shim.gardener.takeover=some":       "/shim/gardener/takeover",
		"shim.replica=1":                    "'replica' not allowed",
	} {
		refuses(t, complaint, "helm", "template", chart, someImage, "--set", values)
	}
}

func TestPackagedRolesAreThoseThatTheTestsRunUnder(t *testing.T) {
	t.Parallel()
	fresh := t.TempDir()
	run(t, repository+"/scripts/render-rbac", fresh)
	files, err := filepath.Glob(fresh + "/*.yaml")
	must(t, err)
	for _, path := range append(files, fresh+"/kubermatic/rbac.yaml") {
		file := strings.TrimPrefix(path, fresh+"/")
		equal(t, "examples/"+file+" is stale: run scripts/render-rbac",
			readFile(t, fresh, file), readFile(t, repository, "examples", file))
	}
}

func TestPackagedChartServesGardenerThroughAnUpgradeAndARenewal(t *testing.T) {
	t.Parallel()
	r := newRelease(startSeed(t), "pilot")
	values := "planRole: {enabled: true, subjects: [{kind: User, name: planner}]}"
	flags := []string{
		"--set=shim.gardener.types={openstack,metal},shim.gardener.disableControllers={worker}",
		"--set-file=service.metalConfig=" + repository + "/examples/settings/metal.yaml",
	}
	r.install(values, flags...)
	pods := []pod{r.startPod("service"), r.startPod("service"), r.startPod("shim"), r.startPod("shim")}
	r.provision("first")

	equal(t, "whether the service has a token", false, *pods[0].Spec.AutomountServiceAccountToken)
	equal(t, "the leaders", 1, sample(pods[2], "trowel_shim_leader")+sample(pods[3], "trowel_shim_leader"))
	r.kubectl("get", "lease", "--namespace", r.namespace, "gardener-extension-heartbeat")
	r.kubectl("get", "workers", "--all-namespaces", "--as=planner")

	var first, kept corev1.Secret
	r.read("pilot-tls", &first)
	r.install(values, append(flags, "--set=logLevel=debug")...)
	r.read("pilot-tls", &kept)
	equal(t, "the certificates after an upgrade", first.Data, kept.Data)

	const expiry = "trowel_tls_certificate_expiry_timestamp_seconds"
	must(t, r.Delete(t.Context(), &kept))
	r.install(values, append(flags, "--set=tls.generated.days=3000")...)
	for _, p := range pods {
		before := sample(p, expiry)
		r.mountVolumes(p)
		eventually(t, "the new certificate is read", func() bool { return sample(p, expiry) > before })
	}
	// This shim has never seen the old CA, and has no connection from before.
	pods[2].stop()
	pods[3].stop()
	r.kubectl("delete", "leases", "--all", "--namespace", r.namespace)
	r.startPod("shim")
	r.provision("second")
}

func TestPackagedChartServesKubermaticWithSecretsOfTheOperators(t *testing.T) {
	t.Parallel()
	config := startAPIServer(t)
	c, err := client.New(config, client.Options{Scheme: kubernetes.SeedScheme})
	must(t, err)
	r := newRelease(&seed{Client: c, t: t, config: config}, "pilot")
	r.kubectl("create", "--filename", repository+"/tests/data/crds.yaml")
	r.kubectl("wait", "--for=condition=Established", "crd", "--all")
	r.kubectl("create", "namespace", "kubermatic")
	r.kubectl("create", "namespace", "credentials")
	issueCertificates(r)

	r.install(`
platform: kubermatic
shim:
  kubermatic: {seedName: demo, credentialNamespaces: [credentials]}
  extraArgs: [--kubermatic-version=v2.29.0]
service:
  autoscaling: {enabled: false}
  settings:
    aws: {ec2: "http://sandbox:5080/aws", iam: "http://sandbox:5080/aws", sts: "http://sandbox:5080/aws"}
tls:
  source: existing
  existing: {serviceSecret: own-service, shimSecret: own-shim}
`)
	r.applyExample("kubermatic/seed.yaml", "sandbox:5080")
	r.applyExample("kubermatic/aws.yaml", "sandbox:5080", "namespace: kubermatic", "namespace: credentials")
	// The shim's probes must answer while there is no service, or the kubelet would keep ending it.
	shim := r.startPod("shim")
	r.startPod("service")
	r.network.announce(shim.container)
	r.kubectl("wait", "clusters.kubermatic.k8c.io/demo-aws", "--timeout", patience.String(),
		"--for=jsonpath={.status.extendedHealth.cloudProviderInfrastructure}=HealthStatusUp")
}

// issueCertificates makes the Secrets own-service and own-shim, with the names and usages that the chart
// would ask of cert-manager.
func issueCertificates(r *release) {
	t, dir := r.t, r.t.TempDir()
	newPair := func(name string, flags ...string) {
		run(t, "openssl", append([]string{"req", "-x509", "-subj", "/CN=" + name,
			"-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
			"-keyout", filepath.Join(dir, name+".key"), "-out", filepath.Join(dir, name+".crt")}, flags...)...)
	}
	newPair("ca")
	for _, component := range []string{"service", "shim"} {
		asked := certificateFor(r, component)
		usage := map[string]string{"server auth": "serverAuth", "client auth": "clientAuth"}[asked.Usages[1]]
		newPair(component, "-CA", dir+"/ca.crt", "-CAkey", dir+"/ca.key", "-addext", "basicConstraints=CA:FALSE",
			"-addext", "subjectAltName=DNS:"+asked.DNSNames[0], "-addext", "extendedKeyUsage="+usage)
		own := filepath.Join(dir, component)
		r.kubectl("create", "secret", "generic", "own-"+component, "--namespace", r.namespace,
			"--from-file="+dir+"/ca.crt", "--from-file=tls.crt="+own+".crt", "--from-file=tls.key="+own+".key")
	}
}

type certificateSpec struct {
	SecretName       string
	DNSNames, Usages []string
}

// certificateFor finds the Certificate whose Secret the component mounts.
func certificateFor(r *release, component string) certificateSpec {
	render := func(template string) string {
		return run(r.t, "helm", "template", r.name, chart, someImage, "--set=tls.source=certManager",
			"--show-only=templates/"+template)
	}
	deployment := render(component + ".yaml")
	for document := range strings.SplitSeq(render("tls-cert-manager.yaml"), "\n---\n") {
		var object struct{ Spec certificateSpec }
		must(r.t, yaml.Unmarshal([]byte(document), &object))
		if strings.Contains(deployment, "secretName: "+object.Spec.SecretName+"\n") {
			return object.Spec
		}
	}
	r.t.Fatalf("no Certificate fills the Secret of the %s", component)
	return certificateSpec{}
}

// sample reads a metric that has no labels.
func sample(p pod, name string) (value float64) {
	p.t.Helper()
	line := regexp.MustCompile(`(?m)^` + name + ` .*`).FindString(p.fetch(metricsPort, "/metrics"))
	if _, err := fmt.Sscanf(line, name+" %g", &value); err != nil {
		p.t.Fatalf("reading %s: %v", name, err)
	}
	return value
}
