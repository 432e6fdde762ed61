//! Reading IDs out of a Terraform state file. Terraform itself is never run.

use serde_json::Value;
use trowel_api::{
    json::{text_at, within_limits},
    text::from_base64,
};
use trowel_cloud::State;

use super::keys;

/// Each entry has a state key, the Terraform output that holds its value, and the address and attribute of the
/// resource to fall back on. An interrupted apply has resources but no outputs.
const SOURCES: [(&str, &str, &str, &str); 10] = [
    (keys::FLOATING_NETWORK, "floating_network_id", "openstack_networking_network_v2.fip", "id"),
    (keys::ROUTER, "router_id", "openstack_networking_router_v2.router", "id"),
    (keys::NETWORK, "network_id", "openstack_networking_network_v2.cluster", "id"),
    (keys::NETWORK_NAME, "network_name", "openstack_networking_network_v2.cluster", "name"),
    (keys::SUBNET, "subnet_id", "openstack_networking_subnet_v2.cluster", "id"),
    (keys::SECURITY_GROUP, "security_group_id", "openstack_networking_secgroup_v2.cluster", "id"),
    (keys::SECURITY_GROUP_NAME, "security_group_name", "openstack_networking_secgroup_v2.cluster", "name"),
    (keys::KEY_PAIR, "key_name", "openstack_compute_keypair_v2.ssh_key", "name"),
    (keys::SHARE_NETWORK, "share_network_id", "openstack_sharedfilesystem_sharenetwork_v2.cluster", "id"),
    (keys::SHARE_NETWORK_NAME, "share_network_name", "openstack_sharedfilesystem_sharenetwork_v2.cluster", "name"),
];

pub enum Unreadable {
    Damaged,
    Version(u64),
}

/// The file inside Terraformer's `status.state`. Fails only for an unknown encoding.
pub fn decode(stored: &Value) -> Result<Vec<u8>, String> {
    let data = text_at(stored, "/data");
    match text_at(stored, "/encoding") {
        "none" => Ok(data.into()),
        // What is not base64 is no JSON either, and so reads as damaged.
        "base64" => Ok(from_base64(data).unwrap_or_else(|| data.into())),
        other => Err(format!("has the encoding {other:?}")),
    }
}

pub fn read(file: &[u8]) -> Result<State, Unreadable> {
    if file.trim_ascii().is_empty() {
        return Ok(State::new());
    }
    within_limits(file).map_err(|_| Unreadable::Damaged)?;
    let file: Value = serde_json::from_slice(file).map_err(|_| Unreadable::Damaged)?;
    let outputs = match file["version"].as_u64().ok_or(Unreadable::Damaged)? {
        2 | 3 => &file["modules"][0]["outputs"],
        4 => &file["outputs"],
        version => return Err(Unreadable::Version(version)),
    };
    let mut ids = State::new();
    for (key, output, address, attribute) in SOURCES {
        let values = [&outputs[output]["value"], &attributes(&file, address)[attribute]];
        if let Some(value) = values.into_iter().filter_map(Value::as_str).find(|value| !value.is_empty()) {
            ids.insert(key.to_owned(), value.to_owned());
        }
    }
    Ok(ids)
}

fn attributes<'a>(file: &'a Value, address: &str) -> &'a Value {
    let mut resources = file["resources"].as_array().into_iter().flatten();
    let has_address =
        |resource: &&Value| address.split_once('.') == Some((text_at(resource, "/type"), text_at(resource, "/name")));
    match resources.find(has_address) {
        Some(resource) => &resource["instances"][0]["attributes"],
        None => &file["modules"][0]["resources"][address]["primary"]["attributes"],
    }
}
