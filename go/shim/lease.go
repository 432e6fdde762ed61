package shim

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	apiv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

const heartbeatName = "gardener-extension-heartbeat"

// Heartbeat is the Lease by which gardenlet tells that an extension is alive.
type Heartbeat struct {
	Namespace string
	Interval  time.Duration
}

func (h Heartbeat) beat(ctx context.Context, getter coordinationv1.LeasesGetter, log *slog.Logger) {
	leases := patchingLeases{getter}.Leases(h.Namespace)
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		request, cancel := context.WithTimeout(ctx, renewDeadline)
		defer cancel()
		lease := &apiv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: heartbeatName}, Spec: apiv1.LeaseSpec{
			HolderIdentity:       new("trowel"),
			LeaseDurationSeconds: new(int32(h.Interval.Seconds())),
			RenewTime:            new(metav1.NowMicro()),
		}}
		_, err := leases.Update(request, lease, metav1.UpdateOptions{})
		if apierrors.IsNotFound(err) {
			_, err = leases.Create(request, lease, metav1.CreateOptions{})
		}
		if err != nil && ctx.Err() == nil {
			log.Warn("no heartbeat: " + err.Error())
		}
	}, h.Interval)
}

// patchingLeases update by patching, which is the right that the shim has.
type patchingLeases struct{ coordinationv1.LeasesGetter }

func (p patchingLeases) Leases(namespace string) coordinationv1.LeaseInterface {
	return patchingLease{p.LeasesGetter.Leases(namespace)}
}

type patchingLease struct{ coordinationv1.LeaseInterface }

// Update is conditional on the Lease's resourceVersion, if it has one.
func (p patchingLease) Update(ctx context.Context, lease *apiv1.Lease, _ metav1.UpdateOptions) (*apiv1.Lease, error) {
	merge, err := json.Marshal(fields{
		"metadata": metav1.ObjectMeta{ResourceVersion: lease.ResourceVersion}, "spec": lease.Spec,
	})
	if err != nil {
		return nil, err
	}
	return p.Patch(ctx, lease.Name, types.MergePatchType, merge, metav1.PatchOptions{})
}
