package policy

import (
	"fmt"
	"strings"
	"unicode"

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
	const limit = 300
	var line []rune
	for _, c := range request {
		if line = append(line, []rune(escaped(c))...); len(line) > limit {
			line = append(line[:limit-1], '…')
			break
		}
	}
	return &Denied{string(line)}
}

func escaped(c rune) string {
	if i := strings.IndexRune("\t\r\n", c); i >= 0 {
		return `\` + "trn"[i:i+1]
	}
	// Line separators and direction overrides can disguise text as well as an escape sequence can.
	if unicode.IsControl(c) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069) {
		return fmt.Sprintf(`\u{%x}`, c)
	}
	return string(c)
}
