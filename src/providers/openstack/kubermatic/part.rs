//! The parts of a cluster's infrastructure, and the finalizer and the field with which a Cluster records each.

use trowel_cloud::pass::Label;
use trowel_kubermatic::{Cloud, Family};

pub const CLOUD: Cloud = Cloud::OpenStack;

// These are fields of `spec.cloud.openstack`.
pub const NETWORK_FIELD: &str = "network";
pub const ROUTER_FIELD: &str = "routerID";
pub const SECURITY_GROUPS_FIELD: &str = "securityGroups";

pub fn subnet_field(family: Family) -> &'static str {
    if family == Family::Ipv4 { "subnetID" } else { "ipv6SubnetID" }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Network,
    SecurityGroup,
    Subnet(Family),
    Router,
    /// The interface between the router and the subnet of that family.
    Interface(Family),
}

impl Part {
    /// The suffix of the one finalizer that the oldest clusters have for their network and all that goes with it.
    pub const OLD_NETWORK: &str = "-network";

    /// The suffix of its finalizer.
    pub fn claim(self) -> &'static str {
        match self {
            Self::Network => "-network-v2",
            Self::SecurityGroup => "-security-group",
            Self::Subnet(Family::Ipv4) => "-subnet-v2",
            Self::Subnet(Family::Ipv6) => "-subnet-ipv6",
            Self::Router => "-router-v2",
            Self::Interface(Family::Ipv4) => "-router-subnet-link-v2",
            Self::Interface(Family::Ipv6) => "-router-subnet-link-ipv6",
        }
    }

    /// A label for the part before it has a name in the cloud.
    pub fn label(self) -> Label<'static> {
        Label { kind: "claim", name: self.claim() }
    }

    /// The field of `spec.cloud.openstack` that has its name or ID.
    pub fn field(self) -> Option<&'static str> {
        match self {
            Self::Network => Some(NETWORK_FIELD),
            Self::SecurityGroup => Some(SECURITY_GROUPS_FIELD),
            Self::Subnet(family) => Some(subnet_field(family)),
            Self::Router => Some(ROUTER_FIELD),
            Self::Interface(_) => None,
        }
    }

    pub fn is_of_old_network(self) -> bool {
        matches!(self, Self::Network | Self::Router | Self::Subnet(Family::Ipv4) | Self::Interface(Family::Ipv4))
    }
}
