package policy

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"sync"

	"sigs.k8s.io/yaml"
)

// A copy of src/shim/gardener/policy.yaml, whose opening comment says what each word means.
//
//go:embed gardener.yaml
var gardenerYAML []byte

var gardener = sync.OnceValue(func() (f file) {
	if err := yaml.UnmarshalStrict(gardenerYAML, &f); err != nil {
		panic("gardener.yaml does not follow its grammar: " + err.Error())
	}
	return f
})

type file struct {
	// APIVersions holds each kind's plural, by API version and kind.
	APIVersions map[string]map[string]string
	Follows     map[string][]string
	// WorkerPatchesInfrastructure is for the Rust shim's takeover.
	WorkerPatchesInfrastructure []string
	Sections                    []struct {
		When  []when
		Rules []rule
	}
}

// Kind is a kind of Kubernetes object.
type Kind struct{ APIVersion, Kind string }

// Followed returns the further kinds whose changes a Worker of this type must hear of.
func Followed(workerType string) []Kind {
	return gardener().kinds(gardener().Follows[workerType])
}

// kinds leaves out the names that have no API version.
func (f file) kinds(names []string) (kinds []Kind) {
	for _, name := range names {
		for apiVersion, plurals := range f.APIVersions {
			if _, ok := plurals[name]; ok {
				kinds = append(kinds, Kind{apiVersion, name})
			}
		}
	}
	return kinds
}

type when struct {
	Actuator, Type                   *string
	Operations                       []string
	Forced, Hibernating, LocalSecret *bool
}

type rule struct {
	Kinds   []string
	PerPool bool
	Objects objects
	Allow   []verb
}

// objects has one field set.
type objects struct {
	Any                  bool
	Named, ClusterScoped *string
	Labelled             map[string]string
}

// verb has one field set.
type verb struct {
	Read, ReadMetadata, Scale, RemoveAllFinalizers, Disown, Delete bool
	RecordPendingCreates                                           bool
	ReadKeys, PatchStatus, RemoveFinalizers                        []string

	Create *struct {
		NamePrefix, Finalizer string
		Body                  shape
	}
	Patch         *shape
	SwapFinalizer *struct{ From, To string }
}

func (o *objects) UnmarshalJSON(data []byte) error {
	type plain objects
	return unmarshalChoice(data, (*plain)(o))
}

func (v *verb) UnmarshalJSON(data []byte) error {
	type plain verb
	return unmarshalChoice(data, (*plain)(v))
}

// unmarshalChoice takes a bare word for a field that is true.
func unmarshalChoice(data []byte, choice any) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		data = []byte("{" + string(data) + ":true}")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(choice)
}
