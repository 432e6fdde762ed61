//! What the cloud must have room for, beside what runs today.

use trowel_gardener::{Quantity, worker::Allowance};

use super::{context::WorkerContext, deployment::Replicas, wanted::Wanted};

#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub machines: u64,
    pub cores: u64,
    pub memory_mib: u64,
}

impl Demand {
    /// `None` if no machine will be made. A roll needs room for its surge.
    pub(super) fn of(cx: &WorkerContext<'_>, wanted: &[Wanted<'_>]) -> Option<Self> {
        let replicas = Replicas::new(cx, wanted);
        let mut demand = Self::default();
        let mut makes_machines = false;
        for zone in wanted {
            let live = cx.objects.deployments.named(zone.name());
            let before = live.map_or(0, |live| live.spec.replicas);
            let after = replicas.of(zone);
            let mut machines = u64::from(after.saturating_sub(before));
            let rolls = after > 0 && !zone.is_in_place() && live.is_some_and(|live| live.class() != zone.class_name);
            makes_machines |= rolls || machines > 0;
            if rolls {
                machines += surge(zone, after).min(after.into());
            }
            demand.machines += machines;
            demand.cores = demand.cores.saturating_add(machines.saturating_mul(capacity(zone, "cpu")));
            demand.memory_mib =
                demand.memory_mib.saturating_add(machines.saturating_mul(capacity(zone, "memory") >> 20));
        }
        makes_machines.then_some(demand)
    }
}

fn surge(zone: &Wanted<'_>, replicas: u32) -> u64 {
    let pool = zone.blueprint.pool;
    match zone.blueprint.zone.allowance(pool.max_surge, pool.maximum) {
        Allowance::Count(count) => count.into(),
        Allowance::Percent(percent) => (u64::from(replicas) * u64::from(percent)).div_ceil(100),
    }
}

/// What one machine has of this resource. Zero if the pool does not say.
fn capacity(zone: &Wanted<'_>, resource: &str) -> u64 {
    let template = zone.blueprint.pool.node_template.as_ref();
    template.and_then(|template| template.capacity.get(resource)).map_or(0, Quantity::units)
}
