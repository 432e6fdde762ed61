//! Removing the firewall objects: with their machine in a deletion, and without it in a migration or a forced deletion.

use itertools::Itertools;
use serde_json::{Value, json};
use trowel_actuator::worker::{Flow, POLL, WorkerContext};
use trowel_api::{finalizers, is_deleting, json::text_at, names, owner, v1::Change};

use super::{
    state,
    wait::{FIREWALL, wait_for_fcm},
};
use crate::gardener::{
    fcm::Fcm,
    firewall::{DISOWNING_FINALIZER, FINALIZER},
};

const LEAVING: &str = "the cluster is leaving this seed; this frees no machine";

/// FCM frees the machine before it lets the objects go.
pub fn delete(cx: &mut WorkerContext<'_>) -> Flow {
    let fcm = Fcm::of(cx.call);
    cx.need([fcm.deployments_query(), fcm.sets_query(), fcm.firewalls_query(), fcm.controller_query()])?;
    // Nothing wakes FCM for the deletion of a hibernated Shoot. The Infrastructure's deletion then
    // frees the machine, which it knows from the saved state.
    if cx.cluster().hibernation_enabled() && !fcm.is_ready() {
        return let_go(cx);
    }
    // What an owner has left behind is deleted in its turn.
    let Some(objects) = fcm.objects().into_iter().find(|objects| !objects.is_empty()) else { return Ok(()) };
    cx.delete(objects.iter().copied(), "the Worker is being deleted");
    wait_for_fcm(cx, &format!("delete {}", listed(&objects)), &objects)
}

/// Removes the objects so that the machine stays: one kind at a time and the owners first, or FCM
/// would make replacements.
pub fn let_go(cx: &mut WorkerContext<'_>) -> Flow {
    let fcm = Fcm::of(cx.call);
    let more = [fcm.sets_query(), fcm.controller_query()].into_iter().chain(fcm.webhook_queries());
    cx.need(state::queries(cx).into_iter().chain(more))?;
    if !cx.call.force {
        state::save(cx);
    }
    let [deployments, sets, firewalls] = &fcm.objects();
    for (objects, dependents) in [(deployments, Some(sets)), (sets, Some(firewalls)), (firewalls, None)] {
        if objects.is_empty() {
            continue;
        }
        // With no pod behind them, as in hibernation, FCM's webhooks would refuse the removal of a finalizer.
        if !fcm.is_ready() {
            cx.change(fcm.remove_webhooks("firewall-controller-manager does not run"));
        }
        for object in objects {
            if is_deleting(object) {
                finish_removal(cx, object, dependents.map_or(&[], Vec::as_slice));
            } else {
                begin_removal(cx, object, dependents.is_some());
            }
        }
        cx.look_again(FIREWALL, &format!("removing {}", listed(objects)))?;
        let holders = objects.iter().flat_map(|object| finalizers(object)).join(", ");
        let message = format!("waiting for {} to go, held by {holders}", listed(objects));
        cx.wait_for_removal(FIREWALL, &message, POLL, objects.iter().copied())?;
    }
    Ok(())
}

fn begin_removal(cx: &mut WorkerContext<'_>, object: &Value, is_owner: bool) {
    cx.change(Change::refinalize(object, &[FINALIZER], is_owner.then_some(DISOWNING_FINALIZER), LEAVING));
    // If FCM has put its finalizer back meanwhile, a deletion would free the machine.
    cx.change([Change::orphan(object, LEAVING).if_unchanged(object)]);
}

/// `Orphan` alone is not enough. A garbage collector that has yet to see a dependent lets the owner
/// go, and then deletes the dependent, machine and all. The `orphan` finalizer is never removed here.
fn finish_removal(cx: &mut WorkerContext<'_>, object: &Value, dependents: &[&Value]) {
    // What FCM is deleting anyway, as after a replacement, is left to it, or its machine would leak.
    let is_left_to_fcm = Fcm::of(cx.call).is_ready() && !cx.call.force && finalizers(object).contains(&FINALIZER);
    if !is_left_to_fcm {
        let owned =
            dependents.iter().filter(|dependent| owner(dependent, text_at(object, "/kind")) == Some(names(object).1));
        cx.change(
            owned.map(|dependent| {
                Change::patch(dependent, "", &json!({"metadata": {"ownerReferences": null}}), LEAVING)
            }),
        );
        cx.change(Change::release(object, &[FINALIZER, DISOWNING_FINALIZER], LEAVING));
    }
}

fn listed(objects: &[&Value]) -> String {
    let named = objects.iter().map(|object| format!("{} {}", text_at(object, "/kind"), names(object).1));
    Vec::from_iter(named).join(", ")
}
