package shim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"trowel.test/go/client"
	"trowel.test/go/internal/operation"
	"trowel.test/go/internal/seed"
	"trowel.test/go/trowelv1"
)

// A failed Shoot is looked at again after this long, in case the watch on Clusters is down.
const failedShootDelay = time.Minute

var calls = map[operationType]client.Operation{
	opCreate: client.Reconcile, opReconcile: client.Reconcile,
	opDelete: client.Delete, opMigrate: client.Migrate, opRestore: client.Restore,
}

// memory is what is kept between the runs of one operation.
type memory struct {
	operation.Attempt
	task     task
	periodic bool
	warnings []string
	// clusterGeneration is of the Cluster as the last run read it. A later one ends the pause before the next run.
	clusterGeneration int64
}

// task identifies what is asked for.
type task struct {
	uid        types.UID
	generation int64
	op         operationType
	timestamp  string
}

// pause is what follows a run. The zero value means that no other run need follow.
type pause struct {
	delay time.Duration
	// listens: it may end as soon as a machine object changes.
	listens bool
}

// run is one pass over one object: it chooses the operation, calls the service and reports, in the order of
// writes that gardenlet relies on.
type run struct {
	*kindController
	*memory
	writer
}

// runOnce is told whether anything but a change to a machine object has asked for it.
func (c *kindController) runOnce(ctx context.Context, key types.NamespacedName, m *memory, asked bool) pause {
	if rest := m.RestOfHold(); rest > 0 {
		return pause{delay: rest}
	}
	log := c.log(key)
	ctx, giveBack := c.budget.Begin(ctx)
	defer giveBack()
	next, trouble := c.choose(ctx, c.seed.Logging(log), key, m, asked)
	if trouble == nil {
		return next
	}
	delay := m.AfterTrouble(trouble)
	c.metrics.countRetry(trouble)
	if seed.IsConflict(trouble) && m.RestOfHold() <= 0 {
		log.Debug("looking again: " + trouble.Error())
	} else {
		log.Warn(fmt.Sprintf("trying again in %s: %s", max(delay, m.RestOfHold()).Round(time.Second), trouble))
	}
	return pause{delay: delay}
}

func (c *kindController) choose(
	ctx context.Context, s seed.Seed, key types.NamespacedName, m *memory, asked bool,
) (pause, error) {
	subject, err := operation.Read(ctx, s, c.Kind, key.Namespace, key.Name)
	if subject == nil {
		return pause{}, err
	}
	chosen, err := extensionOf(subject.Object)
	if err != nil {
		return pause{}, err
	}
	if c.handles(chosen) && chosen.hasDriftCondition() {
		if err := subject.RemoveDriftCondition(ctx); err != nil {
			return pause{}, err
		}
	}
	due := chosen.hasWork() || (c.options.IgnoreOperationAnnotation && asked)
	if !c.handles(chosen) || (!due && !chosen.followsMachines()) {
		return pause{}, nil
	}
	r := run{c, m, writer{subject, chosen, chosen.nextOperation()}}
	if r.op == "" || (r.op == opDelete && !r.hasFinalizer()) {
		return pause{}, r.acknowledge(ctx, false)
	}
	clusterErr := subject.ReadCluster(ctx)
	if subject.Cluster != nil {
		m.clusterGeneration = subject.Cluster.GetGeneration()
		// A pass that is under way goes on, or it would be left half done: with its machines' controller stopped, say.
		if shootHasFailed(subject.Cluster) && !r.isUnderWay() {
			s.Log.Debug("the Shoot has failed, and is left alone")
			return pause{delay: failedShootDelay}, nil
		}
	}
	_, isClusterMissing := errors.AsType[operation.MissingCluster](clusterErr)
	if isClusterMissing {
		m.clusterGeneration = 0
	}

	if !due {
		// Nothing was asked for, so there is nothing to answer.
		if isClusterMissing {
			return pause{}, nil
		}
		if clusterErr != nil {
			return pause{}, clusterErr
		}
		_, err := r.Call(ctx, c.service, client.Step{Operation: client.Reconcile, StatusOnly: true})
		return pause{}, err
	}
	// Resuming a pass needs no write, so the admission policy could not object if the pass is the Go extension's.
	if m.task == (task{}) && r.isUnderWay() {
		if err := s.MayWriteStatus(ctx, subject.Object); err != nil {
			return pause{}, err
		}
	}
	now := task{chosen.UID, chosen.Generation, r.op, chosen.Annotations[timestampAnnotation]}
	isNewRequest := r.isAskedAnew() || (m.task != task{} && m.task != now)
	if now != m.task {
		m.StartOver()
		*m = memory{Attempt: m.Attempt, task: now, periodic: chosen.isPeriodic(), clusterGeneration: m.clusterGeneration}
	}
	if isClusterMissing {
		return r.refuse(ctx, &trowelv1.Failure{Message: clusterErr.Error()})
	}
	if clusterErr != nil {
		outcome, trouble := r.Note(nil, clusterErr)
		if trouble != nil {
			return pause{}, trouble
		}
		return r.refuse(ctx, outcome.GetFailure())
	}
	return r.perform(ctx, isNewRequest)
}

