package client

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// trust is a service that accepts only its own self-signed certificate, which serves both sides and as their CA.
type trust struct {
	url              string
	certificate, key []byte
}

func newTrust(t *testing.T) trust {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"trowel"}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	made := trust{
		certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}

	pair, err := tls.X509KeyPair(made.certificate, made.key)
	must(t, err)
	config := &tls.Config{
		Certificates: []tls.Certificate{pair},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    x509.NewCertPool(),
	}
	config.ClientCAs.AddCert(pair.Leaf)
	_, address := serve(t, done, grpc.Creds(credentials.NewTLS(config)))
	made.url = "https://" + address
	return made
}

func (trust trust) writeTo(t *testing.T, files TLS) {
	contents := map[string][]byte{files.Cert: trust.certificate, files.CA: trust.certificate, files.Key: trust.key}
	for path, content := range contents {
		must(t, os.WriteFile(path, content, 0o600))
	}
}

func tlsFiles(t *testing.T, serverName string) TLS {
	dir := t.TempDir()
	return TLS{filepath.Join(dir, "cert"), filepath.Join(dir, "key"), filepath.Join(dir, "ca"), serverName}
}

func TestNewFilesServeTheNextConnectionAndBrokenOnesChangeNothing(t *testing.T) {
	old, next, files := newTrust(t), newTrust(t), tlsFiles(t, "trowel")
	old.writeTo(t, files)
	rotated, interrupted := connect(t, Options{TLS: files}, next.url), connect(t, Options{TLS: files}, old.url)

	must(t, os.WriteFile(files.Cert, next.certificate, 0o600))
	_, err := reconcile(t, interrupted, &ledger{})
	must(t, err)

	next.writeTo(t, files)
	_, err = reconcile(t, rotated, &ledger{})
	must(t, err)
}

func TestAServiceOfAnotherCAOrNameIsNotCalled(t *testing.T) {
	own := newTrust(t)
	for name, url := range map[string]string{"trowel": newTrust(t).url, "other": own.url} {
		files := tlsFiles(t, name)
		own.writeTo(t, files)
		if _, err := reconcile(t, connect(t, Options{TLS: files}, url), &ledger{}); !errors.Is(err, ErrUnreachable) {
			t.Errorf("expecting the name %s, got %v", name, err)
		}
	}
}
