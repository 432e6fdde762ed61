package seed

import (
	"bytes"
	"encoding/json"
)

// Sieve says what to keep of a JSON value. A list hands its sieve on to its items, and a scalar stays as it is.
// What it leaves out is never parsed.
type Sieve struct {
	fields     Fields
	keepOthers bool
}

// Fields name the sieve for each field. A nil one leaves the field out.
type Fields map[string]*Sieve

// All keeps a value whole.
var All = &Sieve{keepOthers: true}

// Only keeps these fields, as their sieves say, and no others.
func Only(fields Fields) *Sieve { return &Sieve{fields, false} }

// AllBut keeps these fields as their sieves say, and all others.
func AllBut(fields Fields) *Sieve { return &Sieve{fields, true} }

func (s *Sieve) sift(text json.RawMessage) (json.RawMessage, error) {
	text = bytes.TrimSpace(text)
	switch {
	case s == All:
		return text, nil
	case bytes.HasPrefix(text, []byte("[")):
		return s.siftList(text)
	case bytes.HasPrefix(text, []byte("{")):
		return s.siftObject(text)
	}
	return text, nil
}

func (s *Sieve) siftList(text json.RawMessage) (json.RawMessage, error) {
	var items []json.RawMessage
	err := json.Unmarshal(text, &items)
	for i := 0; err == nil && i < len(items); i++ {
		items[i], err = s.sift(items[i])
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(items)
}

func (s *Sieve) siftObject(text json.RawMessage) (json.RawMessage, error) {
	var object map[string]json.RawMessage
	err := json.Unmarshal(text, &object)
	if err != nil {
		return nil, err
	}
	for key, value := range object {
		sieve, isNamed := s.fields[key]
		if sieve != nil {
			if object[key], err = sieve.sift(value); err != nil {
				return nil, err
			}
		} else if isNamed || !s.keepOthers {
			delete(object, key)
		}
	}
	return json.Marshal(object)
}
