package client

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrUnreachable means that no replica could take the call. Nothing was started.
var ErrUnreachable = errors.New("cannot reach the service")

// Error is about a call, and never becomes a Gardener error code. What went wrong with the work is no
// error, but the outcome's Failure.
type Error struct {
	Err error
	// Unsettled: the outcome was a Failure that is unsettled, and its changes could not be applied.
	Unsettled bool
	// Permanent: repeating the same request cannot help.
	Permanent bool

	// started: the service may have begun the call.
	started bool
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// refused makes the error for a call that the service has not started.
func refused(err error) error {
	cause := status.Convert(err)
	switch cause.Code() {
	case codes.OK:
		return nil
	case codes.Unavailable:
		return unreachable(cause.Message())
	}
	return &Error{
		Err:       fmt.Errorf("the service refused the call (%s): %s", cause.Code(), cause.Message()),
		Permanent: cause.Code() == codes.InvalidArgument || cause.Code() == codes.OutOfRange,
	}
}

func unreachable(cause string) error {
	return &Error{Err: fmt.Errorf("%w: %s", ErrUnreachable, cause)}
}

func broken(cause string) error {
	return &Error{Err: fmt.Errorf("the call to the service broke off: %s", cause), started: true}
}

func cancelled(cause error) error {
	return &Error{Err: fmt.Errorf("could not store what the call has done so far: %w", cause), started: true}
}

func unstored(cause error) error {
	return &Error{Err: fmt.Errorf("could not store what the call has done so far: %w", cause), Unsettled: true}
}

func permanent(cause error) error {
	return &Error{Err: cause, Permanent: true}
}
