package client

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc/stats"
)

// delivery tells whether the service may have started a call. Its status cannot: gRPC says UNAVAILABLE alike
// for a connection that was never made, for a replica's refusal, and for a connection lost in mid-call.
type delivery struct {
	sent, started, ended atomic.Bool
}

type deliveryKey struct{}

func trackDelivery(ctx context.Context) (context.Context, *delivery) {
	d := &delivery{}
	return context.WithValue(ctx, deliveryKey{}, d), d
}

// mayHaveStarted is false if the request never left, or was answered by a status with no headers before it.
func (d *delivery) mayHaveStarted() bool {
	return d.started.Load() || (d.sent.Load() && !d.ended.Load())
}

type deliveryTracker struct{}

func (deliveryTracker) HandleRPC(ctx context.Context, event stats.RPCStats) {
	d, tracked := ctx.Value(deliveryKey{}).(*delivery)
	if !tracked {
		return
	}
	switch event.(type) {
	case *stats.Begin: // gRPC begins anew by itself only if the server says that it ignored the request.
		d.sent.Store(false)
	case *stats.OutHeader:
		d.sent.Store(true)
	case *stats.InHeader:
		d.started.Store(true)
	case *stats.InTrailer:
		d.ended.Store(true)
	}
}

func (deliveryTracker) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (deliveryTracker) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (deliveryTracker) HandleConn(context.Context, stats.ConnStats)                       {}
