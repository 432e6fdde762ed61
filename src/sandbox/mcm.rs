//! Simulates machine-controller-manager (MCM) on the objects of one namespace. It creates no servers: a Machine counts
//! as running from the turn after its creation.

use serde_json::{Value, json};
use trowel_api::{finalizers, is_deleting, json::text_at, memory::Memory, names, patch};

use crate::controller::{all, hold, is_stopped, number};

const API_VERSION: &str = "machine.sapcloud.io/v1alpha1";
const REVISION: &str = "deployment.kubernetes.io/revision";
const FINALIZER: &str = "machine.sapcloud.io/machine-controller-manager";
const PROVIDER_FINALIZER: &str = "machine.sapcloud.io/machine-controller";

/// Reconciles every deployment once, unless MCM's own Deployment is scaled to zero.
pub fn play(cluster: &mut Memory) {
    if is_stopped(cluster, "machine-controller-manager") {
        return;
    }
    for deployment in all(cluster, "MachineDeployment") {
        if is_deleting(&deployment) { delete_deployment(cluster, deployment) } else { roll(cluster, deployment) }
    }
    for loose in all(cluster, "Machine").into_iter().chain(all(cluster, "MachineSet")) {
        if is_deleting(&loose) {
            cluster.remove(&loose);
        } else if loose["metadata"]["finalizers"].is_null() {
            hold(cluster, loose, FINALIZER, true);
        }
    }
    hold_what_machines_need(cluster);
}

/// Creates the new machines first, and removes the old ones once those run. A manual update waits for the user.
fn roll(cluster: &mut Memory, mut deployment: Value) {
    let wanted = number(&deployment["spec"]["replicas"]);
    let class = deployment["spec"]["template"]["spec"]["class"]["name"].clone();
    let is_manual = deployment["spec"]["strategy"]["inPlaceUpdate"]["orchestrationType"] == "Manual" && wanted > 0;
    let mut sets = members(cluster, "MachineSet", &deployment);
    let current = sets.iter().position(|set| set["spec"]["template"]["spec"]["class"]["name"] == class);
    let mut current = current.map(|at| sets.remove(at)).unwrap_or_else(|| new_set(&deployment, &sets));
    // MCM copies a deployment's annotations to its newest set, and never removes one there.
    for (key, value) in deployment["metadata"]["annotations"].as_object().into_iter().flatten() {
        if key != REVISION {
            patch::apply(&mut current, &json!({"metadata": {"annotations": {key: value}}}));
        }
    }

    let (mut new, mut old): (Vec<_>, Vec<_>) = members(cluster, "Machine", &deployment)
        .into_iter()
        .partition(|machine| machine["spec"]["class"]["name"] == class);
    let room = if is_manual { wanted.saturating_sub(old.len()) } else { wanted };
    let mut leaving = new.split_off(room.min(new.len()));
    if !is_manual && new.len() == wanted {
        leaving.append(&mut old);
    }
    for machine in &leaving {
        cluster.remove(machine);
    }
    let available = new.len() + old.len();
    let updated = room;
    for _ in new.len()..room {
        cluster.insert(new_machine(&current));
    }
    for set in sets {
        let own =
            old.iter().filter(|machine| machine["spec"]["class"] == set["spec"]["template"]["spec"]["class"]).count();
        resize(cluster, set, own);
    }
    resize(cluster, current, updated);

    let condition = json!({"type": "Available", "status": if available >= wanted { "True" } else { "False" }});
    let status = json!({
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": updated + old.len(),
        "updatedReplicas": updated,
        "availableReplicas": available,
        "unavailableReplicas": room - new.len(),
        "conditions": [condition],
    });
    patch::apply(&mut deployment, &json!({"status": status}));
    hold(cluster, deployment, FINALIZER, true);
}

fn delete_deployment(cluster: &mut Memory, deployment: Value) {
    let left = ["Machine", "MachineSet"].map(|kind| members(cluster, kind, &deployment));
    match left.iter().find(|objects| !objects.is_empty()) {
        Some(objects) => {
            for object in objects {
                cluster.remove(object);
            }
        }
        None => hold(cluster, deployment, FINALIZER, false),
    }
}

fn hold_what_machines_need(cluster: &mut Memory) {
    for class in all(cluster, "MachineClass") {
        let needed = cluster.of_kind("Machine").any(|machine| machine["spec"]["class"]["name"] == names(&class).1);
        hold(cluster, class, FINALIZER, needed);
    }
    for secret in all(cluster, "Secret") {
        let names_secret = |class: &Value| {
            ["secretRef", "credentialsSecretRef"].iter().any(|field| class[field]["name"] == names(&secret).1)
        };
        let needed = cluster.of_kind("MachineClass").any(names_secret);
        // Storing a Secret encodes its values anew, which is slow for large user data.
        if is_deleting(&secret) || finalizers(&secret).contains(&PROVIDER_FINALIZER) != needed {
            hold(cluster, secret, PROVIDER_FINALIZER, needed);
        }
    }
}

fn new_set(deployment: &Value, others: &[Value]) -> Value {
    let revisions =
        others.iter().filter_map(|set| set["metadata"]["annotations"][REVISION].as_str()?.parse::<u32>().ok());
    let mut set =
        member("MachineSet", deployment, names(deployment).1, json!({"template": deployment["spec"]["template"]}));
    set["metadata"]["annotations"] = json!({REVISION: (revisions.max().unwrap_or(0) + 1).to_string()});
    set
}

fn new_machine(set: &Value) -> Value {
    let mut machine =
        member("Machine", set, text_at(set, "/metadata/labels/name"), set["spec"]["template"]["spec"].clone());
    let name = names(&machine).1.to_owned();
    patch::apply(
        &mut machine,
        &json!({"metadata": {"labels": {"node": name}}, "spec": {"providerID": format!("simulated:///{name}")}}),
    );
    machine
}

fn member(kind: &str, owner: &Value, deployment: &str, spec: Value) -> Value {
    let (namespace, owners_name) = names(owner);
    let reference = json!({"apiVersion": API_VERSION, "kind": owner["kind"], "name": owners_name, "uid": "simulated"});
    let metadata = json!({
        "namespace": namespace,
        "name": format!("{owners_name}-{}", &uuid::Uuid::new_v4().simple().to_string()[..8]),
        "labels": {"name": deployment},
        "ownerReferences": [reference],
        "finalizers": [FINALIZER],
    });
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec})
}

fn resize(cluster: &mut Memory, mut set: Value, replicas: usize) {
    patch::apply(&mut set, &json!({"spec": {"replicas": replicas}, "status": {"replicas": replicas}}));
    cluster.insert(set);
}

fn members(cluster: &Memory, kind: &str, deployment: &Value) -> Vec<Value> {
    cluster
        .of_kind(kind)
        .filter(|object| text_at(object, "/metadata/labels/name") == names(deployment).1)
        .cloned()
        .collect()
}
