package platformtest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/metal-stack/metal-go/api/client/machine"
	"github.com/metal-stack/metal-go/api/models"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	fcmName      = "firewall-controller-manager"
	fcmFinalizer = "firewall.metal-stack.io/" + fcmName
	managedTag   = "firewall.metal-stack.io/managed-by=" + fcmName
	// The real user data holds tokens for the seed and the shoot.
	firewallUserData = "firewall-tokens"
)

// fcm is a stand-in for firewall-controller-manager, not its code. It keeps the rules that decide
// whether a machine is allocated or freed. It validates nothing, and its firewalls are ready at once.
type fcm struct {
	seed  *seed
	metal *metalAPI
	// halt stops it until resume.
	halt func()
}

func (f *fcm) resume() {
	f.halt = background(f.seed.t, func(ctx context.Context) {
		var last string
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			// Whatever fails here is tried again in the next round.
			err := errors.Join(
				f.each(ctx, firewallDeployments, f.reconcileDeployment, f.deleteOwned(firewallSets)),
				f.each(ctx, firewallSets, f.reconcileSet, f.deleteOwned(firewalls)),
				f.each(ctx, firewalls, f.reconcileFirewall, f.freeMachines),
			)
			if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && err.Error() != last {
				last = err.Error()
				f.seed.t.Log(fcmName+":", err)
			}
		}, pollInterval)
	})
}

type (
	reconciler func(context.Context, *unstructured.Unstructured) error
	finalizer  func(context.Context, *unstructured.Unstructured) (done bool, err error)
)

