package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
)

const (
	resolveEvery   = 5 * time.Second
	resolveTimeout = 3 * time.Second
)

type lookupHost func(ctx context.Context, host string) ([]string, error)

// replicas are the addresses behind the service's names. gRPC's own balancers look a name up again only
// when a connection fails, and so would never find a replica that was added.
type replicas struct {
	names  []endpoint
	lookup lookupHost
	dial   []grpc.DialOption

	mu       sync.Mutex
	known    map[string]*replica // By address.
	resolved time.Time
	failure  error // Of the last look-up.
}

type replica struct {
	name  endpoint
	conn  *grpc.ClientConn
	calls sync.WaitGroup
}

func newReplicas(names []endpoint, lookup lookupHost, dial ...grpc.DialOption) *replicas {
	return &replicas{names: names, lookup: lookup, dial: dial, known: map[string]*replica{}}
}

// try makes the call on the key's own replica, and on the next for as long as one cannot be reached.
func (r *replicas) try(ctx context.Context, key string, call func(*grpc.ClientConn) error) error {
	candidates, err := r.borrow(ctx, key)
	defer func() {
		for _, candidate := range candidates {
			candidate.calls.Done()
		}
	}()
	for _, candidate := range candidates {
		if err = call(candidate.conn); !errors.Is(err, ErrUnreachable) {
			break
		}
	}
	return err
}

// borrow returns all replicas in the key's order, and keeps their connections open.
func (r *replicas) borrow(ctx context.Context, key string) (ranked []*replica, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.resolved) >= resolveEvery {
		r.failure, r.resolved = r.resolve(ctx), time.Now()
	}
	if len(r.known) == 0 {
		return nil, unreachable(cmp.Or(r.failure, net.ErrClosed).Error())
	}
	for _, address := range rank(key, slices.Collect(maps.Keys(r.known))) {
		r.known[address].calls.Add(1)
		ranked = append(ranked, r.known[address])
	}
	return ranked, nil
}

// resolve keeps the replicas of a name that cannot be looked up.
func (r *replicas) resolve(ctx context.Context) (failure error) {
	// The result serves other calls too.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resolveTimeout)
	defer cancel()
	for _, name := range r.names {
		hosts, err := r.lookup(ctx, name.host)
		if err == nil {
			err = r.replace(name, hosts)
		}
		if err != nil {
			failure = err
		}
	}
	return failure
}

func (r *replicas) replace(name endpoint, hosts []string) error {
	var addresses []string
	for _, host := range hosts {
		addresses = append(addresses, net.JoinHostPort(host, name.port))
	}
	for address, old := range r.known {
		if old.name == name && !slices.Contains(addresses, address) {
			r.retire(address)
		}
	}
	for _, address := range addresses {
		if r.known[address] != nil {
			continue
		}
		options := append([]grpc.DialOption{grpc.WithAuthority(name.authority)}, r.dial...)
		conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(address), options...)
		if err != nil {
			return err
		}
		r.known[address] = &replica{name: name, conn: conn}
	}
	return nil
}

// retire lets calls finish: a replica that shuts down leaves DNS before it hands them back.
func (r *replicas) retire(address string) {
	old := r.known[address]
	delete(r.known, address)
	go func() {
		old.calls.Wait()
		_ = old.conn.Close()
	}()
}

func (r *replicas) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names = nil
	for address := range r.known {
		r.retire(address)
	}
}

// rank is rendezvous hashing: a key moves only if its own replica goes, or to one that is new.
// The order is the Rust client's, so that a cluster keeps its replica when one shim takes over from the other.
func rank(key string, addresses []string) []string {
	score := func(address string) []byte {
		sum := sha256.Sum256([]byte(address + " " + key))
		return sum[:]
	}
	return slices.SortedFunc(slices.Values(addresses), func(a, b string) int {
		return slices.Compare(score(a), score(b))
	})
}
