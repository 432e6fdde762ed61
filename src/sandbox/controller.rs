//! Helpers that the simulated Kubernetes controllers share.

use serde_json::{Value, json};
use trowel_api::{is_deleting, memory::Memory};

/// Whether the controller's own Deployment exists and is scaled to zero.
pub fn is_stopped(cluster: &Memory, deployment: &str) -> bool {
    cluster.get("Deployment", deployment).is_some_and(|own| number(&own["spec"]["replicas"]) == 0)
}

/// Stores the object with or without the finalizer. One that is being deleted cannot gain it.
pub fn hold(cluster: &mut Memory, mut object: Value, finalizer: &str, held: bool) {
    let mut finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    let must_change = finalizers.contains(&json!(finalizer)) != held;
    let is_refused = held && is_deleting(&object);
    if must_change && !is_refused {
        finalizers.retain(|other| other != finalizer);
        if held {
            finalizers.push(json!(finalizer));
        }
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
