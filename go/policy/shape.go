package policy

// shape is what the body of a create or a patch must look like. A value must pass each test that is stated.
type shape struct {
	Only   []string
	Is     any
	PartOf map[string]any
	Unset  bool
	Fields map[string]shape
}

func (s shape) fits(value any, present bool, v variables) bool {
	entries, _ := value.(map[string]any)
	for key, inner := range s.Fields {
		if field, present := entries[key]; !inner.fits(field, present, v) {
			return false
		}
	}
	return (s.Only == nil || hasOnly(value, s.Only...)) &&
		(s.Is == nil || equal(value, v.fill(s.Is))) &&
		(s.PartOf == nil || !present || isPartOf(entries, s.PartOf, v)) &&
		(!s.Unset || value == nil)
}

func isPartOf(part, whole map[string]any, v variables) bool {
	for key, given := range part {
		if wanted, known := whole[key]; !known || !equal(given, v.fill(wanted)) {
			return false
		}
	}
	return part != nil
}
