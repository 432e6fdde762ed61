//! The metrics of cloud requests. No label holds text that comes from a user or a cloud.

use std::time::Instant;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::route::Route;

type Service = [(&'static str, &'static str); 1];

pub struct Metrics {
    requests: Family<[(&'static str, String); 3], Counter>,
    durations: Family<Service, Histogram, fn() -> Histogram>,
    in_flight: Gauge,
}

/// Counts a request as under way, until it is dropped.
pub struct InFlight<'a> {
    metrics: &'a Metrics,
    service: &'static str,
    began: Instant,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let durations =
            Family::<_, _, fn() -> _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.025, 2.0, 12)));
        let metrics = Self { requests: Family::default(), durations, in_flight: Gauge::default() };
        let Self { requests, durations, in_flight } = &metrics;
        registry.register("trowel_cloud_requests", "Requests, by service, operation and status", requests.clone());
        registry.register(
            "trowel_cloud_request_duration_seconds",
            "How long a cloud took to answer",
            durations.clone(),
        );
        registry.register("trowel_cloud_requests_in_flight", "Requests that await an answer", in_flight.clone());
        metrics
    }

    pub fn start_request(&self, route: &Route) -> InFlight<'_> {
        self.in_flight.inc();
        InFlight { metrics: self, service: route.service, began: Instant::now() }
    }

    pub fn count(&self, route: &Route, status: &str) {
        let labels = [("service", route.service), ("operation", &route.operation), ("status", status)];
        self.requests.get_or_create(&labels.map(|(label, value)| (label, value.to_owned()))).inc();
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.metrics.in_flight.dec();
        self.metrics.durations.get_or_create(&[("service", self.service)]).observe(self.began.elapsed().as_secs_f64());
    }
}
