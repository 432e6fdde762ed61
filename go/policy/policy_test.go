package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"sigs.k8s.io/yaml"

	"trowel.test/go/trowelv1"
)

const shared = "../../src/shim/gardener/"

type testCase struct {
	Read, Change json.RawMessage
	Live, Write  map[string]any
	Allowed      []string
	Denial       string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// judge does as the shim does, given the object that it would read. A read writes nil.
func (c testCase) judge(t *testing.T, policy *Policy) (map[string]any, error) {
	if c.Change == nil {
		query := &trowelv1.Query{}
		must(t, protojson.Unmarshal(c.Read, query))
		return nil, policy.Read(query)
	}
	change := &trowelv1.Change{}
	must(t, protojson.Unmarshal(c.Change, change))
	if change.Target == nil {
		target := refOf(c.Live)
		if change.GetCreate() != nil {
			target = refOf(created(change.GetCreate()))
		}
		change.Target = &trowelv1.ObjectRef{
			ApiVersion: target.apiVersion, Kind: target.kind, Namespace: target.namespace, Name: target.name,
		}
	}
	judged, err := policy.Target(change)
	if err != nil {
		return nil, err
	}
	if judged == nil {
		judged = c.Live
	}
	write, err := policy.Write(change, judged)
	switch {
	case write.Patch != nil:
		return map[string]any{"patch": write.Patch, "subresource": write.Subresource}, err
	case write.Delete != nil:
		if equal(write.Delete.Preconditions, struct{}{}) {
			write.Delete.Preconditions = nil
		}
		var options any
		encoded, _ := json.Marshal(write.Delete)
		must(t, json.Unmarshal(encoded, &options))
		return map[string]any{"delete": options}, err
	}
	return map[string]any{"create": write.Create}, err
}

func TestEverySharedCaseGetsItsVerdictAndItsWrite(t *testing.T) {
	var cases struct {
		Groups []struct {
			Name                  string
			Object, Cluster, Live map[string]any
			Cases                 []testCase
		}
	}
	source, err := os.ReadFile(shared + "policy-cases.yaml")
	must(t, err)
	must(t, yaml.Unmarshal(source, &cases))
	if len(cases.Groups) == 0 {
		t.Fatal("no cases")
	}
	for _, group := range cases.Groups {
		t.Run(group.Name, func(t *testing.T) {
			for _, operation := range []string{"reconcile", "restore", "delete", "migrate"} {
				policy := For(Call{text(group.Object, "kind"), operation, group.Object, group.Cluster})
				for i, c := range group.Cases {
					if c.Live == nil {
						c.Live = group.Live
					}
					write, err := c.judge(t, policy)
					_, isDenied := errors.AsType[*Denied](err)
					switch {
					case isDenied == slices.Contains(c.Allowed, operation),
						isDenied && c.Denial != "" && err.Error() != c.Denial,
						!isDenied && c.Write != nil && !equal(write, c.Write):
						t.Errorf("case %d in %s: got %v and the error %v", i+1, operation, write, err)
					}
				}
			}
		})
	}
}

func TestTheRulesAreTheRustShims(t *testing.T) {
	original, err := os.ReadFile(shared + "policy.yaml")
	must(t, err)
	if !bytes.Equal(original, gardenerYAML) {
		t.Fatal("gardener.yaml is stale: run scripts/generate")
	}
}

func TestAnObjectWithoutANamespaceGetsNoRights(t *testing.T) {
	query := &trowelv1.Query{ApiVersion: "machine.sapcloud.io/v1alpha1", Kind: "Machine"}
	if For(Call{Actuator: "Worker", Operation: "reconcile"}).Read(query) == nil {
		t.Fatal("the Machines of all namespaces can be read")
	}
}

func TestALongRequestIsCutShort(t *testing.T) {
	err := For(Call{}).Read(&trowelv1.Query{Kind: strings.Repeat("ü", 999)})
	if want := "to read " + strings.Repeat("ü", 294) + "…"; !strings.HasSuffix(err.Error(), want) {
		t.Fatal(err)
	}
}
