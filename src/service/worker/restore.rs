//! Restore: the machine objects come back from the state while MCM is stopped. If it ran, it would
//! replace the machines that it does not know yet, and collect their servers as orphans.
//!
//! A MachineDeployment is created after all of its sets and machines. One that exists is therefore
//! whole, and is never restored again: that would revive what MCM has deleted since.

use std::collections::{BTreeMap, HashSet};

use prost::Message;
use serde_json::{Value, json};
use trowel_api::{MAX_MESSAGE_PARTS, v1::Change};
use trowel_cloud::Kind;
use trowel_gardener::{
    Version,
    worker::state::{MachineState, Stored, StoredObject},
};

use super::{
    class,
    class_secret::Contents,
    controller, deployment,
    hold::{self, HOLD},
    objects::{Ask, name},
    reconcile::APPLY,
    step::{Flow, Step},
    wanted::{Naming, Wanted},
};

const RESTORE: &str = "restore";
/// Of the objects that one outcome creates. It holds thousands, since each further call lists all that exist.
/// Even with the shortest fields, a part takes more than three bytes.
const BATCH_BYTES: usize = 3 * MAX_MESSAGE_PARTS;
/// From this release on, gardenlet always puts the machine state into the Worker.
const STATE_IN_WORKER: Version = Version(1, 134);

/// Fails unless the state is known to be whole.
pub fn open(step: &Step<'_>) -> Flow<MachineState> {
    let refuse = |fault: String| Kind::Platform.because(format!("status.state {fault}"));
    let state = MachineState::open(&step.call.subject.status.state).map_err(refuse)?;
    let needs_none = step.cluster().is_hibernated() || !step.seen.deployments().is_empty();
    let doubt = match step.gardener_version() {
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

pub fn recreate<'a>(step: &mut Step<'_>, wanted: &[Wanted<'a>], naming: Naming<'a>, contents: &Contents<'_>) -> Flow {
    let state = naming.stored;
    let kept = kept_by_hold(step, wanted, naming)?;
    let zones = || wanted.iter().chain(&kept);
    let is_ours = zones().any(|zone| state.machine_deployments.contains_key(zone.name()));
    if !is_ours && state.provider_ids().next().is_some() && step.seen.deployments().is_empty() {
        let fault = Kind::Platform.because("status.state has machines, but none for any of the pools");
        return Err(fault.advice("if every node is meant to be replaced, empty it").into());
    }
    let mut missing = Vec::new();
    for (name, stored) in state.machine_deployments.iter().filter(|(_, stored)| !stored.machine_sets.is_empty()) {
        match zones().find(|zone| zone.name() == name) {
            _ if step.seen.deployment(name).is_some() => {}
            Some(zone) => missing.push((zone, stored)),
            None => step.warn(format!(
                "no pool wants {name} any more, so its {} machine(s) are not restored",
                stored.machines.len()
            )),
        }
    }
    if !missing.is_empty() {
        if !naming.hold.on_worker.is_empty() && !step.call.subject.metadata.annotations.contains_key(HOLD) {
            let merge = json!({"metadata": {"annotations": {HOLD: naming.hold.on_worker}}});
            step.change([Change::patch(&step.call.object, "", &merge, "it had this hold on the other seed")]);
        }
        controller::stop(step, RESTORE, "it must not run until the machines are restored")?;
        // First, since MCM can delete no machine without its class. In mid-roll that is an older one.
        let classes: BTreeMap<_, _> = missing
            .iter()
            .flat_map(|(zone, stored)| classes(stored).chain([zone.class_name.as_str()]).map(|name| (name, *zone)))
            .collect();
        class::write(step, RESTORE, &Vec::from_iter(classes), contents)?;
        create_missing(step, Ask::Machines, "Machine", missing.iter().flat_map(|(_, stored)| &stored.machines))?;
        create_missing(step, Ask::Sets, "MachineSet", missing.iter().flat_map(|(_, stored)| &stored.machine_sets))?;
        let asleep = step.cluster().hibernation_enabled();
        let deployments: Vec<_> = missing
            .iter()
            .map(|(zone, stored)| deployment::create(step, zone, if asleep { 0 } else { stored.replicas }))
            .collect();
        step.change(deployments);
    }
    if !step.cluster().is_hibernated() {
        controller::scale(step, 1, "the machines are restored");
    }
    step.look_again(APPLY, "the machines are restored")
}

/// The stored deployments that no pool wants, but whose machines are held.
fn kept_by_hold<'a>(step: &Step<'_>, wanted: &[Wanted<'a>], naming: Naming<'a>) -> Flow<Vec<Wanted<'a>>> {
    let mut kept = Vec::new();
    for (name, stored) in &naming.stored.machine_deployments {
        let pool = hold::pool_of(name, stored);
        let is_held = naming.hold.covers(pool) && !stored.machines.is_empty() && !step.cluster().hibernation_enabled();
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

fn create_missing<'s>(
    step: &mut Step<'_>,
    ask: Ask,
    kind: &str,
    stored: impl Iterator<Item = &'s StoredObject>,
) -> Flow {
    let present: HashSet<_> = step.seen.find(ask).into_iter().map(name).collect();
    let missing: Vec<_> = stored.filter(|object| !present.contains(object.metadata.name.as_str())).collect();
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while let Some(object) = missing.get(batch.len()).filter(|_| bytes < BATCH_BYTES || step.call.dry_run) {
        let change = Change::create(&object.manifest(kind, step.seen.namespace), "it is in the machine state");
        bytes += change.encoded_len();
        batch.push(change);
    }
    let left = missing.len() - batch.len();
    step.change(batch);
    match left {
        0 => Ok(()),
        left => step.look_again(RESTORE, &format!("{left} {kind}(s) are still to be restored")),
    }
}

fn classes(stored: &Stored) -> impl Iterator<Item = &str> {
    stored.machines.iter().filter_map(|machine| machine.spec.get("class")?.get("name").and_then(Value::as_str))
}
