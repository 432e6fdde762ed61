//! Routers, with their gateway and their routes.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::addresses::{address, cidr, held_by};
use super::attributes::convert;
use super::errors::{bad_request, disallowed, error, invalid_attribute};
use super::kind::Kind;
use super::ports::{GATEWAY_OWNER, is_router_interface, is_router_port};
use super::store::Neutron;
use crate::json::{Fields, new_uuid, overlay};
use crate::openstack::call::Caller;
use crate::reply::Outcome;

const GATEWAY: &str = "external_gateway_info";

impl Neutron {
    pub(super) fn create_router(&mut self, caller: &Caller, fields: &Value) -> Outcome<Value> {
        let defaults = json!({
            "id": new_uuid(),
            "name": "",
            "admin_state_up": true,
            "status": "ACTIVE",
            "routes": [],
            "flavor_id": null,
            "availability_zones": [],
            "availability_zone_hints": [],
        });
        let mut router = overlay(defaults, fields);
        let gateway = self.check_gateway(caller, &fields[GATEWAY], "create")?;
        router[GATEWAY] = self.set_gateway(router.id(), gateway)?;
        Ok(self.insert(Kind::Router, &router))
    }

    pub(super) fn prepare_router_update(
        &mut self,
        caller: &Caller,
        router: &Value,
        changes: &mut Value,
    ) -> Outcome<()> {
        self.check_routes(router.id(), changes.items("routes"))?;
        if let Some(sent) = changes.get(GATEWAY) {
            let gateway = self.check_gateway(caller, sent, "update")?;
            changes[GATEWAY] = self.set_gateway(router.id(), gateway)?;
        }
        Ok(())
    }

    pub(super) fn release_router(&mut self, id: &str) -> Outcome<()> {
        let interfaces: Vec<_> = self.interfaces(id).map(Fields::id).collect();
        if !interfaces.is_empty() {
            let message = format!("Router {id} has ports still attached: {}", interfaces.join(", "));
            return Err(error(409, "RouterInUse", message));
        }
        self.set_gateway(id, None).map(drop)
    }

    pub(super) fn router_ports<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Value> {
        self.all_with(Kind::Port, "device_id", id).filter(|port| is_router_port(port))
    }

    pub(super) fn interfaces<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Value> {
        self.router_ports(id).filter(|port| is_router_interface(port))
    }

    /// Returns the gateway that was sent, with its defaults. An omitted `enable_snat` means true, even in an update.
    fn check_gateway(&self, caller: &Caller, sent: &Value, verb: &str) -> Outcome<Option<Value>> {
        if sent.is_null() || *sent == json!({}) {
            return Ok(None);
        }
        let mut gateway = json!({"network_id": null, "enable_snat": true, "external_fixed_ips": []});
        for (name, value) in sent.as_object().into_iter().flatten() {
            gateway.get(name).ok_or_else(|| invalid_attribute(GATEWAY, format!("Unexpected key {name}")))?;
            gateway[name] = convert(name, value)?;
        }
        let Some(network_id) = gateway["network_id"].as_str() else {
            return Err(invalid_attribute(GATEWAY, "Expected keys: {'network_id'}"));
        };

        let keys = ["network_id", "enable_snat", "external_fixed_ips"].into_iter();
        let rule = format!("rule:{verb}_router");
        let rules: Vec<_> =
            keys.filter(|key| sent.get(key).is_some()).map(|key| format!("{rule}:{GATEWAY}:{key}")).collect();
        if self.stock_policy && !caller.is_admin && rules.len() > 1 {
            return Err(disallowed(&format!("({rule} and ({rule}:{GATEWAY} and ({})))", rules.join(" and "))));
        }
        if !self.find(Kind::Network, caller, network_id)?.flag("router:external") {
            return Err(bad_request("router", format!("Network {network_id} is not an external network")));
        }
        Ok(Some(gateway))
    }

    /// Makes the gateway port match, and returns the router's `external_gateway_info`.
    fn set_gateway(&mut self, id: &str, gateway: Option<Value>) -> Outcome<Value> {
        let network_id = gateway.as_ref().map_or("", |gateway| gateway.text("network_id"));
        let mut port = self.router_ports(id).find(|port| !is_router_interface(port)).cloned();
        // The old port goes first, so a move that then fails leaves the router without a gateway.
        if let Some(old) = port.take_if(|port| port["network_id"] != network_id) {
            self.remove_port(old.id());
            self.change(Kind::Router, id, json!({GATEWAY: null}));
        }
        let Some(gateway) = &gateway else { return Ok(Value::Null) };

        let asked = gateway.items("external_fixed_ips");
        let asked = if asked.is_empty() { None } else { Some(asked) };
        let fixed_ips = match port {
            Some(port) if asked.is_none() => port["fixed_ips"].clone(),
            Some(port) => {
                let fixed_ips = self.assign_addresses(&port, asked)?;
                self.change(Kind::Port, port.id(), json!({"fixed_ips": fixed_ips}));
                fixed_ips
            }
            None => {
                for subnet in self.all_with(Kind::Subnet, "network_id", network_id) {
                    self.check_no_overlap(id, subnet)?;
                }
                // It belongs to no project, which hides it from the router's owner.
                let port = json!({
                    "project_id": "",
                    "network_id": network_id,
                    "device_id": id,
                    "device_owner": GATEWAY_OWNER,
                    "fixed_ips": asked,
                });
                self.create_router_port(&port)?["fixed_ips"].take()
            }
        };
        Ok(overlay(gateway.clone(), &json!({"external_fixed_ips": fixed_ips})))
    }

    fn check_routes(&self, id: &str, routes: &[Value]) -> Outcome<()> {
        for route in routes {
            let destination = route.text("destination").parse::<IpNet>();
            let (Ok(_), Some(next_hop)) = (destination, address(&route["nexthop"])) else {
                return Err(invalid_attribute("routes", format!("{route} is not a valid route")));
            };
            let reason = if !self.connected_subnets(id).any(|subnet| cidr(subnet).contains(&next_hop)) {
                "the nexthop is not connected with router"
            } else if self.router_ports(id).flat_map(held_by).any(|own| own == next_hop) {
                "the nexthop is used by router"
            } else {
                continue;
            };
            return Err(error(400, "InvalidRoutes", format!("Invalid format for routes: [{route}], {reason}")));
        }
        Ok(())
    }
}
