package platformtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"
)

const binaryVariable = "TROWEL_TEST_BINARY"

// process is a running trowel.
type process struct {
	t       *testing.T
	logFile string
	exited  chan struct{}
	stop    func()
}

// service is `trowel serve`, with the simulated clouds that it carries.
type service struct {
	url, sandboxURL string
}

func startService(t *testing.T, flags ...string) service {
	p := startTrowel(t, append([]string{"serve", "--sandbox", "--listen", "127.0.0.1:0", "--sandbox-listen", "127.0.0.1:0"}, flags...)...)
	return service{
		url:        "http://" + p.said(`serving gRPC on (\S+)\s`),
		sandboxURL: p.said(`simulating OpenStack at (http://[^/]+)/`),
	}
}

func startShim(t *testing.T, seed *seed, service service) (stop func()) {
	p := startTrowel(t, "shim", "gardener", "--service", service.url, "--kubeconfig", seed.shimKubeconfig(),
		"--leader-election=false", "--settle-seconds", "0")
	p.said(`(watching)`)
	return p.stop
}

func startTrowel(t *testing.T, args ...string) *process {
	p := &process{t: t, logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logFile)
	must(t, err)
	defer log.Close()

	command := exec.Command(os.Getenv(binaryVariable), args...)
	command.Env = []string{} // Trowel would take flags and proxies from the caller's.
	command.Stderr = log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // A panic skips the clean-up.
	must(t, command.Start())
	go func() {
		defer close(p.exited)
		_ = command.Wait()
	}()

	p.stop = sync.OnceFunc(func() {
		if p.hasExited() {
			t.Errorf("trowel %s exited by itself: %s", args[0], command.ProcessState)
		}
		_ = command.Process.Kill()
		<-p.exited
	})
	t.Cleanup(func() {
		p.stop()
		if t.Failed() {
			t.Logf("trowel %s said:\n%s", args[0], p.log())
		}
	})
	return p
}

// said waits for the pattern in the log, and returns its first group.
func (p *process) said(pattern string) string {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	eventually(p.t, "trowel logs "+pattern, func() bool { return expression.MatchString(p.log()) || p.hasExited() })
	match := expression.FindStringSubmatch(p.log())
	if match == nil {
		p.t.Fatalf("trowel exited without logging %s", pattern)
	}
	return match[1]
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logFile)
	must(p.t, err)
	return string(text)
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
