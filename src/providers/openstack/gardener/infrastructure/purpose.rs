//! The four subnets that a cluster can have, and the Go extension's names for each.

use super::keys;

/// What a subnet is for. All but the first are IPv6.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Nodes,
    NodesIpv6,
    Pods,
    Services,
}

impl Purpose {
    pub const IPV6: [Self; 3] = [Self::NodesIpv6, Self::Pods, Self::Services];
    pub const ALL: [Self; 4] = [Self::Nodes, Self::NodesIpv6, Self::Pods, Self::Services];

    /// What follows the cluster's name in the subnet's name.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Nodes => "",
            Self::NodesIpv6 => "-ipv6",
            Self::Pods => "-ipv6-pod",
            Self::Services => "-ipv6-svc",
        }
    }

    /// The subnet's `purpose` in `providerStatus`.
    pub fn status_name(self) -> &'static str {
        match self {
            Self::Nodes => "nodes",
            Self::NodesIpv6 => "nodes-ipv6",
            Self::Pods => "pods",
            Self::Services => "services",
        }
    }

    /// The state's key for the subnet's ID.
    pub fn id_key(self) -> &'static str {
        match self {
            Self::Nodes => keys::SUBNET,
            Self::NodesIpv6 => "SubnetIPv6",
            Self::Pods => "SubnetIPv6Pod",
            Self::Services => "SubnetIPv6Svc",
        }
    }

    /// The state's key for the subnet's range.
    pub fn cidr_key(self) -> &'static str {
        match self {
            Self::Nodes => "WorkersCIDR",
            Self::NodesIpv6 => "NodeSubnetIPv6CIDR",
            Self::Pods => "PodSubnetIPv6CIDR",
            Self::Services => "ServiceSubnetIPv6CIDR",
        }
    }
}
