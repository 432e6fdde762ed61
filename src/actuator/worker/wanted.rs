//! A MachineDeployment that a Worker should have. There is one for each pool and zone.

use serde_json::{Value, json};
use trowel_api::patch;
use trowel_gardener::{
    machine::AGENT_SECRET_LABEL,
    worker::{Blueprint, Pool, Strategy, hash::Hashes},
};

use super::notes::WantedNotes;

/// On a held MachineClass that was lost, and had to be made again from the pool's new spec.
pub const REBUILT: &str = "trowel/rebuilt-from-new-spec";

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
    /// For a deployment that only a hold keeps: the pool that it was made for. Its blueprint is that of another pool.
    pub(super) former_pool: Option<&'a str>,
    /// The class that it is held on, if that still exists or was noted.
    pub(super) held_class: Option<Value>,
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

impl Wanted<'_> {
    /// Its MachineClass, without the namespace and the references to Secrets.
    pub fn class(&self) -> Value {
        let mut class = self.held_class.as_ref().unwrap_or(&self.blueprint.class).clone();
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

    /// Whether the user chooses when each of its nodes is updated.
    pub fn is_updated_manually(&self) -> bool {
        self.blueprint.strategy == Strategy::ManualInPlace
    }

    pub fn minimum(&self) -> u32 {
        self.blueprint.zone.share(self.blueprint.pool.minimum)
    }

    pub fn maximum(&self) -> u32 {
        self.blueprint.zone.share(self.blueprint.pool.maximum)
    }
}

/// Each pool with its zones. A pool's deployments are next to one another in the list.
pub fn by_pool<'w, 'a>(wanted: &'w [Wanted<'a>]) -> impl Iterator<Item = (&'a Pool, &'w [Wanted<'a>])> {
    wanted.chunk_by(|a, b| a.blueprint.pool.name == b.blueprint.pool.name).map(|zones| (zones[0].blueprint.pool, zones))
}

/// Whether the nodes of a running template take their configuration from another Secret than the blueprint's.
pub fn reads_another_agent_secret(template: &Value, blueprint: &Blueprint<'_>) -> bool {
    let running = template["spec"]["nodeTemplate"]["metadata"]["labels"][AGENT_SECRET_LABEL].as_str();
    let wanted = blueprint.node_labels.get(AGENT_SECRET_LABEL).or(blueprint.pool.node_agent_secret_name.as_ref());
    running.zip(wanted).is_some_and(|(running, wanted)| running != wanted)
}
