package shim

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trowel.test/go/client"
	"trowel.test/go/internal/seed"
)

// metrics have the Rust shim's names, so that one dashboard serves both.
type metrics struct {
	register            promauto.Factory
	operations, retries *prometheus.CounterVec
	inFlight            *prometheus.GaugeVec
	leader              prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer, service *client.Client) *metrics {
	register := promauto.With(registry)
	if !service.CertificateExpiry().IsZero() {
		register.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "trowel_tls_certificate_expiry_timestamp_seconds", Help: "When this process's certificate ends.",
		}, func() float64 { return float64(service.CertificateExpiry().Unix()) })
	}
	return &metrics{
		register: register,
		operations: register.NewCounterVec(prometheus.CounterOpts{
			Name: "trowel_shim_operations_total", Help: "Operations that have ended.",
		}, []string{"kind", "operation", "result"}),
		retries: register.NewCounterVec(prometheus.CounterOpts{
			Name: "trowel_shim_retries_total", Help: "Trouble that was retried quietly.",
		}, []string{"cause"}),
		inFlight: register.NewGaugeVec(prometheus.GaugeOpts{
			Name: "trowel_shim_runs_in_flight", Help: "Objects that are being worked on.",
		}, []string{"kind"}),
		leader: register.NewGauge(prometheus.GaugeOpts{Name: "trowel_shim_leader", Help: "Whether this shim leads."}),
	}
}

func (m *metrics) watchQueue(kind client.Actuator, length func() int) {
	m.register.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "trowel_shim_queue_length", Help: "Objects that wait for a free slot.",
		ConstLabels: prometheus.Labels{"kind": string(kind)},
	}, func() float64 { return float64(length()) })
}

func (m *metrics) countOperation(kind client.Actuator, call client.Operation, result string) {
	m.operations.WithLabelValues(string(kind), string(call), result).Inc()
}

func (m *metrics) countRetry(trouble error) {
	cause := "seed"
	if seed.IsConflict(trouble) {
		cause = "conflict"
	} else if _, isCall := errors.AsType[*client.Error](trouble); isCall {
		cause = "service"
	}
	m.retries.WithLabelValues(cause).Inc()
}
