//! The Machines that are in no server group, because their pool's group was lost and made again.
//!
//! A server joins a group only when it is created. So the Machines that have a server at that moment are
//! noted, and reported for as long as they exist.

use std::collections::HashSet;

use trowel_api::{text::printable, v1::Query};
use trowel_gardener::machine::{self, Machine};

use super::{
    context::{BATCH, WorkerContext},
    naming::Naming,
    notes::{Notes, OUTSIDE_GROUP},
    wanted::Wanted,
};
use crate::outcome::MAX_FIELD;

/// How many Machines one note names.
const MAX_NOTED: usize = 5000;

/// For [`note`], and for reporting the Machines.
pub fn query(cx: &WorkerContext<'_>) -> Query {
    cx.objects.all(machine::API_VERSION, "Machine").only(&["spec.providerID"])
}

/// Whether an earlier pass has noted any.
pub fn are_noted(cx: &WorkerContext<'_>) -> bool {
    cx.objects.deployments.iter().any(|live| Notes::of(&live.metadata).get(OUTSIDE_GROUP).is_some())
}

/// The note that a zone has for this group, unless its machines are about to be replaced anyway.
pub fn earlier_note(zone: &Wanted<'_>, naming: Naming<'_>, group: &str) -> Option<String> {
    let note = naming.running(zone.name())?.notes.get(OUTSIDE_GROUP)?;
    let (noted_group, _) = note.split_once('=')?;
    let machines_stay = zone.template.is_some() || zone.is_in_place();
    if machines_stay && noted_group == group { Some(note.to_owned()) } else { None }
}

/// A new note. `members` are the IDs of the servers that the group has already.
pub fn note(
    cx: &WorkerContext<'_>,
    zone: &Wanted<'_>,
    naming: Naming<'_>,
    group: &str,
    members: &HashSet<String>,
) -> String {
    let mut provider_ids: Vec<(&str, &str)> = Vec::new();
    for machine in of_zone(cx, zone) {
        provider_ids.push((&machine.metadata.name, &machine.spec.provider_id));
    }
    if let Some(stored) = naming.stored.machine_deployments.get(zone.name()) {
        for machine in &stored.machines {
            provider_ids.push((&machine.metadata.name, machine.provider_id().unwrap_or_default()));
        }
    }
    provider_ids.sort_unstable();
    provider_ids.dedup();
    provider_ids.retain(|(_, id)| id.rsplit('/').next().is_some_and(|id| !id.is_empty() && !members.contains(id)));
    let names: Vec<&str> = provider_ids.iter().take(MAX_NOTED).map(|(machine, _)| short_name(machine, zone)).collect();
    format!("{group}={}", names.join(","))
}

/// The Machines of one pool that are noted and still exist.
pub(super) fn machines(cx: &WorkerContext<'_>, zones: &[Wanted<'_>]) -> Vec<String> {
    let mut outside = Vec::new();
    for zone in zones {
        let Some((_, noted)) = zone.notes.get(OUTSIDE_GROUP).and_then(|note| note.split_once('=')) else { continue };
        let noted: HashSet<&str> = noted.split(',').collect();
        let names = of_zone(cx, zone).into_iter().map(|machine| machine.metadata.name.as_str());
        outside.extend(names.filter(|name| noted.contains(short_name(name, zone))));
    }
    outside.into_iter().take(BATCH).map(|name| printable(name, MAX_FIELD)).collect()
}

fn of_zone<'a>(cx: &WorkerContext<'a>, zone: &Wanted<'_>) -> Vec<&'a Machine> {
    let machines = cx.objects.machines.iter().filter(|machine| machine.metadata.deployment() == zone.name());
    machines.map(|machine| &**machine).collect()
}

/// A Machine's name begins with its deployment's. Leaving that out keeps the note small.
fn short_name<'n>(machine: &'n str, zone: &Wanted<'_>) -> &'n str {
    machine.strip_prefix(zone.name()).and_then(|rest| rest.strip_prefix('-')).unwrap_or(machine)
}
