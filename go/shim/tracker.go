package shim

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"trowel.test/go/internal/operation"
)

// Machine objects change in bursts, and one run answers all that came within this time.
const burst = 500 * time.Millisecond

// tracker remembers what the work queue cannot: why an object is on it, and whether a machine object's change concerns
// it.
type tracker struct {
	patience operation.Patience

	mu      sync.Mutex
	objects map[string]map[string]*objectState // By namespace and name.
}

type objectState struct {
	// memory belongs to the object's run, and is not guarded by the lock.
	memory memory

	exists, followsMachines bool
	asked, running          bool
	// sawMachineChange says that a machine object has changed during the run, which may have read it too early.
	sawMachineChange bool
	// clusterGeneration is the latest that was seen during the run.
	clusterGeneration int64
	pause             pause
}

func (o *objectState) isIdle() bool { return !o.asked && !o.running && o.pause.delay == 0 }

func (o *objectState) listens() bool {
	return o.pause.listens || (o.pause.delay == 0 && o.followsMachines)
}

// see records a watch event.
func (t *tracker) see(seen *extension) (isIdle bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	object := t.objects[seen.Namespace][seen.Name]
	if object == nil {
		object = &objectState{memory: memory{Attempt: operation.Attempt{Patience: t.patience}}}
		if t.objects[seen.Namespace] == nil {
			t.objects[seen.Namespace] = map[string]*objectState{}
		}
		t.objects[seen.Namespace][seen.Name] = object
	}
	object.exists, object.followsMachines = true, seen.followsMachines()
	return object.isIdle()
}

// ask records that the next run answers a request.
func (t *tracker) ask(key types.NamespacedName) {
	t.with(key, func(object *objectState) { object.asked = true })
}

func (t *tracker) forget(key types.NamespacedName) {
	t.with(key, func(object *objectState) { object.exists = false })
}

// machineChanged returns the objects that should run because a machine object in this namespace has changed.
func (t *tracker) machineChanged(namespace string) (listeners []types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, object := range t.objects[namespace] {
		if object.running {
			object.sawMachineChange = true
		} else if object.listens() {
			listeners = append(listeners, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	return listeners
}

// clusterChanged returns the objects in this namespace that wait for another run, and have read an earlier Cluster.
func (t *tracker) clusterChanged(namespace string, generation int64) (waiting []types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, object := range t.objects[namespace] {
		if object.running {
			object.clusterGeneration = generation
		} else if object.pause.delay > 0 && object.memory.clusterGeneration < generation {
			waiting = append(waiting, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	return waiting
}

// track runs the object, and returns the delay before its next run, if any. sawMachineChange says that a change to a
// machine object has cut the delay short.
func (t *tracker) track(
	key types.NamespacedName, run func(m *memory, asked bool) pause,
) (delay time.Duration, sawMachineChange bool) {
	var m *memory
	var asked bool
	t.with(key, func(object *objectState) {
		m, asked = &object.memory, object.asked || object.pause.delay > 0
		object.asked, object.running, object.sawMachineChange = false, true, false
		object.clusterGeneration = 0
	})
	if m == nil {
		return 0, false
	}
	next := pause{delay: time.Minute} // It stays so only if the run panics.
	defer t.with(key, func(object *objectState) {
		object.running, object.pause, delay = false, next, next.delay
		sawMachineChange = object.sawMachineChange && object.listens()
		if sawMachineChange && (delay == 0 || delay > burst) {
			delay = burst
		}
		if object.clusterGeneration > object.memory.clusterGeneration {
			delay = min(delay, burst)
		}
	})
	next = run(m, asked)
	return delay, sawMachineChange
}

// with changes an object's state, if it has one. That of a deleted object stays while it may hold off a successor.
func (t *tracker) with(key types.NamespacedName, change func(*objectState)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	object := t.objects[key.Namespace][key.Name]
	if object == nil {
		return
	}
	if change(object); !object.exists && object.isIdle() {
		delete(t.objects[key.Namespace], key.Name)
		if len(t.objects[key.Namespace]) == 0 {
			delete(t.objects, key.Namespace)
		}
	}
}
