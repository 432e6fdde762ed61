// Package budget is the shim's memory budget. Each run has a share of it, and waits its turn if there is no room.
//
// A run learns its size step by step, so it asks for more while it holds some. Runs that all did so could wait for
// one another for ever. Therefore room for one run of the largest size is set aside, and is always that of whichever
// run holds the most. That run never waits. All others share the common part.
package budget

import (
	"context"
	"slices"
	"sync"
)

// Budget is safe for concurrent use.
type Budget struct {
	// perRun is the most that one run is counted as, and common is what all but the largest may hold together.
	perRun, common int64

	mu   sync.Mutex
	held map[*Share]int64
	// queue has the runs that wait to become large, in the order in which they came.
	queue []*Share
	// freed is closed and replaced whenever those who wait should look again.
	freed chan struct{}
}

// Share is what one run holds. A nil one is granted everything.
type Share struct {
	budget *Budget
	// kept is by what the memory is for. The budget's lock guards it.
	kept map[string]int64
}

type shareKey struct{}

// New takes the most resident memory that the process may take. Half of that is for the largest run and a
// quarter for all others. The rest is for the program itself, its caches and its garbage.
func New(bytes int64) *Budget {
	return &Budget{perRun: bytes / 2, common: bytes / 4, held: map[*Share]int64{}, freed: make(chan struct{})}
}

// Begin gives a run its share, which end gives back. A nil budget gives none.
func (b *Budget) Begin(ctx context.Context) (run context.Context, end func()) {
	if b == nil {
		return ctx, func() {}
	}
	share := &Share{b, map[string]int64{}}
	return context.WithValue(ctx, shareKey{}, share), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.held, share)
		b.wake()
	}
}

// ShareOf returns the share of the run that the context belongs to, or nil.
func ShareOf(ctx context.Context) *Share {
	share, _ := ctx.Value(shareKey{}).(*Share)
	return share
}

// TryKeep holds at least this much for the purpose until the run ends. It returns false if there is no room now.
func (s *Share) TryKeep(purpose string, bytes int64) bool {
	if s == nil {
		return true
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return s.tryKeep(purpose, bytes)
}

// Keep is like TryKeep, but waits until there is room.
func (s *Share) Keep(ctx context.Context, purpose string, bytes int64) error {
	if s == nil {
		return nil
	}
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isLarge(b.held[s] + bytes) {
		b.queue = append(b.queue, s)
		defer func() {
			place := slices.Index(b.queue, s)
			b.queue = slices.Delete(b.queue, place, place+1)
			b.wake()
		}()
	}
	for !s.tryKeep(purpose, bytes) {
		freed := b.freed
		b.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
		b.mu.Lock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (s *Share) tryKeep(purpose string, bytes int64) bool {
	b := s.budget
	more := bytes - s.kept[purpose]
	if more <= 0 {
		return true
	}
	to := min(b.held[s]+more, b.perRun)
	if !b.mayGrow(s, to) {
		return false
	}
	s.kept[purpose] = bytes
	b.held[s] = to
	return true
}

func (b *Budget) mayGrow(share *Share, to int64) bool {
	var total, largest int64
	for _, bytes := range b.held {
		total += bytes
		largest = max(largest, bytes)
	}
	held := b.held[share]
	if held > 0 && held == largest {
		return true
	}
	// Large runs go strictly in turn, or the larger of them might never find room. Others may overtake.
	if b.isLarge(to) && !b.isLarge(held) && len(b.queue) > 0 && b.queue[0] != share {
		return false
	}
	// The more a run takes of the common part, the more it must leave for smaller ones.
	toLeave := min(4*min(to, largest), b.common/2)
	if held == 0 {
		// Runs that have begun must find room to end, or under load they would go one at a time.
		toLeave = max(toLeave, b.common/4)
	} else if to <= b.common/64 {
		toLeave = 0
	}
	inCommon := total - held + to - max(to, largest)
	return inCommon+toLeave <= b.common
}

func (b *Budget) isLarge(bytes int64) bool { return bytes > b.common/8 }

func (b *Budget) wake() {
	close(b.freed)
	b.freed = make(chan struct{})
}
