package platformtest

import (
	"os"
	"strings"
	"testing"
)

const (
	binaryVariable = "TROWEL_TEST_BINARY"
	toolsVariable  = "KUBE_TOOLS"
	probesLine     = `metrics and probes on (http://\S+)\s`
)

// service is `trowel serve`, with the simulated clouds that it carries.
type service struct {
	url, sandboxURL, metricsURL string
}

func startService(t *testing.T, flags ...string) service {
	p := startTrowel(t, append([]string{"serve", "--sandbox", "--listen", "127.0.0.1:0", "--sandbox-listen", "127.0.0.1:0",
		"--metrics-listen", "127.0.0.1:0"}, flags...)...)
	return service{
		url:        "http://" + p.said(`serving gRPC on (\S+)\s`),
		sandboxURL: p.said(`simulating OpenStack at (http://[^/]+)/`),
		metricsURL: p.said(probesLine),
	}
}

func startShim(t *testing.T, seed *seed, service service) (stop func()) {
	return shimWith()(t, seed, service)
}

// shimWith is startShim with more flags.
func shimWith(flags ...string) extension {
	return func(t *testing.T, seed *seed, service service) (stop func()) {
		p := startTrowel(t, append([]string{"shim", "gardener", "--service", service.url,
			"--kubeconfig", seed.shimKubeconfig(), "--leader-election=false"}, flags...)...)
		p.said(`(watching)`)
		return p.stop
	}
}

func startTrowel(t *testing.T, args ...string) *process {
	return startProcess(t, os.Getenv(binaryVariable), args...)
}

func programVersion(t *testing.T, program string) string {
	return strings.Fields(run(t, program, "--version"))[1]
}
