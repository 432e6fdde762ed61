//! Attaching subnets to routers, and detaching them.

use serde_json::{Value, json};

use super::addresses::{address, cidr, held_by, overlap};
use super::errors::{bad_request, error};
use super::kind::Kind;
use super::ports::{subnet_ids, uses_subnet};
use super::store::Neutron;
use crate::json::Fields;
use crate::openstack::call::{Call, Caller};
use crate::reply::{Outcome, Reply};

impl Neutron {
    pub(super) fn add_interface(&mut self, call: &Call, caller: &Caller, id: &str) -> Outcome {
        let router = self.find(Kind::Router, caller, id)?.clone();
        let owner = &call.options.router_port_owner;
        let (port, subnet_ids) = match target(call) {
            (Some(subnet_id), None) => (self.attach_subnet(caller, &router, subnet_id, owner)?, vec![subnet_id.into()]),
            (None, Some(port_id)) => {
                let port = self.attach_port(caller, id, port_id, owner)?;
                let subnet_ids = subnet_ids(&port).map(String::from).collect();
                (port, subnet_ids)
            }
            (Some(_), Some(_)) => {
                return Err(bad_request("router", "Cannot specify both subnet-id and port-id"));
            }
            (None, None) => return Err(no_target()),
        };
        self.touch(Kind::Router, id);
        Ok(describe(id, &port, &subnet_ids))
    }

    pub(super) fn remove_interface(&mut self, call: &Call, caller: &Caller, id: &str) -> Outcome {
        let router = self.find(Kind::Router, caller, id)?;
        let (port, leaving): (_, Vec<String>) = match target(call) {
            (subnet_id, Some(port_id)) => {
                let port = self.interface_by_port(id, port_id, subnet_id)?;
                (port.clone(), subnet_ids(port).map(String::from).collect())
            }
            (Some(subnet_id), None) => {
                (self.interface_by_subnet(caller, id, subnet_id)?.clone(), vec![subnet_id.into()])
            }
            (None, None) => return Err(no_target()),
        };
        for subnet_id in &leaving {
            check_no_route_needs(router, self.get(Kind::Subnet, subnet_id)?)?;
            self.check_no_floating_ip_needs(id, subnet_id)?;
        }
        match leaving.as_slice() {
            [subnet_id] if port.items("fixed_ips").len() > 1 => self.drop_addresses(&port, subnet_id),
            _ => self.remove_port(port.id()),
        }
        self.touch(Kind::Router, id);
        Ok(describe(id, &port, &leaving))
    }

    fn attach_subnet(&mut self, caller: &Caller, router: &Value, subnet_id: &str, owner: &str) -> Outcome<Value> {
        let subnet = self.find(Kind::Subnet, caller, subnet_id)?;
        if subnet["gateway_ip"].is_null() {
            return Err(bad_request("router", "Subnet for router interface must have a gateway IP"));
        }
        if !caller.owns(subnet) {
            let reason = format!(
                "Cannot add interface to router because subnet {subnet_id} is not owned by project \
                 making the request"
            );
            return Err(bad_request("router", reason));
        }
        self.check_no_overlap(router.id(), subnet)?;
        let fixed_ip = json!({"subnet_id": subnet_id, "ip_address": subnet["gateway_ip"]});

        // The IPv6 subnets of one network share a port.
        let shared_port = self
            .interfaces(router.id())
            .find(|port| port["network_id"] == subnet["network_id"] && held_by(port).any(|held| held.is_ipv6()));
        if subnet["ip_version"] == 6
            && let Some(port) = shared_port.cloned()
        {
            let asked = [port.items("fixed_ips"), &[fixed_ip]].concat();
            let fixed_ips = self.assign_addresses(&port, Some(&asked))?;
            self.change(Kind::Port, port.id(), json!({"fixed_ips": fixed_ips}));
            return Ok(port);
        }
        self.create_router_port(&json!({
            "project_id": router["project_id"],
            "network_id": subnet["network_id"],
            "device_id": router.id(),
            "device_owner": owner,
            "fixed_ips": [fixed_ip],
        }))
    }

