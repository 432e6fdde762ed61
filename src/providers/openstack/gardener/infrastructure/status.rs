//! The status of a reconciled Infrastructure, in the form that the Go extension reads.

mod form;

pub use form::Form;
use serde_json::{Map, Value, json};
use trowel_api::json::FieldError;
use trowel_gardener::Networking;

use super::{network::Allocated, purpose::Purpose};
use crate::{
    client::{Network, Object, Router, SecurityGroup, ShareNetwork},
    gardener::{API_VERSION, GoExtension},
};

/// Everything that a successful pass found.
pub struct Status {
    pub(super) pool: Network,
    pub(super) connected: Connected,
    pub(super) security_group: SecurityGroup,
    pub(super) key_name: String,
    pub(super) shoot: Networking,
}

/// The network, attached to the router.
pub(super) struct Connected {
    pub router: Router,
    pub network: Network,
    pub subnets: Vec<Allocated>,
    pub share_network: Option<ShareNetwork>,
}

/// Fails if `providerStatus` is damaged, since the IDs, the key pair and the form are all taken from it.
pub fn check_stored(provider_status: &Value) -> Result<(), FieldError> {
    let objects = ["", ".networks", ".networks.router", ".node"];
    let lists = [".networks.subnets", ".securityGroups"];
    let texts = [".networks.id", ".networks.router.id", ".node.keyName"];
    let require = |fields: &[&str], fits: fn(&Value) -> bool, cause: &str| {
        let is_wrong = |field: &&&str| {
            provider_status.pointer(&field.replace('.', "/")).is_some_and(|value| !value.is_null() && !fits(value))
        };
        match fields.iter().find(is_wrong) {
            Some(field) => Err(FieldError::new(format!("status.providerStatus{field}"), cause)),
            None => Ok(()),
        }
    };
    require(&objects, Value::is_object, "must be an object")?;
    require(&lists, Value::is_array, "must be a list")?;
    require(&texts, Value::is_string, "must be a text")
}

impl Status {
    /// The fields of `status` other than `state`.
    pub fn fields(&self, form: Form) -> Value {
        let single_address = |address: &str| {
            if address.contains(':') { format!("{address}/128") } else { format!("{address}/32") }
        };
        let egress: Vec<String> = self.connected.router.external_addresses().into_iter().map(single_address).collect();
        json!({
            "providerStatus": self.provider_status(form.reader),
            "egressCIDRs": egress,
            "networking": self.networking(),
        })
    }

    fn provider_status(&self, reader: GoExtension) -> Value {
        let addresses = self.connected.router.external_addresses();
        let mut router = json!({"id": self.connected.router.id(), "ip": addresses.first().unwrap_or(&"")});
        if reader.is_at_least(45) {
            router["externalFixedIP"] = json!(addresses);
        }
        let subnet = |allocated: &Allocated| {
            let mut subnet = json!({"purpose": allocated.purpose.status_name(), "id": allocated.subnet.id()});
            if reader.is_at_least(55) {
                subnet["cidr"] = json!(if allocated.purpose == Purpose::Nodes { &allocated.cidr } else { "" });
            }
            subnet
        };
        let with_subnet = self.connected.subnets.iter().filter(|range| !range.subnet.id().is_empty());
        let subnets: Vec<Value> = with_subnet.map(subnet).collect();
        let mut networks = json!({
            "id": self.connected.network.id(),
            "name": self.connected.network.name(),
            "floatingPool": {"id": self.pool.id(), "name": self.pool.name()},
            "router": router,
            "subnets": subnets,
        });
        if let Some(share) = &self.connected.share_network {
            networks["shareNetwork"] = json!({"id": share.id(), "name": share.name()});
        }
        json!({
            "apiVersion": API_VERSION,
            "kind": "InfrastructureStatus",
            "networks": networks,
            "node": {"keyName": self.key_name},
            "securityGroups": [{"purpose": "nodes", "id": self.security_group.id(), "name": self.security_group.name()}],
        })
    }

    /// Each list has the Shoot's own range and then those that only the cloud knows. gardenlet erases any left out.
    fn networking(&self) -> Map<String, Value> {
        let lists = [
            ("nodes", &self.shoot.nodes, &[Purpose::Nodes, Purpose::NodesIpv6][..]),
            ("pods", &self.shoot.pods, &[Purpose::Pods]),
            ("services", &self.shoot.services, &[Purpose::Services]),
        ];
        let mut networking = Map::new();
        for (field, given, purposes) in lists {
            let subnets = self.connected.subnets.iter().filter(|allocated| purposes.contains(&allocated.purpose));
            let cidrs: Vec<_> = given.clone().into_iter().chain(subnets.filter_map(Allocated::reported_cidr)).collect();
            if !cidrs.is_empty() {
                networking.insert(field.to_owned(), json!(cidrs));
            }
        }
        networking
    }
}
