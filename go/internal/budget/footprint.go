package budget

const (
	// A map takes this much however few fields it has.
	objectBytes = 400
	// A field's or an item's place in its map or slice, with its boxed value.
	valueBytes = 64
)

// Footprint estimates the memory that a JSON text takes once it is parsed.
func Footprint(text []byte) int64 {
	bytes := int64(len(text))
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '{':
			bytes += objectBytes
		case c == ',' || c == '[':
			bytes += valueBytes
		}
	}
	return bytes
}
