package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"trowel.test/go/trowelv1"
)

const (
	maxNeeds   = 5
	maxRepeats = 50
)

// Actuator is a kind of object that the service works on.
type Actuator string

const (
	Infrastructure Actuator = "Infrastructure"
	Worker         Actuator = "Worker"
)

// Operation is one of an actuator's calls.
type Operation string

const (
	Reconcile Operation = "reconcile"
	Delete    Operation = "delete"
	Migrate   Operation = "migrate"
	Restore   Operation = "restore"
)

// Objects is a cluster, as one operation sees it. It lends its rights to the service, and so should check each
// query and change against a policy.
type Objects interface {
	// Subject is the object of the call, with every change applied so far.
	Subject() map[string]any
	// Fetch runs the queries live, and returns what each has found. One that fails must fail them all.
	Fetch(ctx context.Context, queries []*trowelv1.Query) ([][]map[string]any, error)
	// Apply makes the changes in order, and stops at the first that fails.
	Apply(ctx context.Context, changes []*trowelv1.Change) error
}

// Step is the part of an operation between two waits. The proto's requests describe its fields.
type Step struct {
	Actuator  Actuator
	Operation Operation
	Cluster   map[string]any
	// Queries select what is sent without being asked for.
	Queries                     []*trowelv1.Query
	Force, StatusOnly, Periodic bool
	Continuation                *trowelv1.Continuation
	// OnProgress may be nil.
	OnProgress func(*trowelv1.Progress)

	runID string
}

// Run calls the service, stores its checkpoints, answers its needs and applies its changes. The outcome's result
// is Done, Wait or Failure; waiting and retrying are left to the caller. An error is an [*Error], or that of objects.
func (c *Client) Run(ctx context.Context, step Step, objects Objects) (*trowelv1.Outcome, error) {
	step.runID = rand.Text()
	queries := slices.Clone(step.Queries)
	var found [][]map[string]any
	var withdrawal []*trowelv1.Change
	var cloudChanges []*trowelv1.CloudChange
	for needs, repeats := 0, 0; ; {
		more, err := objects.Fetch(ctx, queries[len(found):])
		if err != nil {
			return nil, withdraw(ctx, objects, withdrawal, err)
		}
		found = append(found, more...)
		request, err := step.request(objects.Subject(), queries, found)
		if err != nil {
			return nil, withdraw(ctx, objects, withdrawal, permanent(err))
		}

		var outcome *trowelv1.Outcome
		err = c.replicas.try(ctx, text(objects.Subject(), "metadata", "namespace"), func(conn *grpc.ClientConn) error {
			outcome, err = step.call(ctx, conn, request, objects)
			return err
		})
		if err != nil {
			return nil, withdraw(ctx, objects, withdrawal, err)
		}
		if err := objects.Apply(ctx, outcome.GetChanges()); err != nil {
			if outcome.GetFailure().GetUnsettled() {
				return nil, unstored(err)
			}
			return nil, err
		}
		if len(outcome.GetChanges()) > 0 {
			found = nil
		}
		cloudChanges = append(cloudChanges, outcome.GetCloudChanges()...)
		outcome.CloudChanges = cloudChanges

		switch result := outcome.GetResult().(type) {
		case *trowelv1.Outcome_Need:
			if needs++; needs > maxNeeds {
				return nil, permanent(fmt.Errorf("the service asked for more objects %d times in a row", maxNeeds))
			}
			queries = append(queries, result.Need.GetQueries()...)
		case *trowelv1.Outcome_Again:
			if repeats++; repeats > maxRepeats {
				return nil, permanent(fmt.Errorf("the service asked to be called again %d times in a row", maxRepeats))
			}
			needs = 0
			step.Continuation, withdrawal = result.Again.GetContinuation(), result.Again.GetWithdrawal()
		case nil:
			unknown := &trowelv1.Failure{Message: "the service gave a result that this caller does not know"}
			outcome.Result = &trowelv1.Outcome_Failure{Failure: unknown}
			return outcome, nil
		default:
			return outcome, nil
		}
	}
}

// withdraw takes back the announcements of creates, unless the call that was to send them may have started.
// It returns the cause.
func withdraw(ctx context.Context, objects Objects, withdrawal []*trowelv1.Change, cause error) error {
	if call, isCall := errors.AsType[*Error](cause); len(withdrawal) > 0 && !(isCall && call.started) {
		// If this fails too, the next run waits for creates that were never sent, which is safe.
		_ = objects.Apply(ctx, withdrawal)
	}
	return cause
}

func (s Step) call(
	ctx context.Context, conn *grpc.ClientConn, send request, objects Objects,
) (*trowelv1.Outcome, error) {
	// Leaving early cancels the call, which stops its cloud writes.
	callCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	callCtx, delivery := trackDelivery(callCtx)

	events, err := send(callCtx, conn)
	for err == nil {
		var event *trowelv1.Event
		event, err = events.Recv()
		switch kind := event.GetKind().(type) {
		case *trowelv1.Event_Progress:
			if s.OnProgress != nil {
				s.OnProgress(kind.Progress)
			}
		case *trowelv1.Event_Checkpoint:
			if err := objects.Apply(ctx, kind.Checkpoint.GetChanges()); err != nil {
				return nil, cancelled(err)
			}
		case *trowelv1.Event_Outcome:
			return kind.Outcome, nil
		}
	}
	switch {
	case err == io.EOF:
		return nil, broken("it ended with no outcome")
	case delivery.mayHaveStarted():
		return nil, broken(status.Convert(err).Message())
	}
	return nil, refused(err)
}
