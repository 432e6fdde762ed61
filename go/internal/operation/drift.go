package operation

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Drifted is the type of the condition that the Rust shim's drift check sets.
const Drifted = "Drifted"

// RemoveDriftCondition fails with a conflict if the object has changed, since a patch replaces the whole list.
func (s *Subject) RemoveDriftCondition(ctx context.Context) error {
	conditions, _, _ := unstructured.NestedSlice(s.Object.Object, "status", "conditions")
	conditions = slices.DeleteFunc(conditions, func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["type"] == Drifted
	})
	return s.Seed.Amend(ctx, s.Object, "status", map[string]any{
		"metadata": map[string]any{"resourceVersion": s.Object.GetResourceVersion()},
		"status":   map[string]any{"conditions": conditions},
	})
}
