package operation

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"trowel.test/go/internal/seed"
	"trowel.test/go/trowelv1"
)

const (
	rollHeld           = "RollHeld"
	outsideServerGroup = "OutsideServerGroup"
	// maxNamed is how many Machines of one pool a condition names.
	maxNamed = 50
)

// SettleConditions follows a reconcile: it reports on the pools, and takes back any drift that was reported.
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
	after := []any{}
	for _, item := range conditions {
		if old, _ := item.(map[string]any); old["type"] != Drifted || old["status"] == "False" {
			after = append(after, item)
		}
	}
	after = withCondition(after, rollHeld, "Annotated", aboutHolds(pools), now)
	return withCondition(after, outsideServerGroup, "GroupWasLost", aboutServerGroups(pools), now)
}

// withCondition sets a condition that is true, or removes it if there is nothing to say.
func withCondition(conditions []any, kind, reason string, sentences []string, now time.Time) []any {
	stamp := now.UTC().Format(time.RFC3339)
	wanted := map[string]any{
		"type": kind, "status": "True", "reason": reason, "message": strings.Join(sentences, "; "),
		"lastTransitionTime": stamp, "lastUpdateTime": stamp,
	}
	after := []any{}
	for _, item := range conditions {
		old, _ := item.(map[string]any)
		switch {
		case old["type"] != kind:
			after = append(after, item)
		case len(sentences) > 0 && old["message"] == wanted["message"]:
			return conditions
		default:
			wanted["lastTransitionTime"] = old["lastTransitionTime"]
		}
	}
	if len(sentences) > 0 {
		after = append(after, wanted)
	}
	return after
}

func aboutHolds(pools []*trowelv1.Pool) []string {
	var held, sentences []string
	for _, pool := range pools {
		if pool.GetEffect() == trowelv1.Pool_EFFECT_HELD {
			held = append(held, fmt.Sprintf("pool %s (%d machine(s))", pool.GetName(), pool.GetAffected()))
		}
	}
	if len(held) > 0 {
		sentences = append(sentences, "trowel/hold-pools keeps on its old class: "+strings.Join(held, ", "))
	}
	for _, pool := range pools {
		for _, note := range pool.GetHoldNotes() {
			if !slices.Contains(sentences, note) {
				sentences = append(sentences, note)
			}
		}
	}
	return sentences
}

func aboutServerGroups(pools []*trowelv1.Pool) []string {
	var sentences []string
	for _, pool := range pools {
		machines := pool.GetOutsideServerGroup()
		if len(machines) == 0 {
			continue
		}
		list := strings.Join(machines[:min(len(machines), maxNamed)], ", ")
		if len(machines) > maxNamed {
			list += fmt.Sprintf(" and %d more", len(machines)-maxNamed)
		}
		sentences = append(sentences, fmt.Sprintf(
			"the server group of pool %s was lost and made again, and these machines are outside it until they are replaced: %s",
			pool.GetName(), list))
	}
	return sentences
}
