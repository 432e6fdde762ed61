package seed

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
)

// MaxTries bounds how often a write is tried while others keep getting there first.
const MaxTries = 5

// Create does not change its argument.
func (s Seed) Create(ctx context.Context, fields map[string]any) error {
	object := &Object{Object: fields} // The reply replaces the map, and does not write to it.
	return s.send(ctx, "create", PlaceOf(object), func(ctx context.Context) error { return s.api.Create(ctx, object) })
}

// patch makes a merge patch. A uid or a resourceVersion in its metadata is a condition.
func (s Seed) patch(ctx context.Context, place Place, subresource string, merge map[string]any) (*Object, error) {
	body, err := json.Marshal(merge)
	if err != nil {
		return nil, err
	}
	object, patch := place.Stub(), kube.RawPatch(types.MergePatchType, body)
	err = s.send(ctx, "patch", place, func(ctx context.Context) error {
		if subresource == "" {
			return s.api.Patch(ctx, object, patch)
		}
		return s.api.SubResource(subresource).Patch(ctx, object, patch)
	})
	if err != nil {
		return nil, err
	}
	return tidy(place, object)
}

// MayWriteStatus sends an empty patch of the object's status, which only admission can refuse.
func (s Seed) MayWriteStatus(ctx context.Context, object *Object) error {
	_, refusal := s.patch(ctx, PlaceOf(object), "status", map[string]any{})
	return refusal
}

func (s Seed) delete(ctx context.Context, place Place, asked *metav1.DeleteOptions) error {
	options := &kube.DeleteOptions{Preconditions: asked.Preconditions, PropagationPolicy: asked.PropagationPolicy}
	return kube.IgnoreNotFound(s.send(ctx, "delete", place, func(ctx context.Context) error {
		return s.api.Delete(ctx, place.Stub(), options)
	}))
}

// Amend patches this very object, and not a successor with its name, and brings it up to date. A patch that would
// change nothing is not sent.
//
// The API server ignores a uid in a patch of a custom resource's status, so the resourceVersion has to vouch for it.
// A condition on a patch of the object itself is about its metadata and its spec, and still holds if others have
// only written the status.
func (s Seed) Amend(ctx context.Context, object *Object, subresource string, merge map[string]any) error {
	if isIdle(object.Object, merge) {
		return nil
	}
	place, version := PlaceOf(object), object.GetResourceVersion()
	condition := (&Object{Object: merge}).GetResourceVersion()
	stillHolds := func(live *Object) bool { return live.GetUID() == object.GetUID() }
	tries := MaxTries
	switch {
	case condition == version && subresource == "":
		stillHolds = func(live *Object) bool {
			return reflect.DeepEqual(atVersion(live.Object, version)["metadata"], object.Object["metadata"])
		}
	case condition != "":
		version, tries = condition, 1
	}

	for at := version; ; tries-- {
		patched, refusal := s.patch(ctx, place, subresource, atVersion(merge, at))
		if refusal == nil {
			*object = *patched
		}
		if !apierrors.IsConflict(refusal) || tries == 1 {
			return refusal
		}
		live, err := s.read(ctx, place, true)
		if err != nil {
			return err
		}
		if live == nil || !stillHolds(live) {
			return refusal
		}
		at = live.GetResourceVersion()
	}
}

// atVersion returns a copy of an object or a patch with this resourceVersion.
func atVersion(fields map[string]any, version string) map[string]any {
	metadata := map[string]any{}
	if old, has := fields["metadata"].(map[string]any); has {
		maps.Copy(metadata, old)
	}
	metadata["resourceVersion"] = version
	fields = maps.Clone(fields)
	fields["metadata"] = metadata
	return fields
}

// isIdle says whether a merge patch would leave the value as it is.
func isIdle(value, merge any) bool {
	fields, merges := merge.(map[string]any)
	if !merges {
		// As JSON, because one list or number has many Go types.
		before, err := json.Marshal(value)
		after, _ := json.Marshal(merge)
		return err == nil && bytes.Equal(before, after)
	}
	object, isObject := value.(map[string]any)
	for key, field := range fields {
		if !isIdle(object[key], field) {
			return false
		}
	}
	return isObject
}
