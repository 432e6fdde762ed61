//! Replays exchanges recorded under Neutron's stock policy, which the real test cloud does not use.

use serde_json::{Value, json};
use trowel_sandbox::Service::Network;
use uuid::Uuid;

use crate::support::cloud::{Cloud, text};
use crate::support::upstream_data;

/// In an order that makes each resource before it is named.
const EXCHANGES: [&str; 20] = [
    "external-network-list",
    "external-subnet-list",
    "external-subnet-get",
    "external-network-delete-forbidden",
    "router-create-enable-snat-forbidden",
    "router-create-floating-subnet-forbidden",
    "router-create",
    "router-update-echo-gateway",
    "network-create",
    "subnet-create",
    "router-interface-add",
    "router-interface-add-again",
    "router-port-list",
    "router-routes-set",
    "router-interface-remove-needed-by-route",
    "router-delete-in-use",
    "subnet-delete-in-use",
    "network-delete-in-use",
    "subnetpool-create",
    "subnet-create-from-pool",
];

#[tokio::test]
async fn the_stock_policy_answers_as_recorded() {
    let Some(folder) = upstream_data("openstack-replies") else { return };
    let cloud = Cloud::simulated_with(|options| options.stock_policy = true).await;
    let project = cloud.project().await;
    let mut ids: Vec<(String, String)> = Vec::new();

    for name in EXCHANGES {
        let json = std::fs::read_to_string(folder.join(format!("neutron-{name}.json"))).unwrap();
        let json = ids.iter().fold(json, |json, (recorded, live)| json.replace(recorded, live));
        let recorded: Value = serde_json::from_str(&json).unwrap();
        let request = &recorded["request"];
        let path = text(&request["path"]).replace("/v2.0/", "");

        let reply = project.call(Network, &text(&request["method"]), &path, request["body"].clone()).await;

        assert_eq!(reply.status, recorded["status"], "{name}");
        assert_eq!(reply.body["NeutronError"], recorded["body"]["NeutronError"], "{name}");
        assert_eq!(shape(&reply.body), shape(&recorded["body"]), "{name}");
        pair_ids(&recorded["body"], &reply.body, &mut ids);
    }
}

/// The value with each scalar replaced by the zero of its type.
fn shape(value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Bool(_) => json!(false),
        Value::Number(_) => json!(0),
        Value::String(_) => json!(""),
        Value::Array(items) => items.iter().map(shape).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name, shape(value))).collect(),
    }
}

/// Learns which live ID stands where each recorded one stood.
fn pair_ids(recorded: &Value, live: &Value, ids: &mut Vec<(String, String)>) {
    match recorded {
        Value::String(id) if Uuid::parse_str(id).is_ok() && ids.iter().all(|(_, known)| known != id) => {
            ids.push((id.clone(), text(live)));
        }
        Value::Array(items) => {
            for (at, item) in items.iter().enumerate() {
                pair_ids(item, &live[at], ids);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                pair_ids(field, &live[name], ids);
            }
        }
        _ => {}
    }
}
