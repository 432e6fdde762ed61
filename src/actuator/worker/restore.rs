//! Restore: the machine objects come back from the state while MCM is stopped. If it ran, it would
//! replace the machines that it does not know yet, and collect their servers as orphans.
//!
//! A MachineDeployment is created after all of its sets and machines. One that exists is therefore
//! whole, and is never restored again: that would revive what MCM has deleted since.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::json;
use trowel_api::{MAX_MESSAGE_PARTS, v1::Change};
use trowel_cloud::Kind;
use trowel_gardener::{
    Version,
    worker::state::{MachineState, Stored, StoredObject},
};

use super::{
    class,
    class_secret::Contents,
    context::WorkerContext,
    controller, deployment,
    flow::Flow,
    hold::{self, HOLD},
    naming::Naming,
    objects::List,
    phase::Phase,
    wanted::Wanted,
};

/// The size of the objects that one outcome creates. That is thousands of them, since each further call lists all
/// that exist. A part of a message takes more than three bytes, so the limit on parts holds as well.
const BATCH_BYTES: usize = 3 * MAX_MESSAGE_PARTS;
/// From this release on, gardenlet always puts the machine state into the Worker.
const STATE_IN_WORKER: Version = Version(1, 134);

/// Fails unless the state is known to be whole.
pub fn open(cx: &WorkerContext<'_>) -> Flow<MachineState> {
    let refuse = |fault: String| Kind::Platform.because(format!("status.state {fault}")).about("status.state");
    let state = MachineState::open(&cx.call.subject.status.state).map_err(refuse)?;
    let needs_none = cx.cluster().is_hibernated() || !cx.objects.deployments.is_empty();
    let doubt = match cx.gardener_version() {
        _ if needs_none || !state.machine_deployments.is_empty() => return Ok(state),
        Some(version) if version >= STATE_IN_WORKER => return Ok(state),
        Some(version) => format!("Gardener v{version} keeps the machines in the garden cluster"),
        None => format!(
            "a Gardener before v{STATE_IN_WORKER} keeps the machines in the garden cluster (if this one is newer, set workers.gardenerVersion)"
        ),
    };
    let advice = "restoring from nothing would replace every node, so copy the data of the ShootState's machine-state entry there";
    Err(refuse(format!("is empty, and {doubt}")).advice(advice).into())
}

/// Stops MCM, creates what the state has and the seed lacks, and starts MCM again.
pub fn restore_machines<'a>(
    cx: &mut WorkerContext<'_>,
    wanted: &[Wanted<'a>],
    naming: Naming<'a>,
    contents: &Contents<'_>,
) -> Flow {
    let kept = kept_by_hold(cx, wanted, naming)?;
    let zones: Vec<_> = wanted.iter().chain(&kept).collect();
    let missing = missing_deployments(cx, &zones, naming.stored)?;
    if !missing.is_empty() {
        if !naming.hold.on_worker.is_empty() && !cx.call.subject.metadata.annotations.contains_key(HOLD) {
            let merge = json!({"metadata": {"annotations": {HOLD: naming.hold.on_worker}}});
            cx.change([Change::patch(&cx.call.object, "", &merge, "it had this hold on the other seed")]);
        }
        controller::stop(cx, Phase::Restore, "it must not run until the machines are restored")?;
        create_objects(cx, &missing, contents)?;
    }
    if !cx.cluster().is_hibernated() {
        controller::scale(cx, 1, "the machines are restored");
    }
    cx.look_again(Phase::Apply, "the machines are restored")
}

