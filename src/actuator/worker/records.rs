//! The records of what is done to a pool's machines.

use itertools::Itertools;
use trowel_api::v1::{Change, ChangeRecord};

use super::{context::WorkerContext, objects::LiveDeployment, wanted::Wanted};

/// The record of a pool whose deployments get new classes. `None` if none does.
pub fn of_new_classes(cx: &WorkerContext<'_>, zones: &[Wanted<'_>]) -> Option<ChangeRecord> {
    let changing = zones.iter().filter(|zone| gets_new_class(cx, zone)).collect_vec();
    let first = changing.first()?;
    let pool = cx.described(first.pool_name())?;
    let action = if first.is_in_place() { "update" } else { "roll" };
    let deployments = changing.iter().map(|zone| zone.name()).join(" ");
    Some(ChangeRecord {
        machines: pool.affected,
        ..ChangeRecord::new(action, "pool", &pool.name, &deployments, &pool.causes)
    })
}

pub fn gets_new_class(cx: &WorkerContext<'_>, zone: &Wanted<'_>) -> bool {
    cx.objects.deployments.named(zone.name()).is_some_and(|live| live.class() != zone.class_name)
}

/// The deletions of deployments whose pool or zone has been taken out of the spec.
pub fn deletions(
    cx: &WorkerContext<'_>,
    unwanted: &[&LiveDeployment<'_>],
    wanted: &[Wanted<'_>],
    reason: &str,
) -> Vec<Change> {
    let remaining = unwanted.iter().filter(|live| !live.metadata.is_deleting());
    let mut changes = Vec::new();
    for (pool, deployments) in
        remaining.into_group_map_by(|live| live.pool()).into_iter().sorted_by_key(|(pool, _)| *pool)
    {
        let pool_stays = wanted.iter().any(|zone| zone.pool_name() == pool);
        let kind = if pool_stays { "zones of pool" } else { "pool" };
        let names = deployments.iter().map(|live| live.name()).join(" ");
        let machines = deployments.iter().fold(0, |sum: u32, live| sum.saturating_add(live.spec.replicas));
        let record = ChangeRecord { machines, ..ChangeRecord::new("delete", kind, pool, &names, &[]) };
        changes.extend(deployments.iter().map(|live| cx.recorded(Change::delete(live.raw, reason), record.clone())));
    }
    changes
}
