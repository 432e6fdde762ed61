package shim

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"trowel.test/go/internal/operation"
)

// Machine objects change in bursts, and one run answers all that came within this time.
const burst = 500 * time.Millisecond

// turns remember what the work queue cannot: why an object is on it, and whether a machine object's change
// concerns it.
type turns struct {
	patience operation.Patience

	mu      sync.Mutex
	objects map[string]map[string]*turn // By namespace and name.
}

type turn struct {
	// memory belongs to the object's run, and is not guarded by the lock.
	memory memory

	exists, followsMachines bool
	asked, running          bool
	// stirred: a machine object has changed during the run, which may have read it too early.
	stirred bool
	// clusterGeneration is the latest that was seen during the run.
	clusterGeneration int64
	pause             pause
}

func (t *turn) isIdle() bool { return !t.asked && !t.running && t.pause.delay == 0 }

func (t *turn) listens() bool { return t.pause.listens || (t.pause.delay == 0 && t.followsMachines) }

// see records a watch event.
func (t *turns) see(object *extension) (isIdle bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.objects[object.Namespace][object.Name]
	if own == nil {
		own = &turn{memory: memory{Attempt: operation.Attempt{Patience: t.patience}}}
		if t.objects[object.Namespace] == nil {
			t.objects[object.Namespace] = map[string]*turn{}
		}
		t.objects[object.Namespace][object.Name] = own
	}
	own.exists, own.followsMachines = true, object.followsMachines()
	return own.isIdle()
}

// ask records that the next run answers a request.
func (t *turns) ask(key types.NamespacedName) {
	t.with(key, func(own *turn) { own.asked = true })
}

func (t *turns) forget(key types.NamespacedName) {
	t.with(key, func(own *turn) { own.exists = false })
}

// stir returns the objects that should run because a machine object in this namespace has changed.
func (t *turns) stir(namespace string) (listeners []types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, own := range t.objects[namespace] {
		if own.running {
			own.stirred = true
		} else if own.listens() {
			listeners = append(listeners, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	return listeners
}

// clusterChanged returns the objects in this namespace that wait for another run, and have read an earlier Cluster.
func (t *turns) clusterChanged(namespace string, generation int64) (waiting []types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, own := range t.objects[namespace] {
		if own.running {
			own.clusterGeneration = generation
		} else if own.pause.delay > 0 && own.memory.clusterGeneration < generation {
			waiting = append(waiting, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	return waiting
}

// take gives the object its run, and returns the delay before the next, if any. stirred says that it was cut short.
func (t *turns) take(
	key types.NamespacedName, run func(m *memory, asked bool) pause,
) (delay time.Duration, stirred bool) {
	var m *memory
	var asked bool
	t.with(key, func(own *turn) {
		m, asked = &own.memory, own.asked || own.pause.delay > 0
		own.asked, own.running, own.stirred = false, true, false
		own.clusterGeneration = 0
	})
	if m == nil {
		return 0, false
	}
	next := pause{delay: time.Minute} // It stays so only if the run panics.
	defer t.with(key, func(own *turn) {
		own.running, own.pause, delay = false, next, next.delay
		if stirred = own.stirred && own.listens(); stirred && (delay == 0 || delay > burst) {
			delay = burst
		}
		if own.clusterGeneration > own.memory.clusterGeneration {
			delay = min(delay, burst)
		}
	})
	next = run(m, asked)
	return delay, stirred
}

// with changes an object's turn, if it has one. That of a deleted object stays while it may hold off a successor.
func (t *turns) with(key types.NamespacedName, change func(*turn)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.objects[key.Namespace][key.Name]
	if own == nil {
		return
	}
	if change(own); !own.exists && own.isIdle() {
		delete(t.objects[key.Namespace], key.Name)
		if len(t.objects[key.Namespace]) == 0 {
			delete(t.objects, key.Namespace)
		}
	}
}
