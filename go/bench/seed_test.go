package main

import "testing"

func TestOnlyTheLastWriteOfAPassEndsIt(t *testing.T) {
	type step struct{ request, state, description string }
	asked := step{"reconcile", "Succeeded", "done"}
	for who, steps := range map[string][]step{
		"a full pass":  {asked, {"reconcile", "Processing", "busy"}, {"", "Processing", "busy"}, {"", "Succeeded", "done"}},
		"the peer":     {asked, {"", "Succeeded", "done"}, {"", "Processing", "busy"}, {"", "Succeeded", "done"}},
		"a short pass": {asked, {"reconcile", "Succeeded", "answered"}, {"", "Succeeded", "answered"}},
	} {
		hasEnded := succeededAgain()
		for i, it := range steps {
			var e event
			e.Object.Metadata.Annotations = map[string]string{operation: it.request}
			e.Object.Status.LastOperation.State, e.Object.Status.LastOperation.Description = it.state, it.description
			if got := hasEnded(e); got != (i == len(steps)-1) {
				t.Errorf("%s: write %d gives %v", who, i, got)
			}
		}
	}
}
