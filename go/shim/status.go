package shim

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"trowel.test/go/internal/operation"
	"trowel.test/go/internal/seed"
	"trowel.test/go/internal/text"
	"trowel.test/go/trowelv1"
)

const maxDescription = 2500

type fields = map[string]any

// verbs are the present participle and the past.
var verbs = map[operationType][2]string{
	opCreate:    {"Reconciling", "reconciled"},
	opReconcile: {"Reconciling", "reconciled"},
	opDelete:    {"Deleting", "deleted"},
	opMigrate:   {"Migrating", "migrated"},
	opRestore:   {"Restoring", "restored"},
}

// writer makes the shim's own writes to an object: lastOperation, lastError, the finalizer and the annotation.
type writer struct {
	*operation.Subject
	// chosen is the object as it was when the operation was chosen.
	chosen *extension
	op     operationType
}

// finalizer is the Go extension's, so that objects need no editing when one takes over from the other.
func (w writer) finalizer() string {
	return "extensions.gardener.cloud/" + strings.ToLower(w.Object.GetKind())
}

func (w writer) hasFinalizer() bool { return slices.Contains(w.chosen.Finalizers, w.finalizer()) }
func (w writer) doing() string      { return verbs[w.op][0] + " " + w.Object.GetKind() }

// isUnderWay says whether a pass of this operation has begun, and has neither succeeded nor failed.
func (w writer) isUnderWay() bool {
	return w.chosen.Status.LastOperation == lastOperation{w.op, processing}
}

// isAskedAnew says whether the object shows that somebody has asked for this operation since the last error.
func (w writer) isAskedAnew() bool {
	askedAt, _ := time.Parse(time.RFC3339, w.chosen.Annotations[timestampAnnotation])
	failedAt, _ := time.Parse(time.RFC3339, operation.Text(w.Object, "status.lastError.lastUpdateTime"))
	last := w.chosen.Status.LastOperation.Type
	return w.chosen.requested() == asksReconcile || (last != "" && last != w.op) || askedAt.Unix() > failedAt.Unix()
}

func (w writer) hasError() bool {
	lastError, _, _ := unstructured.NestedFieldNoCopy(w.Object.Object, "status", "lastError")
	return lastError != nil
}

func (w writer) processingStatus(description string, removesError bool) fields {
	status := fields{"lastOperation": w.lastOperation(processing, description)}
	if removesError {
		status["lastError"] = nil
		// The failed pass set it. With no error beside it, the service would take that spec for reconciled.
		status["observedGeneration"] = nil
	}
	return status
}

// begin fails with a conflict if the object has changed since the operation was chosen.
//
// An error stays while it is retried. It is no answer to a new request, though gardenlet would take it for one.
func (w writer) begin(ctx context.Context, isNewRequest bool) error {
	isErrorOutdated := isNewRequest && w.hasError()
	startsAfresh := w.chosen.requested() == asksReconcile
	if w.isUnderWay() && !isErrorOutdated && !startsAfresh {
		return nil
	}
	status := w.processingStatus(w.doing(), isErrorOutdated)
	return w.Seed.Amend(ctx, w.Object, "status", fields{"metadata": w.ifUnchanged(), "status": status})
}

// acknowledge takes the reconcile annotation off, and adds the finalizer if hold is set.
func (w writer) acknowledge(ctx context.Context, hold bool) error {
	metadata := w.ifUnchanged()
	if w.chosen.requested() == asksReconcile {
		metadata["annotations"] = fields{operationAnnotation: nil}
	}
	if hold && !w.hasFinalizer() {
		metadata["finalizers"] = append(w.Object.GetFinalizers(), w.finalizer())
	}
	return w.Seed.Amend(ctx, w.Object, "", fields{"metadata": metadata})
}

