package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// contender is a column of the results.
type contender int

const (
	trowel contender = iota
	peerAtDefaults
	peerTuned
	// floor only answers requests, and so takes part only where nothing has to be done.
	floor
	contenderCount
)

func (l *lab) contenders() []contender {
	if l.peer == "" {
		return []contender{trowel}
	}
	return []contender{trowel, peerTuned, peerAtDefaults}
}

// enter starts one afresh, and returns when it has read the seed and is idle.
func (l *lab) enter(who contender) (running group) {
	l.seed.forgives = who != trowel
	switch who {
	case trowel:
		running = l.startTrowel(1, "gardener")
	case peerAtDefaults:
		// As its chart has them.
		running = l.startPeer(100, 130, 5, 5)
	case peerTuned:
		// Trowel's concurrency, and like Trowel no rate limit to speak of.
		running = l.startPeer(10000, 10000, 50, 10)
	case floor:
		running = l.startFloor("gardener")
	}
	running.settle()
	return running
}

// startTrowel returns the shim, and then the replicas of the service. All settings are the defaults.
func (l *lab) startTrowel(replicas int, platform ...string) group {
	running, urls := group{nil}, []string{}
	for range replicas {
		service, address := l.startService()
		running, urls = append(running, service), append(urls, "https://"+address)
	}
	flags := l.withTLS("--service", strings.Join(urls, ","), "--kubeconfig", l.path("kubeconfig"),
		"--leader-election=false", "--metrics-listen=127.0.0.1:0")
	running[0] = l.start("shim", nil, l.trowel, slices.Concat([]string{"shim"}, platform, flags)...)
	running[0].said("watching (Workers|Clusters)")
	return running
}

func (l *lab) startService() (service *process, address string) {
	service = l.start("service", l.cloudEnv, l.trowel,
		l.withTLS("serve", "--listen=127.0.0.1:0", "--allowed-callers=bench", "--metrics-listen=127.0.0.1:0")...)
	return service, service.said(`serving gRPC on (\S+)\n`)
}

func (l *lab) withTLS(args ...string) []string {
	return append(args, "--tls-cert", l.path("tls.crt"), "--tls-key", l.path("tls.key"), "--tls-ca", l.path("ca.crt"))
}

// issueCertificates makes one that serves both sides.
func (l *lab) issueCertificates() {
	for _, args := range []string{
		"-subj /CN=authority -keyout ca.key -out ca.crt",
		"-subj /CN=bench -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key " +
			"-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:bench,IP:127.0.0.1",
	} {
		command := exec.Command("openssl", strings.Fields("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 "+args)...)
		command.Dir = l.dir
		if output, err := command.CombinedOutput(); err != nil {
			check(fmt.Errorf("openssl: %w: %s", err, output))
		}
	}
}

const peerConfig = `apiVersion: %s.provider.extensions.config.gardener.cloud/v1alpha1
kind: ControllerConfiguration
clientConnection: {acceptContentTypes: application/json, contentType: application/json, qps: %d, burst: %d}
etcd: {storage: {}}
`

// startPeer runs only the two controllers that Trowel replaces.
func (l *lab) startPeer(rate, burst, infrastructures, workers int) group {
	check(os.WriteFile(l.path("peer.yaml"), fmt.Appendf(nil, peerConfig, l.provider.name, rate, burst), 0o600))
	// The lab's etcd cannot stream lists.
	env := []string{"GARDEN_KUBECONFIG=" + l.path("kubeconfig"), "KUBE_FEATURE_WatchListClient=false"}
	peer := l.start("peer", append(env, l.cloudEnv...), l.peer, "--kubeconfig", l.path("kubeconfig"), "--config-file", l.path("peer.yaml"),
		"--controllers=infrastructure,worker", "--leader-election=false", "--heartbeat-namespace=default",
		fmt.Sprint("--infrastructure-max-concurrent-reconciles=", infrastructures),
		fmt.Sprint("--worker-max-concurrent-reconciles=", workers),
		"--metrics-bind-address=127.0.0.1:0", "--health-bind-address=127.0.0.1:0",
		"--disable-webhooks=*", "--webhook-config-mode=url", "--webhook-config-url=127.0.0.1",
		"--webhook-config-server-host=127.0.0.1", "--webhook-config-server-port", freePort(),
		"--webhook-config-cert-dir", l.path("peer-certificates"))
	peer.said(`(?s)Starting workers.*Starting workers`)
	return group{peer}
}
