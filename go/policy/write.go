package policy

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"trowel.test/go/trowelv1"
)

// PendingCreatePrefix begins the key of each annotation that stands for a create whose outcome is not known yet.
const PendingCreatePrefix = "trowel/pending-create."

// Write is a change that has passed, with its conditions in place. One of Create, Patch and Delete is set.
// It may hold a Secret's values: never log it.
type Write struct {
	Create map[string]any
	// Patch is a JSON merge patch. A `uid` or a `resourceVersion` in its metadata is a condition.
	Patch       map[string]any
	Subresource string
	Delete      *metav1.DeleteOptions
}

// conditions are those of a write. An empty one is none.
type conditions struct{ uid, version string }

func (v verb) admit(change *trowelv1.Change, object map[string]any, variables variables) (Write, bool) {
	// The write must hit the object that was judged, even if the service set no condition.
	c := conditions{cmp.Or(change.GetUid(), text(object, "metadata", "uid")), change.GetResourceVersion()}
	variables = variables.with("<target>", refOf(object).name)
	switch {
	case change.GetCreate() != nil:
		return Write{Create: object}, v.admitsCreate(object, variables)
	case change.GetPatch() != nil:
		return v.admitPatch(change.GetPatch(), object, c, variables)
	case change.GetDelete() != nil && v.Delete:
		return c.delete(metav1.DeletionPropagation(change.GetDelete().GetPropagationPolicy()))
	}
	return Write{}, false
}

func (v verb) admitsCreate(object map[string]any, variables variables) bool {
	if v.Create == nil {
		return false
	}
	metadata := []string{"namespace", "name", "labels", "annotations"}
	if v.Create.Finalizer != "" {
		if !equal(at(object, "metadata", "finalizers"), []any{v.Create.Finalizer}) {
			return false
		}
		metadata = append(metadata, "finalizers")
	}
	return hasOnly(object["metadata"], metadata...) &&
		strings.HasPrefix(refOf(object).name, variables.expand(v.Create.NamePrefix)) &&
		v.Create.Body.fits(object, true, variables)
}

func (v verb) admitPatch(asked *trowelv1.Patch, object map[string]any, c conditions, vars variables) (Write, bool) {
	merge, subresource := mergePatch(asked), asked.GetSubresource()
	sets := func(section, field string, value any) bool { return equal(merge, setting(section, field, value)) }
	var allowed bool
	switch {
	case subresource == "status":
		allowed = v.PatchStatus != nil && hasOnly(merge, "status") && hasOnly(merge["status"], v.PatchStatus...)
	case subresource == "scale":
		allowed = v.Scale && (sets("spec", "replicas", 0) || sets("spec", "replicas", 1))
	case subresource != "":
	case v.Patch != nil:
		metadata, present := merge["metadata"]
		allowed = (!present || hasOnly(metadata, "labels", "annotations")) && v.Patch.fits(merge, true, vars)
	case v.RecordPendingCreates:
		annotations, isMap := at(merge, "metadata", "annotations").(map[string]any)
		allowed = isMap && sets("metadata", "annotations", annotations)
		for key := range annotations {
			allowed = allowed && strings.HasPrefix(key, PendingCreatePrefix)
		}
	case v.RemoveAllFinalizers:
		allowed = sets("metadata", "finalizers", nil)
	case v.Disown:
		allowed = sets("metadata", "ownerReferences", nil)
	case v.RemoveFinalizers != nil || v.SwapFinalizer != nil:
		after, current := v.finalizersAfter(object), text(object, "metadata", "resourceVersion")
		c.version = cmp.Or(c.version, current)
		// A stale change is a conflict, not an offence, but its list is still not used.
		_, hasList := at(merge, "metadata", "finalizers").([]any)
		allowed = sets("metadata", "finalizers", after) || (c.version != current && hasList)
		merge = setting("metadata", "finalizers", after)
	}
	metadata := section(merge, "metadata")
	if c.uid != "" {
		metadata["uid"] = c.uid
	}
	if c.version != "" {
		metadata["resourceVersion"] = c.version
	}
	return Write{Patch: merge, Subresource: subresource}, allowed
}

func (v verb) finalizersAfter(object map[string]any) []any {
	removed, added := v.RemoveFinalizers, []any{}
	if swap := v.SwapFinalizer; swap != nil {
		removed, added = []string{swap.From, swap.To}, []any{swap.To}
	}
	before, _ := at(object, "metadata", "finalizers").([]any)
	kept := []any{}
	for _, finalizer := range before {
		if name, ok := finalizer.(string); ok && !slices.Contains(removed, name) {
			kept = append(kept, name)
		}
	}
	return append(kept, added...)
}

func (c conditions) delete(propagation metav1.DeletionPropagation) (Write, bool) {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{}}
	if c.uid != "" {
		options.Preconditions.UID = new(types.UID(c.uid))
	}
	if c.version != "" {
		options.Preconditions.ResourceVersion = &c.version
	}
	switch propagation {
	case "":
	case metav1.DeletePropagationOrphan, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground:
		options.PropagationPolicy = &propagation
	default:
		return Write{}, false
	}
	return Write{Delete: options}, true
}
