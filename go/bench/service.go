package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/structpb"

	"trowel.test/go/trowelv1"
)

const (
	callers   = 32
	callsEach = 40
)

// serviceAlone makes no-change calls over gRPC, each with its whole Cluster. Then a shim spreads a pass over three replicas.
func (l *lab) serviceAlone() {
	shoots := l.fleet.first(l.clusters)
	service, address := l.startService()
	conn := must(grpc.NewClient(address, grpc.WithNoProxy(), grpc.WithTransportCredentials(l.identity())))
	actuator := trowelv1.NewInfrastructureActuatorClient(conn)
	var requests []*trowelv1.InfrastructureRequest
	for i := range min(callers, len(shoots)) {
		requests = append(requests, l.request(shoots[i*len(shoots)/min(callers, len(shoots))]))
		reconcile(actuator, requests[i])
	}
	for range l.runs {
		var calling sync.WaitGroup
		times, cpu := make([]float64, len(requests)*callsEach), group{service}.cpu()
		for i, request := range requests {
			calling.Go(func() {
				for call := range callsEach {
					times[i*callsEach+call] = reconcile(actuator, request).Seconds() * 1000
				}
			})
		}
		calling.Wait()
		slices.Sort(times)
		l.report.add(trowel, row{"The service alone: no-change calls", "a second per core", false}, float64(len(times))/(group{service}.cpu()-cpu))
		l.report.add(trowel, row{fmt.Sprintf("… p99 with %d callers", len(requests)), "ms", false}, times[len(times)*99/100])
	}
	check(conn.Close())
	service.stop()

	// Each run's replicas have other ports, and so other shares.
	for range l.longRuns + 1 {
		running := l.startTrowel(3, "gardener")
		running.settle()
		l.pass(running, shoots)
		for _, replica := range running[1:] {
			share := replica.metric(`^trowel_calls_total\{.*result="done"`) / float64(len(shoots))
			l.report.add(trowel, row{"… each of three replicas' share of the calls", "%", false}, 100*share)
		}
		running.stop()
	}
}

func (l *lab) request(s *shoot) *trowelv1.InfrastructureRequest {
	read := func(path string) *structpb.Struct {
		var object fields
		check(json.Unmarshal(l.seed.send(l.seed.Get(), path), &object))
		delete(object["metadata"].(fields), "managedFields")
		return must(structpb.NewStruct(object))
	}
	secret := &trowelv1.Secret{
		Metadata:   must(structpb.NewStruct(fields{"name": "cloudprovider"})),
		StringData: map[string]string{"domainName": "Default", "tenantName": s.Project, "username": s.Project, "password": s.Project},
	}
	return &trowelv1.InfrastructureRequest{
		Infrastructure: read(s.infrastructure()), Cluster: read(extensions + "/clusters/" + s.Name),
		Observed: &trowelv1.Observed{Secrets: []*trowelv1.Secret{secret}, Complete: true},
	}
}

func reconcile(actuator trowelv1.InfrastructureActuatorClient, request *trowelv1.InfrastructureRequest) time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	began := time.Now()
	for events := must(actuator.Reconcile(ctx, request)); ; {
		if outcome := must(events.Recv()).GetOutcome(); outcome.GetDone() != nil {
			return time.Since(began)
		} else if outcome != nil {
			check(fmt.Errorf("the call is not done: %v", outcome))
		}
	}
}

func (l *lab) identity() credentials.TransportCredentials {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(l.path("ca.crt"))))
	own := must(tls.LoadX509KeyPair(l.path("tls.crt"), l.path("tls.key")))
	return credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{own}, RootCAs: roots})
}
