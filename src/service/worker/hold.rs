//! The annotation that keeps pools from rolling, and what the Worker says about it.

use std::collections::BTreeSet;

use serde_json::Value;
use trowel_api::{is_deleting, json::text_at};
use trowel_cloud::Kind;
use trowel_gardener::worker::state::{MachineState, Stored};

use super::{
    notes::{self, Notes},
    objects::{Deployment, POOL_LABEL},
    step::{Flow, Step},
    wanted::{Wanted, by_pool},
};

/// On the Worker or the Shoot: the pools, with commas, or `*`, that stay on the class that they have.
pub const HOLD: &str = "trowel/hold-pools";
const ALL_POOLS: &str = "*";
/// How many names that fit no pool are reported.
const MAX_UNKNOWN_NAMES: usize = 10;

/// Which pools may not start a roll.
#[derive(Clone, Copy)]
pub struct Hold<'a> {
    /// The Worker's annotation or, in a restore, the one that it had on the other seed.
    pub on_worker: &'a str,
    on_shoot: &'a str,
    /// A name that fits no pool may have been meant for any of them, so it holds them all.
    covers_all: bool,
    /// The key of an annotation that looks like [`HOLD`]. It holds all pools too.
    misspelt_key: Option<&'a str>,
    /// What is being restored counts as running.
    stored: &'a MachineState,
}

impl<'a> Hold<'a> {
    pub fn new(step: &Step<'a>, stored: &'a MachineState) -> Self {
        let annotated = step.call.subject.metadata.annotations.get(HOLD).map(String::as_str);
        let carried = || {
            let unrestored = stored.machine_deployments.iter().filter(|(name, _)| step.seen.deployment(name).is_none());
            unrestored.filter_map(|(_, stored)| Notes::Stored(stored.newest_set()?).get(notes::WORKER_HOLD)).next()
        };
        let misspelt_on_worker = misspelt_key(&step.call.object);
        let misspelt_on_shoot = misspelt_key(step.cluster().shoot());
        let all_for = |misspelt: Option<&str>| misspelt.map(|_| ALL_POOLS);
        let mut hold = Self {
            on_worker: all_for(misspelt_on_worker).or(annotated).or_else(carried).unwrap_or_default(),
            on_shoot: all_for(misspelt_on_shoot).or(step.cluster().annotation(HOLD)).unwrap_or_default(),
            misspelt_key: misspelt_on_worker.or(misspelt_on_shoot),
            covers_all: false,
            stored,
        };
        hold.covers_all = hold.names().any(|name| name == ALL_POOLS) || !hold.unknown_names(step).is_empty();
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
    pub fn kept_deployments<'s>(self, step: &Step<'s>, wanted: &[Wanted<'_>]) -> Vec<Deployment<'s>> {
        let mut kept = step.seen.deployments();
        kept.retain(|live| {
            let keeps_machines = live.replicas() > 0 && !is_deleting(live.0) && !step.cluster().hibernation_enabled();
            keeps_machines && self.covers(live.pool()) && wanted.iter().all(|zone| zone.name() != live.name())
        });
        kept
    }

    /// Sentences on a misspelt key, and on the names that fit no pool.
    pub fn mistakes(self, step: &Step<'_>) -> Vec<String> {
        let sentence = |name| format!("{HOLD} names {name:?}, but there is no such pool, so no pool starts a roll");
        let names = self.unknown_names(step).into_iter().take(MAX_UNKNOWN_NAMES).map(sentence);
        let key =
            self.misspelt_key.map(|key| format!("the annotation {key:?} is not {HOLD}, so no pool starts a roll"));
        key.into_iter().chain(names).collect()
    }

    /// Sentences on what the hold cannot do for one pool.
    pub fn limits(self, step: &Step<'_>, pool: &str, zones: &[Wanted<'_>]) -> Vec<String> {
        let mut sentences = Vec::new();
        let mut deployments = zones.iter().filter_map(|zone| step.seen.deployment(zone.name()));
        if self.covers(pool) && deployments.any(|live| step.seen.outdated_machines(live) > 0) {
            sentences
                .push(format!("the roll of pool {pool} is under way and goes on, since {HOLD} only stops new ones"));
        }
        if zones.iter().any(|zone| zone.is_held && zone.has_rebuilt_class()) {
            sentences.push(format!(
                "the held class of pool {pool} was lost and is made from the new spec, so its new machines have that spec"
            ));
        }
        sentences
    }

    /// All the sentences of [`Self::mistakes`] and [`Self::limits`].
    pub fn remarks(self, step: &Step<'_>, wanted: &[Wanted<'_>]) -> Vec<String> {
        let limits = by_pool(wanted).flat_map(|(pool, zones)| self.limits(step, &pool.name, zones));
        self.mistakes(step).into_iter().chain(limits).collect()
    }

