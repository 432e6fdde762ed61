package main

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// serveProbes serves until the process ends. A shim is ready if it passes the check, whether or not it leads.
func serveProbes(ctx context.Context, address string, check func(context.Context) error, log *slog.Logger) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("GET /readyz", func(reply http.ResponseWriter, request *http.Request) {
		if ctx.Err() != nil {
			http.Error(reply, "it is shutting down", http.StatusServiceUnavailable)
		} else if err := check(request.Context()); err != nil {
			http.Error(reply, err.Error(), http.StatusServiceUnavailable)
		}
	})
	log.Info("metrics and probes on http://" + listener.Addr().String())
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { log.Error("no more metrics or probes: " + server.Serve(listener).Error()) }()
	return nil
}
