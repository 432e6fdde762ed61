//! The MachineDeployments that a Worker should have, and the name of each one's class.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trowel_api::{
    UNKNOWN,
    json::{self, FieldError, text_at},
    patch,
};
use trowel_gardener::{
    Cluster, Version,
    machine::CLASS_LABEL,
    worker::{
        Blueprint, Pool, Strategy, Zone,
        hash::{Hashes, V1_145},
        state::MachineState,
    },
};

use super::{
    hold::Hold,
    notes::{self, Notes, WantedNotes},
    objects::{Ask, Seen},
    step::Step,
};

/// On a held MachineClass that was lost, and for which there was only the pool's new spec to go by.
pub const REBUILT: &str = "trowel/rebuilt-from-new-spec";
/// On a node: the Secret from which its node agent takes its configuration.
pub const AGENT_SECRET_LABEL: &str = "worker.gardener.cloud/gardener-node-agent-secret-name";

pub struct Wanted<'a> {
    pub blueprint: Blueprint<'a>,
    pub hashes: Hashes<'a>,
    pub class_name: String,
    /// Why the class keeps a name that is not the pool hash's, if it does.
    pub kept: Option<Kept>,
    /// The machine template that runs today, if it stays.
    pub template: Option<&'a Value>,
    /// A hold applies to its pool, whether or not there is a roll to hold back.
    pub is_under_hold: bool,
    /// It should have another class, but is held on this one.
    pub is_held: bool,
    /// For a deployment that only a hold keeps: the pool that it was made for. Its blueprint is another's.
    former_pool: Option<&'a str>,
    /// The class that it is held on, if that still exists or was noted.
    held_class: Option<Value>,
    /// A merge patch that the class gets even if it is held, since no machine could be made without it.
    pub repair: Value,
    pub notes: WantedNotes,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kept {
    /// An earlier pass has decided so, and the pool has not changed since.
    AsNoted,
    /// An older algorithm gives the very same pool that name.
    OlderHash,
    /// Only a cloud resource in the hash has changed, because it was lost and made again.
    LostResource,
}

/// What a pool's hash was made from before the cloud lost a resource whose ID is in it.
#[derive(Default)]
pub struct Lost {
    /// In place of [`Blueprint::hashed`], for each ID that the resource has had.
    pub hashed: Vec<Vec<String>>,
    /// Nothing is left that tells the ID, so the running hash cannot be checked.
    pub is_id_unknown: bool,
}

