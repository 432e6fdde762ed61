// Package text makes text from outside safe for a status, an event or a log line.
package text

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable returns one line of at most limit characters, with control characters written as escapes.
func Printable(text string, limit int) string {
	var line []rune
	for _, c := range text {
		if unicode.IsGraphic(c) {
			line = append(line, c)
		} else {
			line = append(line, []rune(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))...)
		}
		if len(line) > limit {
			return string(line[:limit-1]) + "…"
		}
	}
	return string(line)
}
