// Package client calls the Trowel service for Gardener's Infrastructures and Workers.
//
// It finds the replicas, speaks mutual TLS, and runs the caller's loop from the proto. It knows neither
// Kubernetes' libraries nor Gardener's: objects are plain maps, which the caller reads and writes through [Objects].
package client

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"trowel.test/go/trowelv1"
)

// MaxMessageBytes is the size up to which both sides accept a message.
const MaxMessageBytes = 32 << 20

const (
	connectTimeout   = 5 * time.Second
	keepaliveTime    = 10 * time.Second
	providersTimeout = 10 * time.Second
)

// Options say how the service is reached.
type Options struct {
	// TLS is required by https:// URLs, and refused with others.
	TLS TLS
	// AllowPlaintext lets an http:// URL name another machine, though credentials then cross the network in the clear.
	AllowPlaintext bool
}

// Client is a connection to all replicas of the service. It is safe for concurrent use.
type Client struct {
	replicas *replicas
	identity *identity
}

// New takes one or more URLs, such as https://trowel:50051. Each address of each name is a replica.
// It connects on first use, and again whenever a connection is lost.
func New(urls []string, options Options) (*Client, error) {
	if len(urls) == 0 {
		return nil, errors.New("no URL of the service is given")
	}
	var names []endpoint
	for _, url := range urls {
		name, err := parseEndpoint(url, options)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}

	c, transport := &Client{}, insecure.NewCredentials()
	if options.TLS.isSet() {
		var err error
		if c.identity, err = loadIdentity(options.TLS); err != nil {
			return nil, err
		}
		transport = c.identity
	}
	c.replicas = newReplicas(names, net.DefaultResolver.LookupHost,
		grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(),
		grpc.WithStatsHandler(deliveryTracker{}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveTime, Timeout: keepaliveTime}),
		// By default gRPC would avoid a replica for up to two minutes after it is back.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: time.Second / 4, Multiplier: 2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: connectTimeout,
		}),
	)
	return c, nil
}

// Close ends each connection as soon as its calls have ended.
func (c *Client) Close() {
	c.replicas.close()
}

// CertificateExpiry is when the caller's current certificate ends. It is zero without TLS.
func (c *Client) CertificateExpiry() time.Time {
	if c.identity == nil {
		return time.Time{}
	}
	return c.identity.current().Certificates[0].Leaf.NotAfter
}

// Providers lists the provider types that the service offers.
func (c *Client) Providers(ctx context.Context) (offered *trowelv1.ListProvidersResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, providersTimeout)
	defer cancel()
	err = c.replicas.try(ctx, "", func(conn *grpc.ClientConn) (err error) {
		offered, err = trowelv1.NewProvidersClient(conn).List(ctx, &trowelv1.ListProvidersRequest{})
		return refused(err)
	})
	return offered, err
}
