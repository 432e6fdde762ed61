package platformtest

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const repository = "../.."

// The servers stop when standard input closes, and so also if the tests crash.
// A crash during `up` fails it at its last line, when the servers already run.
const whileInputIsOpen = `"$0" up "$1" || { "$0" down "$1"; exit 1; }; read -r; "$0" down "$1"`

// startAPIServer starts an empty cluster, and returns its administrator's access.
func startAPIServer(t *testing.T) *rest.Config {
	dir := t.TempDir()
	// A port that was free a moment ago may have been taken since.
	for attempt := 1; ; attempt++ {
		err := tryAPIServer(t, dir)
		if err == nil {
			break
		}
		if attempt == 3 {
			t.Fatal(err)
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "kubeconfig"))
	must(t, err)
	config.QPS = -1
	return config
}

func tryAPIServer(t *testing.T, dir string) error {
	command := exec.Command("bash", "-c", whileInputIsOpen, filepath.Join(repository, "scripts/lab/kubernetes.sh"), dir)
	command.Env = append(os.Environ(), freePorts(t, "KUBE_PORT", "ETCD_PORT", "ETCD_PEER_PORT")...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // It must outlive a Ctrl-C to clean up.
	var complaints strings.Builder
	command.Stderr = &complaints
	input, err := command.StdinPipe()
	must(t, err)
	output, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())

	// The script prints one line, when the cluster is ready.
	if !bufio.NewScanner(output).Scan() {
		err := command.Wait()
		return fmt.Errorf("starting Kubernetes: %v\n%s", err, &complaints)
	}
	t.Cleanup(func() {
		input.Close()
		if err := command.Wait(); err != nil {
			t.Errorf("stopping Kubernetes: %v\n%s", err, &complaints)
		}
	})
	return nil
}

// freePorts returns VARIABLE=PORT for each variable, all different.
func freePorts(t *testing.T, variables ...string) (settings []string) {
	for _, variable := range variables {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		settings = append(settings, fmt.Sprintf("%s=%d", variable, listener.Addr().(*net.TCPAddr).Port))
	}
	return settings
}
