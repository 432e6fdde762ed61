package shim

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestAMachineChangeDuringARunShortensOnlyAPauseThatListens(t *testing.T) {
	for next, want := range map[pause]time.Duration{
		{time.Hour, true}: burst, {time.Millisecond, true}: time.Millisecond, {time.Hour, false}: time.Hour, {}: 0,
	} {
		all := tracker{objects: map[string]map[string]*objectState{}}
		all.see(described(""))
		got, _ := all.track(types.NamespacedName{}, func(*memory, bool) pause {
			all.machineChanged("")
			return next
		})
		if got != want {
			t.Errorf("%v: want %s, got %s", next, want, got)
		}
	}
}

func TestADeletedObjectIsForgottenAfterItsLastRun(t *testing.T) {
	all, key := tracker{objects: map[string]map[string]*objectState{}}, types.NamespacedName{}
	all.see(described(""))
	all.ask(key)
	all.forget(key)
	for _, next := range []pause{{delay: time.Second}, {}} {
		all.track(key, func(*memory, bool) pause { return next })
		if isKept := len(all.objects) > 0; isKept != (next.delay > 0) {
			t.Errorf("kept before the pause %v: %t", next, isKept)
		}
	}
}
