//! The metrics of a process's memory budget.

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
    registry::Registry,
};
use trowel_api::budget::MemoryBudget;

struct Gauges(MemoryBudget);

pub fn register(budget: &MemoryBudget, metrics: &mut Registry) {
    metrics.register_collector(Box::new(Gauges(budget.clone())));
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let gauges = [
            ("trowel_memory_reserved_bytes", "What calls hold of the memory budget.", self.0.reserved_bytes()),
            ("trowel_memory_waiting", "Calls that wait for room in the memory budget.", self.0.waiting()),
        ];
        for (name, help, value) in gauges {
            ConstGauge::new(value as i64).encode(encoder.encode_descriptor(name, help, None, MetricType::Gauge)?)?;
        }
        Ok(())
    }
}

impl std::fmt::Debug for Gauges {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the memory budget's gauges")
    }
}
