package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

const (
	allWorkers = extensions + "/workers"
	// The peer's queue moves only when a wait times out, after five minutes.
	newWorkerLimit = 10 * time.Second
)

// workers rolls a Worker in every cluster. No machine-controller-manager runs, so all of them then wait.
func (l *lab) workers() {
	all := l.fleet.first(l.clusters + 1)
	shoots, latecomer := all[:l.clusters], all[l.clusters]
	for _, who := range l.contenders() {
		for run := range l.longRuns {
			running := l.enter(who)
			l.roll(who, running, shoots)
			l.addMemory(who, fmt.Sprintf("Peak anonymous memory, %d Workers under way", len(shoots)), true, running)

			if who == trowel {
				l.status(len(all))
			}

			worker := l.fleet.prepareWorker(latecomer)
			took := l.seed.await(latecomer.in(machines, "machineclasses"), 1, newWorkerLimit, is("ADDED"), func(start func()) {
				start()
				l.seed.create(latecomer.in(extensions, "workers"), worker)
			})
			l.report.add(who, row{"A new Worker's first machine object, meanwhile", "s, giving up at 10", true}, took)
			if who == trowel && run == l.longRuns-1 {
				l.waiting(running, shoots)
			}

			running.stop()
			each(all, func(s *shoot) { l.seed.remove(s.worker()); s.Rolls++ })
		}
	}
}

// roll creates each Worker anew, with a change that needs new classes, and returns once nothing more happens.
func (l *lab) roll(who contender, running group, shoots []*shoot) {
	create := func(func()) {
		running.frozen(func() {
			each(shoots, func(s *shoot) { l.seed.create(s.in(extensions, "workers"), l.fleet.prepareWorker(s)) })
		})
	}
	if who == trowel {
		l.seed.await(allWorkers, len(shoots), patience, says("waits for"), create)
	} else {
		l.seed.await(machines+"/machineclasses", 5, patience, is("ADDED"), create)
	}
	running.settle()
	workers, _ := l.seed.list(allWorkers)
	for _, worker := range workers {
		if last := worker.Status.LastOperation; last.State == "Error" {
			check(fmt.Errorf("a Worker has failed: %s", last.Description))
		}
	}
}

// status times `trowel status` on a seed of at least that many clusters, while their Workers are under way.
func (l *lab) status(clusters int) {
	command := exec.Command(l.trowel, "status", "--output=json", "--kubeconfig", l.path("kubeconfig"))
	command.Env, command.Stderr = []string{}, os.Stderr
	began := time.Now()
	// Exit code 2 is no failure, so the output decides.
	output, err := command.Output()
	took := time.Since(began)
	var status struct{ Summary struct{ Clusters int } }
	if json.Unmarshal(output, &status) != nil || status.Summary.Clusters < clusters {
		check(fmt.Errorf("the status does not cover %d clusters (%v):\n%.2000s", clusters, err, output))
	}
	l.report.add(trowel, row{"`status`, meanwhile", "s", false}, took.Seconds())
}

// waiting measures what the waits cost, and how soon they end.
func (l *lab) waiting(running group, shoots []*shoot) {
	before := l.seed.requests()
	time.Sleep(l.window)
	l.report.add(trowel, row{"Kubernetes requests while they wait", "a second", false}, (l.seed.requests()-before)/l.window.Seconds())

	for _, s := range shoots[:min(l.runs, len(shoots))] {
		l.report.add(trowel, row{"From available machines to a ready Worker", "s", false}, l.makeAvailable(running, s))
	}
}

// makeAvailable plays machine-controller-manager for a waiting Worker, and returns the seconds until it is ready.
func (l *lab) makeAvailable(running group, s *shoot) float64 {
	return l.seed.await(s.in(extensions, "workers"), 1, patience, succeeded, func(start func()) {
		deployments, _ := l.seed.list(s.in(machines, "machinedeployments"))
		for _, deployment := range deployments {
			l.seed.create(s.in(machines, "machinesets"), machineSet(deployment))
		}
		running.settle()
		for _, deployment := range deployments {
			start()
			l.seed.patch(s.in(machines, "machinedeployments/"+deployment.Metadata.Name+"/status"), available(deployment))
		}
	})
}

