package client

import (
	"context"
	"net"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/testing/protocmp"

	"trowel.test/go/trowelv1"
)

type reply = grpc.ServerStreamingServer[trowelv1.Event]

// script is a service that answers as a test says. The real one is met by the shim's scenarios.
type script struct {
	trowelv1.UnimplementedInfrastructureActuatorServer
	answer func(*trowelv1.InfrastructureRequest, reply) error
}

func (s script) Reconcile(request *trowelv1.InfrastructureRequest, events reply) error {
	return s.answer(request, events)
}

func serve(
	t *testing.T, answer func(*trowelv1.InfrastructureRequest, reply) error, options ...grpc.ServerOption,
) (server *grpc.Server, address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server = grpc.NewServer(options...)
	trowelv1.RegisterInfrastructureActuatorServer(server, script{answer: answer})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return server, listener.Addr().String()
}

func end(events reply, outcome *trowelv1.Outcome) error {
	return events.Send(&trowelv1.Event{Kind: &trowelv1.Event_Outcome{Outcome: outcome}})
}

func done(_ *trowelv1.InfrastructureRequest, events reply) error {
	return end(events, &trowelv1.Outcome{Result: &trowelv1.Outcome_Done{}})
}

// ledger is a cluster in which each query finds nothing.
type ledger struct {
	entries []string
	refusal error
}

func (*ledger) Subject() map[string]any {
	return map[string]any{"metadata": map[string]any{"namespace": "shoot"}}
}

func (l *ledger) Fetch(_ context.Context, queries []*trowelv1.Query) ([][]map[string]any, error) {
	for _, query := range queries {
		l.entries = append(l.entries, "fetch "+query.GetName())
	}
	return make([][]map[string]any, len(queries)), nil
}

func (l *ledger) Apply(_ context.Context, changes []*trowelv1.Change) error {
	for _, change := range changes {
		l.entries = append(l.entries, "apply "+change.GetReason())
	}
	if len(changes) == 0 {
		return nil
	}
	return l.refusal
}

func connect(t *testing.T, options Options, urls ...string) *Client {
	c, err := New(urls, options)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func reconcile(t *testing.T, c *Client, objects Objects) (*trowelv1.Outcome, error) {
	return c.Run(t.Context(), Step{Actuator: Infrastructure, Operation: Reconcile}, objects)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
