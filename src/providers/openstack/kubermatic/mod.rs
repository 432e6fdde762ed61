//! A Kubermatic Cluster on OpenStack. Start reading at `reconcile.rs` and `delete.rs`.
//!
//! ```text
//! floating IP pool ── router ──┐
//! network ── subnets ──────────┴─ router interfaces       security group
//! ```
//!
//! A resource is the cluster's own if the Cluster has its finalizer. What Trowel makes also says so
//! in its description, which lets a manifest with no finalizers find it again, and proves a duplicate.

mod context;
mod delete;
mod interface;
mod login;
mod named;
mod network;
mod project;
mod provider;
mod reconcile;
mod router;
mod security_group;
mod site;

use context::Context;
pub use delete::delete;
pub use provider::Clusters;
pub use reconcile::reconcile;
use trowel_cloud::pass::Label;
use trowel_kubermatic::{Cloud, Family};

use crate::client::OpenStack;

const CLOUD: Cloud = Cloud::OpenStack;

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Network,
    SecurityGroup,
    Subnet(Family),
    Router,
    /// Between the router and that subnet.
    Interface(Family),
}

impl Part {
    /// The suffix of the one finalizer that the oldest clusters have for their network and all that goes with it.
    const OLD_NETWORK: &str = "-network";

    /// The suffix of its finalizer.
    fn claim(self) -> &'static str {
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

    /// Names it before it has a name in the cloud.
    fn label(self) -> Label<'static> {
        Label { kind: "claim", name: self.claim() }
    }

    /// The field of `spec.cloud.openstack` that has its name or ID.
    fn field(self) -> Option<&'static str> {
        match self {
            Self::Network => Some(network::FIELD),
            Self::SecurityGroup => Some(security_group::FIELD),
            Self::Subnet(family) => Some(network::subnet_field(family)),
            Self::Router => Some(router::FIELD),
            Self::Interface(_) => None,
        }
    }

    fn is_of_old_network(self) -> bool {
        matches!(self, Self::Network | Self::Router | Self::Subnet(Family::Ipv4) | Self::Interface(Family::Ipv4))
    }
}
