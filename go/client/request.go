package client

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"trowel.test/go/trowelv1"
)

type events = grpc.ServerStreamingClient[trowelv1.Event]

// request is ready to be sent to any replica.
type request func(context.Context, *grpc.ClientConn) (events, error)

// stub is what the actuators' generated clients have in common.
type stub[R proto.Message] interface {
	Reconcile(context.Context, R, ...grpc.CallOption) (events, error)
	Delete(context.Context, R, ...grpc.CallOption) (events, error)
	Migrate(context.Context, R, ...grpc.CallOption) (events, error)
	Restore(context.Context, R, ...grpc.CallOption) (events, error)
}

func (s Step) request(object map[string]any, queries []*trowelv1.Query, found [][]map[string]any) (request, error) {
	subject, err := structpb.NewStruct(object)
	if err != nil {
		return nil, fmt.Errorf("the %s: %w", s.Actuator, err)
	}
	var cluster *structpb.Struct
	if s.Cluster != nil {
		if cluster, err = structpb.NewStruct(s.Cluster); err != nil {
			return nil, fmt.Errorf("the Cluster: %w", err)
		}
	}
	observed, err := observe(queries, found)
	if err != nil {
		return nil, err
	}

	switch s.Actuator {
	case Infrastructure:
		return bind(trowelv1.NewInfrastructureActuatorClient, s.Operation, &trowelv1.InfrastructureRequest{
			Infrastructure: subject, Cluster: cluster, Observed: observed, Now: timestamppb.Now(),
			Force: s.Force, Periodic: s.Periodic, Continuation: s.Continuation, RunId: s.runID,
		})
	case Worker:
		return bind(trowelv1.NewWorkerActuatorClient, s.Operation, &trowelv1.WorkerRequest{
			Worker: subject, Cluster: cluster, Observed: observed, Now: timestamppb.Now(),
			Force: s.Force, Periodic: s.Periodic, Continuation: s.Continuation, StatusOnly: s.StatusOnly,
			RunId: s.runID,
		})
	}
	return nil, fmt.Errorf("there is no actuator %q", s.Actuator)
}

func bind[R proto.Message, S stub[R]](
	newStub func(grpc.ClientConnInterface) S, operation Operation, message R,
) (request, error) {
	method, known := map[Operation]func(S, context.Context, R, ...grpc.CallOption) (events, error){
		Reconcile: S.Reconcile, Delete: S.Delete, Migrate: S.Migrate, Restore: S.Restore,
	}[operation]
	if !known {
		return nil, fmt.Errorf("there is no operation %q", operation)
	}
	// Checked beforehand, because a failure while sending would look like a broken connection.
	if size := proto.Size(message); size > MaxMessageBytes {
		return nil, fmt.Errorf("the request is %d bytes, and the limit is %d", size, MaxMessageBytes)
	}
	return func(ctx context.Context, conn *grpc.ClientConn) (events, error) {
		return method(newStub(conn), ctx, message)
	}, nil
}
