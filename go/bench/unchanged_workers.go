package main

import (
	"fmt"
	"maps"
)

// ready has Trowel create the Workers, and plays machine-controller-manager until they are ready.
func (l *lab) ready(shoots []*shoot, edit func(worker fields)) {
	running := l.enter(trowel)
	defer running.stop()
	l.seed.await(allWorkers, len(shoots), patience, says("waits for"), func(func()) {
		each(shoots, func(s *shoot) {
			worker := l.fleet.prepareWorker(s)
			edit(worker)
			l.seed.create(s.in(extensions, "workers"), worker)
		})
	})
	l.seed.await(allWorkers, len(shoots), patience, succeeded, func(func()) {
		each(shoots, func(s *shoot) {
			deployments, _ := l.seed.list(s.in(machines, "machinedeployments"))
			for _, deployment := range deployments {
				l.seed.create(s.in(machines, "machinesets"), machineSet(deployment))
				l.seed.patch(s.in(machines, "machinedeployments/"+deployment.Metadata.Name+"/status"), available(deployment))
			}
		})
	})
}

// dropWorkers leaves the clusters as they were before ready.
func (l *lab) dropWorkers(shoots []*shoot) {
	each(shoots, func(s *shoot) {
		l.seed.remove(s.worker())
		for _, plural := range []string{"machinedeployments", "machinesets", "machineclasses"} {
			l.seed.send(l.seed.Delete(), s.in(machines, plural))
		}
		s.Rolls++
	})
}

// unchangedWorkers is a pass over a ready Worker in every cluster. At its defaults the peer would take too long.
func (l *lab) unchangedWorkers() {
	shoots := l.fleet.first(l.clusters)
	l.ready(shoots, func(fields) {})
	defer l.dropWorkers(shoots)
	for range l.longRuns {
		for _, who := range append(l.contenders(), floor) {
			if who == peerAtDefaults {
				continue
			}
			running := l.enter(who)
			l.passOver(workersOf, running, shoots[:1])
			running.settle()
			cpu, requests, writes := running.cpu(), l.requestsOfContenders(), l.seed.machineWrites()
			l.report.add(who, row{fmt.Sprintf("%d unchanged Workers at once", len(shoots)), "s", true}, l.passOver(workersOf, running, shoots))
			running.settle()
			count := float64(len(shoots))
			l.report.add(who, row{"… CPU for each Worker", "ms", false}, 1000*(running.cpu()-cpu)/count)
			l.report.add(who, row{"… Kubernetes requests for each", "", false}, (l.requestsOfContenders()-requests)/count)
			l.report.add(who, row{"… of which writes of machine objects", "", false}, (l.seed.machineWrites()-writes)/count)
			running.stop()
		}
	}
}

// manyPools shows how Trowel's CPU time for an unchanged Worker grows with its pools.
func (l *lab) manyPools() {
	shoots := l.fleet.first(1)
	for _, count := range []int{30, 300} {
		l.ready(shoots, func(worker fields) {
			spec := worker["spec"].(fields)
			pools := make([]fields, count)
			for i := range pools {
				pools[i] = maps.Clone(spec["pools"].([]any)[0].(fields))
				pools[i]["name"] = fmt.Sprint("pool-", i)
			}
			spec["pools"] = pools
		})
		running := l.enter(trowel)
		// Linux counts CPU time in steps of 10 ms.
		passes := 1500 / count
		for range l.runs {
			before := running.cpu()
			for range passes {
				l.passOver(workersOf, running, shoots)
			}
			l.report.add(trowel, row{fmt.Sprintf("CPU for an unchanged Worker of %d pools", count), "ms", false}, 1000*(running.cpu()-before)/float64(passes))
		}
		running.stop()
		l.dropWorkers(shoots)
	}
}
