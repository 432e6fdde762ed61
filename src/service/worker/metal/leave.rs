//! The two ways for the firewall objects to go: with their machine, and without it.

use serde_json::Value;
use trowel_api::{finalizers, is_deleting, names, v1::Change};
use trowel_gardener::firewall::FINALIZER;

use super::{FIREWALL, state, wait_for_fcm};
use crate::{
    fcm::Fcm,
    worker::{
        cleanup,
        step::{Flow, POLL, Step},
    },
};

/// FCM frees the machine before it lets the objects go.
pub fn delete(step: &mut Step<'_>) -> Flow {
    let fcm = Fcm::of(step.call);
    step.need([fcm.deployments_query(), fcm.sets_query(), fcm.firewalls_query(), fcm.controller_query()])?;
    // What an owner has left behind is deleted in its turn.
    let Some(objects) = fcm.objects().into_iter().find(|objects| !objects.is_empty()) else { return Ok(()) };
    cleanup::delete(step, objects.iter().copied(), "the Worker is being deleted");
    wait_for_fcm(step, &format!("delete {}", listed(&objects)))
}

/// Removes the objects so that the machine stays: one kind at a time and the owners first, or FCM
/// would make replacements.
pub fn let_go(step: &mut Step<'_>) -> Flow {
    const REASON: &str = "the cluster is leaving this seed; its firewall stays";
    let fcm = Fcm::of(step.call);
    let more = [fcm.sets_query(), fcm.controller_query()].into_iter().chain(fcm.webhook_queries());
    step.need(state::queries(step).into_iter().chain(more))?;
    if !step.call.force {
        state::save(step);
    }
    for objects in fcm.objects().into_iter().filter(|objects| !objects.is_empty()) {
        // With no pod behind them, as in hibernation, they would refuse to let a finalizer go.
        if !fcm.is_ready() {
            step.change(fcm.remove_webhooks("firewall-controller-manager does not run"));
        }
        // One that FCM is deleting anyway, as after a replacement, would otherwise leak its machine.
        let is_left_to_fcm = |object: &Value| fcm.is_ready() && !step.call.force && is_deleting(object);
        let ours: Vec<_> = objects.iter().filter(|object| !is_left_to_fcm(object)).collect();
        for object in ours {
            // Never the `orphan` finalizer: the garbage collector would then delete what the object owns.
            step.change(Change::release(object, &[FINALIZER], REASON));
            // If FCM has put its finalizer back meanwhile, a deletion would free the machine.
            step.change((!is_deleting(object)).then(|| Change::orphan(object, REASON).if_unchanged(object)));
        }
        step.look_again(FIREWALL, &format!("removing {}", listed(&objects)))?;
        let holders = Vec::from_iter(objects.iter().flat_map(|object| finalizers(object))).join(", ");
        step.wait(FIREWALL, &format!("waiting for {} to go, held by {holders}", listed(&objects)), POLL)?;
    }
    Ok(())
}

fn listed(objects: &[&Value]) -> String {
    let named =
        objects.iter().map(|object| format!("{} {}", object["kind"].as_str().unwrap_or_default(), names(object).1));
    Vec::from_iter(named).join(", ")
}
