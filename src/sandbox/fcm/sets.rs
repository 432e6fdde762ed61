//! A FirewallSet keeps its number of Firewalls, and prefers adopting one to creating one.

use std::cmp::Reverse;

use serde_json::{Value, json};
use trowel_api::{is_deleting, json::text_at, memory::Memory, names, patch};

use super::objects::{FINALIZER, delete, dependent, owned, owner_of, reference_to, replica_status, revision};
use crate::controller::{all, hold, number};
use crate::json::{Fields, pick};

pub fn reconcile(cluster: &mut Memory, set: &mut Value) {
    adopt(cluster, set);
    let wanted = number(&set["spec"]["replicas"]);
    let template = &set["spec"]["template"];
    let mut firewalls = owned(cluster, "Firewall", set);
    firewalls.sort_by_key(|firewall| {
        Reverse((is_ready(firewall), text_at(firewall, "/metadata/creationTimestamp").to_owned()))
    });
    for surplus in firewalls.split_off(wanted.min(firewalls.len())) {
        delete(cluster, surplus);
    }
    firewalls.resize_with(wanted, || {
        let mut firewall = dependent("Firewall", set, &format!("{}-firewall", names(set).0), &Value::Null);
        let metadata = pick(&template["metadata"], &["labels", "annotations"]);
        patch::apply(&mut firewall, &json!({"metadata": metadata, "distance": 0}));
        firewall
    });
    let ready = firewalls.iter().filter(|firewall| is_ready(firewall)).count();
    for mut firewall in firewalls {
        firewall["spec"] = template["spec"].clone();
        cluster.insert(firewall);
    }
    let status = replica_status(wanted, ready, revision(set));
    patch::apply(set, &json!({"status": status}));
}

fn adopt(cluster: &mut Memory, set: &Value) {
    for mut firewall in all(cluster, "Firewall") {
        let mut selector = set["spec"]["selector"].as_object().into_iter().flatten();
        let is_selected = selector.all(|(key, value)| firewall["metadata"]["labels"][key] == *value);
        if is_selected && owner_of(&firewall).is_none() && !is_deleting(&firewall) {
            let owners = [firewall["metadata"].items("ownerReferences"), &[reference_to(set)]].concat();
            patch::apply(&mut firewall, &json!({"metadata": {"ownerReferences": owners}}));
            hold(cluster, firewall, FINALIZER, true);
        }
    }
}

fn is_ready(firewall: &Value) -> bool {
    firewall["status"]["phase"] == "Running" && !is_deleting(firewall)
}
