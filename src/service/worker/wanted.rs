//! The MachineDeployments that a Worker should have, and the name of each one's class.

use std::collections::BTreeSet;

use serde_json::Value;
use trowel_api::{
    UNKNOWN,
    json::{self, FieldError, text_at},
};
use trowel_gardener::{
    Cluster, Version,
    worker::{
        Blueprint, Pool, Strategy,
        hash::{Hashes, V1_145},
        state::MachineState,
    },
};

use super::{objects::Seen, step::Step};

/// On a MachineDeployment: `<class>=<hash>`, the class that stands in for that pool hash.
pub const KEPT_CLASS: &str = "trowel/kept-class";

/// On the Worker or the Shoot: the pools, with commas, or `*`, that stay on the class that they have.
pub const HOLD: &str = "trowel/hold-pools";

pub struct Wanted<'a> {
    pub blueprint: Blueprint<'a>,
    pub hashes: Hashes<'a>,
    pub class_name: String,
    /// The value of [`KEPT_CLASS`], if the class has an older algorithm's name.
    pub kept: Option<String>,
    /// The machine template that runs today, if it stays.
    pub template: Option<&'a Value>,
    /// It should have another class, but is held on this one.
    pub is_held: bool,
}

/// What decides a class's name, beside the pool.
#[derive(Clone, Copy)]
pub struct Naming<'a> {
    seen: Seen<'a>,
    /// What is being restored counts as running.
    pub stored: &'a MachineState,
    cluster: Cluster<'a>,
    gardener: Option<Version>,
    /// Up to v1.145, gardenlet names a node agent's Secret only once the pool must roll. Later it
    /// names them all.
    names_to_roll: bool,
    holds: [&'a str; 2],
}

/// The Worker's pools, with the checks that hold for any provider.
pub fn pools(spec: &Value, cluster: Cluster<'_>) -> Result<Vec<Pool>, FieldError> {
    let pools: Vec<Pool> = json::decode::<Option<_>>("spec.pools", spec)?.unwrap_or_default();
    let mut names = BTreeSet::new();
    for (index, pool) in pools.iter().enumerate() {
        let is_label = |name: &str| {
            !name.is_empty() && name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
        };
        let checks = [
            (is_label(&pool.name), "name", "must be lower-case letters, digits and '-'"),
            (names.insert(&pool.name), "name", "is that of an earlier pool too"),
            (pool.minimum <= pool.maximum, "maximum", "is less than minimum"),
            (Hashes::of(pool, cluster).is_some(), "kubernetesVersion", "is required"),
        ];
        if let Some((_, field, cause)) = checks.iter().find(|(holds, ..)| !holds) {
            return Err(FieldError::new(format!("spec.pools[{index}].{field}"), cause));
        }
    }
    Ok(pools)
}

impl<'a> Naming<'a> {
    pub fn new(step: &Step<'a>, stored: &'a MachineState) -> Self {
        let (worker, gardener) = (&step.call.object, step.gardener_version());
        let is_as_before = worker["status"]["lastError"].is_null()
            && worker["status"]["observedGeneration"] == worker["metadata"]["generation"];
        let names_to_roll =
            gardener.is_some_and(|version| version <= V1_145) && !is_as_before && stored.machine_deployments.is_empty();
        Self { seen: step.seen, stored, cluster: step.cluster(), gardener, names_to_roll, holds: holds(step) }
    }

