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
	// peakKiB is the most anonymous memory that it has been seen to have.
	peakKiB atomic.Int64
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
	go followAnonymous(p.Process.Pid, func(mebibytes float64) { p.peakKiB.Store(int64(1024 * mebibytes)) })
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

// peak adds up each one's highest anonymous memory, in MiB.
func (g group) peak() (mebibytes float64) {
	for _, p := range g {
		mebibytes += float64(p.peakKiB.Load()) / 1024
	}
	return mebibytes
}

// mapped is the resident memory that comes from files, which is mostly the program itself.
func (g group) mapped() (mebibytes float64) {
	for _, p := range g {
		of, _ := memory(p.Process.Pid, "RssFile:")
		mebibytes += of
	}
	return mebibytes
}

// memory is in MiB. A process that has ended has none.
func memory(pid int, field string) (mebibytes float64, isRunning bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, isRunning := strings.Cut(string(status), field)
	if !isRunning {
		return 0, false
	}
	kibibytes, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	return must(strconv.ParseFloat(kibibytes, 64)) / 1024, true
}

// followAnonymous samples a process until it ends, since Linux keeps no peak of anonymous memory alone.
// It passes on each new peak, and returns the last.
func followAnonymous(pid int, onPeak func(mebibytes float64)) (peak float64) {
	for ; ; time.Sleep(25 * time.Millisecond) {
		now, isRunning := memory(pid, "RssAnon:")
		if !isRunning {
			return peak
		}
		if now > peak {
			peak = now
			onPeak(peak)
		}
	}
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
