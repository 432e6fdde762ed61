//! The IDs in a Terraform state file.

use serde_json::Value;
use trowel_actuator::infrastructure::stored::TerraformFile;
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

pub fn ids(file: &TerraformFile) -> State {
    let mut ids = State::new();
    for (key, output, address, attribute) in SOURCES {
        let values = [file.output(output), &file.attributes(address)[attribute]];
        if let Some(value) = values.into_iter().filter_map(Value::as_str).find(|value| !value.is_empty()) {
            ids.insert(key.to_owned(), value.to_owned());
        }
    }
    ids
}
