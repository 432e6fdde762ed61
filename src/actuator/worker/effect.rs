//! What a call does to each pool's machines, as a plan shows it.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};
use trowel_api::{
    text::printable,
    v1::{Pool, pool::Effect},
};
use trowel_gardener::machine::MachineDeployment;

use super::{
    causes::{self, difference},
    context::WorkerContext,
    deployment::Replicas,
    hold::Hold,
    hold_report, outside,
    wanted::{Wanted, by_pool},
};
use crate::outcome::MAX_FIELD;

/// `hold` is `None` in a deletion, which no hold stops.
pub fn of_pools(cx: &WorkerContext<'_>, wanted: &[Wanted<'_>], hold: Option<Hold<'_>>) -> Vec<Pool> {
    let mut pools = BTreeMap::<&str, Pool>::new();
    let replicas = Replicas::new(cx, wanted);
    for zone in wanted {
        add_wanted(pools.entry(&zone.blueprint.pool.name).or_default(), cx, zone, replicas.of(zone));
    }

    let kept = hold.map(|hold| hold.kept_deployments(cx, wanted)).unwrap_or_default();
    let kept: HashSet<&str> = kept.iter().map(|live| live.name()).collect();
    let wanted_names: HashSet<&str> = wanted.iter().map(Wanted::name).collect();
    let wanted_pools: HashSet<&str> = pools.keys().copied().collect();
    for live in cx.objects.deployments.iter().filter(|live| !wanted_names.contains(live.name())) {
        let pool_stays = wanted_pools.contains(live.pool());
        add_unwanted(pools.entry(live.pool()).or_default(), live, pool_stays, kept.contains(live.name()));
    }

    let mistakes = hold.map(|hold| hold_report::mistakes(cx, hold)).unwrap_or_default();
    for (spec, zones) in by_pool(wanted) {
        let pool = pools.entry(&spec.name).or_default();
        pool.outside_server_group = outside::machines(cx, zones);
        if let Some(hold) = hold {
            let mut sentences = mistakes.clone();
            sentences.extend(hold_report::limits(cx, hold, &spec.name, zones));
            pool.hold_notes = sentences.iter().map(|sentence| printable(sentence, MAX_FIELD)).collect();
        }
    }
    pools.into_iter().map(|(name, pool)| Pool { name: printable(name, MAX_FIELD), ..pool }).collect()
}

/// Adds a zone that is to have `after` machines.
fn add_wanted(pool: &mut Pool, cx: &WorkerContext<'_>, zone: &Wanted<'_>, after: u32) {
    let live = cx.objects.deployments.named(zone.name());
    let before = live.map_or(0, |live| live.spec.replicas);
    let effect = match live {
        _ if zone.is_held => Effect::Held,
        Some(live) if live.class() != zone.class_name && zone.is_in_place() => Effect::UpdateInPlace,
        Some(live) if live.class() != zone.class_name => Effect::Roll,
        _ if before != after => Effect::Scale,
        _ => Effect::None,
    };
    add(pool, effect, before, after);

    let Some(live) = live else { return };
    pool.outdated = pool.outdated.saturating_add(cx.objects.outdated_machines(live));
    if effect > Effect::Scale {
        pool.affected = pool.affected.saturating_add(before.min(after));
        let mut causes = causes::of_new_class(cx, zone, live);
        causes.retain(|cause| pool.causes.iter().all(|listed| listed.field != cause.field));
        pool.causes.extend(causes);
    }
}

/// Adds a deployment whose zone, or whose whole pool, has been taken out of the spec.
fn add_unwanted(pool: &mut Pool, live: &MachineDeployment, pool_stays: bool, is_held: bool) {
    let machines = live.spec.replicas;
    if is_held {
        add(pool, Effect::Held, machines, machines);
    } else if !pool_stays {
        return add(pool, Effect::Delete, machines, 0);
    } else if machines == 0 {
        return;
    } else {
        // The other zones make up for it, with new machines.
        add(pool, Effect::Roll, machines, 0);
    }
    pool.affected = pool.affected.saturating_add(machines);
    let field = if pool_stays { "zones" } else { "name" };
    pool.causes.extend(difference(field, &json!(live.name()), &Value::Null));
}

/// A pool's effect is the gravest of its zones'.
fn add(pool: &mut Pool, effect: Effect, before: u32, after: u32) {
    pool.set_effect(effect.max(pool.effect()));
    pool.machines = pool.machines.saturating_add(before);
    pool.machines_after = pool.machines_after.saturating_add(after);
}
