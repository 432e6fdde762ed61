//! A Firewall stands for a machine of metal-api.

use serde_json::{Value, json};
use trowel_api::{names, patch};

use super::objects::owner_of;
use crate::Simulator;
use crate::json::Fields;

const CLUSTER_KEY: &str = "cluster.metal-stack.io/id";
const MANAGED_TAG: &str = "firewall.metal-stack.io/managed-by=firewall-controller-manager";
/// The dot after `metal` is FCM's own spelling.
const SET_KEY: &str = "firewall.metal.stack.io/set";

pub fn reconcile(cloud: &Simulator, firewall: &mut Value) {
    let (code, machine) = match machines(cloud, firewall).as_slice() {
        [] => allocate(cloud, firewall),
        [machine] => {
            let tags = [machine.items("tags"), &tags(firewall)].concat();
            let update = json!({"id": machine["id"], "tags": tags, "ssh_pub_keys": firewall["spec"]["sshPublicKeys"]});
            cloud.metal("POST", "/v1/machine", update)
        }
        // FCM leaves duplicates for a person to sort out.
        _ => return,
    };
    let status = match code {
        200 => json!({"phase": "Running", "conditions": [], "machineStatus": {
            "machineID": machine["id"],
            "imageID": machine["allocation"]["image"]["id"],
            "allocationTimestamp": machine["allocation"]["created"],
            "liveliness": machine["liveliness"],
        }}),
        _ => json!({"phase": "Creating", "conditions": [
            {"type": "Created", "status": "False", "reason": "NotCreated", "message": machine["message"]},
        ]}),
    };
    patch::apply(firewall, &json!({"status": status}));
}

/// Frees the Firewall's machines, and returns whether all are gone.
pub fn free(cloud: &Simulator, firewall: &Value) -> bool {
    let free = |machine: &Value| cloud.metal("DELETE", &format!("/v1/machine/{}/free", machine.id()), Value::Null);
    machines(cloud, firewall).iter().all(|machine| free(machine).0 == 200)
}

fn machines(cloud: &Simulator, firewall: &Value) -> Vec<Value> {
    let query = json!({
        "allocation_name": names(firewall).1,
        "allocation_project": firewall["spec"]["project"],
        "tags": [cluster_tag(firewall)],
    });
    cloud.metal("POST", "/v1/firewall/find", query).1.as_array().cloned().unwrap_or_default()
}

fn allocate(cloud: &Simulator, firewall: &Value) -> (u16, Value) {
    let name = names(firewall).1;
    let spec = &firewall["spec"];
    let networks: Value = spec.texts("networks").map(|id| json!({"networkid": id, "autoacquire": true})).collect();
    let asked = json!({
        "name": name, "hostname": name, "description": "created by firewall-controller-manager",
        "projectid": spec["project"], "partitionid": spec["partition"], "sizeid": spec["size"], "imageid": spec["image"],
        "networks": networks, "ssh_pub_keys": spec["sshPublicKeys"], "user_data": spec["userdata"], "tags": tags(firewall),
    });
    cloud.metal("POST", "/v1/firewall/allocate", asked)
}

fn tags(firewall: &Value) -> Vec<Value> {
    let set = owner_of(firewall).map(|set| format!("{SET_KEY}={}", set.text("name")));
    [cluster_tag(firewall), MANAGED_TAG.into()].into_iter().chain(set).map(Value::from).collect()
}

/// The real FCM gets the cluster's ID from a flag. The simulation reads it from the Firewall's label.
fn cluster_tag(firewall: &Value) -> String {
    format!("{CLUSTER_KEY}={}", firewall["metadata"]["labels"].text(CLUSTER_KEY))
}
