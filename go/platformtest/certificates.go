package platformtest

import (
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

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
