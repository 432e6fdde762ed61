//! A Kubermatic Cluster on OpenStack. Start reading at `reconcile.rs` and `delete.rs`.
//!
//! ```text
//! floating IP pool ── router ──┐
//! network ── subnets ──────────┴─ router interfaces       security group
//! ```
//!
//! A resource is the cluster's own if the Cluster has its finalizer. What Trowel makes also says so
//! in its description, which lets a manifest with no finalizers find it again.

mod delete;
mod named;
mod network;
mod reconcile;
mod router;
mod security_group;

pub use delete::delete;
pub use reconcile::reconcile;
use serde::Deserialize;
use trowel_kubermatic::{Cloud, Family};

use super::{
    OpenStack,
    client::{Access, Object, Port, Session},
};
use crate::{
    Result,
    kubermatic::{Input, blame},
    pass::{Label, Step},
};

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

    /// The oldest clusters have one finalizer, `-network`, for all of these.
    fn is_of_old_network(self) -> bool {
        matches!(self, Self::Network | Self::Router | Self::Subnet(Family::Ipv4) | Self::Interface(Family::Ipv4))
    }
}

#[derive(Deserialize)]
struct Datacenter {
    #[serde(rename = "authURL", alias = "auth_url")]
    auth_url: String,
    #[serde(default)]
    region: String,
}

/// What every step works with.
struct Context<'a> {
    input: Input<'a>,
    session: Session<'a>,
}

impl<'a> Context<'a> {
    async fn open(cloud: &OpenStack, input: Input<'a>) -> Result<Self> {
        let Datacenter { auth_url, region } = input.datacenter.spec(CLOUD).map_err(blame)?;
        let access = Access::for_cluster(&input, &auth_url, &region)?;
        Ok(Self { input, session: cloud.session(access, input.pass).await? })
    }

    fn owns(&self, part: Part) -> bool {
        self.input.ledger.owns(part.claim()) || (part.is_of_old_network() && self.input.ledger.owns("-network"))
    }

    fn claim(&self, part: Part) {
        if !self.owns(part) {
            self.input.ledger.claim(part.claim());
        }
    }

    /// Stops the step about this resource if the result is an error.
    fn about<T: Object, R>(&self, name: &str, result: Result<R>) -> Step<R> {
        self.input.pass.about(Label { kind: T::KIND, name }, result)
    }

    /// From a list, since a user's text must not become a path.
    async fn by_id<T: Object>(&self, id: &str) -> Result<Option<T>> {
        if id.is_empty() {
            return Ok(None);
        }
        Ok(self.session.list::<T>(&vec![("id", id.to_owned())]).await?.into_iter().find(|found| found.id() == id))
    }

    async fn ports(&self, field: &'static str, value: &str) -> Result<Vec<Port>> {
        self.session.list(&vec![(field, value.to_owned())]).await
    }
}
