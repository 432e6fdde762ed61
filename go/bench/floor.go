package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"
)

// startFloor runs this program again, as the controller in serveFloor.
func (l *lab) startFloor(platform string) group {
	floor := l.start("floor", nil, must(os.Executable()), "-floor", platform, "-dir", l.dir)
	floor.said(`is watching`)
	return group{floor}
}

// serveFloor is the least that any controller must do. It reads nothing but its watches, calls no cloud, and has
// Trowel's concurrency. It never returns.
func serveFloor(s *seed, platform string) {
	if platform == "kubermatic" {
		s.answerRequests(kubermaticClusters, kubermaticSlots, lacksPass, s.recordPass)
	} else {
		s.answerRequests(infrastructures, 50, object.isAsked, s.answer("infrastructures"))
		s.answerRequests(allWorkers, 10, object.isAsked, s.answer("workers"))
	}
	log.Print("the floor is watching")
	select {}
}

// answerRequests returns once its watch has begun.
func (s *seed) answerRequests(collection string, slots int, isAsked func(object) bool, answer func(object)) {
	nextEvent := s.watch(context.Background(), collection)

	// The watch is read on while all slots are busy, or the API server would drop it.
	requests := make(chan object, 1<<14)
	for range slots {
		go func() {
			for asked := range requests {
				answer(asked)
			}
		}()
	}
	go func() {
		wasAsked := map[string]bool{}
		for {
			next := nextEvent()
			if isAsked(next.Object) && !wasAsked[next.Object.cluster()] {
				requests <- next.Object
			}
			wasAsked[next.Object.cluster()] = isAsked(next.Object)
		}
	}()
}

// answer makes the two writes that gardenlet waits for. The admission policy needs no other.
func (s *seed) answer(plural string) func(object) {
	return func(asked object) {
		metadata := asked.Metadata
		path := fmt.Sprintf("%s/namespaces/%s/%s/%s", extensions, metadata.Namespace, plural, metadata.Name)
		last := fields{"type": "Reconcile", "state": "Succeeded", "progress": 100, "lastUpdateTime": now()}
		status := fields{"lastOperation": last, "observedGeneration": metadata.Generation}
		if plural == "workers" {
			status["machineDeploymentsLastUpdateTime"] = now()
		}
		s.patch(path+"/status", fields{"status": status})
		s.patch(path, fields{"metadata": fields{"annotations": fields{operation: nil}}})
	}
}

func (s *seed) recordPass(cluster object) {
	s.setLastPass(cluster.Metadata.Name, now())
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }
