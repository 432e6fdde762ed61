//! What the players of Kubernetes controllers have in common.

use serde_json::{Value, json};
use trowel_api::{is_deleting, memory::Memory};

/// Whether the controller's own Deployment is there, and scaled to nothing.
pub fn is_stopped(cluster: &Memory, deployment: &str) -> bool {
    cluster.get("Deployment", deployment).is_some_and(|own| number(&own["spec"]["replicas"]) == 0)
}

/// Stores the object with or without the finalizer. One that is being deleted cannot gain it.
pub fn hold(cluster: &mut Memory, mut object: Value, finalizer: &str, held: bool) {
    let mut finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    if finalizers.contains(&json!(finalizer)) != held && !(held && is_deleting(&object)) {
        finalizers.retain(|other| other != finalizer);
        finalizers.extend(held.then(|| json!(finalizer)));
        object["metadata"]["finalizers"] = json!(finalizers);
    }
    cluster.settle(object);
}

pub fn all(cluster: &Memory, kind: &str) -> Vec<Value> {
    cluster.of_kind(kind).cloned().collect()
}

pub fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or(0) as usize
}