// waiting removes the error of a retry that has got this far, unless that was about this very wait taking too long.
// A wait of no time is only a step, after which the error may well come again.
func (w writer) waiting(ctx context.Context, wait *trowelv1.Wait) error {
	isSameWait := strings.Contains(operation.Text(w.Object, "status.lastError.description"), wait.GetMessage())
	isErrorOutdated := w.hasError() && wait.GetDelay().AsDuration() > 0 && !isSameWait
	description := text.Printable(w.doing()+": "+wait.GetMessage(), maxDescription)
	if operation.Text(w.Object, "status.lastOperation.description") == description && !isErrorOutdated {
		return nil
	}
	status := w.processingStatus(description, isErrorOutdated)
	return w.Seed.Amend(ctx, w.Object, "status", fields{"status": status})
}

// succeeded makes no event of a periodic pass.
func (w writer) succeeded(ctx context.Context, periodic bool) error {
	description := "Successfully " + verbs[w.op][1] + " " + w.Object.GetKind()
	if err := w.end(ctx, w.lastOperation(succeeded, description), nil); err != nil || periodic {
		return err
	}
	w.event(ctx, normal, string(w.op)+"Succeeded", description)
	return nil
}

func (w writer) failed(ctx context.Context, failure *trowelv1.Failure) error {
	description := "Error " + strings.ToLower(verbs[w.op][0]) + " " + w.Object.GetKind() + ": " + failure.GetMessage()
	description = text.Printable(description, maxDescription)
	// No codes make a null, which removes those of the error before.
	lastError := fields{
		"description": description, "codes": failure.GetCodes(), "lastUpdateTime": w.now(), "taskID": nil,
	}
	if err := w.end(ctx, w.lastOperation(failed, description), lastError); err != nil {
		return err
	}
	if description != w.chosen.Status.LastError.Description {
		w.event(ctx, warning, string(w.op)+"Failed", description)
	}
	return nil
}

// release takes off the annotation if it is the one that was answered, and the finalizer if letGo is set.
func (w writer) release(ctx context.Context, answered request, letGo bool) error {
	for tries := seed.MaxTries; ; tries-- {
		metadata := w.ifUnchanged()
		if answered != "" && answered == w.chosen.requested() && w.isSameRequest() {
			metadata["annotations"] = fields{operationAnnotation: nil}
		}
		if letGo {
			isOurs := func(name string) bool { return name == w.finalizer() }
			metadata["finalizers"] = slices.DeleteFunc(w.Object.GetFinalizers(), isOurs)
		}
		err := w.Seed.Amend(ctx, w.Object, "", fields{"metadata": metadata})
		if !seed.IsConflict(err) || tries == 1 {
			return err
		}
		// The work is done, and is not worth doing again because somebody touched the object.
		live, err := w.Seed.Get(ctx, seed.PlaceOf(w.Object))
		if live == nil || live.GetUID() != w.chosen.UID {
			return err
		}
		*w.Object = *live
	}
}

// end reports the generation that was worked on, not one that has come since.
func (w writer) end(ctx context.Context, last fields, lastError any) error {
	status := fields{"lastOperation": last, "lastError": lastError, "observedGeneration": w.chosen.Generation}
	return w.Seed.Amend(ctx, w.Object, "status", fields{"status": status})
}

func (w writer) ifUnchanged() fields { return fields{"resourceVersion": w.Object.GetResourceVersion()} }

// isSameRequest: gardenlet may have asked again meanwhile, and that request must stay.
func (w writer) isSameRequest() bool {
	then, now := w.chosen.Annotations, w.Object.GetAnnotations()
	return then[operationAnnotation] == now[operationAnnotation] &&
		then[timestampAnnotation] == now[timestampAnnotation]
}

func (w writer) lastOperation(s state, description string) fields {
	progress := map[state]int{processing: 1, failed: 50, succeeded: 100}[s]
	return fields{"type": w.op, "state": s, "progress": progress, "description": description, "lastUpdateTime": w.now()}
}

// now is never before gardenlet's timestamp: it would not count as an answer if our clock is behind.
func (w writer) now() string {
	now := time.Now()
	if asked, _ := time.Parse(time.RFC3339, w.chosen.Annotations[timestampAnnotation]); asked.After(now) {
		now = asked
	}
	return now.UTC().Format(time.RFC3339)
}
