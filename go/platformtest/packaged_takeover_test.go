package platformtest

import (
	"strings"
	"testing"
)

func TestPackagedChartLocksTheGoExtensionOutOnlyWhereAShimServes(t *testing.T) {
	t.Parallel()
	const selfHosted = "gardener.version=v1.154.0,gardener.shoot.name=root"
	type installed struct{ Policy, Shim bool }
	for values, wanted := range map[string]installed{
		"shim.replicas=2":                                   {true, true},
		"shim.gardener.takeover=null":                       {true, true},
		"shim.replicas=0":                                   {true, false},
		"shim.replicas=0,shim.gardener.takeover=per-shoot":  {true, false},
		"platform=kubermatic,shim.kubermatic.seedName=demo": {false, true},
		selfHosted: {false, false},
		selfHosted + ",shim.gardener.takeover=per-shoot":    {false, false},
		selfHosted + ",shim.gardener.selfHostedShoots=true": {true, true},
	} {
		text := run(t, "helm", "template", chart, someImage, "--kube-version=1.34.0", "--set", values)
		got := installed{strings.Contains(text, "kind: ValidatingAdmissionPolicy"), !strings.Contains(text, "replicas: 0")}
		equal(t, "what is installed with "+values, wanted, got)
	}

	// With no shim, the Go extension is locked out only of what Trowel has.
	idle := run(t, "helm", "template", chart, someImage, "--kube-version=1.34.0", "--set=shim.replicas=0")
	contains(t, idle, "- name: wanted\n      expression: \"false\"")
	equal(t, "a policy for every Shoot", false, strings.Contains(idle, "trowel/locks-every-shoot"))

	old := []string{"template", chart, someImage, "--kube-version=1.29.4"}
	equal(t, "a policy on an old Kubernetes", false, strings.Contains(run(t, "helm", old...), "ValidatingAdmissionPolicy"))
	refuses(t, "per-shoot needs Kubernetes 1.30", "helm", append(old, "--set=shim.gardener.takeover=per-shoot")...)

	text := run(t, "helm", "template", chart, someImage, "--kube-version=1.34.0", "--set=shim.gardener.disableControllers={worker}")
	contains(t, text, `resources: ["infrastructures","infrastructures/status"]`)
	contains(t, text, "- name: byGosWorker\n      expression: variables.toStatus && object.spec.type == 'metal'")
	equal(t, "a policy on machines that are the Go extension's", false, strings.Contains(text, "Trowel has these machines"))
}