/// Each stored deployment that is wanted and does not exist yet.
fn missing_deployments<'w, 'a>(
    cx: &mut WorkerContext<'_>,
    zones: &[&'w Wanted<'a>],
    state: &'w MachineState,
) -> Flow<Vec<(&'w Wanted<'a>, &'w Stored)>> {
    let is_of_this_worker = zones.iter().any(|zone| state.machine_deployments.contains_key(zone.name()));
    if !is_of_this_worker && state.provider_ids().next().is_some() && cx.objects.deployments.is_empty() {
        let fault =
            Kind::Platform.because("status.state has machines, but none for any of the pools").about("status.state");
        return Err(fault.advice("if every node is meant to be replaced, empty it").into());
    }
    let mut missing = Vec::new();
    for (name, stored) in &state.machine_deployments {
        if stored.machine_sets.is_empty() || cx.objects.deployments.named(name).is_some() {
            continue;
        }
        match zones.iter().find(|zone| zone.name() == name) {
            Some(zone) => missing.push((*zone, stored)),
            None => cx.warn(format!(
                "no pool wants {name} any more, so its {} machine(s) are not restored",
                stored.machines.len()
            )),
        }
    }
    Ok(missing)
}

fn create_objects(cx: &mut WorkerContext<'_>, missing: &[(&Wanted<'_>, &Stored)], contents: &Contents<'_>) -> Flow {
    // The classes come first, since MCM can delete no machine without its class. In mid-roll that is an older one.
    let mut classes = BTreeMap::new();
    for (zone, stored) in missing {
        for name in stored.machines.iter().filter_map(StoredObject::class).chain([zone.class_name.as_str()]) {
            classes.insert(name, *zone);
        }
    }
    class::write(cx, Phase::Restore, &Vec::from_iter(classes), contents)?;

    let objects = cx.objects;
    create_missing(cx, "Machine", &objects.machines, missing.iter().flat_map(|(_, stored)| &stored.machines))?;
    create_missing(cx, "MachineSet", &objects.sets, missing.iter().flat_map(|(_, stored)| &stored.machine_sets))?;
    let mut deployments = Vec::new();
    for (zone, stored) in missing {
        let replicas = if cx.cluster().hibernation_enabled() { 0 } else { stored.replicas };
        deployments.push(deployment::create(cx, zone, replicas));
    }
    cx.change(deployments);
    Ok(())
}

/// The stored deployments that no pool wants, but whose machines are held.
fn kept_by_hold<'a>(cx: &WorkerContext<'_>, wanted: &[Wanted<'a>], naming: Naming<'a>) -> Flow<Vec<Wanted<'a>>> {
    let mut kept = Vec::new();
    for (name, stored) in &naming.stored.machine_deployments {
        let pool = hold::pool_of(name, stored);
        let is_held = naming.hold.covers(pool) && !stored.machines.is_empty() && !cx.cluster().hibernation_enabled();
        if !is_held || stored.machine_sets.is_empty() || wanted.iter().any(|zone| zone.name() == name) {
            continue;
        }
        let model = wanted.iter().find(|zone| zone.pool_name() == pool).or(wanted.first());
        let Some(zone) = model.and_then(|model| naming.kept_by_hold(name, pool, model)) else {
            let fault =
                format!("{HOLD} keeps {name}, which cannot be restored: no pool wants it, and its class is not noted");
            let advice = format!("put its pool or zone back, or empty {HOLD} to give up its machines");
            return Err(Kind::RetryableConfiguration.because(fault).advice(advice).into());
        };
        kept.push(zone);
    }
    Ok(kept)
}

/// Creates a batch of the stored objects that are not present. If more are left, it asks for another call.
fn create_missing<'s, T>(
    cx: &mut WorkerContext<'_>,
    kind: &str,
    present: &List<'_, T>,
    stored: impl Iterator<Item = &'s StoredObject>,
) -> Flow {
    let missing: Vec<_> = stored.filter(|object| present.named(&object.metadata.name).is_none()).collect();
    let mut batch = Vec::new();
    let mut bytes = 0;
    for object in &missing {
        if bytes >= BATCH_BYTES && !cx.call.dry_run {
            break;
        }
        let change = Change::create(&object.manifest(kind, cx.objects.namespace), "it is in the machine state");
        bytes += change.encoded_len();
        batch.push(change);
    }
    let left = missing.len() - batch.len();
    cx.change(batch);
    if left > 0 {
        return cx.look_again(Phase::Restore, &format!("{left} {kind}(s) are still to be restored"));
    }
    Ok(())
}