// unchangedWorker counts what each contender writes to the machine objects of a ready Worker.
func (l *lab) unchangedWorker() {
	s := l.fleet.first(1)[0]
	l.ready([]*shoot{s}, func(fields) {})
	for _, who := range l.contenders() {
		running := l.enter(who)
		for range l.runs {
			before := l.seed.machineWrites()
			l.passOver(workersOf, running, []*shoot{s})
			l.report.add(who, row{"An unchanged Worker's writes of machine objects", "", false}, l.seed.machineWrites()-before)
		}
		running.stop()
	}
}

// manyMachines restores a Worker, and deletes it as far as that goes without machine-controller-manager.
// Only these two operations handle each Machine.
func (l *lab) manyMachines() {
	spare := l.fleet.first(l.clusters)
	for _, count := range []int{l.machines, 10 * l.machines} {
		for range l.longRuns {
			s := spare[len(spare)-1]
			spare = spare[:len(spare)-1]
			state, running := l.machineState(s, count), l.enter(trowel)

			worker := l.fleet.prepareWorker(s)
			worker["metadata"].(fields)["annotations"] = fields{operation: "wait-for-state"}
			l.seed.create(s.in(extensions, "workers"), worker)
			l.seed.patch(s.worker()+"/status", fields{"status": fields{"state": state}})
			restored := l.seed.await(s.in(extensions, "workers"), 1, patience, says("waits for"), func(start func()) {
				start()
				l.seed.patch(s.worker(), asking("restore"))
			})
			released := l.seed.await(s.in(extensions, "workers"), 1, patience, says(fmt.Sprint("Machine: ", count)), func(start func()) {
				start()
				l.seed.send(l.seed.Delete(), s.worker())
			})
			running.settle()
			l.report.add(trowel, row{fmt.Sprintf("Restore %d Machines", count), "s", false}, restored)
			l.report.add(trowel, row{fmt.Sprintf("… begin to delete the %d", count), "s", false}, released)
			l.report.add(trowel, row{fmt.Sprintf("… peak anonymous memory with %d", count), "MiB", false}, running.peak())
			running.stop()
			l.seed.patch(s.worker(), fields{"metadata": fields{"finalizers": nil}})
		}
	}
}

// machineState lets Trowel write the cluster's deployments, takes them away, and returns a state with Machines for one.
func (l *lab) machineState(s *shoot, count int) fields {
	running := l.enter(trowel)
	l.roll(trowel, running, []*shoot{s})
	running.stop()
	deployments, _ := l.seed.list(s.in(machines, "machinedeployments"))
	l.seed.remove(s.worker())
	l.seed.send(l.seed.Delete(), s.in(machines, "machinedeployments"))

	deployment, stored := deployments[0], make([]fields, count)
	var template struct {
		Metadata struct{ Labels fields }
		Spec     json.RawMessage
	}
	check(json.Unmarshal(deployment.Spec.Template, &template))
	for i := range stored {
		name := fmt.Sprint(deployment.Metadata.Name, "-", i)
		spec := json.RawMessage(slices.Concat(fmt.Appendf(nil, `{"providerID": "openstack:///RegionOne/%036d",`, i), template.Spec[1:]))
		stored[i] = fields{"metadata": fields{"name": name, "labels": template.Metadata.Labels}, "spec": spec}
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	check(json.NewEncoder(packer).Encode(fields{"machineDeployments": fields{
		deployment.Metadata.Name: fields{"replicas": count, "machineSets": []fields{machineSet(deployment)}, "machines": stored},
	}}))
	check(packer.Close())
	return fields{"state": packed.Bytes()}
}

// machineSet and available are what machine-controller-manager would write.
func machineSet(deployment object) fields {
	name, spec := deployment.Metadata.Name, deployment.Spec
	return fields{
		"apiVersion": "machine.sapcloud.io/v1alpha1", "kind": "MachineSet",
		"metadata": fields{"name": name + "-set", "labels": fields{"name": name}},
		"spec":     fields{"replicas": spec.Replicas, "selector": spec.Selector, "template": spec.Template},
	}
}

func available(deployment object) fields {
	count := deployment.Spec.Replicas
	return fields{"status": fields{
		"observedGeneration": deployment.Metadata.Generation, "replicas": count, "updatedReplicas": count, "availableReplicas": count,
		"conditions": []fields{{"type": "Available", "status": "True"}},
	}}
}
