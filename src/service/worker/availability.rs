//! Whether the wanted machines are there, and if not, what each pool is waiting for.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};
use trowel_api::{
    is_deleting,
    json::text_at,
    patch,
    text::printable,
    v1::{Blocker, blocker::Party, progress::State},
};
use trowel_cloud::Kind;
use trowel_gardener::{machine, worker::Strategy};

use super::{
    controller,
    hold::Hold,
    objects::{Ask, Deployment, class_of, condition, count, deployment_of, name, owner},
    reconcile::AWAIT,
    step::{FALLBACK, Flow, POLL, Step, Stop},
    wanted::{Wanted, by_pool},
};

pub fn wait(step: &mut Step<'_>, wanted: &[Wanted<'_>], hold: Hold<'_>) -> Flow {
    if step.call.dry_run {
        return Ok(());
    }
    let zones: Vec<_> = wanted.iter().filter_map(|zone| step.seen.deployment(zone.name())).collect();
    // A failure that MCM noted before our last write may be the very one that the write corrects.
    let telling = zones.iter().copied().filter(|live| live.is_observed() || live.counted("observedGeneration") == 0);
    if let Err(failure) = fail_for_machines(step, telling) {
        controller::restart_if_stuck(step)?;
        return Err(failure);
    }
    if step.cluster().hibernation_enabled() {
        return wait_for_sleep(step, &zones);
    }
    let Some(awaited) = awaited(step, wanted)? else { return Ok(()) };
    // The remarks come first, since a long message is cut off.
    let message = hold.remarks(step, wanted).into_iter().chain([awaited]).join("; ");
    let waiting = step.wait(AWAIT, &message, FALLBACK);
    let overdue = waiting.as_ref().is_err_and(|stop| stop.message().is_some())
        || step.waited(AWAIT, &message) >= controller::PATIENCE;
    if overdue && controller::restart_if_stuck(step)? {
        return Err(Stop::failure(&format!("machine-controller-manager is stuck, and is being restarted: {message}")));
    }
    waiting
}

/// Fails if MCM reports a failed machine for any of these.
pub fn fail_for_machines<'a>(step: &Step<'_>, deployments: impl Iterator<Item = Deployment<'a>>) -> Flow {
    const NAMED: usize = 3;
    let (mut by_description, mut blockers) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for live in deployments {
        for (machine, description) in live.failed_machines() {
            by_description.entry(description).or_default().push(machine);
            // A code says that the cause is in the cloud project.
            let is_known =
                step.quirks.failures.classify(description, step.seen.namespace).and_then(Kind::code).is_some();
            let party = if is_known { Party::ProjectOwner } else { Party::PlatformOperator };
            let blocker = Blocker::new("Machine", machine, format!("MachineDeployment {}", live.name())).up_to(party);
            blockers.extend(is_deleting(live.0).then_some(blocker));
        }
    }
    let codes: BTreeSet<_> = by_description
        .keys()
        .filter_map(|description| step.quirks.failures.classify(description, step.seen.namespace).and_then(Kind::code))
        .collect();
    let line = |(description, machines): (&&str, &Vec<&str>)| {
        let more = if machines.len() > NAMED { format!(" and {} more", machines.len() - NAMED) } else { String::new() };
        format!(
            "machine(s) {}{more} failed: {}",
            machines[..machines.len().min(NAMED)].join(", "),
            printable(description, 900)
        )
    };
    match by_description.iter().map(line).join(". ") {
        message if message.is_empty() => Ok(()),
        message => {
            Err(Stop::blocked(&message, codes.into_iter().map(|code| code.as_str().to_owned()).collect(), blockers))
        }
    }
}

/// Tells gardenlet which in-place pools are up to date. One that is not keeps its former hash.
pub fn record_in_place_updates(step: &mut Step<'_>, wanted: &[Wanted<'_>]) {
    let is_updated = |zone: &Wanted<'_>| {
        step.seen.deployment(zone.name()).is_some_and(|live| {
            let (machines, updated) = (live.counted("replicas"), live.counted("updatedReplicas"));
            live.class() == zone.class_name
                && !zone.is_held
                && if live.is_observed() { updated >= machines } else { machines == 0 && live.replicas() == 0 }
        })
    };
    let hashes = by_pool(wanted).filter(|(pool, _)| pool.is_in_place()).map(|(pool, zones)| {
        let former = &step.status()["inPlaceUpdates"]["workerPoolToHashMap"][&pool.name];
        (&pool.name, if zones.iter().all(is_updated) { json!(zones[0].hashes.status()) } else { former.clone() })
    });
    let status = patch::pruned(&json!({"inPlaceUpdates": {"workerPoolToHashMap": Value::from_iter(hashes)}}));
    if patch::pruned(&json!({"inPlaceUpdates": step.status()["inPlaceUpdates"]})) != status {
        step.set_status(json!({"inPlaceUpdates": status["inPlaceUpdates"]}));
    }
}

