//! The Prometheus metrics about calls.

use std::time::Duration;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    pub in_flight: Gauge,
    ended: Family<Labels<3>, Counter>,
    refused: Family<Labels<1>, Counter>,
    durations: Family<Labels<2>, Histogram, fn() -> Histogram>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let durations =
            Family::<_, _, fn() -> _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.025, 2.0, 15)));
        let metrics =
            Self { in_flight: Gauge::default(), ended: Family::default(), refused: Family::default(), durations };
        let Self { in_flight, ended, refused, durations } = &metrics;
        registry.register("trowel_calls_in_flight", "Calls that are running", in_flight.clone());
        registry.register("trowel_calls", "Calls that have ended, by kind, operation and result", ended.clone());
        registry.register("trowel_calls_refused", "Calls that were not started, by reason", refused.clone());
        registry.register("trowel_call_duration_seconds", "How long a call took", durations.clone());
        // Each counter is exported from zero on, or an alert on its increase would miss the first refusal.
        for reason in ["full", "periodic", "busy", "draining"] {
            refused.get_or_create(&[("reason", reason)]).inc_by(0);
        }
        metrics
    }

    pub fn refused(&self, reason: &'static str) {
        self.refused.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn ended(&self, kind: &'static str, operation: &'static str, result: &'static str, took: Duration) {
        self.ended.get_or_create(&[("kind", kind), ("operation", operation), ("result", result)]).inc();
        self.durations.get_or_create(&[("kind", kind), ("operation", operation)]).observe(took.as_secs_f64());
    }
}
