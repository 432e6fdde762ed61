package shim

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// described makes an object of words such as "restore deleting Restore/Error".
func described(words string) *extension {
	e := &extension{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}}
	for word := range strings.FieldsSeq(words) {
		switch op, result, isLast := strings.Cut(word, "/"); {
		case isLast:
			e.Status.LastOperation = lastOperation{operationType(op), state(result)}
		case word == "deleting":
			e.DeletionTimestamp = &metav1.Time{}
		case word == "changed":
			e.Generation++
		case word == "stamped":
			e.Annotations[timestampAnnotation] = "later"
		default:
			e.Annotations[operationAnnotation] = word
		}
	}
	return e
}

func TestTheOperationFollowsGardenersOrderOfPrecedence(t *testing.T) {
	for words, want := range map[string]operationType{
		"wait-for-state deleting":              "",
		"migrate deleting Reconcile/Succeeded": opMigrate,
		"restore deleting Restore/Error":       opDelete,
		"restore":                              opRestore,
		"reconcile":                            opCreate,
		"reconcile Create/Error":               opCreate,
		"Restore/Processing":                   opRestore,
		"Migrate/Aborted":                      opMigrate,
		"reconcile Restore/Succeeded":          opReconcile,
		"deleting Migrate/Succeeded":           "",
		"restore deleting Migrate/Succeeded":   "",
		"reconcile Migrate/Succeeded":          "",
		"restore Migrate/Succeeded":            opRestore,
	} {
		if got := described(words).nextOperation(); got != want {
			t.Errorf("%s: want %q, got %q", words, want, got)
		}
	}
}

func TestRequestsStartWorkAndOurOwnWritesDoNot(t *testing.T) {
	for change, want := range map[string]bool{
		"Create/Succeeded > reconcile Create/Succeeded":      true,
		"Create/Error > changed Create/Error":                true,
		"restore > restore stamped":                          true,
		"wait-for-state >":                                   true,
		"Create/Succeeded > changed Create/Succeeded":        false,
		"Create/Succeeded > stamped Create/Succeeded":        false,
		"reconcile Create/Processing > Create/Processing":    false,
		"restore Restore/Processing > restore Restore/Error": false,
	} {
		before, now, _ := strings.Cut(change, ">")
		if got := fires(described(before), described(now), false); got != want {
			t.Errorf("%s: want %t, got %t", change, want, got)
		}
	}
}

func TestOnlyAnUnchangedObjectThatHadSucceededIsPeriodic(t *testing.T) {
	for words, want := range map[string]bool{
		"reconcile Create/Succeeded":          true,
		"reconcile changed Create/Succeeded":  false,
		"reconcile Reconcile/Error":           false,
		"reconcile deleting Create/Succeeded": false,
	} {
		if got := described(words).isPeriodic(); got != want {
			t.Errorf("%s: want %t, got %t", words, want, got)
		}
	}
}
