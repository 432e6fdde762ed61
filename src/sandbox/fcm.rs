//! Simulates firewall-controller-manager (FCM) on the objects of one namespace.
//!
//! ```text
//! FirewallDeployment ── owns ──▶ FirewallSet ── owns ──▶ Firewall ── allocates ──▶ machine
//! ```
//!
//! A turn reconciles the kinds from left to right, so a new deployment has its machine after one turn. A result that
//! travels from right to left, such as the end of a deletion or of a roll, takes one turn for each kind.

mod deployments;
mod firewalls;
mod objects;
mod sets;

use serde_json::Value;
use trowel_api::{is_deleting, memory::Memory};

use crate::Simulator;
use crate::controller::{all, hold, is_stopped};
use crate::json::Fields;
use objects::{FINALIZER, delete, owned};

const TRIGGERS: [&str; 2] = ["firewall.metal-stack.io/reconcile", "firewall.metal-stack.io/maintain"];

/// Reconciles every object once, unless FCM's own Deployment is scaled to zero.
pub fn play(cluster: &mut Memory, cloud: &Simulator) {
    if is_stopped(cluster, "firewall-controller-manager") {
        return;
    }
    control(cluster, "FirewallDeployment", deployments::reconcile, |cluster, deployment| {
        cascade(cluster, "FirewallSet", deployment)
    });
    control(cluster, "FirewallSet", sets::reconcile, |cluster, set| cascade(cluster, "Firewall", set));
    control(
        cluster,
        "Firewall",
        |_, firewall| firewalls::reconcile(cloud, firewall),
        |_, firewall| firewalls::free(cloud, firewall),
    );
}

/// The life cycle that the three kinds share. `clean_up` says whether it has finished.
fn control(
    cluster: &mut Memory,
    kind: &str,
    reconcile: impl Fn(&mut Memory, &mut Value),
    clean_up: impl Fn(&mut Memory, &Value) -> bool,
) {
    for mut object in all(cluster, kind) {
        if !is_deleting(&object) {
            if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
                annotations.retain(|key, _| !TRIGGERS.contains(&key.as_str()));
            }
            reconcile(cluster, &mut object);
            hold(cluster, object, FINALIZER, true);
        } else if object["metadata"].texts("finalizers").any(|name| name == FINALIZER) && clean_up(cluster, &object) {
            hold(cluster, object, FINALIZER, false);
        }
    }
}

/// Deletes what `owner` owns, and says whether all of it had gone already.
fn cascade(cluster: &mut Memory, kind: &str, owner: &Value) -> bool {
    let left = owned(cluster, kind, owner);
    let is_done = left.is_empty();
    for object in left {
        delete(cluster, object);
    }
    is_done
}
