//! Creating, finding and deleting FCM's objects, which its three controllers all do.

use serde_json::{Value, json};
use trowel_api::{is_deleting, memory::Memory, names, patch};

use crate::json::{Fields, new_hex_id, now};

const API_VERSION: &str = "firewall.metal-stack.io/v2";
pub const FINALIZER: &str = "firewall.metal-stack.io/firewall-controller-manager";
pub const REVISION: &str = "firewall.metal-stack.io/revision";

pub fn delete(cluster: &mut Memory, mut object: Value) {
    if !is_deleting(&object) {
        patch::apply(&mut object, &json!({"metadata": {"deletionTimestamp": now("Z")}}));
        cluster.settle(object);
    }
}

/// Owners are matched by kind and name, because objects in memory need not have a UID.
pub fn owned(cluster: &Memory, kind: &str, owner: &Value) -> Vec<Value> {
    let is_owner = |reference: &Value| reference["kind"] == owner["kind"] && reference["name"] == names(owner).1;
    cluster.of_kind(kind).filter(|object| owner_of(object).is_some_and(is_owner)).cloned().collect()
}

pub fn owner_of(object: &Value) -> Option<&Value> {
    object["metadata"].items("ownerReferences").iter().find(|reference| reference.flag("controller"))
}

pub fn reference_to(owner: &Value) -> Value {
    json!({
        "apiVersion": API_VERSION, "kind": owner["kind"], "name": names(owner).1,
        "uid": owner["metadata"]["uid"].as_str().unwrap_or("simulated"),
        "controller": true, "blockOwnerDeletion": true,
    })
}

/// A new object of `owner`'s, with its labels, and a name that starts with `stem`.
pub fn dependent(kind: &str, owner: &Value, stem: &str, spec: &Value) -> Value {
    let metadata = json!({
        "namespace": names(owner).0,
        "name": format!("{stem}-{:.5}", new_hex_id()),
        "creationTimestamp": now("Z"),
        "labels": owner["metadata"]["labels"].as_object().cloned().unwrap_or_default(),
        "ownerReferences": [reference_to(owner)],
    });
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn revision(set: &Value) -> u32 {
    set["metadata"]["annotations"].text(REVISION).parse().unwrap_or(0)
}

/// The status of a deployment or a set. Their CRDs require every field.
pub fn replica_status(wanted: usize, ready: usize, revision: u32) -> Value {
    json!({
        "targetReplicas": wanted, "readyReplicas": ready, "progressingReplicas": wanted.saturating_sub(ready),
        "unhealthyReplicas": 0, "observedRevision": revision,
    })
}
