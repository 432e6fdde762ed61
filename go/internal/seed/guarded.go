package seed

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"trowel.test/go/policy"
	"trowel.test/go/trowelv1"
)

// atOnce is how many of one object's independent requests are in flight together.
const atOnce = 16

// Guarded is the seed as the service gets to see it: through the policy. It implements client.Objects.
type Guarded struct {
	Seed   Seed
	Policy *policy.Policy
	// Object is that of the call, and is kept up to date.
	Object *Object
}

// write is a change that has passed.
type write struct {
	policy.Write
	change *trowelv1.Change
	place  Place
}

func (g Guarded) Subject() map[string]any { return g.Object.Object }

func (g Guarded) Fetch(ctx context.Context, queries []*trowelv1.Query) ([][]map[string]any, error) {
	for _, query := range queries {
		if err := g.Policy.Read(query); err != nil {
			return nil, err
		}
	}
	found := make([][]map[string]any, len(queries))
	err := together(ctx, len(queries), func(ctx context.Context, i int) (err error) {
		found[i], err = g.Seed.query(ctx, queries[i])
		return err
	})
	return found, err
}

func (g Guarded) Apply(ctx context.Context, changes []*trowelv1.Change) error {
	// One denied change discredits the list, so all are judged before the first is made.
	var batches [][]write
	for _, change := range changes {
		w, err := g.judge(ctx, change)
		if err != nil {
			return err
		}
		switch last := len(batches) - 1; {
		case w == nil:
		case last >= 0 && change.GetConcurrent() && !g.isSubject(w.place) && !g.isSubject(batches[last][0].place):
			batches[last] = append(batches[last], *w)
		default:
			batches = append(batches, []write{*w})
		}
	}

	for b, batch := range batches {
		var patched *Object
		err := together(ctx, len(batch), func(ctx context.Context, i int) error {
			object, err := g.make(ctx, batch[i])
			if len(batch) == 1 {
				patched = object
			}
			return err
		})
		if err != nil {
			return err
		}
		if patched != nil && b+1 < len(batches) {
			batches[b+1][0].follow(batch[0], patched.GetResourceVersion())
		}
	}
	return nil
}

// judge returns nil if there is nothing left to do.
func (g Guarded) judge(ctx context.Context, change *trowelv1.Change) (*write, error) {
	judged, err := g.Policy.Target(change)
	if err != nil {
		return nil, err
	}
	target := change.GetTarget()
	place := Place{target.GetApiVersion(), target.GetKind(), target.GetNamespace(), target.GetName()}
	if judged == nil && g.isSubject(place) {
		judged = g.Object.Object
	}
	if judged == nil {
		live, err := g.Seed.read(ctx, place, true)
		switch {
		case err != nil:
			return nil, err
		case live == nil && change.GetDelete() != nil:
			return nil, nil
		case live == nil:
			return nil, &Error{"change " + place.Kind + " " + place.Name, errors.New("it is gone")}
		}
		judged = live.Object
	}
	allowed, err := g.Policy.Write(change, judged)
	return &write{allowed, change, place}, err
}

// make returns what a patch of another object than the subject has left.
func (g Guarded) make(ctx context.Context, w write) (*Object, error) {
	switch {
	case w.Create != nil:
		return nil, g.Seed.Create(ctx, w.Create)
	case w.Delete != nil:
		return nil, g.Seed.delete(ctx, w.place, w.Delete)
	case g.isSubject(w.place):
		return nil, g.Seed.Amend(ctx, g.Object, w.Subresource, w.Patch)
	}
	return g.Seed.patch(ctx, w.place, w.Subresource, w.Patch)
}

func (g Guarded) isSubject(place Place) bool { return place == PlaceOf(g.Object) }

// follow: a delete under the same condition as the patch before it is meant for what that patch has left.
func (w write) follow(patch write, versionLeft string) {
	condition := w.change.GetResourceVersion()
	if w.Delete != nil && w.place == patch.place && condition != "" && condition == patch.change.GetResourceVersion() {
		w.Delete.Preconditions.ResourceVersion = &versionLeft
	}
}

// together stops at the first error.
func together(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, i)
		})
	}
	return group.Wait()
}
