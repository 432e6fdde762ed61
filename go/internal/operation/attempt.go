package operation

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/wait"

	"trowel.test/go/client"
	"trowel.test/go/internal/seed"
	"trowel.test/go/policy"
	"trowel.test/go/trowelv1"
)

const (
	firstRetry   = time.Second
	longestRetry = 5 * time.Minute
	// Nobody's fault lasts long, so it is retried more eagerly than a failure.
	longestQuietRetry = 10 * time.Second
	longestDelay      = 24 * time.Hour
)

// Patience holds the retry timings for trouble in reaching the service or the API server.
type Patience struct {
	// Settle is how long to hold off when a failure says that it is unsettled.
	Settle time.Duration
	// Quiet is how long trouble stays out of the status, where it could abort gardenlet's wait.
	Quiet time.Duration
}

// Attempt is one try at an operation, over as many calls as it takes. Losing it only restarts the operation.
type Attempt struct {
	Patience
	Continuation *trowelv1.Continuation

	heldUntil     time.Time
	troubledSince time.Time
	retries       int
}

// Hold allows no call until a cloud write that is under way would show.
func (a *Attempt) Hold() { a.heldUntil = time.Now().Add(a.Settle) }

// RestOfHold is positive while no call may be made, whatever is asked for.
func (a *Attempt) RestOfHold() time.Duration { return time.Until(a.heldUntil) }

// StartOver is for when something else is asked for. A hold stays.
func (a *Attempt) StartOver() { *a = Attempt{Patience: a.Patience, heldUntil: a.heldUntil} }

// Note takes in how a call has ended. It makes a failure of trouble that lasts or cannot pass. Other trouble
// comes back, to be retried quietly.
func (a *Attempt) Note(outcome *trowelv1.Outcome, trouble error) (*trowelv1.Outcome, error) {
	call, isCall := errors.AsType[*client.Error](trouble)
	if (isCall && call.Unsettled) || outcome.GetFailure().GetUnsettled() {
		a.Hold()
	}
	_, isDenied := errors.AsType[*policy.Denied](trouble)
	if trouble == nil || isDenied || seed.IsInvalid(trouble) || (isCall && call.Permanent) {
		a.troubledSince = time.Time{}
	} else {
		if a.troubledSince.IsZero() {
			a.troubledSince = time.Now()
		}
		if time.Since(a.troubledSince) < a.Quiet {
			return nil, trouble
		}
	}
	if trouble != nil {
		failure := &trowelv1.Failure{Message: trouble.Error()}
		outcome = &trowelv1.Outcome{Result: &trowelv1.Outcome_Failure{Failure: failure}}
	}
	a.Continuation = outcome.GetWait().GetContinuation()
	return outcome, nil
}

// AfterFailure returns when to try again.
func (a *Attempt) AfterFailure(failure *trowelv1.Failure) time.Duration {
	delay := a.backOff(Delay(failure.GetRetryAfter()))
	if !a.troubledSince.IsZero() {
		return min(delay, 3*longestQuietRetry)
	}
	return delay
}

// AfterTrouble returns when to try again quietly.
func (a *Attempt) AfterTrouble(trouble error) time.Duration {
	_, isSeed := errors.AsType[*seed.Error](trouble)
	// A write that the API server keeps refusing would otherwise repeat the cloud work at a high rate.
	if isSeed && !seed.IsConflict(trouble) {
		return min(a.backOff(0), 12*longestQuietRetry)
	}
	return min(a.backOff(0), longestQuietRetry)
}

// backOff doubles, and adds up to a quarter so that objects that failed together do not come back together.
func (a *Attempt) backOff(atLeast time.Duration) time.Duration {
	delay := min(firstRetry<<min(a.retries, 16), longestRetry)
	a.retries++
	return wait.Jitter(max(delay, atLeast), 0.25)
}

// Delay reads one from the service. It is never zero, which to a controller would mean never.
func Delay(delay *durationpb.Duration) time.Duration {
	return min(max(delay.AsDuration(), time.Millisecond), longestDelay)
}
