package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

const (
	admission     = "/apis/admissionregistration.k8s.io/v1/"
	shimAccount   = "system:serviceaccount:trowel:shim"
	writesPerTurn = 300
	// The API server looks for changed policies once a second.
	policyDelay = 3 * time.Second
)

// policyCost times single writes with and without the admission policies, in turns. No controller runs meanwhile.
func (l *lab) policyCost() {
	s := l.fleet.first(1)[0]
	namespace, class := "/api/v1/namespaces/"+s.Name, s.in(machines, "machineclasses/timed")
	l.seed.create(s.in(extensions, "workers"), l.fleet.prepareWorker(s))
	l.seed.patch(s.worker(), fields{"metadata": fields{"labels": fields{"trowel/owned": "per-shoot"}}})
	l.seed.patch(namespace, fields{"metadata": fields{"labels": fields{"trowel/wanted": "true"}}})
	l.seed.create(s.in(machines, "machineclasses"), fields{
		"apiVersion": "machine.sapcloud.io/v1alpha1", "kind": "MachineClass",
		"metadata": fields{"name": "timed"}, "providerSpec": fields{},
	})

	measure := func(condition string) {
		time.Sleep(policyDelay)
		status := l.seed.timeWrites(s.infrastructure()+"/status", func(text string) fields {
			return fields{"status": fields{"lastOperation": fields{"description": text}}}
		})
		l.report.add(trowel, row{"A write of an Infrastructure's status, " + condition, "ms", false}, status)
		machine := l.seed.timeWrites(class, func(text string) fields { return fields{"providerSpec": fields{"text": text}} })
		l.report.add(trowel, row{"A write of a machine object, " + condition, "ms", false}, machine)
	}
	for range l.runs {
		measure("without the policy")
		installed := l.seed.install(l.policy)
		measure("with it")
		for _, path := range installed {
			l.seed.send(l.seed.Delete(), path)
		}
	}

	l.seed.patch(namespace, fields{"metadata": fields{"labels": fields{"trowel/wanted": nil}}})
	l.seed.remove(class)
	l.seed.remove(s.worker())
}

// timeWrites returns the median milliseconds of one merge patch, sent under the shim's name.
func (s *seed) timeWrites(path string, merge func(text string) fields) float64 {
	var times []float64
	for range writesPerTurn {
		body := must(json.Marshal(merge(fmt.Sprint(time.Now().UnixNano()))))
		request := s.Patch(types.MergePatchType).Body(body).
			SetHeader("Impersonate-User", shimAccount).SetHeader("Impersonate-Group", "system:masters")
		began := time.Now()
		s.send(request, path)
		times = append(times, time.Since(began).Seconds()*1000)
	}
	return median(times)
}

// install creates the policies and bindings in a file, and returns their paths.
func (s *seed) install(file string) (paths []string) {
	collections := map[any]string{
		"ValidatingAdmissionPolicy":        admission + "validatingadmissionpolicies",
		"ValidatingAdmissionPolicyBinding": admission + "validatingadmissionpolicybindings",
	}
	for document := range strings.SplitSeq(string(must(os.ReadFile(file))), "\n---\n") {
		var object fields
		check(yaml.Unmarshal([]byte(document), &object))
		collection := collections[object["kind"]]
		s.create(collection, object)
		paths = append(paths, fmt.Sprint(collection, "/", object["metadata"].(fields)["name"]))
	}
	return paths
}
