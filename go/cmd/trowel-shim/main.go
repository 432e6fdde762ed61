// Command trowel-shim is `trowel shim gardener` in Go, with most of its flags.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"trowel.test/go/client"
	"trowel.test/go/shim"
)

func main() {
	settings, err := parse(os.Args[1:], os.Getenv)
	if errors.Is(err, pflag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(2)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		// The runtime's limit is about the heap, and leaves out the program's own code.
		debug.SetMemoryLimit(int64(settings.memoryBudget) / 4 * 3)
	}
	log, finishLog := startLogging(settings.logFormat, settings.logLevel)
	err = run(untilSignal(log), settings, log)
	finishLog(err)
	if err != nil {
		os.Exit(1)
	}
}

func run(ctx context.Context, s *settings, log *slog.Logger) error {
	service, err := client.New(s.service, s.connection)
	if err != nil {
		return fmt.Errorf("--service: %w", err)
	}
	defer service.Close()

	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := kubeconfig.ClientConfig()
	if err != nil {
		return fmt.Errorf("no usable Kubernetes configuration: %w", err)
	}
	config.QPS = -1 // The API server's own fairness does that job.
	own, _, err := kubeconfig.Namespace()
	if err != nil {
		return fmt.Errorf("no usable Kubernetes configuration: %w", err)
	}

	options := s.options(cmp.Or(os.Getenv("LEADER_ELECTION_NAMESPACE"), own))
	options.Log, options.Metrics = log, metrics.Registry
	running := shim.New(config, service, options)
	if s.metricsListen != "" {
		if err := serveProbes(ctx, s.metricsListen, running.Check, log); err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
	}
	return running.Run(ctx)
}

// untilSignal ends with SIGTERM or Ctrl-C. A second one ends the process.
func untilSignal(log *slog.Logger) context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, func() {
		log.Info("shutting down")
		stop()
	})
	return ctx
}
