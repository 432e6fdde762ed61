package seed

import (
	"bytes"
	"encoding/json"
)

// FieldFilter says what to keep of a JSON value. A list hands its filter on to its items, and a scalar stays as it is.
// What it leaves out is never parsed.
type FieldFilter struct {
	fields     Fields
	keepOthers bool
}

// Fields name the filter for each field. A nil one leaves the field out.
type Fields map[string]*FieldFilter

// All keeps a value whole.
var All = &FieldFilter{keepOthers: true}

// Only keeps these fields, as their filters say, and no others.
func Only(fields Fields) *FieldFilter { return &FieldFilter{fields, false} }

// AllBut keeps these fields as their filters say, and all others.
func AllBut(fields Fields) *FieldFilter { return &FieldFilter{fields, true} }

func (f *FieldFilter) apply(text json.RawMessage) (json.RawMessage, error) {
	text = bytes.TrimSpace(text)
	switch {
	case f == All:
		return text, nil
	case bytes.HasPrefix(text, []byte("[")):
		return f.applyToList(text)
	case bytes.HasPrefix(text, []byte("{")):
		return f.applyToObject(text)
	}
	return text, nil
}

func (f *FieldFilter) applyToList(text json.RawMessage) (json.RawMessage, error) {
	var items []json.RawMessage
	err := json.Unmarshal(text, &items)
	for i := 0; err == nil && i < len(items); i++ {
		items[i], err = f.apply(items[i])
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(items)
}

func (f *FieldFilter) applyToObject(text json.RawMessage) (json.RawMessage, error) {
	var object map[string]json.RawMessage
	err := json.Unmarshal(text, &object)
	if err != nil {
		return nil, err
	}
	for key, value := range object {
		filter, isNamed := f.fields[key]
		if filter != nil {
			if object[key], err = filter.apply(value); err != nil {
				return nil, err
			}
		} else if isNamed || !f.keepOthers {
			delete(object, key)
		}
	}
	return json.Marshal(object)
}