    fn attach_port(&mut self, caller: &Caller, id: &str, port_id: &str, owner: &str) -> Outcome<Value> {
        let port = self.find(Kind::Port, caller, port_id)?.clone();
        if port["device_id"] != "" {
            let message = format!(
                "Unable to complete operation on port {port_id} for network {}. Port already has \
                 an attached device {}.",
                port.text("network_id"),
                port.text("device_id")
            );
            return Err(error(409, "PortInUse", message));
        }
        for subnet_id in subnet_ids(&port) {
            self.check_no_overlap(id, self.get(Kind::Subnet, subnet_id)?)?;
        }
        self.change(Kind::Port, port_id, json!({"device_id": id, "device_owner": owner}));
        self.start_port(port_id);
        Ok(port)
    }

    fn interface_by_port<'a>(&'a self, id: &'a str, port_id: &str, subnet_id: Option<&str>) -> Outcome<&'a Value> {
        let port = self.interfaces(id).find(|port| port.id() == port_id).ok_or_else(|| {
            let message = format!("Router {id} does not have an interface with id {port_id}");
            error(404, "RouterInterfaceNotFound", message)
        })?;
        if let Some(subnet_id) = subnet_id.filter(|subnet_id| !uses_subnet(port, subnet_id)) {
            let message = format!("Subnet on port {port_id} does not match the requested subnet {subnet_id}.");
            return Err(error(400, "SubnetMismatchForPort", message));
        }
        Ok(port)
    }

    fn interface_by_subnet<'a>(&'a self, caller: &Caller, id: &'a str, subnet_id: &str) -> Outcome<&'a Value> {
        self.find(Kind::Subnet, caller, subnet_id)?;
        self.interfaces(id).find(|port| uses_subnet(port, subnet_id)).ok_or_else(|| {
            let message = format!("Router {id} has no interface on subnet {subnet_id}");
            error(404, "RouterInterfaceNotFoundForSubnet", message)
        })
    }

    pub(super) fn connected_subnets<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Value> {
        let subnet_ids = self.router_ports(id).flat_map(subnet_ids);
        subnet_ids.filter_map(|subnet_id| self.get(Kind::Subnet, subnet_id).ok())
    }

    pub(super) fn check_no_overlap(&self, id: &str, subnet: &Value) -> Outcome<()> {
        let subnet_id = subnet.id();
        let range = cidr(subnet);
        let reason = match self.connected_subnets(id).find(|other| overlap(cidr(other), range)) {
            None => return Ok(()),
            Some(other) if other.id() == subnet_id => {
                format!("Router already has a port on subnet {subnet_id}")
            }
            Some(other) => format!(
                "Cidr {range} of subnet {subnet_id} overlaps with cidr {} of subnet {}",
                cidr(other),
                other.id()
            ),
        };
        Err(bad_request("router", reason))
    }
}

/// The subnet and the port that the request names.
fn target<'a>(call: &'a Call) -> (Option<&'a str>, Option<&'a str>) {
    (call.body()["subnet_id"].as_str(), call.body()["port_id"].as_str())
}

fn no_target() -> Reply {
    bad_request("router", "Either subnet_id or port_id must be specified")
}

fn check_no_route_needs(router: &Value, subnet: &Value) -> Outcome<()> {
    let mut next_hops = router.items("routes").iter().filter_map(|route| address(&route["nexthop"]));
    if next_hops.any(|next_hop| cidr(subnet).contains(&next_hop)) {
        let message = format!(
            "Router interface for subnet {} on router {} cannot be deleted, as it is required by \
             one or more routes.",
            subnet.id(),
            router.id()
        );
        return Err(error(409, "RouterInterfaceInUseByRoute", message));
    }
    Ok(())
}

fn describe(id: &str, port: &Value, subnet_ids: &[String]) -> Reply {
    Reply::ok(json!({
        "id": id,
        "tenant_id": port["project_id"],
        "port_id": port.id(),
        "network_id": port["network_id"],
        "subnet_id": subnet_ids.last(),
        "subnet_ids": subnet_ids,
    }))
}
