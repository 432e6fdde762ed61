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

type process struct {
	t       *testing.T
	name    string
	logFile string
	exited  chan struct{}
	stop    func()
}

func startProcess(t *testing.T, program string, args ...string) *process {
	command := exec.Command(program, args...)
	command.Env = []string{} // Trowel would take flags and proxies from the caller's.
	name := filepath.Base(command.Path) + " " + command.Args[1]
	p := &process{t: t, name: name, logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logFile)
	must(t, err)
	defer log.Close()

	command.Stderr = log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // A panic skips the clean-up.
	must(t, command.Start())
	go func() {
		defer close(p.exited)
		_ = command.Wait()
	}()

	p.stop = sync.OnceFunc(func() {
		if p.hasExited() {
			t.Errorf("%s exited by itself: %s", p.name, command.ProcessState)
		}
		_ = command.Process.Kill()
		<-p.exited
	})
	t.Cleanup(func() {
		p.stop()
		if t.Failed() {
			t.Logf("%s said:\n%s", p.name, p.log())
		}
	})
	return p
}

// said waits for the pattern in the log, and returns its first group.
func (p *process) said(pattern string) string {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	eventually(p.t, p.name+" logs "+pattern, func() bool { return expression.MatchString(p.log()) || p.hasExited() })
	match := expression.FindStringSubmatch(p.log())
	if match == nil {
		p.t.Fatalf("%s exited without logging %s", p.name, pattern)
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
