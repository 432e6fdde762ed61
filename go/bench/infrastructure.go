package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const infrastructures = extensions + "/infrastructures"

// createAndDelete takes one cluster through its life on an idle seed. The first round, which logs in, is not counted.
func (l *lab) createAndDelete() {
	s := l.fleet.name(1)[0]
	infrastructure := l.fleet.prepare(s)
	for _, who := range l.contenders() {
		running := l.enter(who)
		for run := range l.runs + 1 {
			created := l.seed.await(infrastructures, 1, patience, succeeded, func(start func()) {
				start()
				l.seed.create(s.in(extensions, "infrastructures"), infrastructure)
			})
			running.settle()
			deleted := l.seed.await(infrastructures, 1, patience, is("DELETED"), func(start func()) {
				start()
				l.seed.send(l.seed.Delete(), s.infrastructure())
			})
			if run > 0 {
				l.report.add(who, row{"Create one Infrastructure", "s", true}, created)
				l.addChain(who, "create", created, l.provider.createChain)
				l.report.add(who, row{"Delete one Infrastructure", "s", true}, deleted)
				l.addChain(who, "delete", deleted, l.provider.deleteChain)
			}
		}
		running.stop()
	}
}

// addChain compares the time of an operation with the least that the cloud's latency allows.
func (l *lab) addChain(who contender, operation string, seconds, chain float64) {
	name := fmt.Sprintf("… against the %.0f dependent requests of a %s", chain, operation)
	l.report.add(who, row{name, "times", false}, seconds/(chain*latency.Seconds()))
}

// unchanged lets the contenders take turns, since a shared machine's speed drifts from minute to minute.
func (l *lab) unchanged() {
	shoots := l.fleet.first(l.clusters)
	for range l.runs {
		for _, who := range append(l.contenders(), floor) {
			running := l.enter(who)
			// Each may want to store the state in its own way, and Trowel has yet to log in.
			l.pass(running, shoots)
			l.report.add(who, row{"One unchanged Infrastructure alone", "s", false}, l.pass(running, shoots[:1]))

			costs := l.costs(running)
			l.report.add(who, row{fmt.Sprintf("%d unchanged Infrastructures at once", len(shoots)), "s", true}, l.pass(running, shoots))
			running.settle()
			for i, after := range l.costs(running) {
				l.report.add(who, after.row, (after.total-costs[i].total)/float64(len(shoots)))
			}
			l.addMemory(who, "… peak anonymous memory", false, running)
			running.stop()
		}
	}
}

type cost struct {
	row   row
	total float64
}

func (l *lab) costs(running group) []cost {
	costs := []cost{
		{row{"CPU for one no-change pass", "ms", true}, 1000 * running.cpu()},
		{row{"… its cloud requests", "", false}, l.fleet.cloudRequests("")},
	}
	if l.fleet.keystone != nil {
		costs = append(costs, cost{row{"… of which to Keystone", "", false}, l.fleet.cloudRequests("Identity")})
	}
	return append(costs,
		cost{row{"… its Kubernetes requests", "", false}, l.requestsOfContenders()},
		cost{row{"… of which writes", "", false}, l.seed.writes() - float64(l.fleet.asked)})
}

// requestsOfContenders leaves out the requests with which the benchmark has asked for passes.
func (l *lab) requestsOfContenders() float64 { return l.seed.requests() - float64(l.fleet.asked) }

// addMemory reports mapped code apart, since processes share it and Linux can drop it.
func (l *lab) addMemory(who contender, name string, isPlotted bool, running group) {
	l.report.add(who, row{name, "MiB", isPlotted}, running.peak())
	l.report.add(who, row{name + ": mapped code beside it", "MiB", false}, running.mapped())
}

// largeSeed is unchanged, tenfold. At its defaults the peer would take too long, so only its memory is read,
// after a pass over some of the clusters.
func (l *lab) largeSeed() {
	shoots := l.fleet.first(10 * l.clusters)
	for _, who := range l.contenders() {
		running := l.enter(who)
		if who == peerAtDefaults {
			l.pass(running, shoots[:l.clusters/2])
		} else {
			l.pass(running, shoots)
			for range l.longRuns {
				before := running.cpu()
				l.report.add(who, row{fmt.Sprintf("%d unchanged Infrastructures at once", len(shoots)), "s", false}, l.pass(running, shoots))
				l.report.add(who, row{"… CPU for each", "ms", false}, 1000*(running.cpu()-before)/float64(len(shoots)))
			}
		}
		l.addMemory(who, fmt.Sprintf("Peak anonymous memory, %d clusters", len(shoots)), true, running)
		running.stop()
	}
}

// kind is the collection of a whole seed, and the way to one cluster's object in it.
type kind struct {
	all string
	of  func(*shoot) string
}

var (
	infrastructuresOf = kind{infrastructures, (*shoot).infrastructure}
	workersOf         = kind{allWorkers, (*shoot).worker}
)

func (l *lab) pass(running group, shoots []*shoot) float64 {
	// An answer within the second of the last one could look just like it.
	time.Sleep(time.Second)
	return l.passOver(infrastructuresOf, running, shoots)
}

// passOver asks for a reconcile of each, and returns the seconds until the last has succeeded.
func (l *lab) passOver(objects kind, running group, shoots []*shoot) float64 {
	return l.seed.await(objects.all, len(shoots), patience, succeededAgain(), func(start func()) {
		running.frozen(func() {
			each(shoots, func(s *shoot) { l.seed.patch(objects.of(s), asking("reconcile")) })
			l.fleet.asked += len(shoots)
			start()
		})
	})
}

// plan is the takeover check, over a seed of at least that many clusters.
func (l *lab) plan(clusters, runs int) {
	l.fleet.first(clusters)
	clusters = len(l.fleet.built)
	service, address := l.startService()
	defer service.stop()
	for range runs {
		var output strings.Builder
		command := exec.Command(l.trowel, l.withTLS("plan", "-A", "--kubeconfig", l.path("kubeconfig"), "--service", "https://"+address)...)
		command.Env, command.Stdout, command.Stderr = []string{}, &output, os.Stderr
		began := time.Now()
		check(command.Start())
		peak := followAnonymous(command.Process.Pid, func(float64) {})
		// Exit code 2 stands for changes.
		err := command.Wait()
		if code := command.ProcessState.ExitCode(); code != 0 && code != 2 || !strings.Contains(output.String(), fmt.Sprint(clusters, " clusters planned")) {
			check(fmt.Errorf("the plan does not cover %d clusters (%v):\n%s", clusters, err, output.String()[max(0, output.Len()-2000):]))
		}
		l.report.add(trowel, row{fmt.Sprintf("`plan -A`, %d clusters", clusters), "s", false}, time.Since(began).Seconds())
		l.report.add(trowel, row{fmt.Sprintf("… its peak anonymous memory at %d", clusters), "MiB", false}, peak)
	}
}