/// MCM is stopped next, so it must be through with every server, and not only have counted it out.
fn wait_for_sleep(step: &Step<'_>, zones: &[Deployment<'_>]) -> Flow {
    let counted = zones.iter().map(|live| live.counted("replicas") as usize).sum::<usize>();
    let is_ours = |machine: &&Value| {
        step.seen.controller_runs() && zones.iter().any(|live| live.name() == deployment_of(machine))
    };
    match counted.max(step.seen.find(Ask::Machines).into_iter().filter(is_ours).count()) {
        0 => Ok(()),
        awake => step.wait(AWAIT, &format!("hibernating: waiting for {awake} machine(s) to be deleted"), POLL),
    }
}

/// A sentence for each pool that is not through. `None` if all are.
fn awaited(step: &mut Step<'_>, wanted: &[Wanted<'_>]) -> Flow<Option<String>> {
    let manual = wanted.iter().filter(|zone| is_manual(zone) && old_machines(step, zone) > 0);
    let machines = step.seen.all(machine::API_VERSION, "Machine").only(&["status.conditions"]);
    step.need(manual.map(|zone| machines.clone().labelled(("name", zone.name()))))?;

    let mut sentences = Vec::new();
    for (pool, zones) in by_pool(wanted) {
        let live: Vec<_> = zones.iter().filter_map(|zone| Some((zone, step.seen.deployment(zone.name())?))).collect();
        let sum = |of: &dyn Fn(Deployment<'_>) -> u32| live.iter().map(|(_, live)| u64::from(of(*live))).sum::<u64>();
        let (updated, available) =
            (sum(&|it| it.counted("updatedReplicas")), sum(&|it| it.counted("availableReplicas")));
        let counts = format!("{updated} updated and {available} available of {}", sum(&|it| it.replicas()));
        let (label, obstacle) =
            (format!("pool {}", pool.name), live.iter().find_map(|(zone, live)| obstacle(step, zone, *live)));
        match obstacle {
            Some(obstacle) => {
                sentences.push(format!("{label} has {counts}, and waits for {obstacle}"));
                step.show(label, State::Waiting, format!("{counts}; waiting for {obstacle}"));
            }
            None => step.show(label, State::Unchanged, counts),
        }
    }
    Ok((!sentences.is_empty()).then(|| sentences.join("; ")))
}

/// The first thing that keeps one zone from being available.
fn obstacle(step: &Step<'_>, zone: &Wanted<'_>, live: Deployment<'_>) -> Option<String> {
    let zone_name = live.name();
    let (current, old): (Vec<_>, Vec<_>) =
        step.seen.sets_of(zone_name).into_iter().partition(|set| class_of(set) == zone.class_name);
    if is_deleting(live.0) {
        return Some(format!("the former {zone_name} to be deleted"));
    }
    if !live.is_observed() || current.is_empty() {
        return Some(format!("machine-controller-manager to take up {zone_name}"));
    }
    // A failed machine that the user has preserved will never be available.
    let pending =
        live.counted("unavailableReplicas").max(live.replicas().saturating_sub(live.counted("availableReplicas")));
    let pending = pending.saturating_sub(live.counted("preservedFailedReplicas"));
    // In a manual update it is the user's turn, unless a node has been selected.
    let (left_to_user, selected) =
        if is_manual(zone) { (old_machines(step, zone), being_updated(step, &old)) } else { (0, 0) };
    let outdated =
        live.counted("replicas").saturating_sub(live.counted("updatedReplicas")).saturating_sub(left_to_user);
    let verb = if zone.is_in_place() { "updated" } else { "replaced" };
    let unhealthy = [
        ("Available", &["True"][..]),
        ("Progressing", &["", "True"]),
        ("ReplicaFailure", &["", "False"]),
        ("Frozen", &["", "False"]),
    ]
    .into_iter()
    .find(|(r#type, healthy)| !healthy.contains(&live.condition(r#type)));
    match (pending, outdated as usize + selected, unhealthy) {
        (0, 0, None) => None,
        (0, 0, Some((r#type, _))) | (_, _, Some((r#type @ "Frozen", _))) => {
            Some(format!("the condition {type} of {zone_name} to change"))
        }
        (0, outdated, _) => Some(format!("{outdated} old machine(s) of {zone_name} to be {verb}")),
        _ => Some(format!("{pending} machine(s) of {zone_name} to join")),
    }
}

fn is_manual(zone: &Wanted<'_>) -> bool {
    zone.blueprint.strategy == Strategy::ManualInPlace
}

fn old_machines(step: &Step<'_>, zone: &Wanted<'_>) -> u32 {
    let old = step.seen.sets_of(zone.name()).into_iter().filter(|set| class_of(set) != zone.class_name);
    old.map(|set| count(set, "/status/replicas")).fold(0, u32::saturating_add)
}

fn being_updated(step: &Step<'_>, old_sets: &[&Value]) -> usize {
    let is_old = |machine: &&Value| old_sets.iter().any(|set| owner(machine, "MachineSet") == Some(name(set)));
    let is_selected = |machine: &&Value| {
        condition(machine, "InPlaceUpdate").is_some_and(|it| text_at(it, "/reason") != "CandidateForUpdate")
    };
    step.seen.find(Ask::Machines).into_iter().filter(is_old).filter(is_selected).count()
}
