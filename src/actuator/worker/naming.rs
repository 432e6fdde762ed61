//! Chooses the name of each deployment's MachineClass, and so decides whether a pool rolls.
//!
//! MCM replaces a deployment's nodes when the name of its class changes. The name is the deployment's, followed by the
//! pool hash. A running class keeps another name if the pool has not really changed (see [`Kept`]), or if it is held.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trowel_api::UNKNOWN;
use trowel_gardener::{
    Cluster, Version,
    machine::AGENT_SECRET_LABEL,
    worker::{
        Blueprint, Zone,
        hash::{Additions, Hashes, V1_145},
        state::MachineState,
    },
};

use super::{
    context::WorkerContext,
    hold::Hold,
    notes::{self, Notes, WantedNotes},
    objects::MachineObjects,
    wanted::{Kept, Wanted, reads_another_agent_secret},
};

/// What decides a class's name, beside the pool.
#[derive(Clone, Copy)]
pub struct Naming<'a> {
    objects: &'a MachineObjects<'a>,
    /// What is being restored. It counts as running.
    pub stored: &'a MachineState,
    cluster: Cluster<'a>,
    gardener: Option<Version>,
    /// Up to v1.145, gardenlet gives a pool a `nodeAgentSecretName` only once it must roll. Later releases give every
    /// pool one, so that the name says nothing.
    agent_secret_name_means_roll: bool,
    pub(super) hold: Hold<'a>,
}

/// One pool and zone as it runs today, or ran on the other seed.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    pub class_name: &'a str,
    pub template: &'a Value,
    pub notes: Notes<'a>,
}

/// What a pool's hash was made from before the cloud lost a resource whose ID is in it.
#[derive(Default)]
pub struct Lost {
    /// What [`Blueprint::hashed`] was, for each ID that the resource has had.
    pub hashed: Vec<Additions>,
    /// Nothing is left that tells the ID, so the running hash cannot be checked.
    pub is_id_unknown: bool,
}

impl<'a> Naming<'a> {
    pub(super) fn new(cx: &WorkerContext<'a>, stored: &'a MachineState) -> Self {
        let worker = &cx.call.object;
        let gardener = cx.gardener_version();
        let is_as_before = worker["status"]["lastError"].is_null()
            && worker["status"]["observedGeneration"] == worker["metadata"]["generation"];
        let agent_secret_name_means_roll =
            gardener.is_some_and(|version| version <= V1_145) && !is_as_before && stored.machine_deployments.is_empty();
        let hold = Hold::new(cx, stored);
        Self { objects: cx.objects, stored, cluster: cx.cluster(), gardener, agent_secret_name_means_roll, hold }
    }

    pub fn name_all(self, blueprints: Vec<Blueprint<'a>>) -> Vec<Wanted<'a>> {
        self.name_all_after_loss(blueprints, |_| Lost::default())
    }

    /// For a provider whose pool hash holds the ID of a cloud resource.
    pub fn name_all_after_loss(
        self,
        blueprints: Vec<Blueprint<'a>>,
        lost: impl Fn(&Blueprint<'a>) -> Lost,
    ) -> Vec<Wanted<'a>> {
        let mut wanted = Vec::new();
        for blueprint in blueprints {
            let lost = lost(&blueprint);
            wanted.extend(self.name(blueprint, &lost));
        }
        postpone_added_zones(&mut wanted);
        wanted
    }

    /// What runs under this deployment's name.
    pub fn running(self, name: &str) -> Option<Running<'a>> {
        if let Some(live) = self.objects.deployments.named(name) {
            let template = &live.raw["spec"]["template"];
            return Some(Running { class_name: live.class(), template, notes: Notes::of(&live.metadata) });
        }
        let set = self.stored.machine_deployments.get(name)?.newest_set()?;
        let class_name = set.template_class().unwrap_or_default();
        Some(Running { class_name, template: set.template()?, notes: Notes::of_stored(set) })
    }

    /// The class that runs under this deployment's name, if it exists or was noted.
    pub fn running_class(self, name: &str) -> Option<Value> {
        let running = self.running(name)?;
        match self.objects.classes.named(running.class_name) {
            Some(class) => Some(notes::portable(class.raw, running.class_name)),
            None => running.notes.held_class(running.class_name),
        }
    }

    /// For restoring a deployment that no pool wants, but a hold keeps. User data is not noted, so it gets that of
    /// `model`. `None` if its class is not noted either.
    pub(super) fn kept_by_hold<'m>(self, name: &str, pool: &'m str, model: &Wanted<'m>) -> Option<Wanted<'m>>
    where
        'a: 'm,
    {
        let running = self.running(name)?;
        Some(Wanted {
            blueprint: Blueprint { name: name.to_owned(), ..model.blueprint.clone() },
            hashes: model.hashes,
            class_name: running.class_name.to_owned(),
            kept: None,
            template: Some(running.template),
            is_under_hold: true,
            is_held: true,
            former_pool: Some(pool),
            held_class: Some(self.running_class(name)?),
            repair: json!({}),
            notes: running.notes.copy(&[notes::KEPT_CLASS, notes::WORKER_HOLD, notes::OUTSIDE_GROUP]),
        })
    }

