//! Whether the wanted machines are there, and if not, what each pool is waiting for.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Map, json};
use trowel_api::{
    patch,
    text::printable,
    v1::{Blocker, blocker::Party, progress::State},
};
use trowel_gardener::machine::{self, MachineDeployment};

use super::{
    context::{FALLBACK, POLL, WorkerContext},
    controller,
    flow::{Flow, Stop},
    hold::Hold,
    hold_report,
    objects::{LiveDeployment, LiveSet},
    phase::Phase,
    wanted::{Wanted, by_pool},
};
use crate::code;

/// How many machines with the same failure are named.
const MAX_NAMED_MACHINES: usize = 3;
const MAX_DESCRIPTION: usize = 900;
/// Each of a deployment's conditions, with the values that are healthy. A missing condition has the empty value.
const HEALTHY_CONDITIONS: [(&str, &[&str]); 4] = [
    ("Available", &["True"]),
    ("Progressing", &["", "True"]),
    ("ReplicaFailure", &["", "False"]),
    ("Frozen", &["", "False"]),
];

/// Goes on only once every wanted deployment is available, or has no machine left in hibernation.
pub fn await_machines(cx: &mut WorkerContext<'_>, wanted: &[Wanted<'_>], hold: Hold<'_>) -> Flow {
    if cx.call.dry_run {
        return Ok(());
    }
    let deployments: Vec<_> = wanted.iter().filter_map(|zone| cx.objects.deployments.named(zone.name())).collect();
    // A failure that MCM noted before our last write may be the very one that the write corrects.
    let up_to_date =
        deployments.iter().copied().filter(|live| live.is_observed() || live.status.observed_generation == 0);
    if let Err(failure) = fail_for_machines(cx, up_to_date) {
        controller::restart_if_stuck(cx)?;
        return Err(failure);
    }
    if cx.cluster().hibernation_enabled() {
        return await_hibernation(cx, &deployments);
    }
    let awaited = describe_waits(cx, wanted)?;
    if awaited.is_empty() {
        return Ok(());
    }
    // The remarks come first, since a long message is cut off.
    let message = hold_report::remarks(cx, hold, wanted).into_iter().chain(awaited).join("; ");
    let waiting = cx.wait(Phase::Await, &message, FALLBACK);
    let has_failed = waiting.as_ref().is_err_and(|stop| stop.failure_message().is_some());
    let is_overdue = has_failed || cx.waited(Phase::Await, &message) >= controller::STUCK_AFTER;
    if is_overdue && controller::restart_if_stuck(cx)? {
        return Err(Stop::failure(&format!("machine-controller-manager is stuck, and is being restarted: {message}")));
    }
    waiting
}

/// Fails if MCM reports a failed machine for any of these deployments.
pub fn fail_for_machines<'a>(
    cx: &WorkerContext<'_>,
    deployments: impl Iterator<Item = &'a LiveDeployment<'a>>,
) -> Flow {
    let mut machines_by_description = BTreeMap::<&str, Vec<&str>>::new();
    let mut codes = BTreeSet::new();
    let mut blockers = Vec::new();
    for live in deployments {
        for machine in live.failed_machines() {
            let description = machine.last_operation.description.as_str();
            machines_by_description.entry(description).or_default().push(&machine.name);
            let code = cx.quirks().failures.classify(description, cx.objects.namespace).and_then(code::of);
            codes.extend(code);
            if live.metadata.is_deleting() {
                // A code says that the cause is in the cloud project.
                let party = if code.is_some() { Party::ProjectOwner } else { Party::PlatformOperator };
                let owner = format!("MachineDeployment {}", live.name());
                blockers.push(Blocker::new("Machine", &machine.name, owner).up_to(party));
            }
        }
    }
    if machines_by_description.is_empty() {
        return Ok(());
    }
    let message =
        machines_by_description.iter().map(|(description, machines)| failure_line(description, machines)).join(". ");
    Err(Stop::blocked(&message, codes.into_iter().map(|code| code.as_str().to_owned()).collect(), blockers))
}

/// Tells gardenlet which in-place pools are up to date. One that is not keeps its former hash.
pub fn record_in_place_updates(cx: &mut WorkerContext<'_>, wanted: &[Wanted<'_>]) {
    let mut hashes = Map::new();
    for (pool, zones) in by_pool(wanted).filter(|(pool, _)| pool.is_in_place()) {
        let hash = if zones.iter().all(|zone| is_updated(cx, zone)) {
            json!(zones[0].hashes.status())
        } else {
            cx.status()["inPlaceUpdates"]["workerPoolToHashMap"][&pool.name].clone()
        };
        hashes.insert(pool.name.clone(), hash);
    }
    let status = patch::pruned(&json!({"inPlaceUpdates": {"workerPoolToHashMap": hashes}}));
    if patch::pruned(&json!({"inPlaceUpdates": cx.status()["inPlaceUpdates"]})) != status {
        cx.set_status(json!({"inPlaceUpdates": status["inPlaceUpdates"]}));
    }
}

fn is_updated(cx: &WorkerContext<'_>, zone: &Wanted<'_>) -> bool {
    let Some(live) = cx.objects.deployments.named(zone.name()) else { return false };
    if live.class() != zone.class_name || zone.is_held {
        return false;
    }
    if live.is_observed() {
        live.status.updated_replicas >= live.status.replicas
    } else {
        live.status.replicas == 0 && live.spec.replicas == 0
    }
}

