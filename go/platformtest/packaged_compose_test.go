package platformtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestPackagedImageRunsTheDemoAsNobodyWithNothingButItself(t *testing.T) {
	t.Parallel()
	c := newLoopback(t).container(dockerfileImage(t))
	if c.user == 0 {
		t.Error("the image runs as root")
	}
	contains(t, readFile(t, c.root, "etc/ssl/certs/ca-certificates.crt"), "BEGIN CERTIFICATE")
	contains(t, outputOf(t, c.command(c.cmd...)), "Usage: trowel")
	contains(t, outputOf(t, c.command("demo")), "deleted")
}

func TestPackagedComposeFileAnswersGrpcurlAndAShim(t *testing.T) {
	t.Parallel()
	s := startSeed(t)
	kubeconfig := tempFile(t, run(t, filepath.Join(os.Getenv(toolsVariable), "bin/kubectl"),
		"config", "view", "--flatten", "--kubeconfig", s.shimKubeconfig()))
	services := composeServices(t, "SHIM_KUBECONFIG="+kubeconfig)
	network, trowel := newLoopback(t), dockerfileImage(t)
	start := func(name string) *container {
		c := services[name].container(network, trowel, name)
		c.start(services[name].Command...)
		return c
	}

	start("sandbox").said(`(simulating)`)
	for range services["service"].Deploy.Replicas {
		start("service").fetch(metricsPort, "/readyz")
	}
	grpcurl := services["grpcurl"].container(network, grpcurlImage(t), "grpcurl")
	contains(t, outputOf(t, grpcurl.command(services["grpcurl"].Command...)), `"done"`)

	// Only the settings lead to the simulated AWS and Azure.
	caller := services["service"].container(network, trowel, "caller")
	outputOf(t, caller.command("reconcile", "--service=http://service:50051", "--allow-plaintext",
		"-f", "/examples/kubermatic/seed.yaml",
		"/examples/kubermatic/aws.yaml", "/examples/kubermatic/azure.yaml"))

	start("shim")
	s.provision("first")
}

type composeService struct {
	Entrypoint, Command []string
	User                string
	Volumes             []struct{ Source, Target string }
	Deploy              struct{ Replicas int }
}

func composeServices(t *testing.T, variable string) map[string]composeService {
	text := run(t, "env", variable, "docker-compose", "--project-directory", repository, "--profile=shim",
		"config", "--format=json")
	var project struct{ Services map[string]composeService }
	must(t, json.Unmarshal([]byte(strings.ReplaceAll(text, "$$", "$")), &project))
	return project.Services
}

func (s composeService) container(n *loopback, from containerImage, name string) *container {
	c := n.container(from, name)
	if s.Entrypoint != nil {
		c.entrypoint = s.Entrypoint
	}
	if user, err := strconv.Atoi(s.User); err == nil {
		c.user = user
	}
	for _, volume := range s.Volumes {
		run(n.t, "cp", "--recursive", "--no-preserve=mode", volume.Source, c.root+volume.Target)
	}
	return c
}

// grpcurlImage stands in for grpcurl's Alpine image.
func grpcurlImage(t *testing.T) containerImage {
	made := containerImage{root: filepath.Join(t.TempDir(), "image"), user: 1001}
	run(t, "sh", "-c", `install -D -t "$0/bin" /bin/sh /bin/sed "$1/bin/grpcurl" &&
		cp --parents --dereference -t "$0" $(ldd /bin/sh /bin/sed | grep -o '/[^ ]*lib[^ ]*' | sort -u)`,
		made.root, os.Getenv(toolsVariable))
	return made
}
