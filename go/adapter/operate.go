package adapter

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/go-logr/logr"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"trowel.test/go/client"
	"trowel.test/go/internal/operation"
	"trowel.test/go/trowelv1"
)

// pollInterval stands in for the watches by which a shim ends a wait for machines.
const pollInterval = 5 * time.Second

// errOvertaken frees the slot for whatever Gardener has queued for the object since.
var errOvertaken = &client.Error{Err: errors.New("the object was deleted in the meantime"), Permanent: true}

// attempt is for one generation of the object.
type attempt struct {
	operation.Attempt
	generation int64
}

// operate calls until the operation is done or has failed. Retrying a failure is left to Gardener.
func (a *Adapter) operate(ctx context.Context, logger logr.Logger, object kube.Object, step client.Step) error {
	if err := a.awaitHolds(ctx, object); err != nil {
		return err
	}
	log := slog.New(logr.ToSlogHandler(logger))
	attempt := &attempt{operation.Attempt{Patience: a.patience}, object.GetGeneration()}
	defer func() {
		if rest := attempt.RestOfHold(); rest > 0 {
			a.holds.Set(object.GetUID(), time.Now().Add(rest), rest)
		}
	}()

	for {
		outcome, trouble := attempt.Note(a.call(ctx, log, object, step, attempt))
		var delay time.Duration
		switch wait := outcome.GetWait(); {
		case trouble != nil:
			log.Warn("trying again: " + trouble.Error())
			delay = max(attempt.AfterTrouble(trouble), attempt.RestOfHold())
		case wait != nil:
			log.Info(wait.GetMessage())
			if delay = operation.Delay(wait.GetDelay()); len(wait.GetWakeOn()) > 0 {
				delay = min(delay, pollInterval)
			}
		default:
			return errorOf(outcome.GetFailure())
		}
		if err := sleep(ctx, delay); err != nil {
			return errors.Join(err, trouble)
		}
	}
}

func (a *Adapter) awaitHolds(ctx context.Context, object kube.Object) error {
	if until, isHeld := a.holds.Get(object.GetUID()); isHeld {
		return sleep(ctx, time.Until(until.(time.Time)))
	}
	return nil
}

func (a *Adapter) call(
	ctx context.Context, log *slog.Logger, object kube.Object, step client.Step, attempt *attempt,
) (*trowelv1.Outcome, error) {
	subject, err := operation.Read(ctx, a.seed.Logging(log), step.Actuator, object.GetNamespace(), object.GetName())
	if err != nil {
		return nil, err
	}
	builds := step.Operation == client.Reconcile || step.Operation == client.Restore
	if subject == nil || subject.Object.GetUID() != object.GetUID() ||
		(builds && subject.Object.GetDeletionTimestamp() != nil) {
		return nil, errOvertaken
	}
	if err := subject.ReadCluster(ctx); err != nil {
		return nil, err
	}
	if generation := subject.Object.GetGeneration(); generation != attempt.generation {
		attempt.generation = generation
		attempt.StartOver()
	}

	step.Continuation = attempt.Continuation
	outcome, err := subject.Call(ctx, a.service, step)
	if changes := operation.CloudChanges(outcome); changes != "" {
		log.Info(changes)
	}
	for _, notice := range outcome.GetWarnings() {
		log.Warn(notice)
	}
	if outcome.GetDone() != nil && builds {
		err = subject.SettleConditions(ctx, outcome.GetPools())
	}
	return outcome, err
}

// errorOf carries the codes in the form that Gardener copies to lastError. It is nil if there is no failure.
func errorOf(failure *trowelv1.Failure) error {
	if failure == nil {
		return nil
	}
	var codes []gardencorev1beta1.ErrorCode
	for _, code := range failure.GetCodes() {
		codes = append(codes, gardencorev1beta1.ErrorCode(code))
	}
	return helper.NewErrorWithCodes(errors.New(failure.GetMessage()), codes...)
}

func sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
