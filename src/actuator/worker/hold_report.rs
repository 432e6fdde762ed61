//! What the Worker tells its operator about a hold.

use trowel_cloud::Kind;

use super::{
    context::WorkerContext,
    flow::Flow,
    hold::{HOLD, Hold},
    wanted::{Wanted, by_pool},
};

/// How many names that fit no pool are reported.
const MAX_UNKNOWN_NAMES: usize = 10;

pub fn warn(cx: &mut WorkerContext<'_>, hold: Hold<'_>, wanted: &[Wanted<'_>]) {
    for (pool, zones) in by_pool(wanted) {
        if zones.iter().any(|zone| zone.is_held) {
            cx.warn(format!("pool {} is held on its class by {HOLD}, and is updated once that is removed", pool.name));
        }
    }
    for live in hold.kept_deployments(cx, wanted) {
        cx.warn(format!("no pool wants {}, but {HOLD} keeps it until that is removed", live.name()));
    }
    for remark in remarks(cx, hold, wanted) {
        cx.warn(remark);
    }
}

/// All the sentences of [`mistakes`] and [`limits`].
pub fn remarks(cx: &WorkerContext<'_>, hold: Hold<'_>, wanted: &[Wanted<'_>]) -> Vec<String> {
    let mut sentences = mistakes(cx, hold);
    for (pool, zones) in by_pool(wanted) {
        sentences.extend(limits(cx, hold, &pool.name, zones));
    }
    sentences
}

/// Sentences on a misspelt key, and on the names that fit no pool.
pub fn mistakes(cx: &WorkerContext<'_>, hold: Hold<'_>) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(key) = hold.misspelt_key {
        sentences.push(format!("the annotation {key:?} is not {HOLD}, so no pool starts a roll"));
    }
    for name in hold.unknown_names(cx).into_iter().take(MAX_UNKNOWN_NAMES) {
        sentences.push(format!("{HOLD} names {name:?}, but there is no such pool, so no pool starts a roll"));
    }
    sentences
}

/// Sentences on what the hold cannot do for one pool.
pub fn limits(cx: &WorkerContext<'_>, hold: Hold<'_>, pool: &str, zones: &[Wanted<'_>]) -> Vec<String> {
    let mut sentences = Vec::new();
    let mut deployments = zones.iter().filter_map(|zone| cx.objects.deployments.named(zone.name()));
    if hold.covers(pool) && deployments.any(|live| cx.objects.outdated_machines(live) > 0) {
        sentences.push(format!("the roll of pool {pool} is under way and goes on, since {HOLD} only stops new ones"));
    }
    if zones.iter().any(|zone| zone.is_held && zone.has_rebuilt_class()) {
        sentences.push(format!(
            "the held class of pool {pool} was lost and is made from the new spec, so its new machines have that spec"
        ));
    }
    sentences
}

/// Gardener takes a Worker's success to mean that its nodes have the new credentials, and lets the owner
/// withdraw the old ones. A held node that reads another node-agent Secret never gets the new ones.
pub fn refuse_to_finish_a_rotation(cx: &WorkerContext<'_>, wanted: &[Wanted<'_>]) -> Flow {
    if cx.cluster().hibernation_enabled() {
        return Ok(());
    }
    let is_left_behind = |zone: &&Wanted<'_>| {
        zone.is_held && !zone.is_in_place() && zone.reads_another_agent_secret() && zone.hashes.is_awaited_by_rotation()
    };
    let Some(zone) = wanted.iter().find(is_left_behind) else { return Ok(()) };
    let pool = &zone.blueprint.pool.name;
    let fault = format!("the rotation of the Shoot's credentials needs new nodes in pool {pool}, which {HOLD} holds");
    Err(Kind::RetryableConfiguration.because(fault).advice("release the pool to let the rotation go on").into())
}
