package platformtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/VictoriaMetrics/metricsql"
	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestPodsExposeAllThatTheDashboardAndTheAlertsAskFor(t *testing.T) {
	r := newRelease(t)
	crds := inModule(t, "github.com/gardener/gardener",
		"pkg/component/observability/monitoring/prometheusoperator/templates")
	for _, plural := range []string{"podmonitors", "prometheusrules"} {
		r.kubectl("apply", "--server-side", "--filename", crds+"/crd-monitoring.coreos.com_"+plural+".yaml")
	}
	r.kubectl("wait", "--for=condition=Established", "crd", "--all")
	r.install(`
monitoring: {podMonitor: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}
service: {settings: {maxCalls: 2}, autoscaling: {enabled: false}, replicas: 1}
shim: {replicas: 1, driftInterval: 1s, extraArgs: [--quiet-seconds=1]}
`)
	service, shim := r.pods("service")[0], r.pods("shim")[0]
	workWithEveryTrouble(r, service, shim)

	var monitor monitoringv1.PodMonitor
	r.read("trowel-metrics", &monitor)
	var exposed []series
	for _, p := range []pod{service, shim} {
		equal(t, "whether "+p.Name+" is scraped", true, selects(monitor.Spec.Selector.MatchLabels, p.Pod))
		endpoint, ports := monitor.Spec.PodMetricsEndpoints[0], p.Spec.Containers[0].Ports
		port := slices.IndexFunc(ports, func(it corev1.ContainerPort) bool { return it.Name == *endpoint.Port })
		exposed = append(exposed, scrape(p, p.fetch(ports[port].ContainerPort, endpoint.Path))...)
	}
	for _, q := range slices.Concat(alertQueries(r), dashboardQueries(r)) {
		for _, fault := range q.faults(t, exposed) {
			t.Errorf("%s, in: %s", fault, q.expression)
		}
	}
}

// workWithEveryTrouble makes each series appear, since many exist only once their event has happened.
func workWithEveryTrouble(r *release, service, shim pod) {
	shows := func(p pod, part string) {
		eventually(r.t, "the metrics show "+part, func() bool {
			return regexp.MustCompile(part).MatchString(p.fetch(metricsPort, "/metrics"))
		})
	}
	r.provision("healthy")
	shows(shim, `trowel_shim_drift_checks_total\{`)

	// This cloud stalls until the service is full, then throttles once, and then fails.
	stalled, throttled := make(chan struct{}), atomic.Bool{}
	cloud := serveOnNode(r.t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		<-stalled
		if throttled.Swap(true) {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	answer := sync.OnceFunc(func() { close(stalled) })
	defer answer()
	for _, name := range []string{"one", "two", "three"} {
		// With one password they would share a login, and soon give up their places.
		r.applyExample("openstack.yaml", cloud,
			"--dev--demo", "--dev--"+name, "demo-password", name)
	}
	shows(service, `refused_total\{reason="full"\} [1-9]`)
	answer()
	r.awaitInfrastructure("one", "Error")
}

// series is a sample's labels, with its name under __name__.
type series map[string]string

// scrape reads a page of metrics, and adds the labels that Prometheus would.
func scrape(p pod, page string) (all []series) {
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		// Without its value, a sample is spelled like a selector.
		parsed, err := metricsql.Parse(line[:strings.LastIndex(line, " ")])
		must(p.t, err)
		labels := series{"namespace": p.Namespace, "pod": p.Name}
		for _, label := range parsed.(*metricsql.MetricExpr).LabelFilterss[0] {
			labels[label.Label] = label.Value
		}
		all = append(all, labels)
	}
	return all
}

func (s series) matches(selector *metricsql.MetricExpr) bool {
	return !slices.ContainsFunc(selector.LabelFilterss[0], func(filter metricsql.LabelFilter) bool {
		value, has := s[filter.Label]
		matches := value == filter.Value
		if filter.IsRegexp {
			matches = regexp.MustCompile("^(" + filter.Value + ")$").MatchString(value)
		}
		return !has || matches == filter.IsNegative
	})
}

// query is an expression, and the legend or summary that is filled in from its labels.
type query struct{ expression, text string }

var labelInText = regexp.MustCompile(`\{\{ *(?:\$labels\.)?(\w+) *\}\}`)

// faults names each selector that finds nothing, and each label that the series found do not have.
func (q query) faults(t *testing.T, exposed []series) (faults []string) {
	parsed, err := metricsql.Parse(strings.ReplaceAll(q.expression, "$namespace", ".*"))
	must(t, err)
	var labels []string
	for _, match := range labelInText.FindAllStringSubmatch(q.text, -1) {
		labels = append(labels, match[1])
	}
	var found []series
	metricsql.VisitAll(parsed, func(part metricsql.Expr) {
		switch part := part.(type) {
		case *metricsql.AggrFuncExpr:
			labels = append(labels, part.Modifier.Args...)
		case *metricsql.MetricExpr:
			if i := slices.IndexFunc(exposed, func(s series) bool { return s.matches(part) }); i >= 0 {
				found = append(found, exposed[i])
			} else {
				faults = append(faults, fmt.Sprintf("nothing is exposed as %s", part.AppendString(nil)))
			}
		}
	})
	for _, s := range found {
		for _, label := range labels {
			if _, has := s[label]; !has {
				faults = append(faults, fmt.Sprintf("%s has no label %s", s["__name__"], label))
			}
		}
	}
	return faults
}

func alertQueries(r *release) (queries []query) {
	var rules monitoringv1.PrometheusRule
	r.read("trowel-alerts", &rules)
	for _, rule := range rules.Spec.Groups[0].Rules {
		queries = append(queries, query{rule.Expr.StrVal, rule.Annotations["summary"]})
	}
	equal(r.t, "the alerts found", strings.Count(readFile(r.t, chart, "files/alerts.yaml"), "- alert:"), len(queries))
	return queries
}

func dashboardQueries(r *release) (queries []query) {
	var configMap corev1.ConfigMap
	r.read("trowel-dashboard", &configMap)
	text := configMap.Data["trowel.json"]
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	must(r.t, json.Unmarshal([]byte(text), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, query{target.Expr, target.LegendFormat})
		}
	}
	equal(r.t, "the panels' queries found", strings.Count(text, `"expr"`), len(queries))
	for _, variable := range regexp.MustCompile(`label_values\((\w+), (\w+)\)`).FindAllStringSubmatch(text, -1) {
		queries = append(queries, query{variable[1], "{{" + variable[2] + "}}"})
	}

	// The parser above accepts more than Prometheus does.
	var rules []map[string]string
	for i, q := range queries {
		rules = append(rules, map[string]string{"record": fmt.Sprint("panel", i), "expr": q.expression})
	}
	file, err := yaml.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	must(r.t, err)
	run(r.t, "promtool", "check", "rules", tempFile(r.t, string(file)))
	return queries
}
