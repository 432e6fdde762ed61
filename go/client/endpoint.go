package client

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// endpoint is one of the service's URLs.
type endpoint struct {
	host, port string
	// authority holds the name that a replica's certificate must bear.
	authority string
}

// parseEndpoint takes a bare host:port for http://, as grpcurl does.
func parseEndpoint(text string, options Options) (endpoint, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	defaultPorts := map[string]string{"http": "80", "https": "443"}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || defaultPorts[parsed.Scheme] == "" {
		return endpoint{}, errors.New("expected a URL such as http://127.0.0.1:50051")
	}
	host, port := parsed.Hostname(), cmp.Or(parsed.Port(), defaultPorts[parsed.Scheme])

	switch secure := parsed.Scheme == "https"; {
	case secure && !options.TLS.isSet():
		return endpoint{}, errors.New("an https:// URL needs a certificate, its key and a CA")
	case !secure && options.TLS.isSet():
		return endpoint{}, errors.New("TLS files are given, but the URL is not https://")
	case !secure && !options.AllowPlaintext && host != "localhost" && !net.ParseIP(host).IsLoopback():
		return endpoint{}, fmt.Errorf(
			"credentials would cross the network to %s unencrypted; use https://, or allow plaintext", host)
	}
	return endpoint{host, port, net.JoinHostPort(cmp.Or(options.TLS.ServerName, host), port)}, nil
}
