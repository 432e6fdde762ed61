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
pub struct Recorded<'a> {
    saved: SavedFirewalls,
    former: &'a str,
}

struct Abandoned<'a>(&'a Api<'a>, &'a Machine);

impl<'a> Recorded<'a> {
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
    api.pass.remove(&Abandoned(api, machine), Some(machine)).await
}

impl Machine {
    pub fn blocker(&self) -> Blocker {
        Blocker::new("firewall machine", &self.id, format!("firewall {}", self.name()))
    }
}

impl Resource for Abandoned<'_> {
    type Found = Machine;

    fn label(&self) -> Label<'_> {
        Label { kind: "firewall", name: self.1.name() }
    }

    fn id(machine: &Machine) -> &str {
        &machine.id
    }

    async fn find(&self) -> Result<Option<Machine>> {
        Ok(self.0.firewalls().await?.into_iter().find(|machine| machine.id == self.1.id))
    }

    async fn delete(&self, machine: &Machine) -> Result<()> {
        self.0.free_machine(&machine.id).await
    }
}