// refuse answers a request on which no work can begin.
func (r run) refuse(ctx context.Context, failure *trowelv1.Failure) (pause, error) {
	r.metrics.countOperation(r.Kind, calls[r.op], "failed")
	r.Continuation = nil
	if err := r.failed(ctx, failure); err != nil {
		return pause{}, err
	}
	return pause{delay: r.AfterFailure(failure)}, r.acknowledge(ctx, false)
}

func (r run) perform(ctx context.Context, isNewRequest bool) (pause, error) {
	// Processing comes first: dying after the annotation is gone would otherwise lose the request.
	if err := r.begin(ctx, isNewRequest); err != nil {
		return pause{}, err
	}
	if err := r.acknowledge(ctx, !r.letsGo()); err != nil {
		return pause{}, err
	}
	// What has changed may be outside the object, such as the user data, so each request starts afresh.
	if r.chosen.requested() == asksReconcile {
		r.StartOver()
	}
	outcome, err := r.Note(r.Call(ctx, r.service, client.Step{
		Operation:    calls[r.op],
		Force:        r.op == opDelete && confirmsForceDeletion(r.Cluster),
		Periodic:     r.periodic,
		Continuation: r.Continuation,
	}))
	if err != nil {
		return pause{}, err
	}
	r.announce(ctx, outcome)

	if wait := outcome.GetWait(); wait != nil {
		return pause{operation.Delay(wait.GetDelay()), endsWithMachines(wait)}, r.waiting(ctx, wait)
	}
	if failure := outcome.GetFailure(); failure != nil {
		r.metrics.countOperation(r.Kind, calls[r.op], "failed")
		return pause{delay: r.AfterFailure(failure)}, r.failed(ctx, failure)
	}
	if err := r.succeed(ctx, outcome.GetPools()); err != nil {
		return pause{}, err
	}
	r.metrics.countOperation(r.Kind, calls[r.op], "succeeded")
	r.task = task{}
	return pause{}, nil
}

// announce tells in events what the service has changed, and its new warnings.
func (r run) announce(ctx context.Context, outcome *trowelv1.Outcome) {
	if changes := operation.CloudChanges(outcome); changes != "" {
		r.event(ctx, normal, "CloudChanged", changes)
	}
	for _, notice := range outcome.GetWarnings() {
		if !slices.Contains(r.warnings, notice) {
			r.event(ctx, warning, "Notice", notice)
		}
	}
	r.warnings = outcome.GetWarnings()
}

// succeed removes the annotation last, so that a retry is still a restore or a migration.
func (r run) succeed(ctx context.Context, pools []*trowelv1.Pool) error {
	if !r.letsGo() {
		if err := r.SettleConditions(ctx, pools); err != nil {
			return err
		}
	}
	// Gardener's own reconciler for Infrastructures has this one exception.
	if r.Kind == client.Infrastructure && r.op == opRestore {
		if err := r.release(ctx, asksRestore, false); err != nil {
			return err
		}
	}
	if err := r.succeeded(ctx, r.periodic); err != nil {
		return err
	}
	return r.release(ctx, map[operationType]request{opRestore: asksRestore, opMigrate: asksMigrate}[r.op], r.letsGo())
}

// letsGo says whether the operation ends with the finalizer's removal.
func (r run) letsGo() bool { return r.op == opDelete || r.op == opMigrate }
