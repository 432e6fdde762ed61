package seed

import (
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"trowel.test/go/internal/text"
)

// Error is a request to the API server that has failed.
type Error struct {
	attempt string
	cause   error
}

func (e *Error) Error() string {
	return "cannot " + e.attempt + ": " + text.Printable(e.cause.Error(), 500)
}

func (e *Error) Unwrap() error { return e.cause }

// IsConflict says whether the object has changed, come or gone since it was read.
func IsConflict(err error) bool {
	// A patch for another UID is refused as an attempt to change the UID.
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) ||
		(apierrors.IsInvalid(err) && strings.Contains(err.Error(), "metadata.uid"))
}

// IsInvalid says whether the schema or an admission webhook refuses the write.
func IsInvalid(err error) bool {
	return (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) && !IsConflict(err)
}
