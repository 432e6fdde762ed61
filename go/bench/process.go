package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const patience = 15 * time.Minute

type process struct {
	*exec.Cmd
	logFile  string
	stopping atomic.Bool
	ended    chan struct{}
}

var started int

// uncache takes a program out of the page cache. How much of it Linux maps depends on how it got there.
func uncache(program string) {
	file := must(os.Open(program))
	defer file.Close()
	check(file.Sync())
	check(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
}

// start runs a program with only the given variables, since a proxy or a kubeconfig could lead it elsewhere.
func (l *lab) start(name string, env []string, program string, args ...string) *process {
	started++
	p := &process{Cmd: exec.Command(program, args...), logFile: l.path(fmt.Sprintf("%s-%d.log", name, started)), ended: make(chan struct{})}
	file := must(os.Create(p.logFile))
	defer file.Close()
	p.Env, p.Stdout, p.Stderr = append([]string{}, env...), file, file
	p.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(p.Start())
	go func() {
		if err := p.Wait(); !p.stopping.Load() {
			log.Fatalf("%s has ended (%v): see %s", name, err, p.logFile)
		}
		close(p.ended)
	}()
	return p
}

func (p *process) stop() {
	p.stopping.Store(true)
	check(p.Process.Kill())
	<-p.ended
}

// said waits for the pattern in the log, and returns its last group.
func (p *process) said(pattern string) string {
	expression := regexp.MustCompile(pattern)
	var match [][]byte
	eventually(p.logFile+" holds "+pattern, func() bool {
		match = expression.FindSubmatch(must(os.ReadFile(p.logFile)))
		return match != nil
	})
	return string(match[len(match)-1])
}

// metric adds up the samples whose lines match the pattern.
func (p *process) metric(pattern string) float64 {
	reply := must(http.Get(p.said(`metrics and probes on (\S+)\n`) + "/metrics"))
	defer reply.Body.Close()
	return sum(string(must(io.ReadAll(reply.Body))), pattern)
}

func sum(metrics, pattern string) (total float64) {
	expression := regexp.MustCompile(pattern)
	for line := range strings.Lines(metrics) {
		if fields := strings.Fields(line); expression.MatchString(line) {
			total += must(strconv.ParseFloat(fields[len(fields)-1], 64))
		}
	}
	return total
}

// group is processes that are counted together. The first one watches the API server.
type group []*process

func (g group) stop() {
	for _, p := range g {
		p.stop()
	}
}

// cpu is the user and system time so far, in seconds.
func (g group) cpu() (seconds float64) {
	const ticksPerSecond = 100
	for _, p := range g {
		_, afterName, _ := strings.Cut(proc(p.Process.Pid, "stat"), ") ")
		for _, ticks := range strings.Fields(afterName)[11:13] {
			seconds += must(strconv.ParseFloat(ticks, 64)) / ticksPerSecond
		}
	}
	return seconds
}

// peak adds up each one's highest resident size, in MiB. Pages that they share count twice.
func (g group) peak() float64 { return g.memory("VmHWM:") }

// mapped is the part that comes from files, which is mostly the program itself.
func (g group) mapped() float64 { return g.memory("RssFile:") }

func (g group) memory(field string) (mebibytes float64) {
	for _, p := range g {
		mebibytes += memory(p.Process.Pid, field)
	}
	return mebibytes
}

// memory is in MiB, and 0 for a process that has ended.
func memory(pid int, field string) float64 {
	return sum(strings.ReplaceAll(proc(pid, "status"), " kB", ""), "^"+field) / 1024
}

// peakAtEnd follows a child until it ends. The peak that wait(2) reports may be this program's own, from before the exec.
func peakAtEnd(pid int) (mebibytes float64) {
	for now := memory(pid, "VmHWM:"); now > 0; now = memory(pid, "VmHWM:") {
		mebibytes = now
		time.Sleep(20 * time.Millisecond)
	}
	return mebibytes
}

// settle returns once they have been all but idle for a second.
func (g group) settle() {
	eventually("the processes are idle", func() bool {
		before := g.cpu()
		time.Sleep(time.Second)
		return g.cpu()-before < 0.025
	})
}

// frozen does something that they learn of only afterwards, and so all at once.
func (g group) frozen(do func()) {
	check(g[0].Process.Signal(syscall.SIGSTOP))
	do()
	check(g[0].Process.Signal(syscall.SIGCONT))
}

func proc(pid int, file string) string {
	return string(must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))))
}

func eventually(what string, holds func() bool) {
	for began := time.Now(); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > patience {
			log.Fatalf("gave up waiting until %s", what)
		}
	}
}

func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