/// One pool and zone as it runs today, or ran on the other seed.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    pub template: &'a Value,
    pub notes: Notes<'a>,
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
    pub hold: Hold<'a>,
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
        let hold = Hold::new(step, stored);
        Self { seen: step.seen, stored, cluster: step.cluster(), gardener, names_to_roll, hold }
    }

    pub fn name_all(self, blueprints: Vec<Blueprint<'a>>) -> Vec<Wanted<'a>> {
        self.name_all_after_loss(blueprints, |_| Lost::default())
    }

    pub fn name_all_after_loss(
        self,
        blueprints: Vec<Blueprint<'a>>,
        lost: impl Fn(&Blueprint<'a>) -> Lost,
    ) -> Vec<Wanted<'a>> {
        let named = blueprints.into_iter().filter_map(|blueprint| {
            let lost = lost(&blueprint);
            self.name(blueprint, &lost)
        });
        let mut wanted: Vec<_> = named.collect();
        postpone_added_zones(&mut wanted);
        wanted
    }

    /// What runs under this deployment's name.
    pub fn running(self, name: &str) -> Option<Running<'a>> {
        if let Some(deployment) = self.seen.deployment(name) {
            return Some(Running { template: &deployment.0["spec"]["template"], notes: Notes::Live(deployment.0) });
        }
        let newest = self.stored.machine_deployments.get(name)?.newest_set()?;
        Some(Running { template: newest.spec.get("template")?, notes: Notes::Stored(newest) })
    }

    /// The class that runs under this deployment's name, if it exists or was noted.
    pub fn running_class(self, name: &str) -> Option<Value> {
        let running = self.running(name)?;
        let live = self.seen.named(Ask::Classes, running.class_name()).filter(|_| !running.class_name().is_empty());
        live.map(|class| notes::portable(class, running.class_name()))
            .or_else(|| running.notes.held_class(running.class_name()))
    }

    /// For restoring a deployment that no pool wants, but a hold keeps. User data is not noted, so it gets that of
    /// `model`. `None` if its class is not noted either.
    pub fn kept_by_hold<'m>(self, name: &str, pool: &'m str, model: &Wanted<'m>) -> Option<Wanted<'m>>
    where
        'a: 'm,
    {
        let running = self.running(name)?;
        let note = |key| Some((key, running.notes.get(key)?.to_owned()));
        Some(Wanted {
            blueprint: Blueprint { name: name.to_owned(), ..model.blueprint.clone() },
            hashes: model.hashes,
            class_name: running.class_name().to_owned(),
            kept: None,
            template: Some(running.template),
            is_under_hold: true,
            is_held: true,
            former_pool: Some(pool),
            held_class: Some(self.running_class(name)?),
            repair: json!({}),
            notes: [notes::KEPT_CLASS, notes::WORKER_HOLD, notes::OUTSIDE_GROUP].into_iter().filter_map(note).collect(),
        })
    }

    /// `None` only for a pool that [`pools`] refuses.
    fn name(self, blueprint: Blueprint<'a>, lost: &Lost) -> Option<Wanted<'a>> {
        let pool = blueprint.pool;
        let hashes = Hashes::of(pool, self.cluster)?;
        let is_known = pool.is_in_place() || blueprint.hashed.iter().all(|item| item != UNKNOWN);
        let hash = if is_known { hashes.current(&blueprint.hashed) } else { UNKNOWN.to_owned() };
        let hash = blueprint.pinned_hash.clone().unwrap_or(hash);
        let mut zone = Wanted {
            class_name: format!("{}-{hash}", blueprint.name),
            blueprint,
            hashes,
            kept: None,
            template: None,
            is_under_hold: self.hold.covers(&pool.name),
            is_held: false,
            former_pool: None,
            held_class: None,
            repair: json!({}),
            notes: WantedNotes::new(),
        };
        if !self.hold.on_worker.is_empty() {
            zone.notes.insert(notes::WORKER_HOLD, self.hold.on_worker.to_owned());
        }
        // Nothing else would show a change of these once the pool is given a node-agent Secret.
        if pool.node_agent_secret_name.is_none() && !pool.labels.contains_key(AGENT_SECRET_LABEL) {
            zone.notes.insert(notes::KUBELET, notes::kubelet_note(&hashes.kubelet_settings()));
        }

        let Some(running) = self.running(zone.name()).filter(|running| !running.class_name().is_empty()) else {
            return Some(zone);
        };
        if running.class_name() != zone.class_name {
            zone.kept = self.reason_to_keep(&zone, running, &hash, lost);
            if zone.kept.is_some() {
                zone.notes.insert(notes::KEPT_CLASS, format!("{}={hash}", running.class_name()));
            } else if zone.is_under_hold {
                zone.is_held = true;
                zone.held_class = self.running_class(zone.name());
                // These are about the machines that run, and the pool may yet be changed back.
                for key in [notes::KEPT_CLASS, notes::KUBELET] {
                    zone.notes.remove(key);
                    zone.notes.extend(running.notes.get(key).map(|note| (key, note.to_owned())));
                }
            } else {
                return Some(zone);
            }
        }
        zone.class_name = running.class_name().to_owned();
        zone.template = Some(running.template);
        Some(zone)
    }

    /// A class keeps its name unless the pool has changed. The hash that it stands in for is then noted,
    /// since the older algorithms miss some of the changes that must roll a pool.
    fn reason_to_keep(self, zone: &Wanted<'_>, running: Running<'_>, hash: &str, lost: &Lost) -> Option<Kept> {
        let class = running.class_name();
        let has_hash = |hash: &str| class == format!("{}-{hash}", zone.name());
        let noted_hash = running.notes.get(notes::KEPT_CLASS).and_then(|it| it.strip_prefix(class)?.strip_prefix('='));
        if noted_hash == Some(hash) {
            return Some(Kept::AsNoted);
        }
        let mut before_loss = lost.hashed.iter().map(|hashed| zone.hashes.current(hashed));
        if before_loss.any(|hash| has_hash(&hash) || noted_hash == Some(&hash)) {
            return Some(Kept::LostResource);
        }
        // A running node does not move to another Secret, and would get no more updates.
        if reads_another_agent_secret(running.template, &zone.blueprint) {
            return None;
        }
        if lost.is_id_unknown {
            return Some(Kept::LostResource);
        }
        let kubelet = notes::kubelet_note(&zone.hashes.kubelet_settings());
        let is_meant_to_roll = noted_hash.is_some()
            || (self.names_to_roll && zone.blueprint.pool.node_agent_secret_name.is_some())
            || running.notes.get(notes::KUBELET).is_some_and(|noted| noted != kubelet);
        if is_meant_to_roll {
            return None;
        }
        let had_older_hash =
            |hashed: &Vec<String>| zone.hashes.former(hashed, self.gardener).into_iter().any(|hash| has_hash(&hash));
        if had_older_hash(&zone.blueprint.hashed) {
            return Some(Kept::OlderHash);
        }
        lost.hashed.iter().any(had_older_hash).then_some(Kept::LostResource)
    }
}

