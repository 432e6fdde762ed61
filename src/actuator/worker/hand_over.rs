//! Before a migration, makes sure that the MachineSets bear the notes which the next seed needs.

use serde_json::json;
use trowel_api::v1::Change;
use trowel_gardener::worker::state::MachineState;

use super::{
    context::WorkerContext,
    flow::Flow,
    hold::Hold,
    notes::{HELD_CLASS, KEPT_CLASS, Notes, OUTSIDE_GROUP, WORKER_HOLD, held_class_note},
    objects::{LiveDeployment, MachineQuery},
    phase::Phase,
};

/// Adds the notes that MCM has not copied, and a hold that no Reconcile has seen begin or end.
/// `has_cloud_resources` says that the classes name something which the cloud may lose.
pub fn write_notes(cx: &mut WorkerContext<'_>, has_cloud_resources: bool) -> Flow {
    let nothing_stored = MachineState::default();
    if !has_cloud_resources && !Hold::new(cx, &nothing_stored).is_set() && !has_had_a_hold(cx)? {
        return Ok(());
    }
    cx.need(cx.objects.queries(&[MachineQuery::Deployments, MachineQuery::Sets, MachineQuery::Classes]))?;
    let hold = Hold::new(cx, &nothing_stored);
    let mut changes = Vec::new();
    for live in cx.objects.deployments.iter() {
        // If the resource is lost, only the class can tell the next seed whether the pool has changed as well.
        let needs_class = hold.covers(live.pool()) || (has_cloud_resources && cx.call.has_run_id);
        changes.extend(changes_for(cx, live, hold, needs_class));
    }
    cx.change(changes);
    cx.look_again(Phase::Migrate, "the notes on the pools are ready for the next seed")
}

fn changes_for(cx: &WorkerContext<'_>, live: &LiveDeployment<'_>, hold: Hold<'_>, needs_class: bool) -> Vec<Change> {
    let noted = Notes::of(&live.metadata);
    let mut notes = noted.copy(&[KEPT_CLASS, OUTSIDE_GROUP]);
    notes.insert(WORKER_HOLD, hold.on_worker.to_owned());
    if needs_class && let Some(class) = cx.objects.classes.named(live.class()) {
        notes.insert(HELD_CLASS, held_class_note(class.raw, live.class()));
    }

    let mut changes = Vec::new();
    // MCM may still run, and would copy the former hold from the deployment to the set again.
    if noted.get(WORKER_HOLD).is_some_and(|former| former != hold.on_worker) {
        let merge = json!({"metadata": {"annotations": {WORKER_HOLD: hold.on_worker}}});
        changes.push(Change::patch(live.raw, "", &merge, "the hold has changed since the last Reconcile"));
    }
    for set in cx.objects.sets_of(live.name()).into_iter().filter(|set| set.class() == live.class()) {
        let mut missing = notes.clone();
        missing.retain(|key, note| Notes::of(&set.metadata).get(key).unwrap_or_default() != note);
        if !missing.is_empty() {
            let merge = json!({"metadata": {"annotations": missing}});
            changes.push(Change::patch(set.raw, "", &merge, "the next seed needs this to keep the pool from rolling"));
        }
    }
    changes
}

fn has_had_a_hold(cx: &WorkerContext<'_>) -> Flow<bool> {
    let mut conditions = cx.status()["conditions"].as_array().into_iter().flatten();
    if conditions.any(|condition| condition["type"] == "RollHeld") {
        return Ok(true);
    }
    if !cx.call.has_run_id {
        return Ok(false);
    }
    cx.need([cx.objects.query(MachineQuery::Deployments)])?;
    Ok(cx.objects.deployments.iter().any(|live| Notes::of(&live.metadata).get(WORKER_HOLD).is_some()))
}
