//! What a shim counts.

use std::collections::HashSet;

use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use trowel_api::{Actuator, Operation};

use crate::{drift::Finding, queue::Key};

#[derive(Default)]
pub struct Metrics {
    operations: Family<[(&'static str, &'static str); 3], Counter>,
    ready: Family<[(&'static str, &'static str); 1], Gauge>,
    running: Family<[(&'static str, &'static str); 1], Gauge>,
    retries: Family<[(&'static str, &'static str); 1], Counter>,
    pub leader: Gauge,
    drift_checks: Family<[(&'static str, &'static str); 2], Counter>,
    drifted_count: Family<[(&'static str, &'static str); 1], Gauge>,
    drifted: Mutex<HashSet<(Actuator, Key)>>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "trowel_shim_operations",
            "Operations that have ended, by kind, operation and result",
            metrics.operations.clone(),
        );
        registry.register("trowel_shim_queue_length", "Objects that wait for a free slot", metrics.ready.clone());
        registry.register("trowel_shim_runs_in_flight", "Objects that are being worked on", metrics.running.clone());
        registry.register("trowel_shim_retries", "Trouble that was retried quietly, by cause", metrics.retries.clone());
        registry.register("trowel_shim_leader", "Whether this shim does the work", metrics.leader.clone());
        // From zero, or an alert on their increase would miss the first.
        for cause in ["service", "seed", "conflict"] {
            metrics.retries.get_or_create(&[("cause", cause)]).inc_by(0);
        }
        registry.register("trowel_shim_drift_checks", "Drift checks, by kind and result", metrics.drift_checks.clone());
        registry.register(
            "trowel_shim_drifted",
            "Objects that a reconcile would change",
            metrics.drifted_count.clone(),
        );
        metrics
    }

    pub fn note_drift(&self, actuator: Actuator, key: &Key, finding: &Finding) {
        self.drift_checks.get_or_create(&[("kind", actuator.kind()), ("result", finding.reason)]).inc();
        let has_drifted = finding.status == "True";
        self.drifted.lock().extend(has_drifted.then(|| (actuator, key.clone())));
        self.forget_drift(actuator, |other| other == key && !has_drifted);
    }

    pub fn forget_drift(&self, actuator: Actuator, is_over: impl Fn(&Key) -> bool) {
        let mut drifted = self.drifted.lock();
        drifted.retain(|(kind, key)| *kind != actuator || !is_over(key));
        let count = drifted.iter().filter(|(kind, _)| *kind == actuator).count();
        self.drifted_count.get_or_create(&[("kind", actuator.kind())]).set(count as i64);
    }

    pub fn count(&self, actuator: Actuator, operation: Operation, result: &'static str) {
        let labels = [("kind", actuator.kind()), ("operation", operation.as_str()), ("result", result)];
        self.operations.get_or_create(&labels).inc();
    }

    pub fn count_retry(&self, cause: &'static str) {
        self.retries.get_or_create(&[("cause", cause)]).inc();
    }

    /// Of those that are ready, and of those that are running.
    pub fn runs(&self, actuator: Actuator) -> [Gauge; 2] {
        [&self.ready, &self.running].map(|gauges| gauges.get_or_create(&[("kind", actuator.kind())]).clone())
    }
}
