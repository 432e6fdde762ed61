//! Firewall machines that are left when the Infrastructure is deleted. They hold the node network.

use trowel_api::v1::Blocker;
use trowel_cloud::{
    Result,
    pass::{Label, StepResult},
    resource::Resource,
};
use trowel_gardener::Extension;

use super::former_firewall;
use crate::{
    client::{Api, Machine},
    gardener::SavedFirewalls,
};

/// The firewalls that an Infrastructure's status names.
pub struct RecordedFirewalls<'a> {
    saved: SavedFirewalls,
    former: &'a str,
}

/// A firewall machine that has no Firewall object any more.
struct Abandoned<'a> {
    api: &'a Api<'a>,
    machine: &'a Machine,
}

impl<'a> RecordedFirewalls<'a> {
    /// A state that cannot be read names none. Its firewall then stops the deletion, and is not lost.
    pub fn of(infrastructure: &'a Extension) -> Self {
        let status = &infrastructure.status;
        Self {
            saved: SavedFirewalls::open(&status.state).unwrap_or_default(),
            former: former_firewall(&status.provider_status),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.saved.is_empty() && self.former.is_empty()
    }

    pub fn has(&self, machine: &Machine) -> bool {
        machine.id == self.former || self.saved.has(machine.name())
    }
}

pub async fn free(api: &Api<'_>, machine: &Machine) -> StepResult<()> {
    api.pass.remove(&Abandoned { api, machine }, Some(machine)).await
}

impl Machine {
    pub fn blocker(&self) -> Blocker {
        Blocker::new("firewall machine", &self.id, format!("firewall {}", self.name()))
    }
}

impl Resource for Abandoned<'_> {
    type Found = Machine;

    fn label(&self) -> Label<'_> {
        Label { kind: "firewall", name: self.machine.name() }
    }

    fn id(machine: &Machine) -> &str {
        &machine.id
    }

    async fn find(&self) -> Result<Option<Machine>> {
        Ok(self.api.firewalls().await?.into_iter().find(|machine| machine.id == self.machine.id))
    }

    async fn delete(&self, machine: &Machine) -> Result<()> {
        self.api.free_machine(&machine.id).await
    }
}
