//! A FirewallDeployment rolls from one FirewallSet to the next.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trowel_api::{json::text_at, memory::Memory, names, patch};

use super::objects::{REVISION, delete, dependent, owned, replica_status, revision};
use crate::controller::number;
use crate::json::{Fields, overlay, pick};

pub fn reconcile(cluster: &mut Memory, deployment: &mut Value) {
    // FCM's webhook fills in defaults only on creation. An object without a status has just been created.
    if deployment["status"].is_null() {
        fill_defaults(deployment);
    }
    let mut old = owned(cluster, "FirewallSet", deployment);
    old.sort_by_key(revision);
    let mut latest = match old.pop_if(|set| machine(set) == machine(deployment)) {
        Some(set) => set,
        None => new_set(deployment, old.last().map_or(0, |set| revision(set).saturating_add(1))),
    };
    latest["spec"] = overlay(latest["spec"].take(), &pick(&deployment["spec"], &["replicas", "template"]));

    let wanted = number(&latest["spec"]["replicas"]);
    let ready = number(&latest["status"]["readyReplicas"]);
    let status = replica_status(wanted, ready, revision(&latest));
    patch::apply(deployment, &json!({"status": status}));
    cluster.insert(latest);
    // The oldest set carries the traffic until the latest is ready.
    let kept = if ready == wanted { 0 } else { 1 };
    for set in old.into_iter().skip(kept) {
        delete(cluster, set);
    }
}

fn fill_defaults(deployment: &mut Value) {
    let or = |pointer, default| match text_at(deployment, pointer) {
        "" => default,
        given => given,
    };
    let template = json!({"spec": {
        "interval": or("/spec/template/spec/interval", "10s"),
        "userdata": or("/spec/template/spec/userdata", r#"{"ignition":{"version":"2.3.0"}}"#),
    }});
    let defaults = json!({"spec": {"strategy": or("/spec/strategy", "RollingUpdate"), "template": template}});
    patch::apply(deployment, &defaults);
}

/// The fields that cannot change without a new machine.
fn machine(owner: &Value) -> (&str, &str, BTreeSet<&str>) {
    let spec = &owner["spec"]["template"]["spec"];
    (spec.text("size"), spec.text("image"), spec.texts("networks").collect())
}

/// The set selects by the template's labels, because FCM does not pass on the deployment's own selector.
fn new_set(deployment: &Value, revision: u32) -> Value {
    let spec = json!({"selector": deployment["spec"]["template"]["metadata"]["labels"], "distance": 0});
    let mut set = dependent("FirewallSet", deployment, names(deployment).1, &spec);
    set["metadata"]["annotations"] = json!({REVISION: revision.to_string()});
    set
}
