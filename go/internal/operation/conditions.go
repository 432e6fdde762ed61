package operation

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"trowel.test/go/internal/seed"
	"trowel.test/go/trowelv1"
)

const (
	rollHeld = "RollHeld"
	// drifted is only ever set by the Rust shim, from which this one may have taken over.
	drifted = "Drifted"
)

// SettleConditions follows a reconcile: it says which pools are held, and takes back any drift that was reported.
func (s *Subject) SettleConditions(ctx context.Context, pools []*trowelv1.Pool) error {
	for tries, object := seed.MaxTries, s.Object; ; tries-- {
		before, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		after := settled(before, pools, time.Now())
		if len(before)+len(after) == 0 || reflect.DeepEqual(before, after) {
			return nil
		}
		// The list is shared with health checks, and a patch replaces all of it.
		refusal := s.Seed.Amend(ctx, object, "status", map[string]any{
			"metadata": map[string]any{"resourceVersion": object.GetResourceVersion()},
			"status":   map[string]any{"conditions": after},
		})
		if !apierrors.IsConflict(refusal) || tries == 1 {
			return refusal
		}
		live, err := s.Seed.Get(ctx, seed.PlaceOf(object))
		if err != nil {
			return err
		}
		if live == nil || live.GetUID() != object.GetUID() {
			return refusal
		}
		object = live
	}
}

func settled(conditions []any, pools []*trowelv1.Pool, now time.Time) []any {
	var held []string
	for _, pool := range pools {
		if pool.GetEffect() == trowelv1.Pool_EFFECT_HELD {
			held = append(held, fmt.Sprintf("pool %s (%d machine(s))", pool.GetName(), pool.GetAffected()))
		}
	}
	stamp := now.UTC().Format(time.RFC3339)
	wanted := map[string]any{
		"type": rollHeld, "status": "True", "reason": "Annotated",
		"message":            "trowel/hold-pools keeps on its old class: " + strings.Join(held, ", "),
		"lastTransitionTime": stamp, "lastUpdateTime": stamp,
	}

	after := []any{}
	for _, item := range conditions {
		switch old, _ := item.(map[string]any); {
		case old["type"] == rollHeld && old["message"] == wanted["message"]:
			after, held = append(after, old), nil
		case old["type"] == rollHeld:
			wanted["lastTransitionTime"] = old["lastTransitionTime"]
		case old["type"] != drifted || old["status"] == "False":
			after = append(after, item)
		}
	}
	if len(held) > 0 {
		after = append(after, wanted)
	}
	return after
}
