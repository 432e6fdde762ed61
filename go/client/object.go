package client

import "maps"

// These take objects apart and put them together. None changes its arguments.

// text is the string at the path, or "".
func text(object map[string]any, path ...string) string {
	for _, key := range path[:len(path)-1] {
		object, _ = object[key].(map[string]any)
	}
	value, _ := object[path[len(path)-1]].(string)
	return value
}

// only is the object with nothing but the value at the path, or nil if there is none.
func only(object map[string]any, path ...string) map[string]any {
	value := object[path[0]]
	if len(path) > 1 {
		inner, _ := value.(map[string]any)
		if inner = only(inner, path[1:]...); inner == nil {
			return nil
		}
		value = inner
	}
	if value == nil {
		return nil
	}
	return map[string]any{path[0]: value}
}

// without is the object with all but the value at the path.
func without(object map[string]any, path ...string) map[string]any {
	object = maps.Clone(object)
	if len(path) == 1 {
		delete(object, path[0])
	} else if inner, isObject := object[path[0]].(map[string]any); isObject {
		object[path[0]] = without(inner, path[1:]...)
	}
	return object
}

// overlay has the fields of both, at every depth. Where they differ, top wins.
func overlay(base, top map[string]any) map[string]any {
	both := make(map[string]any, len(base)+len(top))
	maps.Copy(both, base)
	for key, value := range top {
		if inner, isObject := value.(map[string]any); isObject {
			below, _ := both[key].(map[string]any)
			value = overlay(below, inner)
		}
		both[key] = value
	}
	return both
}
