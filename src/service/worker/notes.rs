//! What Trowel notes in the annotations of a MachineDeployment. None of them rolls a node.
//!
//! MCM copies a deployment's annotations to its newest MachineSet, and gardenlet takes the sets along to
//! another seed. So these notes are all that Trowel can know of a pool after a migration.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use trowel_api::{json::text_at, patch, text::sha256, v1::Change};
use trowel_gardener::worker::state::{MachineState, StoredObject};

use super::{
    hold::Hold,
    objects::{Ask, Deployment, class_of},
    step::{Flow, Step},
    wanted::Wanted,
};

/// `<class>=<hash>`: the class that stands in for that pool hash.
pub const KEPT_CLASS: &str = "trowel/kept-class";
/// The class of a pool under a hold, or with a server group in a migration, in JSON. The spec may no longer say how to make it.
pub const HELD_CLASS: &str = "trowel/held-class";
/// The Worker's own hold, since gardenlet makes a new Worker on the next seed.
pub const WORKER_HOLD: &str = "trowel/worker-hold";
/// `<group>=<machines>`: the Machines that were made before the pool had that server group.
pub const OUTSIDE_GROUP: &str = "trowel/outside-server-group";
/// The cloud project that the pool's server group is in.
pub const PROJECT: &str = "trowel/project";
/// A hash of the kubelet settings of a pool whose class name does not depend on them.
pub const KUBELET: &str = "trowel/kubelet-settings";

/// Without these a restore would roll a pool, or forget what the Worker reports.
const ESSENTIAL: [&str; 4] = [KEPT_CLASS, HELD_CLASS, WORKER_HOLD, OUTSIDE_GROUP];
/// These are added only along with another change, so that taking a Worker over writes nothing.
const INCIDENTAL: [&str; 2] = [PROJECT, KUBELET];
/// Kubernetes allows 256 KiB for all of an object's annotations.
const MAX_CLASS_BYTES: usize = 100 << 10;

/// By the annotation's key.
pub type WantedNotes = BTreeMap<&'static str, String>;

/// Where the notes of one pool and zone are read from.
#[derive(Clone, Copy)]
pub enum Notes<'a> {
    /// A MachineDeployment or a MachineSet.
    Live(&'a Value),
    /// A MachineSet that is to be restored.
    Stored(&'a StoredObject),
}

impl<'a> Notes<'a> {
    pub fn get(self, key: &str) -> Option<&'a str> {
        let note = match self {
            Self::Live(object) => object["metadata"]["annotations"][key].as_str(),
            Self::Stored(set) => set.metadata.annotations.get(key).map(String::as_str),
        };
        note.filter(|note| !note.is_empty())
    }

    /// The class of this name, if it is the one in [`HELD_CLASS`].
    pub fn held_class(self, name: &str) -> Option<Value> {
        let class: Value = serde_json::from_str(self.get(HELD_CLASS)?).ok()?;
        (text_at(&class, "/metadata/name") == name && class["providerSpec"].is_object()).then_some(class)
    }
}