fn failure_line(description: &str, machines: &[&str]) -> String {
    let mut named = machines.iter().take(MAX_NAMED_MACHINES).join(", ");
    if machines.len() > MAX_NAMED_MACHINES {
        named += &format!(" and {} more", machines.len() - MAX_NAMED_MACHINES);
    }
    format!("machine(s) {named} failed: {}", printable(description, MAX_DESCRIPTION))
}

/// MCM is stopped next. It must have deleted every server by then, so the Machines count as well as its numbers.
fn await_hibernation(cx: &WorkerContext<'_>, deployments: &[&LiveDeployment<'_>]) -> Flow {
    let mut left: usize = deployments.iter().map(|live| live.status.replicas as usize).sum();
    if cx.objects.controller_runs() {
        let is_wanted = |name: &str| deployments.iter().any(|live| live.name() == name);
        left = left.max(cx.objects.machines.iter().filter(|machine| is_wanted(machine.metadata.deployment())).count());
    }
    if left == 0 {
        return Ok(());
    }
    cx.wait(Phase::Await, &format!("hibernating: waiting for {left} machine(s) to be deleted"), POLL)
}

/// Shows each pool's progress, and returns a sentence for each pool that is not available yet.
fn describe_waits(cx: &mut WorkerContext<'_>, wanted: &[Wanted<'_>]) -> Flow<Vec<String>> {
    let manual = wanted.iter().filter(|zone| zone.is_updated_manually() && old_machines(cx, zone) > 0);
    let machines = cx.objects.all(machine::API_VERSION, "Machine").only(&["status.conditions"]);
    cx.need(manual.map(|zone| machines.clone().labelled(("name", zone.name()))))?;

    let objects = cx.objects;
    let mut sentences = Vec::new();
    for (pool, zones) in by_pool(wanted) {
        let live: Vec<_> =
            zones.iter().filter_map(|zone| Some((zone, objects.deployments.named(zone.name())?))).collect();
        let sum = |of: fn(&MachineDeployment) -> u32| live.iter().map(|(_, live)| u64::from(of(live))).sum::<u64>();
        let updated = sum(|live| live.status.updated_replicas);
        let available = sum(|live| live.status.available_replicas);
        let counts = format!("{updated} updated and {available} available of {}", sum(|live| live.spec.replicas));
        let label = format!("pool {}", pool.name);
        match live.iter().find_map(|(zone, live)| obstacle(cx, zone, live)) {
            Some(obstacle) => {
                sentences.push(format!("{label} has {counts}, and waits for {obstacle}"));
                cx.show_progress(label, State::Waiting, format!("{counts}; waiting for {obstacle}"));
            }
            None => cx.show_progress(label, State::Unchanged, counts),
        }
    }
    Ok(sentences)
}

/// The first thing that keeps one zone from being available.
fn obstacle(cx: &WorkerContext<'_>, zone: &Wanted<'_>, live: &MachineDeployment) -> Option<String> {
    let name = live.name();
    if live.metadata.is_deleting() {
        return Some(format!("the former {name} to be deleted"));
    }
    let (current_sets, old_sets): (Vec<_>, Vec<_>) =
        cx.objects.sets_of(name).into_iter().partition(|set| set.class() == zone.class_name);
    if !live.is_observed() || current_sets.is_empty() {
        return Some(format!("machine-controller-manager to take up {name}"));
    }

    let status = &live.status;
    let unavailable = status.unavailable_replicas.max(live.spec.replicas.saturating_sub(status.available_replicas));
    // A failed machine that the user has preserved will never be available.
    let pending = unavailable.saturating_sub(status.preserved_failed_replicas);
    let mut outdated = status.replicas.saturating_sub(status.updated_replicas) as usize;
    if zone.is_updated_manually() {
        // It is the user's turn, so only the nodes that the user has selected are waited for.
        outdated = outdated.saturating_sub(old_machines(cx, zone) as usize) + selected_machines(cx, &old_sets);
    }

    let unhealthy = HEALTHY_CONDITIONS.iter().find(|(r#type, healthy)| !healthy.contains(&live.condition(r#type)));
    // While machines are missing, they say more than a condition does, unless the deployment is frozen.
    if let Some((r#type, _)) = unhealthy
        && (*r#type == "Frozen" || (pending == 0 && outdated == 0))
    {
        return Some(format!("the condition {type} of {name} to change"));
    }
    if pending > 0 {
        return Some(format!("{pending} machine(s) of {name} to join"));
    }
    if outdated > 0 {
        let verb = if zone.is_in_place() { "updated" } else { "replaced" };
        return Some(format!("{outdated} old machine(s) of {name} to be {verb}"));
    }
    None
}

fn old_machines(cx: &WorkerContext<'_>, zone: &Wanted<'_>) -> u32 {
    cx.objects.machines_of_other_classes(zone.name(), &zone.class_name)
}

fn selected_machines(cx: &WorkerContext<'_>, old_sets: &[&LiveSet<'_>]) -> usize {
    let is_old = |owner: Option<&str>| old_sets.iter().any(|set| owner == Some(&set.metadata.name));
    let machines = cx.objects.machines.iter();
    machines.filter(|machine| is_old(machine.metadata.owner("MachineSet")) && machine.is_selected_for_update()).count()
}
