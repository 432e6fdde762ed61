package azuretest

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

// outcome lets a call's two results be checked in one expression.
type outcome[T any] struct {
	value T
	err   error
}

func try[T any](value T, err error) outcome[T] { return outcome[T]{value, err} }

func (o outcome[T]) must(t *testing.T) T {
	t.Helper()
	must(t, o.err)
	return o.value
}

func (o outcome[T]) refused(t *testing.T, status int, code string) {
	t.Helper()
	refusal, ok := errors.AsType[*azcore.ResponseError](o.err)
	if !ok || refusal.StatusCode != status || refusal.ErrorCode != code {
		t.Fatalf("want %d %s, got %v", status, code, o.err)
	}
}

// operation is the outcome of a Begin call.
type operation[T any] outcome[*runtime.Poller[T]]

func begun[T any](poller *runtime.Poller[T], err error) operation[T] {
	return operation[T]{poller, err}
}

// end fails the test if the SDK saw nothing to poll, as its poller would then be left untried.
func (o operation[T]) end(t *testing.T) outcome[T] {
	t.Helper()
	must(t, o.err)
	if o.value.Done() {
		t.Fatal("the SDK took the first reply for the last")
	}
	return try(o.value.PollUntilDone(t.Context(), &runtime.PollUntilDoneOptions{Frequency: time.Second}))
}

func (o operation[T]) must(t *testing.T) T {
	t.Helper()
	return o.end(t).must(t)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if !reflect.DeepEqual(want, got) {
		t.Fatalf("%s: want %v, got %v", what, want, got)
	}
}
