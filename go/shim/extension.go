package shim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"trowel.test/go/internal/operation"
	"trowel.test/go/internal/seed"
	"trowel.test/go/policy"
)

const (
	operationAnnotation = "gardener.cloud/operation"
	// timestampAnnotation is gardenlet's stamp on each request. It is only ever read.
	timestampAnnotation = "gardener.cloud/timestamp"
)

// request is a value of the operation annotation.
type request string

const (
	asksReconcile request = "reconcile"
	asksRestore   request = "restore"
	asksMigrate   request = "migrate"
	asksToWait    request = "wait-for-state"
)

// operationType is a value of lastOperation.type.
type operationType string

const (
	opCreate    operationType = "Create"
	opReconcile operationType = "Reconcile"
	opDelete    operationType = "Delete"
	opMigrate   operationType = "Migrate"
	opRestore   operationType = "Restore"
)

// state is a value of lastOperation.state.
type state string

const (
	processing state = "Processing"
	succeeded  state = "Succeeded"
	failed     state = "Error"
)

// extension is what the shim itself reads of an Infrastructure or a Worker.
type extension struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Type  string `json:"type"`
		Class string `json:"class"`
		Pools []pool `json:"pools"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64         `json:"observedGeneration"`
		LastOperation      lastOperation `json:"lastOperation"`
		LastError          struct {
			Description string   `json:"description"`
			Codes       []string `json:"codes"`
		} `json:"lastError"`
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

// extensionFields are all that the cache need keep.
var extensionFields = []string{
	"spec.type", "spec.class", "spec.pools", "status.observedGeneration", "status.lastOperation", "status.conditions",
	"status.lastError.codes",
}

type pool struct {
	UpdateStrategy string `json:"updateStrategy"`
}

type condition struct {
	Type string `json:"type"`
}

type lastOperation struct {
	Type  operationType `json:"type"`
	State state         `json:"state"`
}

func extensionOf(object *seed.Object) (*extension, error) {
	e := &extension{}
	return e, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, e)
}

func (e *extension) class() string    { return cmp.Or(e.Spec.Class, "shoot") }
func (e *extension) isDeleting() bool { return e.DeletionTimestamp != nil }

// requested is empty unless the annotation has a known value.
func (e *extension) requested() request {
	asked := request(e.Annotations[operationAnnotation])
	if slices.Contains([]request{asksReconcile, asksRestore, asksMigrate, asksToWait}, asked) {
		return asked
	}
	return ""
}

// hasWork says whether something is asked for or unfinished. A changed spec alone is neither.
func (e *extension) hasWork() bool {
	return e.requested() != "" || e.isDeleting() || e.Status.LastOperation.State != succeeded
}

// nextOperation is empty if the object must be left alone.
func (e *extension) nextOperation() operationType {
	asked, last := e.requested(), e.Status.LastOperation
	switch {
	case asked == asksToWait:
		return ""
	case asked == asksMigrate:
		return opMigrate
	case asked == asksRestore && !e.isDeleting():
		return opRestore
	case last == lastOperation{opMigrate, succeeded}:
		return "" // The cloud resources now belong to another seed. gardenlet goes on to delete this object.
	case e.isDeleting():
		return opDelete
	case last.Type == "":
		return opCreate
	case last.State != succeeded && slices.Contains([]operationType{opCreate, opMigrate, opRestore}, last.Type):
		return last.Type
	}
	return opReconcile
}

// isPeriodic says whether nothing has changed, and the pass only comes round again.
func (e *extension) isPeriodic() bool {
	return e.nextOperation() == opReconcile && e.Status.LastOperation.State == succeeded &&
		e.Status.ObservedGeneration == e.Generation
}

// hasDriftCondition is true only after a takeover from the Rust shim. Nothing here keeps the condition up to date.
func (e *extension) hasDriftCondition() bool {
	return slices.Contains(e.Status.Conditions, condition{operation.Drifted})
}

// followedKinds is empty for an Infrastructure, which has no pools.
func (e *extension) followedKinds() []policy.Kind {
	if e.Spec.Pools == nil {
		return nil
	}
	return policy.Followed(e.Spec.Type)
}

// followsMachines says whether something goes on after the reconcile, and must be recorded: a manual
// in-place update, or a change to a kind that the policy says this type follows.
func (e *extension) followsMachines() bool {
	return len(e.followedKinds()) > 0 || slices.Contains(e.Spec.Pools, pool{UpdateStrategy: "ManualInPlaceUpdate"})
}

// fires says whether a watch event starts work. Most are the echo of our own writes, and must not.
// before is nil for an object that is new to this process.
func fires(before, now *extension, ignoreOperationAnnotation bool) bool {
	if before == nil || before.UID != now.UID || before.Generation != now.Generation {
		return now.hasWork() || ignoreOperationAnnotation
	}
	others := func(e *extension) map[string]string {
		annotations := maps.Clone(e.Annotations)
		maps.DeleteFunc(annotations, func(key, _ string) bool {
			return key == operationAnnotation || strings.HasPrefix(key, policy.PendingCreatePrefix)
		})
		return annotations
	}
	// Removing the annotation is our own doing, unless it was one that held us back.
	asked := before.requested() != now.requested() && (now.requested() != "" || before.requested() == asksToWait)
	touched := before.isDeleting() != now.isDeleting() || !maps.Equal(others(before), others(now))
	return now.hasWork() && (asked || touched)
}

func shootHasFailed(cluster *seed.Object) bool {
	return operation.Text(cluster, "spec.shoot.status.lastOperation.state") == "Failed"
}

func confirmsForceDeletion(cluster *seed.Object) bool {
	annotation, _, _ := unstructured.NestedString(cluster.Object,
		"spec", "shoot", "metadata", "annotations", "confirmation.gardener.cloud/force-deletion")
	confirmed, _ := strconv.ParseBool(annotation)
	return confirmed
}
