//! Ports, whether a user, a router or another service makes them.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;
use uuid::Uuid;

use super::errors::error;
use super::kind::Kind;
use super::store::Neutron;
use crate::json::{Fields, overlay, plain};
use crate::openstack::call::Caller;
use crate::reply::Outcome;

pub const GATEWAY_OWNER: &str = "network:router_gateway";
const INTERFACE_OWNERS: [&str; 3] =
    ["network:router_interface", "network:router_interface_distributed", "network:ha_router_replicated_interface"];

impl Neutron {
    /// Makes a port in a subnet, for another service that acts on the caller's behalf.
    pub fn plug(&mut self, caller: &Caller, subnet_id: &str, port: Value) -> Outcome<Value> {
        let network_id = &self.find(Kind::Subnet, caller, subnet_id)?["network_id"];
        let place = json!({"network_id": network_id, "fixed_ips": [{"subnet_id": subnet_id}]});
        self.create(Kind::Port, caller, &overlay(port, &place))
    }

    pub fn remove_port(&mut self, id: &str) {
        self.disassociate_floating_ips(id);
        self.remove(Kind::Port, |port| port.id() == id);
    }

    pub(super) fn create_port(&mut self, caller: &Caller, fields: &Value) -> Outcome<Value> {
        let network = self.find(Kind::Network, caller, fields.text("network_id"))?;
        self.check_security_groups(caller, fields)?;
        // Neutron trusts the ports of its own devices, and filters nothing on them.
        let is_trusted = fields.text("device_owner").starts_with("network:");
        let is_filtered = network.flag("port_security_enabled") && !is_trusted;
        let mut port = overlay(json!({"port_security_enabled": is_filtered}), fields);
        if port.flag("port_security_enabled") && port.get("security_groups").is_none() {
            port["security_groups"] = json!([self.default_security_group(fields.text("project_id"))?]);
        }
        self.insert_port(&port)
    }

    pub(super) fn create_router_port(&mut self, fields: &Value) -> Outcome<Value> {
        let port = self.insert_port(fields)?;
        self.start_port(port.id());
        Ok(port)
    }

    pub(super) fn insert_port(&mut self, fields: &Value) -> Outcome<Value> {
        let [a, b, c, ..] = Uuid::new_v4().into_bytes();
        let defaults = json!({
            "name": "",
            "admin_state_up": true,
            "status": "DOWN",
            "mac_address": format!("fa:16:3e:{a:02x}:{b:02x}:{c:02x}"),
            "device_id": "",
            "device_owner": "",
            "port_security_enabled": false,
            "security_groups": [],
            "allowed_address_pairs": [],
            "extra_dhcp_opts": [],
            "binding:vnic_type": "normal",
        });
        let mut port = overlay(defaults, fields);
        let asked = port["fixed_ips"].take();
        port["fixed_ips"] = self.assign_addresses(&port, asked.as_array().map(Vec::as_slice))?;
        Ok(self.insert(Kind::Port, &port))
    }

    /// An agent brings a router's port up, a little later.
    pub(super) fn start_port(&mut self, id: &str) {
        self.starting_ports.push((id.into(), Instant::now()));
    }

    pub(super) fn activate_ports(&mut self, delay: Duration) {
        let due = self.starting_ports.extract_if(.., |(_, since)| since.elapsed() >= delay);
        for (id, _) in due.collect::<Vec<_>>() {
            self.change(Kind::Port, &id, json!({"status": "ACTIVE"}));
        }
    }

    pub(super) fn prepare_port_update(&self, caller: &Caller, port: &Value, changes: &mut Value) -> Outcome<()> {
        self.check_security_groups(caller, changes)?;
        if let Some(asked) = changes["fixed_ips"].as_array() {
            changes["fixed_ips"] = self.assign_addresses(port, Some(asked))?;
        }
        Ok(())
    }

    pub(super) fn drop_addresses(&mut self, port: &Value, subnet_id: &str) {
        let mut fixed_ips = port.items("fixed_ips").to_vec();
        fixed_ips.retain(|fixed_ip| fixed_ip["subnet_id"] != subnet_id);
        self.change(Kind::Port, port.id(), json!({"fixed_ips": fixed_ips}));
    }

    pub(super) fn release_port(&mut self, port: &Value) -> Outcome<()> {
        if is_router_port(port) && self.get(Kind::Router, port.text("device_id")).is_ok() {
            let message = format!(
                "Port {} cannot be deleted directly via the port API: has device owner {}.",
                port.id(),
                port.text("device_owner")
            );
            return Err(error(409, "ServicePortInUse", message));
        }
        self.disassociate_floating_ips(port.id());
        Ok(())
    }

    fn check_security_groups(&self, caller: &Caller, port: &Value) -> Outcome<()> {
        for id in port.items("security_groups") {
            self.find(Kind::SecurityGroup, caller, &plain(id))?;
        }
        Ok(())
    }
}

pub fn is_router_interface(port: &Value) -> bool {
    INTERFACE_OWNERS.contains(&port.text("device_owner"))
}

pub fn is_router_port(port: &Value) -> bool {
    is_router_interface(port) || port["device_owner"] == GATEWAY_OWNER
}

/// DHCP and metadata ports do not block the deletion of their network or subnet.
pub fn goes_with_its_network(port: &Value) -> bool {
    matches!(port.text("device_owner"), "network:dhcp" | "network:distributed")
}

pub fn subnet_ids(port: &Value) -> impl Iterator<Item = &str> {
    port.items("fixed_ips").iter().map(|fixed_ip| fixed_ip.text("subnet_id"))
}

pub fn uses_subnet(port: &Value, subnet_id: &str) -> bool {
    subnet_ids(port).any(|id| id == subnet_id)
}
