package shim

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	leaseDuration = 15 * time.Second
	// renewDeadline is shorter than the Lease, so that a leader that cannot renew is gone before the next starts.
	renewDeadline  = 10 * time.Second
	retryPeriod    = 2 * time.Second
	releaseTimeout = 5 * time.Second
)

// Election names the leader's Lease. Rust and Go shims may stand in the same one.
type Election struct {
	Namespace, Name string
}

// lead runs work once this process leads, and abandons it as soon as that is in doubt.
//
// The manager's own election is not used. It needs the right to update Leases, and lets a leader work on while
// it tries to release a Lease that it could not renew.
func (e *Election) lead(
	ctx context.Context, leases coordinationv1.LeasesGetter, log *slog.Logger, work func(context.Context) error,
) error {
	// The Lease is renewed until the last run has ended, and so beyond ctx.
	term, endTerm := context.WithCancelCause(context.WithoutCancel(ctx))
	defer endTerm(nil)
	host, _ := os.Hostname()
	lease := &lock{log: log, depose: endTerm, LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: e.Namespace, Name: e.Name},
		Client:     patchingLeases{leases},
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}}
	elected, stopped := make(chan struct{}), make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lease, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(elected) },
			OnStoppedLeading: func() {
				endTerm(errors.New("it was not renewed in time"))
				close(stopped)
			},
		},
	})
	if err != nil {
		return err
	}

	log.Info("waiting for the Lease " + lease.Describe())
	go elector.Run(term)
	select {
	case <-ctx.Done():
	case <-elected:
		log.Info("leading", "identity", lease.Identity())
		working, stopWork := context.WithCancel(ctx)
		defer stopWork()
		worked := make(chan error, 1)
		go func() { worked <- work(working) }()
		select {
		case err = <-worked:
		case <-term.Done():
			return fmt.Errorf("lost the leader's Lease: %w", context.Cause(term))
		}
	}
	endTerm(nil)
	<-stopped
	lease.release(context.WithoutCancel(ctx))
	return err
}

// lock deposes a leader as soon as it sees another holder. client-go alone would go on until the deadline.
type lock struct {
	resourcelock.LeaseLock
	log    *slog.Logger
	depose context.CancelCauseFunc
	held   bool
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.LeaseLock.Get(ctx)
	if err == nil && l.held && record.HolderIdentity != l.Identity() {
		l.depose(fmt.Errorf("%s holds it", cmp.Or(record.HolderIdentity, "nobody")))
	}
	return record, raw, err
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.LeaseLock.Create(ctx, record)
	l.held = l.held || err == nil
	return err
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.LeaseLock.Update(ctx, record)
	l.held = l.held || err == nil
	return err
}

func (l *lock) release(ctx context.Context) {
	if !l.held {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	record, _, err := l.Get(ctx)
	if err == nil && record.HolderIdentity == l.Identity() {
		record.HolderIdentity = ""
		err = l.Update(ctx, *record)
	}
	if err != nil {
		l.log.Warn("the next leader must wait for the Lease to expire: " + err.Error())
	}
}