// each puts a missing finalizer back at once, as the real one does. That is what a migration races with.
func (f *fcm) each(ctx context.Context, kind firewallKind, reconcile reconciler, finalize finalizer) error {
	all, err := f.list(ctx, kind, func(*unstructured.Unstructured) bool { return true })
	for _, object := range all {
		switch {
		case object.GetDeletionTimestamp() == nil && controllerutil.AddFinalizer(object, fcmFinalizer):
			err = errors.Join(err, f.seed.Update(ctx, object))
		case object.GetDeletionTimestamp() == nil:
			err = errors.Join(err, reconcile(ctx, object))
		case controllerutil.RemoveFinalizer(object, fcmFinalizer):
			done, failure := finalize(ctx, object)
			if done && failure == nil {
				failure = f.seed.Update(ctx, object)
			}
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (f *fcm) list(ctx context.Context, kind firewallKind, keep func(*unstructured.Unstructured) bool, options ...client.ListOption) (kept []*unstructured.Unstructured, err error) {
	all := kind.list()
	err = f.seed.List(ctx, all, append(options, client.InNamespace(namespace))...)
	for _, object := range all.Items {
		if keep(&object) {
			kept = append(kept, &object)
		}
	}
	return kept, err
}

func (f *fcm) owned(ctx context.Context, kind firewallKind, owner metav1.Object) ([]*unstructured.Unstructured, error) {
	return f.list(ctx, kind, func(object *unstructured.Unstructured) bool { return metav1.IsControlledBy(object, owner) })
}

func (f *fcm) deleteOwned(kind firewallKind) finalizer {
	return func(ctx context.Context, owner *unstructured.Unstructured) (bool, error) {
		owned, err := f.owned(ctx, kind, owner)
		return len(owned) == 0, errors.Join(err, f.delete(ctx, owned))
	}
}

func (f *fcm) delete(ctx context.Context, objects []*unstructured.Unstructured) (err error) {
	for _, object := range objects {
		err = errors.Join(err, client.IgnoreNotFound(f.seed.Delete(ctx, object)))
	}
	return err
}

// put gives an object, new or stored, its owner and its spec.
func (f *fcm) put(ctx context.Context, object, owner *unstructured.Unstructured, spec map[string]any) error {
	if metav1.IsControlledBy(object, owner) && reflect.DeepEqual(spec, field(object, "spec")) {
		return nil
	}
	object.Object["spec"] = spec
	object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
	if object.GetName() != "" {
		return f.seed.Update(ctx, object)
	}
	object.SetNamespace(namespace)
	object.SetGenerateName(namespace + "-firewall-")
	return f.seed.Create(ctx, object)
}

// reconcileDeployment makes a new set when the size, the image or the networks change.
func (f *fcm) reconcileDeployment(ctx context.Context, deployment *unstructured.Unstructured) error {
	// In the real one a webhook fills these in.
	if templateOf(deployment)["userdata"] == nil {
		return f.seed.Patch(ctx, deployment, mergePatch(
			`{"spec": {"strategy": "RollingUpdate", "template": {"spec": {"interval": "10s", "userdata": "`+firewallUserData+`"}}}}`))
	}

	sets, err := f.owned(ctx, firewallSets, deployment)
	if err != nil {
		return err
	}
	current, outdated := firewallSets.object(), []*unstructured.Unstructured{}
	for _, set := range sets {
		if sameMachine(templateOf(set), templateOf(deployment)) {
			current = set
		} else {
			outdated = append(outdated, set)
		}
	}
	spec := field(deployment, "spec")
	err = f.put(ctx, current, deployment, map[string]any{
		"replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"], "distance": int64(0),
	})
	return errors.Join(err, f.delete(ctx, outdated))
}

func sameMachine(a, b map[string]any) bool {
	return !slices.ContainsFunc([]string{"size", "image", "networks"}, func(key string) bool { return !reflect.DeepEqual(a[key], b[key]) })
}

// reconcileSet adopts the ownerless Firewalls that its selector matches, and keeps exactly one.
func (f *fcm) reconcileSet(ctx context.Context, set *unstructured.Unstructured) error {
	selector, _, _ := unstructured.NestedStringMap(set.Object, "spec", "selector")
	members, err := f.list(ctx, firewalls, func(firewall *unstructured.Unstructured) bool {
		return metav1.IsControlledBy(firewall, set) || metav1.GetControllerOf(firewall) == nil && firewall.GetDeletionTimestamp() == nil
	}, client.MatchingLabels(selector))
	if err != nil {
		return err
	}
	if len(members) == 0 {
		labels, _, _ := unstructured.NestedStringMap(set.Object, "spec", "template", "metadata", "labels")
		members = append(members, firewalls.object())
		members[0].SetLabels(labels)
		members[0].Object["distance"] = int64(0)
	}
	return errors.Join(f.put(ctx, members[0], set, templateOf(set)), f.delete(ctx, members[1:]))
}

func (f *fcm) machinesOf(ctx context.Context, firewall metav1.Object) ([]*models.V1FirewallResponse, error) {
	return f.metal.findFirewalls(ctx, models.V1FirewallFindRequest{AllocationName: firewall.GetName(), Tags: []string{clusterTag}})
}

// reconcileFirewall allocates a machine for any Firewall that has none of its name, owned or not.
func (f *fcm) reconcileFirewall(ctx context.Context, firewall *unstructured.Unstructured) error {
	machines, err := f.machinesOf(ctx, firewall)
	switch {
	case err != nil:
		return err
	case len(machines) == 0:
		order, err := orderOf(field(firewall, "spec"))
		if err == nil {
			_, err = f.metal.allocateFirewall(ctx, firewall.GetName(), order, clusterTag, managedTag)
		}
		return err
	case !slices.Contains(machines[0].Tags, managedTag):
		update := &models.V1MachineUpdateRequest{ID: machines[0].ID, Tags: append(machines[0].Tags, managedTag)}
		_, err := f.metal.Machine().UpdateMachine(machine.NewUpdateMachineParamsWithContext(ctx).WithBody(update), nil)
		return err
	case field(firewall, "status")["phase"] == "Running":
		return nil
	}

	// Only once, so that it shows if Trowel overwrites them.
	egress := mergePatch(fmt.Sprintf(`{"status": {"egressCIDRs": ["%s/32"]}}`, staticIP))
	if err := f.seed.Status().Patch(ctx, &extensionsv1alpha1.Infrastructure{ObjectMeta: named(shootName)}, egress); err != nil {
		return err
	}
	return f.seed.Status().Patch(ctx, firewall, mergePatch(`{"status": {"phase": "Running", "conditions": []}}`))
}

func (f *fcm) freeMachines(ctx context.Context, firewall *unstructured.Unstructured) (bool, error) {
	machines, err := f.machinesOf(ctx, firewall)
	for _, found := range machines {
		_, failure := f.metal.Machine().FreeMachine(machine.NewFreeMachineParamsWithContext(ctx).WithID(*found.ID), nil)
		err = errors.Join(err, failure)
	}
	return true, err
}
