//! The Machines that are in no server group, because their pool's group was lost and made again.
//!
//! A server joins a group only when it is created. So the Machines that have a server at that moment are
//! noted, and reported for as long as they exist.

use std::collections::HashSet;

use serde_json::Value;
use trowel_api::{json::text_at, text::printable, v1::Query};
use trowel_gardener::machine;

use super::{
    notes::{Notes, OUTSIDE_GROUP},
    objects::{Ask, deployment_of, name},
    step::{BATCH, Step},
    wanted::{Naming, Wanted},
};
use crate::outcome::MAX_FIELD;

/// For [`note`] and [`machines`].
pub fn query(step: &Step<'_>) -> Query {
    step.seen.all(machine::API_VERSION, "Machine").only(&["spec.providerID"])
}

/// Whether an earlier pass has noted any.
pub fn are_noted(step: &Step<'_>) -> bool {
    step.seen.deployments().iter().any(|live| Notes::Live(live.0).get(OUTSIDE_GROUP).is_some())
}

/// The note that a zone has for this group, unless its machines are about to be replaced anyway.
pub fn earlier_note(zone: &Wanted<'_>, naming: Naming<'_>, group: &str) -> Option<String> {
    let note = naming.running(zone.name())?.notes.get(OUTSIDE_GROUP)?;
    let machines_stay = zone.template.is_some() || zone.is_in_place();
    (machines_stay && note.split_once('=')?.0 == group).then(|| note.to_owned())
}

/// A new note. `members` are the IDs of the servers that the group has already.
pub fn note(step: &Step<'_>, zone: &Wanted<'_>, naming: Naming<'_>, group: &str, members: &HashSet<String>) -> String {
    let mut provider_ids: Vec<(&str, &str)> = Vec::new();
    for machine in of_zone(step, zone) {
        provider_ids.push((name(machine), text_at(machine, "/spec/providerID")));
    }
    for machine in naming.stored.machine_deployments.get(zone.name()).into_iter().flat_map(|stored| &stored.machines) {
        let provider_id = machine.spec.get("providerID").and_then(Value::as_str);
        provider_ids.push((&machine.metadata.name, provider_id.unwrap_or_default()));
    }
    provider_ids.sort_unstable();
    provider_ids.dedup();
    provider_ids.retain(|(_, id)| id.rsplit('/').next().is_some_and(|id| !id.is_empty() && !members.contains(id)));
    let names: Vec<&str> = provider_ids.iter().take(5 * BATCH).map(|(machine, _)| short(machine, zone)).collect();
    format!("{group}={}", names.join(","))
}

/// Those of one pool that are noted and still exist.
pub fn machines(step: &Step<'_>, zones: &[Wanted<'_>]) -> Vec<String> {
    let mut outside = Vec::new();
    for zone in zones {
        let Some((_, noted)) = zone.notes.get(OUTSIDE_GROUP).and_then(|note| note.split_once('=')) else { continue };
        let noted: HashSet<&str> = noted.split(',').collect();
        outside.extend(of_zone(step, zone).into_iter().map(name).filter(|name| noted.contains(short(name, zone))));
    }
    outside.into_iter().take(BATCH).map(|name| printable(name, MAX_FIELD)).collect()
}

fn of_zone<'a>(step: &Step<'a>, zone: &Wanted<'_>) -> Vec<&'a Value> {
    step.seen.find(Ask::Machines).into_iter().filter(|machine| deployment_of(machine) == zone.name()).collect()
}

/// A Machine's name begins with its deployment's, which need not be noted again and again.
fn short<'n>(machine: &'n str, zone: &Wanted<'_>) -> &'n str {
    machine.strip_prefix(zone.name()).and_then(|rest| rest.strip_prefix('-')).unwrap_or(machine)
}
