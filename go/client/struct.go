package client

import (
	"math"

	"google.golang.org/protobuf/types/known/structpb"
)

// maxExact is the largest whole number that a double holds exactly.
const maxExact = 1 << 53

// FromStruct reads an object or a patch in a Change. Unlike AsMap it gives whole numbers as int64, which is what
// Kubernetes' libraries expect.
func FromStruct(message *structpb.Struct) map[string]any {
	object := message.AsMap()
	restoreIntegers(object)
	return object
}

func restoreIntegers(value any) any {
	switch value := value.(type) {
	case float64:
		if value == math.Trunc(value) && math.Abs(value) <= maxExact {
			return int64(value)
		}
	case []any:
		for i, item := range value {
			value[i] = restoreIntegers(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = restoreIntegers(item)
		}
	}
	return value
}
