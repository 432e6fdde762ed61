//! Networks, and the external one that the cloud starts with.

use serde_json::{Value, json};

use super::errors::error;
use super::kind::Kind;
use super::ports::goes_with_its_network;
use super::store::Neutron;
use crate::json::{Fields, overlay};
use crate::openstack::call::Caller;
use crate::reply::Outcome;

impl Neutron {
    pub fn seed(&mut self, admin: &Caller) -> Outcome<()> {
        let public = json!({"name": "public", "router:external": true, "shared": true});
        self.public_network_id = self.create(Kind::Network, admin, &public)?.id().into();
        for (name, cidr) in [("public-a", "198.51.100.0/24"), ("public-b", "203.0.113.0/24")] {
            let subnet = json!({
                "name": name,
                "network_id": self.public_network_id,
                "ip_version": 4,
                "cidr": cidr,
                "enable_dhcp": false,
            });
            self.create(Kind::Subnet, admin, &subnet)?;
        }
        Ok(())
    }

    /// Members see the subnets of an external network only while it is shared as well.
    pub(super) fn follow_policy(&mut self, stock: bool) {
        if self.stock_policy != stock {
            self.stock_policy = stock;
            self.change(Kind::Network, &self.public_network_id.clone(), json!({"shared": !stock}));
        }
    }

    pub(super) fn create_network(&mut self, fields: &Value) -> Outcome<Value> {
        self.default_security_group(fields.text("project_id"))?;
        let defaults = json!({
            "name": "",
            "admin_state_up": true,
            "status": "ACTIVE",
            "mtu": 1450,
            "shared": false,
            "router:external": false,
            "port_security_enabled": true,
            "availability_zone_hints": [],
            "availability_zones": [],
            "ipv4_address_scope": null,
            "ipv6_address_scope": null,
        });
        // Neutron stores this for external networks only, yet answers every create with it.
        let not_default = json!({"is_default": false});
        let defaults = if fields["router:external"] == true { overlay(defaults, &not_default) } else { defaults };
        Ok(overlay(not_default, &self.insert(Kind::Network, &overlay(defaults, fields))))
    }

    pub(super) fn release_network(&mut self, id: &str) -> Outcome<()> {
        let ports = self.all_with(Kind::Port, "network_id", id);
        let blockers: Vec<_> = ports.filter(|port| !goes_with_its_network(port)).map(Fields::id).collect();
        if !blockers.is_empty() {
            let message = format!(
                "Unable to complete operation on network {id}. There are one or more ports still \
                 in use on the network, id for these ports is: {}.",
                blockers.join(",")
            );
            return Err(error(409, "NetworkInUse", message));
        }
        self.remove(Kind::Port, |port| port["network_id"] == id);
        self.remove(Kind::Subnet, |subnet| subnet["network_id"] == id);
        Ok(())
    }
}
