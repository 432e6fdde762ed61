//! What a shim counts.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use trowel_api::{Actuator, Operation};

#[derive(Default)]
pub struct Metrics {
    operations: Family<[(&'static str, &'static str); 3], Counter>,
    ready: Family<[(&'static str, &'static str); 1], Gauge>,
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
        metrics
    }

    pub fn count(&self, actuator: Actuator, operation: Operation, result: &'static str) {
        let labels = [("kind", actuator.kind()), ("operation", operation.as_str()), ("result", result)];
        self.operations.get_or_create(&labels).inc();
    }

    pub fn queue_length(&self, actuator: Actuator) -> Gauge {
        self.ready.get_or_create(&[("kind", actuator.kind())]).clone()
    }
}
