package client

import (
	"encoding/json"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"trowel.test/go/trowelv1"
)

// assertObserved has each query find the object of the same index.
func assertObserved(t *testing.T, queries []*trowelv1.Query, objects []string, want string) {
	t.Helper()
	found := make([][]map[string]any, len(queries))
	for i, object := range objects {
		must(t, json.Unmarshal([]byte("["+object+"]"), &found[i]))
	}
	got, err := observe(queries, found)
	must(t, err)
	wanted := &trowelv1.Observed{}
	must(t, protojson.Unmarshal([]byte(want), wanted))
	wanted.Fetched = queries
	equal(t, "observed", wanted, got)
}

func TestASecretCarriesOnlyTheKeysThatSomeQueryAskedFor(t *testing.T) {
	secret := `{"metadata": {"name": "s", "annotations": {"` + lastApplied + `": "all"}},
		"data": {"a": "MQ==", "b": "Mg==", "c": "Mw=="}}`
	assertObserved(t, []*trowelv1.Query{
		{ApiVersion: "v1", Kind: "Secret", Keys: []string{"a", "absent"}},
		{ApiVersion: "v1", Kind: "Secret", MetadataOnly: true, Keys: []string{"c"}, Fields: []string{"data"}},
		{ApiVersion: "v1", Kind: "Secret", Keys: []string{"b"}},
	}, []string{secret, secret, secret},
		`{"secrets": [{"metadata": {"name": "s", "annotations": {}}, "data": {"a": "MQ==", "b": "Mg=="}}]}`)
}

func TestAnObjectReadTwiceHasTheFieldsOfBothAndTheFirstVersion(t *testing.T) {
	at := func(version string) string {
		return `{"metadata": {"resourceVersion": "` + version + `", "managedFields": []},
			"status": {"a": 1, "b": 2, "c": 3}}`
	}
	assertObserved(t, []*trowelv1.Query{{Fields: []string{"status.a", "spec.absent"}}, {Fields: []string{"status.b"}}},
		[]string{at("1"), at("2")}, `{"objects": [{"metadata": {"resourceVersion": "1"}, "status": {"a": 1, "b": 2}}]}`)
}

func TestWholeNumbersComeBackAsIntegers(t *testing.T) {
	object := map[string]any{"list": []any{int64(3), 0.5, 1e300, nil, map[string]any{"large": int64(-maxExact)}}}
	message, err := structpb.NewStruct(object)
	must(t, err)
	equal(t, "object", object, FromStruct(message))
}
