package policy

import (
	safe "trowel.test/go/internal/text"
	"trowel.test/go/trowelv1"
)

// Denied is the error for a request that no rule allows. Its text is safe for a status or a log.
type Denied struct {
	request string
}

func (d *Denied) Error() string {
	return "the shim's policy does not allow a request to " + d.request
}

func deniedChange(change *trowelv1.Change) error {
	action := "do something unknown to"
	switch {
	case change.GetCreate() != nil:
		action = "create"
	case change.GetPatch().GetSubresource() != "":
		action = "patch the " + change.GetPatch().GetSubresource() + " of"
	case change.GetPatch() != nil:
		action = "patch"
	case change.GetDelete() != nil:
		action = "delete"
	}
	target := targetOf(change)
	if target.namespace != "" {
		target.name = target.namespace + "/" + target.name
	}
	return denied(action + " " + target.kind + " " + target.name)
}

// denied makes one short line of the request, which is the service's text.
func denied(request string) error {
	return &Denied{safe.Printable(request, 300)}
}
