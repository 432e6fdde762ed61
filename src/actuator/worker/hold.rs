//! The annotation that keeps pools from rolling, and which pools it covers.

use std::collections::BTreeSet;

use serde_json::Value;
use trowel_api::json::text_at;
use trowel_gardener::{
    machine::POOL_LABEL,
    worker::state::{MachineState, Stored},
};

use super::{
    context::WorkerContext,
    notes::{self, Notes},
    objects::LiveDeployment,
    wanted::Wanted,
};

/// On the Worker or the Shoot: the pools that stay on the class that they have, separated by commas, or `*`.
pub const HOLD: &str = "trowel/hold-pools";
const ALL_POOLS: &str = "*";

/// Which pools may not start a roll.
#[derive(Clone, Copy)]
pub struct Hold<'a> {
    /// The Worker's annotation or, in a restore, the one that it had on the other seed.
    pub on_worker: &'a str,
    on_shoot: &'a str,
    /// A name that fits no pool may have been meant for any of them, so it holds them all.
    covers_all: bool,
    /// The key of an annotation that looks like [`HOLD`]. It holds all pools too.
    pub misspelt_key: Option<&'a str>,
    /// What is being restored. It counts as running.
    stored: &'a MachineState,
}

impl<'a> Hold<'a> {
    pub fn new(cx: &WorkerContext<'a>, stored: &'a MachineState) -> Self {
        let misspelt_on_worker = misspelt_key(&cx.call.object);
        let misspelt_on_shoot = misspelt_key(cx.cluster().shoot());
        let on_worker = match cx.call.subject.metadata.annotations.get(HOLD) {
            _ if misspelt_on_worker.is_some() => ALL_POOLS,
            Some(pools) => pools.as_str(),
            None => from_the_other_seed(cx, stored).unwrap_or_default(),
        };
        let on_shoot =
            if misspelt_on_shoot.is_some() { ALL_POOLS } else { cx.cluster().annotation(HOLD).unwrap_or_default() };
        let misspelt_key = misspelt_on_worker.or(misspelt_on_shoot);
        let mut hold = Self { on_worker, on_shoot, misspelt_key, covers_all: false, stored };
        hold.covers_all = hold.names().any(|name| name == ALL_POOLS) || !hold.unknown_names(cx).is_empty();
        hold
    }

    pub fn is_set(self) -> bool {
        self.names().next().is_some()
    }

    pub fn covers(self, pool: &str) -> bool {
        self.covers_all || self.names().any(|name| name == pool)
    }

    /// The deployments that no pool wants any more, but whose machines are held. Removing or renaming a
    /// pool or a zone replaces nodes just as a new class does.
    pub fn kept_deployments<'s>(self, cx: &WorkerContext<'s>, wanted: &[Wanted<'_>]) -> Vec<&'s LiveDeployment<'s>> {
        let is_kept = |live: &&LiveDeployment<'_>| {
            let keeps_machines =
                live.spec.replicas > 0 && !live.metadata.is_deleting() && !cx.cluster().hibernation_enabled();
            keeps_machines && self.covers(live.pool()) && wanted.iter().all(|zone| zone.name() != live.name())
        };
        cx.objects.deployments.iter().filter(is_kept).collect()
    }

    /// The names in the annotation that belong to no pool, whether in the spec or still running.
    pub fn unknown_names(self, cx: &WorkerContext<'_>) -> BTreeSet<&'a str> {
        if !self.is_set() {
            return BTreeSet::new();
        }
        let in_spec = cx.call.subject.spec.pools.as_array().into_iter().flatten().map(|pool| text_at(pool, "/name"));
        let running = cx.objects.deployments.iter().filter(|live| !live.metadata.is_deleting()).map(|live| live.pool());
        let stored = self.stored.machine_deployments.iter().map(|(name, stored)| pool_of(name, stored));
        let known: BTreeSet<&str> = in_spec.chain(running).chain(stored).collect();
        self.names().filter(|name| *name != ALL_POOLS && !known.contains(name)).collect()
    }

    fn names(self) -> impl Iterator<Item = &'a str> {
        let lists = [self.on_worker, self.on_shoot].into_iter();
        lists.flat_map(|list| list.split(|c: char| c == ',' || c.is_whitespace())).filter(|name| !name.is_empty())
    }
}

/// The pool of a stored deployment, by its nodes' label. One that has no such label goes by its own name.
pub fn pool_of<'a>(name: &'a str, stored: &'a Stored) -> &'a str {
    stored.newest_set().and_then(|set| set.node_label(POOL_LABEL)).unwrap_or(name)
}

/// The Worker's hold as it is noted on the deployments that have yet to be restored.
fn from_the_other_seed<'a>(cx: &WorkerContext<'_>, stored: &'a MachineState) -> Option<&'a str> {
    let mut unrestored =
        stored.machine_deployments.iter().filter(|(name, _)| cx.objects.deployments.named(name).is_none());
    unrestored.find_map(|(_, stored)| Notes::of_stored(stored.newest_set()?).get(notes::WORKER_HOLD))
}

fn misspelt_key(object: &Value) -> Option<&str> {
    let is_meant = |key: &str| key.to_lowercase().starts_with("trowel") && key.to_lowercase().contains("hold");
    object["metadata"]["annotations"].as_object()?.keys().map(String::as_str).find(|key| *key != HOLD && is_meant(key))
}
