//! A shim's Prometheus metrics.

use std::collections::HashSet;

use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use trowel_api::{Actuator, Operation};

use crate::queue::Key;

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Default)]
pub struct Metrics {
    operations: Family<Labels<3>, Counter>,
    ready: Family<Labels<1>, Gauge>,
    running: Family<Labels<1>, Gauge>,
    retries: Family<Labels<1>, Counter>,
    pub leader: Gauge,
    drift_checks: Family<Labels<2>, Counter>,
    drifted_count: Family<Labels<1>, Gauge>,
    pub policy_missing: Gauge,
    handovers: Family<Labels<2>, Counter>,
    shadow_checks: Family<Labels<2>, Counter>,
    shadow_differences: Family<[(&'static str, String); 2], Counter>,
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
        // These counters start at zero, or an alert on their increase would miss the first retry.
        for cause in ["service", "seed", "conflict"] {
            metrics.retries.get_or_create(&[("cause", cause)]).inc_by(0);
        }
        registry.register("trowel_shim_drift_checks", "Drift checks, by kind and result", metrics.drift_checks.clone());
        registry.register(
            "trowel_shim_drifted",
            "Objects that a reconcile would change",
            metrics.drifted_count.clone(),
        );
        registry.register(
            "trowel_shim_policy_missing",
            "Kinds and types on which the shim does not work, because the admission policy is not in force",
            metrics.policy_missing.clone(),
        );
        registry.register(
            "trowel_shim_handovers",
            "Objects that have changed hands, by kind and new owner",
            metrics.handovers.clone(),
        );
        registry.register(
            "trowel_shim_shadow_checks",
            "Reconciles of the platform's own controller that were compared with a plan, by kind and result",
            metrics.shadow_checks.clone(),
        );
        registry.register(
            "trowel_shim_shadow_differences",
            "What Trowel would have done otherwise, by kind and difference",
            metrics.shadow_differences.clone(),
        );
        metrics
    }

    pub fn count_handover(&self, actuator: Actuator, to: &'static str) {
        self.handovers.get_or_create(&[("kind", actuator.kind()), ("to", to)]).inc();
    }

    pub fn count_shadow_check(&self, actuator: Actuator, result: &'static str) {
        self.shadow_checks.get_or_create(&[("kind", actuator.kind()), ("result", result)]).inc();
    }

    pub fn count_shadow_difference(&self, actuator: Actuator, difference: String) {
        self.shadow_differences
            .get_or_create(&[("kind", actuator.kind().to_owned()), ("difference", difference)])
            .inc();
    }

    pub fn note_drift(&self, actuator: Actuator, key: &Key, result: &'static str, has_drifted: bool) {
        self.drift_checks.get_or_create(&[("kind", actuator.kind()), ("result", result)]).inc();
        if has_drifted {
            self.drifted.lock().insert((actuator, key.clone()));
        }
        self.forget_drift(actuator, |other| other == key && !has_drifted);
    }

    /// Stops counting the objects whose drift `is_over`, and updates the gauge.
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

    pub fn queue_length(&self, actuator: Actuator) -> Gauge {
        self.ready.get_or_create(&[("kind", actuator.kind())]).clone()
    }

    pub fn runs_in_flight(&self, actuator: Actuator) -> Gauge {
        self.running.get_or_create(&[("kind", actuator.kind())]).clone()
    }
}
