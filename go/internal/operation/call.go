// Package operation is what the shim and the adapter share: one call under the policy, and what is kept between calls.
package operation

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"trowel.test/go/client"
	"trowel.test/go/internal/seed"
	"trowel.test/go/policy"
	"trowel.test/go/trowelv1"
)

// APIVersion is that of Infrastructures, Workers and Clusters.
const APIVersion = "extensions.gardener.cloud/v1alpha1"

// Subject is an Infrastructure or a Worker with its surroundings.
type Subject struct {
	Seed seed.Seed
	// Object is as the last write left it.
	Object *seed.Object
	// Cluster is nil until it has been read.
	Cluster *seed.Object
}

// Read returns nil if there is no such object.
func Read(ctx context.Context, s seed.Seed, kind client.Actuator, namespace, name string) (*Subject, error) {
	object, err := s.Get(ctx, seed.Place{APIVersion: APIVersion, Kind: string(kind), Namespace: namespace, Name: name})
	if object == nil {
		return nil, err
	}
	return &Subject{Seed: s, Object: object}, nil
}

// Call takes one step under the policy. It fills in all of the step that follows from the subject.
func (s *Subject) Call(ctx context.Context, service *client.Client, step client.Step) (*trowelv1.Outcome, error) {
	step.Actuator = client.Actuator(s.Object.GetKind())
	step.OnProgress = func(p *trowelv1.Progress) { s.Seed.Log.Debug(p.GetStep() + ": " + p.GetMessage()) }
	// Most steps of a Worker need no credentials, so those are left for the service to ask for.
	if step.Actuator == client.Worker {
		step.Cluster = s.Cluster.Object
	} else if step.Operation != client.Migrate && !step.Force {
		step.Cluster, step.Queries = s.Cluster.Object, s.credentials()
	}
	rules := policy.For(policy.Call{
		Actuator: string(step.Actuator), Operation: string(step.Operation),
		Object: s.Object.Object, Cluster: s.Cluster.Object,
	})
	return service.Run(ctx, step, seed.Guarded{Seed: s.Seed, Policy: rules, Object: s.Object})
}

func (s *Subject) credentials() []*trowelv1.Query {
	name := Text(s.Object, "spec.secretRef.name")
	if name == "" {
		return nil
	}
	namespace := cmp.Or(Text(s.Object, "spec.secretRef.namespace"), s.Object.GetNamespace())
	return []*trowelv1.Query{{ApiVersion: "v1", Kind: "Secret", Namespace: namespace, Name: name}}
}

// Text is the string at a path with dots, or "".
func Text(object *seed.Object, path string) string {
	value, _, _ := unstructured.NestedString(object.Object, strings.Split(path, ".")...)
	return value
}

// CloudChanges says what a call has done to the cloud, if anything.
func CloudChanges(outcome *trowelv1.Outcome) string {
	verbs := map[trowelv1.CloudChange_Action]string{
		trowelv1.CloudChange_ACTION_CREATE: "created",
		trowelv1.CloudChange_ACTION_UPDATE: "updated",
		trowelv1.CloudChange_ACTION_DELETE: "deleted",
	}
	var changes []string
	for _, change := range outcome.GetCloudChanges() {
		verb := cmp.Or(verbs[change.GetAction()], "changed")
		changes = append(changes, verb+" "+change.GetKind()+" "+change.GetName())
	}
	return strings.Join(changes, ", ")
}
