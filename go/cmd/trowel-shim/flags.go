package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"trowel.test/go/client"
	"trowel.test/go/shim"
)

type settings struct {
	service                   []string
	connection                client.Options
	kubeconfig, metricsListen string
	logFormat                 string
	logLevel                  slog.Level
	memoryBudget              budgetSize

	types, disabled, classes         []string
	ignoreOperationAnnotation        bool
	infrastructureSlots, workerSlots uint16
	settleSeconds, quietSeconds      uint16
	leaderElection                   bool
	leaseName, leaseNamespace        string
	heartbeatNamespace               string
	heartbeatSeconds                 uint16
}

func (s *settings) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("trowel-shim", pflag.ContinueOnError)
	f.SortFlags = false
	f.StringSliceVar(&s.service, "service", nil, "The service's `URL`s, such as https://trowel:50051")
	f.StringVar(&s.connection.TLS.Cert, "tls-cert", "", "The PEM `FILE` with the shim's certificate")
	f.StringVar(&s.connection.TLS.Key, "tls-key", "", "The PEM `FILE` with its key")
	f.StringVar(&s.connection.TLS.CA, "tls-ca", "", "The PEM `FILE` with the CA that verifies the service")
	f.StringVar(&s.connection.TLS.ServerName, "tls-server-name", "",
		"The `NAME` in the service's certificate (default: the URL's host)")
	f.BoolVar(&s.connection.AllowPlaintext, "allow-plaintext", false, "Allow http:// beyond loopback")
	f.StringVar(&s.kubeconfig, "kubeconfig", "",
		"The seed cluster's `FILE` (default: KUBECONFIG, ~/.kube/config, or the pod's own)")

	f.StringSliceVar(&s.types, "types", nil, "The values of spec.type to handle (default: all that the service offers)")
	f.StringSliceVar(&s.classes, "extension-classes", []string{"shoot"}, "The values of spec.class to handle")
	f.StringSliceVar(&s.disabled, "disable-controllers", nil, "The kinds to leave alone: infrastructure or worker")
	f.BoolVar(&s.ignoreOperationAnnotation, "ignore-operation-annotation", false,
		"Also reconcile at start-up and whenever a spec changes")
	f.Uint16Var(&s.infrastructureSlots, "infrastructure-max-concurrent-reconciles", 50,
		"How many Infrastructures are worked on at once; one that waits does not count")
	f.Uint16Var(&s.workerSlots, "worker-max-concurrent-reconciles", 10, "The same for Workers")
	f.Uint16Var(&s.settleSeconds, "settle-seconds", 30,
		"How long to hold off if the service does not record an unanswered cloud write, and asks for a pause instead")
	f.Uint16Var(&s.quietSeconds, "quiet-seconds", 120,
		"How long an unreachable service is retried before it is reported in the status")
	s.memoryBudget = 512 << 20
	f.Var(&s.memoryBudget, "memory-budget", "The most memory to take; runs beyond it wait their turn")

	f.BoolVar(&s.leaderElection, "leader-election", true, "Work only while holding a Lease")
	f.StringVar(&s.leaseName, "leader-election-id", "trowel-leader-election", "That Lease's `NAME`")
	f.StringVar(&s.leaseNamespace, "leader-election-namespace", "",
		"That Lease's namespace (default: LEADER_ELECTION_NAMESPACE, or the shim's own)")
	f.StringVar(&s.heartbeatNamespace, "heartbeat-namespace", "",
		"The namespace of the heartbeat Lease (default: as for leader election)")
	f.Uint16Var(&s.heartbeatSeconds, "heartbeat-renew-interval-seconds", 30, "How often the heartbeat is renewed")

	f.StringVar(&s.metricsListen, "metrics-listen", "", "Serve /metrics, /healthz and /readyz at this `ADDR`")
	f.TextVar(&s.logLevel, "log-level", slog.LevelInfo, "The `LEVEL`: error, warn, info or debug")
	f.StringVar(&s.logFormat, "log-format", "text", "text or json")
	return f
}

// parse falls back on each flag's variable: TROWEL_TLS_CERT for --tls-cert.
func parse(arguments []string, getenv func(string) string) (*settings, error) {
	s := &settings{}
	flags := s.flags()
	if err := flags.Parse(arguments); err != nil {
		return nil, err
	}
	var faults []error
	if flags.NArg() > 0 {
		faults = append(faults, fmt.Errorf("unexpected argument %q", flags.Arg(0)))
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "TROWEL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := getenv(variable); value != "" && !flag.Changed {
			if err := flag.Value.Set(value); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	return s, cmp.Or(errors.Join(faults...), s.check())
}

func (s *settings) check() error {
	var faults []error
	require := func(holds bool, flag, rule string) {
		if !holds {
			faults = append(faults, fmt.Errorf("--%s: %s", flag, rule))
		}
	}
	oneOf := func(flag string, values []string, allowed ...string) {
		for _, value := range values {
			require(slices.Contains(allowed, value), flag, "expected one of "+strings.Join(allowed, ", "))
		}
	}
	isName := func(text string) bool { return len(validation.IsDNS1123Subdomain(text)) == 0 }
	const aName, positive = "expected a Kubernetes name", "must be at least 1"

	require(len(s.service) > 0, "service", "is required")
	oneOf("extension-classes", s.classes, "shoot", "seed", "garden")
	oneOf("disable-controllers", s.disabled, "infrastructure", "worker")
	oneOf("log-format", []string{s.logFormat}, "text", "json")
	require(len(s.controllers()) > 0, "disable-controllers", "leaves nothing to do")
	require(s.infrastructureSlots > 0, "infrastructure-max-concurrent-reconciles", positive)
	require(s.workerSlots > 0, "worker-max-concurrent-reconciles", positive)
	require(s.heartbeatSeconds > 0, "heartbeat-renew-interval-seconds", positive)
	require(isName(s.leaseName), "leader-election-id", aName)
	require(s.leaseNamespace == "" || isName(s.leaseNamespace), "leader-election-namespace", aName)
	require(s.heartbeatNamespace == "" || isName(s.heartbeatNamespace), "heartbeat-namespace", aName)
	return errors.Join(faults...)
}

func (s *settings) controllers() []shim.ControllerOptions {
	return slices.DeleteFunc([]shim.ControllerOptions{
		{Kind: client.Infrastructure, Types: s.types, Concurrency: int(s.infrastructureSlots)},
		{Kind: client.Worker, Types: s.types, Concurrency: int(s.workerSlots)},
	}, func(options shim.ControllerOptions) bool {
		return slices.Contains(s.disabled, strings.ToLower(string(options.Kind)))
	})
}

func (s *settings) options(ownNamespace string) shim.Options {
	seconds := func(count uint16) time.Duration { return time.Duration(count) * time.Second }
	namespace := cmp.Or(s.leaseNamespace, ownNamespace)
	options := shim.Options{
		Controllers:               s.controllers(),
		Classes:                   s.classes,
		IgnoreOperationAnnotation: s.ignoreOperationAnnotation,
		Patience:                  shim.Patience{Settle: seconds(s.settleSeconds), Quiet: seconds(s.quietSeconds)},
		MemoryBudget:              int64(s.memoryBudget),
		Heartbeat: shim.Heartbeat{
			Namespace: cmp.Or(s.heartbeatNamespace, namespace), Interval: seconds(s.heartbeatSeconds),
		},
	}
	if s.leaderElection {
		options.Election = &shim.Election{Namespace: namespace, Name: s.leaseName}
	}
	return options
}