    /// `None` only for a pool that `pools::read` refuses.
    fn name(self, blueprint: Blueprint<'a>, lost: &Lost) -> Option<Wanted<'a>> {
        let hashes = Hashes::of(blueprint.pool, self.cluster)?;
        let hash = pool_hash(&blueprint, hashes);
        let mut zone = self.with_new_class(blueprint, hashes, &hash);

        let running = match self.running(zone.name()) {
            Some(running) if !running.class_name.is_empty() => running,
            _ => return Some(zone),
        };
        if running.class_name != zone.class_name {
            zone.kept = self.reason_to_keep(&zone, running, &hash, lost);
            if zone.kept.is_some() {
                zone.notes.insert(notes::KEPT_CLASS, format!("{}={hash}", running.class_name));
            } else if zone.is_under_hold {
                self.hold_back(&mut zone, running);
            } else {
                // The class gets its new name, and so the pool rolls.
                return Some(zone);
            }
        }
        zone.class_name = running.class_name.to_owned();
        zone.template = Some(running.template);
        Some(zone)
    }

    /// The deployment as it would be if nothing ran yet.
    fn with_new_class(self, blueprint: Blueprint<'a>, hashes: Hashes<'a>, hash: &str) -> Wanted<'a> {
        let pool = blueprint.pool;
        let mut notes = WantedNotes::new();
        if !self.hold.on_worker.is_empty() {
            notes.insert(notes::WORKER_HOLD, self.hold.on_worker.to_owned());
        }
        // Nothing else would show a change of these settings once the pool is given a node-agent Secret.
        if pool.node_agent_secret_name.is_none() && !pool.labels.contains_key(AGENT_SECRET_LABEL) {
            notes.insert(notes::KUBELET, notes::kubelet_note(&hashes.kubelet_settings()));
        }
        Wanted {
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
            notes,
        }
    }

    fn hold_back(self, zone: &mut Wanted<'a>, running: Running<'a>) {
        zone.is_held = true;
        zone.held_class = self.running_class(zone.name());
        // These notes are about the machines that run. They must stay, since the pool may yet be changed back.
        let keys = [notes::KEPT_CLASS, notes::KUBELET];
        zone.notes.retain(|key, _| !keys.contains(key));
        zone.notes.extend(running.notes.copy(&keys));
    }

    /// A class keeps its name unless the pool has changed. The hash that the name stands in for is then noted,
    /// since the older algorithms miss some of the changes that must roll a pool.
    fn reason_to_keep(self, zone: &Wanted<'_>, running: Running<'_>, hash: &str, lost: &Lost) -> Option<Kept> {
        let has_hash = |hash: &str| running.class_name == format!("{}-{hash}", zone.name());
        let noted_hash = running.notes.hash_kept_for(running.class_name);
        if noted_hash == Some(hash) {
            return Some(Kept::AsNoted);
        }
        let mut hashes_before_loss = lost.hashed.iter().map(|hashed| zone.hashes.current(hashed));
        if hashes_before_loss.any(|hash| has_hash(&hash) || noted_hash == Some(&hash)) {
            return Some(Kept::LostResource);
        }
        // A running node does not move to another Secret, and would get no more updates.
        if reads_another_agent_secret(running.template, &zone.blueprint) {
            return None;
        }
        if lost.is_id_unknown {
            return Some(Kept::LostResource);
        }
        // These hold the name of the node-agent Secret as the current hash does, so they miss no change of Gardener's.
        let mut of_former_extensions = zone.hashes.of_former_extensions(&zone.blueprint.hashed).into_iter();
        if noted_hash.is_none() && of_former_extensions.any(|hash| has_hash(&hash)) {
            return Some(Kept::OlderHash);
        }
        let kubelet = notes::kubelet_note(&zone.hashes.kubelet_settings());
        let is_meant_to_roll = noted_hash.is_some()
            || (self.agent_secret_name_means_roll && zone.blueprint.pool.node_agent_secret_name.is_some())
            || running.notes.get(notes::KUBELET).is_some_and(|noted| noted != kubelet);
        if is_meant_to_roll {
            return None;
        }
        let had_older_hash =
            |hashed: &Additions| zone.hashes.former(hashed, self.gardener).into_iter().any(|hash| has_hash(&hash));
        if had_older_hash(&zone.blueprint.hashed) {
            return Some(Kept::OlderHash);
        }
        if lost.hashed.iter().any(had_older_hash) {
            return Some(Kept::LostResource);
        }
        None
    }
}

/// In a dry run the hash is unknown if it depends on a resource that has yet to be made.
fn pool_hash(blueprint: &Blueprint<'_>, hashes: Hashes<'_>) -> String {
    if let Some(pinned) = &blueprint.pinned_hash {
        return pinned.clone();
    }
    let is_known = blueprint.pool.is_in_place() || blueprint.hashed.rolling.iter().all(|item| item != UNKNOWN);
    if is_known { hashes.current(&blueprint.hashed) } else { UNKNOWN.to_owned() }
}

/// A zone that is added to a held pool would get machines of the new spec in place of held ones, so it must wait.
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
