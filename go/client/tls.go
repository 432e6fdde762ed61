package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
)

// TLS names the PEM files for mutual TLS. They are read again for each new connection, so they may be
// replaced at any time. While they are unusable, the last good ones serve.
type TLS struct {
	// Cert and Key are the caller's own.
	Cert, Key string
	// CA verifies the service.
	CA string
	// ServerName is the name that the service's certificate must bear. Empty: the URL's host.
	ServerName string
}

func (t TLS) isSet() bool { return t != TLS{} }

func (t TLS) load() (*tls.Config, error) {
	if t.Cert == "" || t.Key == "" || t.CA == "" {
		return nil, errors.New("TLS needs all of a certificate, its key and a CA")
	}
	own, err := tls.LoadX509KeyPair(t.Cert, t.Key)
	if err != nil {
		return nil, fmt.Errorf("the certificate %s and the key %s: %w", t.Cert, t.Key, err)
	}
	authorities, err := os.ReadFile(t.CA)
	if err != nil {
		return nil, fmt.Errorf("the CA: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("the CA %s holds no certificate in PEM", t.CA)
	}
	return &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: roots, MinVersion: tls.VersionTLS13}, nil
}

// identity is gRPC's TLS with a new configuration for each handshake, since a tls.Config cannot change its CA.
type identity struct {
	credentials.TransportCredentials
	files    TLS
	lastGood atomic.Pointer[tls.Config]
}

func loadIdentity(files TLS) (*identity, error) {
	config, err := files.load()
	if err != nil {
		return nil, err
	}
	i := &identity{TransportCredentials: credentials.NewTLS(config), files: files}
	i.lastGood.Store(config)
	return i, nil
}

func (i *identity) current() *tls.Config {
	if config, err := i.files.load(); err == nil {
		i.lastGood.Store(config)
	}
	return i.lastGood.Load()
}

func (i *identity) ClientHandshake(
	ctx context.Context, authority string, conn net.Conn,
) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(i.current()).ClientHandshake(ctx, authority, conn)
}

func (i *identity) Clone() credentials.TransportCredentials { return i }
