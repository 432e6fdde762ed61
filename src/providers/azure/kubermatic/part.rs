//! The six kinds of resource that a cluster has, and their names in Azure and in Kubermatic.

use serde_json::Value;
use trowel_api::json::text_at;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    ResourceGroup,
    Vnet,
    RouteTable,
    Subnet,
    SecurityGroup,
    AvailabilitySet,
}

impl Part {
    pub const ALL: [Self; 6] =
        [Self::ResourceGroup, Self::Vnet, Self::RouteTable, Self::Subnet, Self::SecurityGroup, Self::AvailabilitySet];

    /// By the `type` of a resource in a list.
    pub fn of(resource: &Value) -> Option<Self> {
        Self::ALL.into_iter().find(|part| part.r#type().eq_ignore_ascii_case(text_at(resource, "/type")))
    }

    /// Its name in messages.
    pub fn kind(self) -> &'static str {
        match self {
            Self::ResourceGroup => "resource group",
            Self::Vnet => "virtual network",
            Self::RouteTable => "route table",
            Self::Subnet => "subnet",
            Self::SecurityGroup => "security group",
            Self::AvailabilitySet => "availability set",
        }
    }

    /// As in a resource's `type`, and in the names of rights.
    pub fn r#type(self) -> &'static str {
        match self {
            Self::ResourceGroup => "Microsoft.Resources/subscriptions/resourceGroups",
            Self::Vnet => "Microsoft.Network/virtualNetworks",
            Self::RouteTable => "Microsoft.Network/routeTables",
            Self::Subnet => "Microsoft.Network/virtualNetworks/subnets",
            Self::SecurityGroup => "Microsoft.Network/networkSecurityGroups",
            Self::AvailabilitySet => "Microsoft.Compute/availabilitySets",
        }
    }

    /// The field of `spec.cloud.azure` that names it.
    pub fn field(self) -> &'static str {
        match self {
            Self::ResourceGroup => "resourceGroup",
            Self::Vnet => "vnet",
            Self::RouteTable => "routeTable",
            Self::Subnet => "subnet",
            Self::SecurityGroup => "securityGroup",
            Self::AvailabilitySet => "availabilitySet",
        }
    }

    /// The suffix of its finalizer.
    pub fn claim(self) -> &'static str {
        match self {
            Self::ResourceGroup => "-resource-group",
            Self::Vnet => "-vnet",
            Self::RouteTable => "-route-table",
            Self::Subnet => "-subnet",
            Self::SecurityGroup => "-security-group",
            Self::AvailabilitySet => "-availability-set",
        }
    }
}
