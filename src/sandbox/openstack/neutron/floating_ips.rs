//! Floating IPs, which are simulated only so that a router interface can be in use.

use serde_json::{Value, json};

use super::errors::{bad_request, error};
use super::kind::Kind;
use super::ports::uses_subnet;
use super::store::Neutron;
use crate::json::{Fields, overlay};
use crate::openstack::call::Caller;
use crate::reply::Outcome;

impl Neutron {
    pub(super) fn create_floating_ip(&mut self, caller: &Caller, fields: &Value) -> Outcome<Value> {
        let network_id = fields.text("floating_network_id");
        if !self.find(Kind::Network, caller, network_id)?.flag("router:external") {
            return Err(bad_request("floatingip", format!("Network {network_id} is not a valid external network")));
        }
        let association = self.association(caller, network_id, &fields["port_id"])?;
        let holder = json!({"project_id": "", "network_id": network_id, "device_owner": "network:floatingip"});
        let holder = self.insert_port(&holder)?;
        let address = json!({"floating_ip_address": holder["fixed_ips"][0]["ip_address"], "status": "DOWN"});
        let created = self.insert(Kind::FloatingIp, &overlay(overlay(address, fields), &association));
        self.change(Kind::Port, holder.id(), json!({"device_id": created.id()}));
        Ok(created)
    }

    pub(super) fn prepare_floating_ip_update(
        &self,
        caller: &Caller,
        current: &Value,
        changes: &mut Value,
    ) -> Outcome<()> {
        if let Some(port_id) = changes.get("port_id") {
            let association = self.association(caller, current.text("floating_network_id"), port_id)?;
            *changes = overlay(changes.take(), &association);
        }
        Ok(())
    }

    pub(super) fn release_floating_ip(&mut self, id: &str) {
        self.remove(Kind::Port, |port| port["device_id"] == id);
    }

    /// A floating IP outlives its port.
    pub(super) fn disassociate_floating_ips(&mut self, port_id: &str) {
        let associated = self.all_with(Kind::FloatingIp, "port_id", port_id);
        for id in Vec::from_iter(associated.map(|floating_ip| floating_ip.id().to_owned())) {
            self.change(Kind::FloatingIp, &id, no_association());
        }
    }

    pub(super) fn check_no_floating_ip_needs(&self, router_id: &str, subnet_id: &str) -> Outcome<()> {
        let routed = self.all_with(Kind::FloatingIp, "router_id", router_id);
        let mut ports = routed.filter_map(|floating_ip| self.get(Kind::Port, floating_ip.text("port_id")).ok());
        if ports.any(|port| uses_subnet(port, subnet_id)) {
            let message = format!(
                "Router interface for subnet {subnet_id} on router {router_id} cannot be deleted, as it is \
                 required by one or more floating IPs."
            );
            return Err(error(409, "RouterInterfaceInUseByFloatingIP", message));
        }
        Ok(())
    }

    /// The port's first address, and the router between that and the external network.
    fn association(&self, caller: &Caller, network_id: &str, port_id: &Value) -> Outcome<Value> {
        let Some(port_id) = port_id.as_str() else { return Ok(no_association()) };
        let fixed_ip = &self.find(Kind::Port, caller, port_id)?["fixed_ips"][0];
        let subnet_id = fixed_ip.text("subnet_id");
        let connects = |router: &&Value| {
            router["external_gateway_info"]["network_id"] == network_id
                && self.interfaces(router.id()).any(|port| uses_subnet(port, subnet_id))
        };
        let router = self.all(Kind::Router).find(connects).ok_or_else(|| {
            let message = format!(
                "External network {network_id} is not reachable from subnet {subnet_id}.  Therefore, cannot \
                 associate Port {port_id} with a Floating IP."
            );
            error(404, "ExternalGatewayForFloatingIPNotFound", message)
        })?;
        Ok(json!({"port_id": port_id, "fixed_ip_address": fixed_ip["ip_address"], "router_id": router.id()}))
    }
}

fn no_association() -> Value {
    json!({"port_id": null, "fixed_ip_address": null, "router_id": null})
}
