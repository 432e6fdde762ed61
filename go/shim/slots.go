package shim

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// slotTime: a run that takes longer is waiting for a cloud, and should delay no other.
	slotTime = 2 * time.Second
	// The service turns calls to a cloud away once 16 clusters have waited there for five seconds. So a cloud that hangs
	// takes up those 16 runs, and the three for each slot that start meanwhile. These two numbers leave room beside them.
	runsPerSlot = 4
	spareRuns   = 64
)

// slottedQueue hands out an object only when a slot is free. Until then it keeps its place, and its priority.
type slottedQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	taken chan struct{}
}

func newSlottedQueue(name string, slots int) slottedQueue {
	return slottedQueue{priorityqueue.New[reconcile.Request](name), make(chan struct{}, slots)}
}

// GetWithPriority takes the slot that the object's run then gives back.
func (q slottedQueue) GetWithPriority() (request reconcile.Request, priority int, shutdown bool) {
	q.taken <- struct{}{}
	if request, priority, shutdown = q.PriorityQueue.GetWithPriority(); shutdown {
		<-q.taken
	}
	return request, priority, shutdown
}

// useSlot gives it back when the run ends, or after slotTime.
func (q slottedQueue) useSlot() (end func()) {
	overdue := time.AfterFunc(slotTime, func() { <-q.taken })
	return func() {
		if overdue.Stop() {
			<-q.taken
		}
	}
}
