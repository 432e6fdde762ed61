//! The types of resource, and what sets each apart.

use serde_json::{Value, json};

use super::ids::same;
use crate::json::Fields;

pub const NETWORK: &str = "Microsoft.Network";
pub const COMPUTE: &str = "Microsoft.Compute";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    VirtualNetwork,
    RouteTable,
    SecurityGroup,
    /// It is simulated only so that a subnet or a security group can be in use.
    Interface,
    AvailabilitySet,
    /// It is simulated only so that an availability set can be in use. Unlike a real machine, it needs no other
    /// resource and is created at once.
    Machine,
}

use Kind::*;

impl Kind {
    pub fn find(namespace: &str, collection: &str) -> Option<Kind> {
        [VirtualNetwork, RouteTable, SecurityGroup, Interface, AvailabilitySet, Machine]
            .into_iter()
            .find(|kind| same(kind.namespace(), namespace) && same(kind.collection(), collection))
    }

    pub fn of(resource: &Value) -> Option<Kind> {
        resource.text("type").split_once('/').and_then(|(namespace, collection)| Kind::find(namespace, collection))
    }

    pub fn namespace(self) -> &'static str {
        if self.is_network() { NETWORK } else { COMPUTE }
    }

    /// Network resources have etags and provisioning states, and change through operations.
    pub fn is_network(self) -> bool {
        !matches!(self, AvailabilitySet | Machine)
    }

    pub fn type_name(self) -> String {
        format!("{}/{}", self.namespace(), self.collection())
    }

    fn collection(self) -> &'static str {
        match self {
            VirtualNetwork => "virtualNetworks",
            RouteTable => "routeTables",
            SecurityGroup => "networkSecurityGroups",
            Interface => "networkInterfaces",
            AvailabilitySet => "availabilitySets",
            Machine => "virtualMachines",
        }
    }

    /// The property that holds its children, which is also their segment of the path.
    pub fn children(self) -> Option<&'static str> {
        match self {
            VirtualNetwork => Some("subnets"),
            RouteTable => Some("routes"),
            SecurityGroup => Some("securityRules"),
            Interface => Some("ipConfigurations"),
            AvailabilitySet | Machine => None,
        }
    }

    /// The properties that the server fills in.
    pub fn defaults(self) -> Value {
        match self {
            VirtualNetwork => json!({"virtualNetworkPeerings": [], "enableDdosProtection": false}),
            RouteTable => json!({"disableBgpRoutePropagation": false}),
            AvailabilitySet => json!({"platformUpdateDomainCount": 5, "platformFaultDomainCount": 3}),
            Machine => json!({"provisioningState": "Succeeded"}),
            SecurityGroup | Interface => json!({}),
        }
    }

    pub fn child_defaults(self) -> Value {
        match self {
            VirtualNetwork => json!({
                "delegations": [],
                "privateEndpointNetworkPolicies": "Disabled", "privateLinkServiceNetworkPolicies": "Enabled",
            }),
            RouteTable => json!({"hasBgpOverride": false}),
            SecurityGroup => empty_rule_lists(),
            Interface | AvailabilitySet | Machine => json!({}),
        }
    }
}

pub fn children(resource: &Value) -> &[Value] {
    Kind::of(resource).and_then(Kind::children).map_or(&[], |name| resource["properties"].items(name))
}

pub fn children_mut(resource: &mut Value) -> Option<&mut Vec<Value>> {
    let name = Kind::of(resource)?.children()?;
    resource.get_mut("properties")?.get_mut(name)?.as_array_mut()
}

/// The resource and then its children.
pub fn parts(resource: &Value) -> impl Iterator<Item = &Value> {
    std::iter::once(resource).chain(children(resource))
}

pub fn state(part: &Value) -> &str {
    part["properties"].text("provisioningState")
}

pub fn set_property(part: &mut Value, name: &str, value: Value) {
    if let Some(properties) = part.get_mut("properties").and_then(Value::as_object_mut) {
        properties.insert(name.into(), value);
    }
}

/// Every rule shows these, even if it uses the singular properties.
pub fn empty_rule_lists() -> Value {
    json!({
        "sourcePortRanges": [], "destinationPortRanges": [],
        "sourceAddressPrefixes": [], "destinationAddressPrefixes": [],
    })
}
