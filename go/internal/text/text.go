// Package text makes text from outside safe for a status, an event or a log line.
package text

import (
	"fmt"
	"strings"
	"unicode"
)

// Printable returns one line of at most limit characters. Control characters are escaped as the Rust shim does it.
func Printable(text string, limit int) string {
	var line []rune
	for _, c := range text {
		if line = append(line, []rune(escaped(c))...); len(line) > limit {
			return string(line[:limit-1]) + "…"
		}
	}
	return string(line)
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
