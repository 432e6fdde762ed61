package policy

import (
	"slices"
	"strings"
)

// variables holds names and values in turn.
type variables []string

func (v variables) with(more ...string) variables {
	return slices.Concat(v, more)
}

// expand makes one pass: a value may be a tenant's text, and is never searched for variables.
func (v variables) expand(template string) string {
	if !strings.Contains(template, "<") {
		return template
	}
	return strings.NewReplacer(v...).Replace(template)
}

// fill expands a string, or those in a map.
func (v variables) fill(template any) any {
	switch template := template.(type) {
	case string:
		return v.expand(template)
	case map[string]any:
		filled := map[string]any{}
		for key, value := range template {
			filled[key] = v.fill(value)
		}
		return filled
	}
	return template
}