    pub fn warn(self, step: &mut Step<'_>, wanted: &[Wanted<'_>]) {
        for (pool, _) in by_pool(wanted).filter(|(_, zones)| zones.iter().any(|zone| zone.is_held)) {
            step.warn(format!(
                "pool {} is held on its class by {HOLD}, and is updated once that is removed",
                pool.name
            ));
        }
        for live in self.kept_deployments(step, wanted) {
            step.warn(format!("no pool wants {}, but {HOLD} keeps it until that is removed", live.name()));
        }
        for remark in self.remarks(step, wanted) {
            step.warn(remark);
        }
    }

    fn names(self) -> impl Iterator<Item = &'a str> {
        let lists = [self.on_worker, self.on_shoot].into_iter();
        lists.flat_map(|list| list.split(|c: char| c == ',' || c.is_whitespace())).filter(|name| !name.is_empty())
    }

    /// Those of no pool, whether in the spec or still running.
    fn unknown_names(self, step: &Step<'_>) -> BTreeSet<&'a str> {
        let in_spec = step.call.subject.spec.pools.as_array().into_iter().flatten().map(|pool| text_at(pool, "/name"));
        let running = step.seen.deployments().into_iter().filter(|live| !is_deleting(live.0)).map(Deployment::pool);
        let stored = self.stored.machine_deployments.iter().map(|(name, stored)| pool_of(name, stored));
        let known: BTreeSet<&str> = in_spec.chain(running).chain(stored).collect();
        self.names().filter(|name| *name != ALL_POOLS && !known.contains(name)).collect()
    }
}

fn misspelt_key(object: &Value) -> Option<&str> {
    let is_meant = |key: &str| key.to_lowercase().starts_with("trowel") && key.to_lowercase().contains("hold");
    object["metadata"]["annotations"].as_object()?.keys().map(String::as_str).find(|key| *key != HOLD && is_meant(key))
}

/// The pool of a stored deployment, by its nodes' label. One that has no such label goes by its own name.
pub fn pool_of<'a>(name: &'a str, stored: &'a Stored) -> &'a str {
    let Some(set) = stored.newest_set() else { return name };
    let template = set.spec.get("template").unwrap_or(&Value::Null);
    let on_nodes = template["spec"]["nodeTemplate"]["metadata"]["labels"][POOL_LABEL].as_str();
    on_nodes.unwrap_or(name)
}

/// Gardener takes a Worker's success to mean that its nodes have the new credentials, and lets the owner
/// withdraw the old ones. A held node that reads another node-agent Secret never gets them.
pub fn refuse_to_finish_a_rotation(step: &Step<'_>, wanted: &[Wanted<'_>]) -> Flow {
    let is_left_behind = |zone: &&Wanted<'_>| {
        zone.is_held && !zone.is_in_place() && zone.reads_another_agent_secret() && zone.hashes.is_awaited_by_rotation()
    };
    let Some(zone) = wanted.iter().find(is_left_behind).filter(|_| !step.cluster().hibernation_enabled()) else {
        return Ok(());
    };
    let pool = &zone.blueprint.pool.name;
    let fault = format!("the rotation of the Shoot's credentials needs new nodes in pool {pool}, which {HOLD} holds");
    Err(Kind::RetryableConfiguration.because(fault).advice("release the pool to let the rotation go on").into())
}
