package platformtest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestPackagedChartPassesLintAndNamesBadValues(t *testing.T) {
	t.Parallel()
	run(t, "helm", "lint", "--strict", chart, someImage)
	run(t, "helm", "lint", "--strict", chart, someImage, "--set=platform=kubermatic,shim.kubermatic.seedName=demo")
	for values, complaint := range map[string]string{
		"image.repository=":                  "image.repository: is required",
		"platform=kubermatic":                "shim.kubermatic.seedName: is required",
		"shim.gardener.types={metal}":        "service.metalConfig: is required",
		"shim.gardener.types={gcp}":          "/shim/gardener/types/0",
		"tls.source=existing":                "tls.existing.serviceSecret: is required",
		"service.autoscaling.minReplicas=7":  "minReplicas: is above maxReplicas",
		"shim.shadow=true":                   "shim.shadow: needs shim.gardener.takeover",
		"shim.gardener.takeover=some":        "/shim/gardener/takeover",
		"shim.resources.limits.memory=0.4Gi": "0.4Gi is below the memory budget of 512Mi",
		"shim.replica=1":                     "'replica' not allowed",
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

func TestPackagedMemoryLimitsFollowTheBudgets(t *testing.T) {
	t.Parallel()
	const variable = "shim.env[0].name=TROWEL_MEMORY_BUDGET,shim.env[0]"
	for values, wanted := range map[string][]string{
		"logLevel=info": {"576Mi", "576Mi"},
		"service.settings.memoryBudget=2Gi,shim.memoryBudget=256Mi":                    {"2112Mi", "320Mi"},
		"service.extraArgs={--memory-budget,1Gi},shim.extraArgs={--memory-budget=2Gi}": {"1088Mi", "2112Mi"},
		"service.resources.requests.memory=2G,shim.resources.limits.memory=512Mi":      {"1908Mi", "512Mi"},
		variable + ".value=1Gi":                        {"576Mi", "1088Mi"},
		variable + ".valueFrom.configMapKeyRef.key=it": {"576Mi"},
	} {
		var limits []string
		text := run(t, "helm", "template", chart, someImage, "--set", values)
		for _, match := range regexp.MustCompile(`"limits":\{"memory":"(\w+)"`).FindAllStringSubmatch(text, -1) {
			limits = append(limits, match[1])
		}
		equal(t, "the service's and the shim's limits with "+values, wanted, limits)
	}
}

// Whoever applies a rendered chart would run the hook at once, and would keep resetting the autoscaler's replicas.
func TestPackagedRenderedChartHasNoHookAndLeavesTheReplicasToTheAutoscaler(t *testing.T) {
	t.Parallel()
	equal(t, "a hook", false, strings.Contains(run(t, "helm", "template", chart, someImage), "helm.sh/hook"))
	service := run(t, "helm", "template", chart, someImage, "--show-only=templates/service.yaml")
	equal(t, "stated replicas", false, strings.Contains(service, "\n  replicas:"))
}

func TestPackagedChartHasTheProgramsVersion(t *testing.T) {
	t.Parallel()
	version := programVersion(t, os.Getenv(binaryVariable))
	contains(t, readFile(t, chart, "Chart.yaml"), "\nversion: "+version+"\nappVersion: "+version+"\n")
}

func TestPackagedAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	run(t, "promtool", "check", "rules", chart+"/files/alerts.yaml")
	run(t, "promtool", "test", "rules", "testdata/alerts.yaml")
}
