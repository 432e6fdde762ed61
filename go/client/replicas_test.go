package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"

	"trowel.test/go/trowelv1"
)

func TestClustersSpreadEvenlyAndOnlyThoseOfALostReplicaMove(t *testing.T) {
	all, load := []string{"a:1", "b:1", "c:1"}, map[string]int{}
	for i := range 900 {
		key := fmt.Sprint("shoot--", i)
		order := rank(key, all)
		load[order[0]]++
		others := slices.DeleteFunc(order, func(address string) bool { return address == all[2] })
		equal(t, "order without the third", others, rank(key, all[:2]))
	}
	for _, address := range all {
		if load[address] < 250 {
			t.Errorf("the load is %v", load)
		}
	}
}

func TestACallGoesToItsOwnReplicaAndToTheNextOnceThatIsDown(t *testing.T) {
	servers, called := map[string]*grpc.Server{}, make(chan string, 1)
	var addresses []string
	for range 3 {
		server, address := serve(t, func(request *trowelv1.InfrastructureRequest, events reply) error {
			caller, _ := peer.FromContext(events.Context())
			called <- caller.LocalAddr.String()
			return done(request, events)
		})
		servers[address], addresses = server, append(addresses, address)
	}
	c := connect(t, Options{}, addresses...)
	for _, address := range rank("shoot", addresses) {
		_, err := reconcile(t, c, &ledger{})
		must(t, err)
		equal(t, "replica", address, <-called)
		servers[address].GracefulStop()
	}
	if _, err := reconcile(t, c, &ledger{}); !errors.Is(err, ErrUnreachable) {
		t.Errorf("with no replica left, got %v", err)
	}
}

func TestReplicasFollowTheNameAndOutlastAFailedLookUp(t *testing.T) {
	var hosts []string
	r := newReplicas([]endpoint{{"trowel", "1", "trowel:1"}}, func(context.Context, string) ([]string, error) {
		if hosts == nil {
			return nil, errors.New("no such host")
		}
		return hosts, nil
	}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	defer r.close()
	// It visits each replica, and connects to none.
	countAfter := func(answer ...string) (count int, err error) {
		hosts, r.resolved = answer, time.Time{}
		err = r.try(t.Context(), "shoot", func(*grpc.ClientConn) error { count++; return ErrUnreachable })
		return count, err
	}

	_, err := countAfter()
	equal(t, "error", "cannot reach the service: no such host", err.Error())
	for want, answer := range [][]string{{"127.0.0.1"}, {"127.0.0.2", "::1"}} {
		for _, answer := range [][]string{answer, nil} {
			count, _ := countAfter(answer...)
			equal(t, fmt.Sprint("replicas after ", answer), want+1, count)
		}
	}
}

func TestPlaintextNeedsLoopbackOrConsent(t *testing.T) {
	files := Options{TLS: TLS{Cert: "c", Key: "k", CA: "a"}}
	for _, test := range []struct {
		url     string
		options Options
		want    string
	}{
		{"127.0.0.1:50051", Options{}, "127.0.0.1:50051"},
		{"http://[::1]:1/", Options{}, "[::1]:1"},
		{"localhost:1", Options{}, "localhost:1"},
		{"http://trowel.example:1", Options{}, ""},
		{"http://trowel.example:1", Options{AllowPlaintext: true}, "trowel.example:1"},
		{"https://trowel.example", Options{AllowPlaintext: true}, ""},
		{"https://trowel.example", files, "trowel.example:443"},
		{"http://127.0.0.1:1", files, ""},
		{"unix:///run/trowel", Options{AllowPlaintext: true}, ""},
	} {
		parsed, _ := parseEndpoint(test.url, test.options)
		equal(t, test.url, test.want, parsed.authority)
	}
}