/// The part of a class that is the same on any seed.
pub fn portable(class: &Value, name: &str) -> Value {
    let mut annotations = class["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("trowel/"));
    patch::pruned(&json!({
        "metadata": {"name": name, "labels": class["metadata"]["labels"], "annotations": annotations},
        "provider": class["provider"],
        "providerSpec": class["providerSpec"],
        "nodeTemplate": class["nodeTemplate"],
    }))
}

/// The value of [`HELD_CLASS`]. A class that is too large for it cannot be rebuilt.
pub fn held_class_note(class: &Value, name: &str) -> String {
    let note = portable(class, name).to_string();
    if note.len() <= MAX_CLASS_BYTES { note } else { "{}".to_owned() }
}

/// The value of [`KUBELET`].
pub fn kubelet_note(settings: &[String]) -> String {
    sha256(&settings.join("\n"))[..16].to_owned()
}

/// A merge patch of a deployment's annotations. `is_changing`: it is created or patched in any case.
pub fn annotations(zone: &Wanted<'_>, deployment: &Value, is_changing: bool) -> Map<String, Value> {
    let has = |key: &str| deployment["metadata"]["annotations"].get(key).is_some();
    let mut annotations = Map::new();
    for key in ESSENTIAL {
        annotations.insert(key.to_owned(), json!(zone.notes.get(key)));
    }
    if zone.is_under_hold {
        annotations.insert(HELD_CLASS.to_owned(), json!(held_class_note(&zone.class(), &zone.class_name)));
    }
    // MCM removes no annotation from a set, so a hold that has ended is overwritten with an empty one.
    if has(WORKER_HOLD) && !zone.notes.contains_key(WORKER_HOLD) {
        annotations.insert(WORKER_HOLD.to_owned(), json!(""));
    }
    for key in INCIDENTAL.into_iter().filter(|key| is_changing || has(key)) {
        annotations.insert(key.to_owned(), json!(zone.notes.get(key)));
    }
    annotations
}

/// Whether a deployment has the notes that the present hold calls for.
pub fn records_the_hold(zone: &Wanted<'_>, live: Deployment<'_>) -> bool {
    let noted = Notes::Live(live.0);
    noted.get(WORKER_HOLD) == zone.notes.get(WORKER_HOLD).map(String::as_str)
        && noted.get(HELD_CLASS).is_some() == zone.is_under_hold
}

/// For Migrate: puts on the MachineSets what MCM has not copied, and a hold that no Reconcile has seen begin or end.
/// `has_cloud_resources`: the classes name something that the cloud may lose.
pub fn hand_over(step: &mut Step<'_>, phase: &str, has_cloud_resources: bool) -> Flow {
    let nothing_stored = MachineState::default();
    if !has_cloud_resources && !Hold::new(step, &nothing_stored).is_set() && !has_had_a_hold(step)? {
        return Ok(());
    }
    let seen = step.seen;
    step.need(seen.queries(&[Ask::Deployments, Ask::Sets, Ask::Classes]))?;
    let hold = Hold::new(step, &nothing_stored);
    let mut changes = Vec::new();
    for live in seen.deployments() {
        let mut notes: WantedNotes = [KEPT_CLASS, OUTSIDE_GROUP]
            .into_iter()
            .filter_map(|key| Some((key, Notes::Live(live.0).get(key)?.to_owned())))
            .collect();
        notes.insert(WORKER_HOLD, hold.on_worker.to_owned());
        // If the resource is lost, only the class can tell the next seed whether the pool has changed as well.
        let needs_class = hold.covers(live.pool()) || (has_cloud_resources && step.call.has_run_id);
        if let Some(class) = seen.named(Ask::Classes, live.class()).filter(|_| needs_class) {
            notes.insert(HELD_CLASS, held_class_note(class, live.class()));
        }
        // Or MCM, if it still runs, would copy the former hold to the set again.
        if Notes::Live(live.0).get(WORKER_HOLD).is_some_and(|noted| noted != hold.on_worker) {
            let merge = json!({"metadata": {"annotations": {WORKER_HOLD: hold.on_worker}}});
            changes.push(Change::patch(live.0, "", &merge, "the hold has changed since the last Reconcile"));
        }
        for set in seen.sets_of(live.name()).into_iter().filter(|set| class_of(set) == live.class()) {
            let mut missing = notes.clone();
            missing.retain(|key, note| Notes::Live(set).get(key).unwrap_or_default() != note);
            if !missing.is_empty() {
                let merge = json!({"metadata": {"annotations": missing}});
                changes.push(Change::patch(set, "", &merge, "the next seed needs this to keep the pool from rolling"));
            }
        }
    }
    step.change(changes);
    step.look_again(phase, "the notes on the pools are ready for the next seed")
}

fn has_had_a_hold(step: &Step<'_>) -> Flow<bool> {
    let mut conditions = step.status()["conditions"].as_array().into_iter().flatten();
    if conditions.any(|condition| condition["type"] == "RollHeld") {
        return Ok(true);
    }
    if !step.call.has_run_id {
        return Ok(false);
    }
    step.need([step.seen.query(Ask::Deployments)])?;
    Ok(step.seen.deployments().iter().any(|live| Notes::Live(live.0).get(WORKER_HOLD).is_some()))
}