impl<'a> Running<'a> {
    pub fn class_name(self) -> &'a str {
        text_at(self.template, "/spec/class/name")
    }
}

/// A zone that is added to a held pool would get machines of the new spec, in place of held ones.
fn postpone_added_zones(wanted: &mut Vec<Wanted<'_>>) {
    let held: BTreeSet<&str> =
        wanted.iter().filter(|zone| zone.is_held).map(|zone| zone.blueprint.pool.name.as_str()).collect();
    wanted.retain(|zone| zone.template.is_some() || !held.contains(zone.blueprint.pool.name.as_str()));
    for zones in wanted.chunk_by_mut(|a, b| a.blueprint.pool.name == b.blueprint.pool.name) {
        let count = zones.len() as u32;
        if held.contains(zones[0].blueprint.pool.name.as_str()) {
            for (index, zone) in (0..).zip(zones) {
                zone.blueprint.zone = Zone { index, of: count };
            }
        }
    }
}

fn reads_another_agent_secret(template: &Value, blueprint: &Blueprint<'_>) -> bool {
    let running = template["spec"]["nodeTemplate"]["metadata"]["labels"][AGENT_SECRET_LABEL].as_str();
    let wanted = blueprint.node_labels.get(AGENT_SECRET_LABEL).or(blueprint.pool.node_agent_secret_name.as_ref());
    running.zip(wanted).is_some_and(|(running, wanted)| running != wanted)
}

impl Wanted<'_> {
    /// Its MachineClass, less its namespace and its references to Secrets.
    pub fn class(&self) -> Value {
        let mut class = self.held_class.as_ref().unwrap_or(&self.blueprint.class).clone();
        let (key, value) = CLASS_LABEL;
        patch::apply(&mut class, &json!({"metadata": {"labels": {key: value}}}));
        if self.is_held && self.held_class.is_none() {
            patch::apply(&mut class, &json!({"metadata": {"annotations": {REBUILT: "true"}}}));
        }
        patch::apply(&mut class, &self.repair);
        class
    }

    /// Whether it is held on a class that has the pool's new spec under the old name.
    pub fn has_rebuilt_class(&self) -> bool {
        self.class()["metadata"]["annotations"].get(REBUILT).is_some()
    }

    /// Whether the nodes that stay take their configuration from another Secret than the pool's.
    pub fn reads_another_agent_secret(&self) -> bool {
        self.template.is_some_and(|template| reads_another_agent_secret(template, &self.blueprint))
    }

    pub fn name(&self) -> &str {
        &self.blueprint.name
    }

    pub fn pool_name(&self) -> &str {
        self.former_pool.unwrap_or(&self.blueprint.pool.name)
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
