package platformtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// manual types the commands under the heading "Compose" of the installation guide, in a copy of the repository.
type manual struct {
	t   *testing.T
	dir string
	// blocks are the lines of each block of commands.
	blocks [][]string
}

func openManual(t *testing.T) *manual {
	m := &manual{t: t, dir: t.TempDir()}
	for _, path := range strings.Fields("Dockerfile .dockerignore docker-compose.yml Cargo.toml Cargo.lock LICENSE examples proto src") {
		run(t, "cp", "--recursive", filepath.Join(repository, path), m.dir)
	}
	_, section, _ := strings.Cut(readFile(t, repository, "docs/guides/installing.md"), "\n## Compose\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(section, -1) {
		m.blocks = append(m.blocks, strings.Split(block[1], "\n"))
	}
	equal(t, "the blocks of commands", 3, len(m.blocks))
	t.Cleanup(func() { m.run("docker compose down --timeout 1") })
	return m
}

func (m *manual) run(line string) string {
	m.t.Helper()
	command := exec.Command("bash", "-o", "pipefail", "-c", line)
	command.Dir = m.dir
	return outputOf(m.t, command)
}

func (m *manual) running(service string) int {
	return len(strings.Fields(m.run("docker compose ps --quiet --status running " + service)))
}

// callWithGrpcurl follows the first block, whose first command stays in the foreground.
func (m *manual) callWithGrpcurl() {
	output := filepath.Join(m.t.TempDir(), "output")
	background(m.t, func(ctx context.Context) {
		up := exec.CommandContext(ctx, "bash", "-c", "exec "+m.blocks[0][0]+" >"+output+" 2>&1")
		up.Dir = m.dir
		_ = up.Run()
	})
	m.t.Cleanup(func() {
		if m.t.Failed() {
			m.t.Log(readFile(m.t, output))
		}
	})
	eventually(m.t, "the first call is done", func() bool {
		text, _ := os.ReadFile(output)
		return strings.Contains(string(text), `"done"`)
	})
	m.run("docker compose up --detach --no-recreate --scale service=4 service")
	contains(m.t, m.run(m.blocks[0][1]), `"done"`)
	equal(m.t, "the replicas after another call", 4, m.running("service"))
	equal(m.t, "the shims", 0, m.running("shim"))
}

func (m *manual) stop() {
	m.run(m.blocks[2][0])
	equal(m.t, "the containers left", "", m.run("docker ps --all --quiet --filter label=com.docker.compose.project=trowel"))
}

func TestPodsOfTheComposeFileFollowTheManual(t *testing.T) {
	s := nodeSeed(t)
	t.Cleanup(s.clear)
	m := openManual(t)
	m.callWithGrpcurl()

	// Only the settings lead to the simulated AWS and Azure.
	m.run("docker compose exec service trowel reconcile --service=http://service:50051 --allow-plaintext " +
		"-f /examples/kubermatic/seed.yaml /examples/kubermatic/aws.yaml /examples/kubermatic/azure.yaml")

	for _, line := range m.blocks[1] {
		m.run(line)
	}
	s.awaitInfrastructure("demo", "Succeeded")
	m.stop()
}

// scripts/test runs this only where a Docker engine has the base images. It has no cluster for a shim.
func TestDockerFollowsTheManual(t *testing.T) {
	m := openManual(t)
	m.callWithGrpcurl()
	m.stop()
}
