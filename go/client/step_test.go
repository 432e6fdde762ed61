package client

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trowel.test/go/trowelv1"
)

func need(name string, changes ...*trowelv1.Change) *trowelv1.Outcome {
	queries := []*trowelv1.Query{{Name: name}}
	return &trowelv1.Outcome{Changes: changes, Result: &trowelv1.Outcome_Need{Need: &trowelv1.Need{Queries: queries}}}
}

func checkpoint(events reply) error {
	stored := &trowelv1.Checkpoint{Changes: []*trowelv1.Change{{Reason: "checkpoint"}}}
	return events.Send(&trowelv1.Event{Kind: &trowelv1.Event_Checkpoint{Checkpoint: stored}})
}

func TestNeedsAddUpAndAllIsReadAgainAfterAChange(t *testing.T) {
	_, address := serve(t, func(request *trowelv1.InfrastructureRequest, events reply) error {
		switch len(request.GetObserved().GetFetched()) {
		case 0:
			return end(events, need("a"))
		case 1:
			return end(events, need("b"))
		case 2:
			return end(events, need("c", &trowelv1.Change{Reason: "change"}))
		}
		return errors.Join(checkpoint(events), done(request, events))
	})
	objects := &ledger{}
	_, err := reconcile(t, connect(t, Options{}, address), objects)
	must(t, err)
	want := []string{"fetch a", "fetch b", "apply change", "fetch a", "fetch b", "fetch c", "apply checkpoint"}
	equal(t, "requests", want, objects.entries)
}

func TestOnlyACallThatMayHaveStartedKeepsItsAnnouncements(t *testing.T) {
	var server atomic.Pointer[grpc.Server]
	refuse := func(code codes.Code) func(reply) error {
		return func(reply) error { return status.Error(code, "no") }
	}
	giveUp := func(r reply) error {
		_ = r.SendHeader(nil)
		return refuse(codes.Unavailable)(r)
	}
	die := func(r reply) error {
		go server.Load().Stop()
		<-r.Context().Done()
		return nil
	}
	askAgain := func(r reply) error { return end(r, need("a")) }

	type verdict struct{ Unreachable, Withdrawn, Permanent bool }
	for name, test := range map[string]struct {
		answer  func(reply) error
		refusal error
		want    verdict
	}{
		"draining":             {answer: refuse(codes.Unavailable), want: verdict{Unreachable: true, Withdrawn: true}},
		"busy":                 {answer: refuse(codes.Aborted), want: verdict{Withdrawn: true}},
		"malformed":            {answer: refuse(codes.InvalidArgument), want: verdict{Permanent: true, Withdrawn: true}},
		"endless needs":        {answer: askAgain, want: verdict{Permanent: true}},
		"no outcome":           {answer: refuse(codes.OK)},
		"status after headers": {answer: giveUp},
		"lost before headers":  {answer: die},
		"unstored checkpoint":  {answer: checkpoint, refusal: errors.New("conflict")},
	} {
		t.Run(name, func(t *testing.T) {
			own, address := serve(t, func(request *trowelv1.InfrastructureRequest, r reply) error {
				if request.GetContinuation().GetPhase() == request.GetRunId() {
					return test.answer(r)
				}
				again := &trowelv1.Again{
					Continuation: &trowelv1.Continuation{Phase: request.GetRunId()},
					Withdrawal:   []*trowelv1.Change{{Reason: "withdrawal"}},
				}
				return end(r, &trowelv1.Outcome{Result: &trowelv1.Outcome_Again{Again: again}})
			})
			server.Store(own)
			objects := &ledger{refusal: test.refusal}
			_, err := reconcile(t, connect(t, Options{}, address), objects)
			call, isCall := errors.AsType[*Error](err)
			if !isCall || (test.refusal != nil && !errors.Is(err, test.refusal)) {
				t.Fatalf("got the error %v", err)
			}
			withdrawn := slices.Contains(objects.entries, "apply withdrawal")
			equal(t, err.Error(), test.want, verdict{errors.Is(err, ErrUnreachable), withdrawn, call.Permanent})
		})
	}
}

func TestAnUnknownResultIsAFailureWithoutCodes(t *testing.T) {
	_, address := serve(t, func(_ *trowelv1.InfrastructureRequest, r reply) error {
		return end(r, &trowelv1.Outcome{})
	})
	outcome, err := reconcile(t, connect(t, Options{}, address), &ledger{})
	must(t, err)
	want := &trowelv1.Failure{Message: "the service gave a result that this caller does not know"}
	equal(t, "failure", want, outcome.GetFailure())
}
