//! Firewall machines that are left when the Infrastructure is deleted. They hold the node network.

use trowel_api::v1::Blocker;
use trowel_gardener::Extension;

use super::former_firewall;
use crate::{
    Kind, Result,
    metal::{Machine, SavedFirewalls, client::Api},
    pass::{Label, Step},
    resource::Resource,
};

struct Abandoned<'a>(&'a Api<'a>, &'a Machine);

/// Frees those that the status records but that no Firewall stands for, so that FCM never will.
/// Any other stops the deletion.
pub async fn free_abandoned(api: &Api<'_>, infrastructure: &Extension, managed: &[&str]) -> Step<()> {
    let (status, pass) = (&infrastructure.status, api.pass);
    let saved = SavedFirewalls::open(&status.state).unwrap_or_default();
    let is_recorded =
        |machine: &Machine| machine.id == former_firewall(&status.provider_status) || saved.has(machine.name());
    let machines = pass.check(api.firewalls().await.map_err(|error| error.context("firewalls")))?;
    let (abandoned, others): (Vec<_>, Vec<_>) =
        machines.iter().partition(|it| is_recorded(it) && !managed.contains(&it.name()));

    if !others.is_empty() {
        let error =
            Kind::Unavailable.because("the cluster still has a firewall; delete its Worker, or else free the machine");
        let error = error.with_blockers(others.into_iter().map(Machine::blocker).collect());
        // In a dry run of the whole cluster's deletion, the Worker has not really gone.
        match pass.is_dry_run() {
            true => pass.warn(error.to_string()),
            false => return Err(pass.stop(error)),
        }
    }
    for machine in abandoned {
        pass.remove(&Abandoned(api, machine), Some(machine)).await?;
    }
    Ok(())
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
