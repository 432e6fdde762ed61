//! The two ways for the firewall objects to go: with their machine, and without it.

use itertools::Itertools;
use serde_json::{Value, json};
use trowel_api::{finalizers, is_deleting, json::text_at, names, v1::Change};
use trowel_gardener::firewall::{DISOWNING_FINALIZER, FINALIZER};

use super::{FIREWALL, state, wait_for_fcm};
use crate::{
    fcm::Fcm,
    worker::{
        cleanup,
        objects::owner,
        step::{Flow, POLL, Step},
    },
};

const LEAVING: &str = "the cluster is leaving this seed; this frees no machine";

/// FCM frees the machine before it lets the objects go.
pub fn delete(step: &mut Step<'_>) -> Flow {
    let fcm = Fcm::of(step.call);
    step.need([fcm.deployments_query(), fcm.sets_query(), fcm.firewalls_query(), fcm.controller_query()])?;
    // Nothing wakes FCM for the deletion of a hibernated Shoot. The Infrastructure's deletion then
    // frees the machine, which it knows from the saved state.
    if step.cluster().hibernation_enabled() && !fcm.is_ready() {
        return let_go(step);
    }
    // What an owner has left behind is deleted in its turn.
    let Some(objects) = fcm.objects().into_iter().find(|objects| !objects.is_empty()) else { return Ok(()) };
    cleanup::delete(step, objects.iter().copied(), "the Worker is being deleted");
    wait_for_fcm(step, &format!("delete {}", listed(&objects)), &objects)
}

/// Removes the objects so that the machine stays: one kind at a time and the owners first, or FCM
/// would make replacements.
pub fn let_go(step: &mut Step<'_>) -> Flow {
    let fcm = Fcm::of(step.call);
    let more = [fcm.sets_query(), fcm.controller_query()].into_iter().chain(fcm.webhook_queries());
    step.need(state::queries(step).into_iter().chain(more))?;
    if !step.call.force {
        state::save(step);
    }
    let [deployments, sets, firewalls] = &fcm.objects();
    for (objects, below) in [(deployments, Some(sets)), (sets, Some(firewalls)), (firewalls, None)] {
        if objects.is_empty() {
            continue;
        }
        // With no pod behind them, as in hibernation, they would refuse to let a finalizer go.
        if !fcm.is_ready() {
            step.change(fcm.remove_webhooks("firewall-controller-manager does not run"));
        }
        for object in objects {
            match is_deleting(object) {
                false => begin_removal(step, object, below.is_some()),
                true => finish_removal(step, object, below.map_or(&[], Vec::as_slice)),
            }
        }
        step.look_again(FIREWALL, &format!("removing {}", listed(objects)))?;
        let holders = objects.iter().flat_map(|object| finalizers(object)).join(", ");
        let message = format!("waiting for {} to go, held by {holders}", listed(objects));
        step.wait_for_removal(FIREWALL, &message, POLL, objects.iter().copied())?;
    }
    Ok(())
}

fn begin_removal(step: &mut Step<'_>, object: &Value, is_owner: bool) {
    step.change(Change::refinalize(object, &[FINALIZER], is_owner.then_some(DISOWNING_FINALIZER), LEAVING));
    // If FCM has put its finalizer back meanwhile, a deletion would free the machine.
    step.change([Change::orphan(object, LEAVING).if_unchanged(object)]);
}

/// `Orphan` alone is not enough. A garbage collector that has yet to see a dependent lets the owner
/// go, and then deletes the dependent, machine and all. The `orphan` finalizer is never removed here.
fn finish_removal(step: &mut Step<'_>, object: &Value, below: &[&Value]) {
    // What FCM is deleting anyway, as after a replacement, is left to it, or its machine would leak.
    let is_left_to_fcm = Fcm::of(step.call).is_ready() && !step.call.force && finalizers(object).contains(&FINALIZER);
    if !is_left_to_fcm {
        let owned = below.iter().filter(|it| owner(it, text_at(object, "/kind")) == Some(names(object).1));
        step.change(owned.map(|it| Change::patch(it, "", &json!({"metadata": {"ownerReferences": null}}), LEAVING)));
        step.change(Change::release(object, &[FINALIZER, DISOWNING_FINALIZER], LEAVING));
    }
}

fn listed(objects: &[&Value]) -> String {
    let named = objects.iter().map(|object| format!("{} {}", text_at(object, "/kind"), names(object).1));
    Vec::from_iter(named).join(", ")
}
