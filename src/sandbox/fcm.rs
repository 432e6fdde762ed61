//! Plays firewall-controller-manager (FCM) on the objects of one namespace.
//!
//! ```text
//! FirewallDeployment ── owns ──▶ FirewallSet ── owns ──▶ Firewall ── allocates ──▶ machine
//! ```
//!
//! A turn goes from left to right, so a new deployment has its machine after one. What waits for
//! something on its right, such as a deletion or the end of a roll, takes a turn for each step back.

mod deployments;
mod firewalls;
mod sets;

use serde_json::{Value, json};
use trowel_api::{is_deleting, memory::Memory, names, patch};

use crate::Simulator;
use crate::controller::{all, hold, is_stopped};
use crate::json::{Fields, new_hex_id, now};

const API_VERSION: &str = "firewall.metal-stack.io/v2";
const FINALIZER: &str = "firewall.metal-stack.io/firewall-controller-manager";
const REVISION: &str = "firewall.metal-stack.io/revision";
const TRIGGERS: [&str; 2] = ["firewall.metal-stack.io/reconcile", "firewall.metal-stack.io/maintain"];

/// Takes every object one turn further, unless FCM's own Deployment is scaled to nothing.
pub fn play(cluster: &mut Memory, cloud: &Simulator) {
    if is_stopped(cluster, "firewall-controller-manager") {
        return;
    }
    control(cluster, "FirewallDeployment", deployments::reconcile, |cluster, it| cascade(cluster, "FirewallSet", it));
    control(cluster, "FirewallSet", sets::reconcile, |cluster, it| cascade(cluster, "Firewall", it));
    control(cluster, "Firewall", |_, it| firewalls::reconcile(cloud, it), |_, it| firewalls::free(cloud, it));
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
        } else if object["metadata"].texts("finalizers").any(|it| it == FINALIZER) && clean_up(cluster, &object) {
            hold(cluster, object, FINALIZER, false);
        }
    }
}

/// Deletes what `owner` owns, and says whether all of it had gone already.
fn cascade(cluster: &mut Memory, kind: &str, owner: &Value) -> bool {
    let left = owned(cluster, kind, owner);
    let is_done = left.is_empty();
    left.into_iter().for_each(|object| delete(cluster, object));
    is_done
}

fn delete(cluster: &mut Memory, mut object: Value) {
    if !is_deleting(&object) {
        patch::apply(&mut object, &json!({"metadata": {"deletionTimestamp": now("Z")}}));
        cluster.settle(object);
    }
}

/// By kind and name, since objects in memory need not have a UID.
fn owned(cluster: &Memory, kind: &str, owner: &Value) -> Vec<Value> {
    let is_owner = |reference: &Value| reference["kind"] == owner["kind"] && reference["name"] == names(owner).1;
    cluster.of_kind(kind).filter(|object| owner_of(object).is_some_and(is_owner)).cloned().collect()
}

fn owner_of(object: &Value) -> Option<&Value> {
    object["metadata"].items("ownerReferences").iter().find(|reference| reference.flag("controller"))
}

fn reference_to(owner: &Value) -> Value {
    json!({
        "apiVersion": API_VERSION, "kind": owner["kind"], "name": names(owner).1,
        "uid": owner["metadata"]["uid"].as_str().unwrap_or("simulated"),
        "controller": true, "blockOwnerDeletion": true,
    })
}

/// A new object of `owner`'s, with its labels, and a name that starts with `stem`.
fn dependent(kind: &str, owner: &Value, stem: &str, spec: &Value) -> Value {
    let metadata = json!({
        "namespace": names(owner).0,
        "name": format!("{stem}-{:.5}", new_hex_id()),
        "creationTimestamp": now("Z"),
        "labels": owner["metadata"]["labels"].as_object().cloned().unwrap_or_default(),
        "ownerReferences": [reference_to(owner)],
    });
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec})
}

fn revision(set: &Value) -> u32 {
    set["metadata"]["annotations"].text(REVISION).parse().unwrap_or(0)
}

/// The status of a deployment or a set. Their CRDs require every field.
fn replica_status(wanted: usize, ready: usize, revision: u32) -> Value {
    json!({
        "targetReplicas": wanted, "readyReplicas": ready, "progressingReplicas": wanted.saturating_sub(ready),
        "unhealthyReplicas": 0, "observedRevision": revision,
    })
}