    /// The names in [`HOLD`].
    pub fn held_pools(self) -> impl Iterator<Item = &'a str> {
        self.holds.into_iter().flat_map(|list| list.split([',', ' ', '\n'])).filter(|name| !name.is_empty())
    }

    pub fn name_all(self, blueprints: Vec<Blueprint<'a>>) -> Vec<Wanted<'a>> {
        blueprints.into_iter().filter_map(|blueprint| self.name(blueprint)).collect()
    }

    /// The template that runs under this name today, and its [`KEPT_CLASS`].
    pub fn running(self, name: &str) -> Option<(&'a Value, &'a str)> {
        if let Some(deployment) = self.seen.deployment(name) {
            let kept = deployment.0["metadata"]["annotations"][KEPT_CLASS].as_str();
            return Some((&deployment.0["spec"]["template"], kept.unwrap_or_default()));
        }
        // MCM copies a deployment's annotations to its newest set.
        let sets = self.stored.machine_deployments.get(name)?.machine_sets.iter();
        let newest = sets.max_by_key(|set| {
            set.metadata
                .annotations
                .get("deployment.kubernetes.io/revision")
                .and_then(|number| number.parse::<u64>().ok())
        })?;
        Some((newest.spec.get("template")?, newest.metadata.annotations.get(KEPT_CLASS).map_or("", String::as_str)))
    }

    /// A class keeps a name that differs only by its algorithm. The hash that it stands in for is
    /// noted, since the older algorithms miss some of the changes that must roll a pool.
    ///
    /// `None` only for a pool that [`pools`] refuses.
    fn name(self, blueprint: Blueprint<'a>) -> Option<Wanted<'a>> {
        let hashes = Hashes::of(blueprint.pool, self.cluster)?;
        let is_known = blueprint.pool.is_in_place() || blueprint.hashed.iter().all(|item| item != UNKNOWN);
        let hash = if is_known { hashes.current(&blueprint.hashed) } else { UNKNOWN.to_owned() };
        let hash = blueprint.pinned_hash.clone().unwrap_or(hash);
        let with_hash = |hash: &str| format!("{}-{hash}", blueprint.name);

        let (template, noted) = self.running(&blueprint.name).unzip();
        let running = template.map_or("", |template| text_at(template, "/spec/class/name"));
        let is_kept = running != with_hash(&hash)
            && match noted.and_then(|noted| noted.strip_prefix(running)?.strip_prefix('=')) {
                Some(noted_hash) => noted_hash == hash,
                None if self.names_to_roll && blueprint.pool.node_agent_secret_name.is_some() => false,
                None => {
                    hashes.former(&blueprint.hashed, self.gardener).iter().any(|former| with_hash(former) == running)
                }
            };
        let class_name = if is_kept { running.to_owned() } else { with_hash(&hash) };
        let would_move = !running.is_empty() && class_name != running;
        if would_move && self.held_pools().any(|name| name == "*" || name == blueprint.pool.name) {
            let kept = noted.filter(|noted| !noted.is_empty()).map(str::to_owned);
            return Some(Wanted { kept, blueprint, hashes, class_name: running.to_owned(), template, is_held: true });
        }
        let (kept, template) = (is_kept.then(|| format!("{running}={hash}")), template.filter(|_| !would_move));
        Some(Wanted { kept, blueprint, hashes, class_name, template, is_held: false })
    }
}

fn holds<'a>(step: &Step<'a>) -> [&'a str; 2] {
    let on_worker = step.call.subject.metadata.annotations.get(HOLD).map(String::as_str);
    [on_worker, step.cluster().annotation(HOLD)].map(Option::unwrap_or_default)
}

impl Wanted<'_> {
    pub fn name(&self) -> &str {
        &self.blueprint.name
    }

    pub fn is_in_place(&self) -> bool {
        self.blueprint.strategy != Strategy::Rolling
    }

    pub fn minimum(&self) -> u32 {
        self.blueprint.zone.share(self.blueprint.pool.minimum)
    }

    pub fn maximum(&self) -> u32 {
        self.blueprint.zone.share(self.blueprint.pool.maximum)
    }
}

/// A pool's deployments are next to one another.
pub fn by_pool<'w, 'a>(wanted: &'w [Wanted<'a>]) -> impl Iterator<Item = (&'a Pool, &'w [Wanted<'a>])> {
    wanted.chunk_by(|a, b| a.blueprint.pool.name == b.blueprint.pool.name).map(|zones| (zones[0].blueprint.pool, zones))
}
