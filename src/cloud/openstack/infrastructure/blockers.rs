//! Why a resource is "in use", and whether waiting will help.

use trowel_api::v1::Blocker;

use super::{Context, load_balancer, own::Own};
use crate::{
    Error, Kind, Result,
    openstack::client::{LoadBalancer, Network, Object, Port, Router, SecurityGroup, ShareNetwork, Subnet},
    resource::Resource,
};

/// A resource that other things can keep from being deleted.
pub trait Holder: Object {
    /// The network that it is inside.
    fn network_id(&self) -> Option<&String> {
        None
    }

    /// Turns the cloud's "in use" into an error that names what uses it.
    fn explain(&self, cx: &Context<'_>, error: Error) -> impl Future<Output = Error> + Send;
}

impl Holder for Network {
    async fn explain(&self, cx: &Context<'_>, error: Error) -> Error {
        by_ports(cx, error, ("network_id", self.id()), |port| port.network_id == self.id()).await
    }
}

impl Holder for Subnet {
    fn network_id(&self) -> Option<&String> {
        Some(&self.network_id)
    }

    async fn explain(&self, cx: &Context<'_>, error: Error) -> Error {
        by_ports(cx, error, ("network_id", &self.network_id), |port| port.is_on(self.id())).await
    }
}

impl Holder for Router {
    async fn explain(&self, cx: &Context<'_>, error: Error) -> Error {
        by_ports(cx, error, ("device_id", self.id()), |port| port.device_id == self.id()).await
    }
}

impl Holder for SecurityGroup {
    async fn explain(&self, cx: &Context<'_>, error: Error) -> Error {
        let in_group = |port: &Port| port.security_groups.iter().any(|id| id == self.id());
        by_ports(cx, error, ("security_groups", self.id()), in_group).await
    }
}

impl Holder for ShareNetwork {
    async fn explain(&self, _: &Context<'_>, error: Error) -> Error {
        Kind::Blocked.because(error.message).advice("delete the shares that use it")
    }
}

/// For a dry run, which sends nothing that Neutron could refuse. The nodes are still there, and are
/// told from other servers by the cluster's security group.
pub async fn foresee(cx: &Context<'_>, network: &Network) {
    let foreign = async {
        let (group, mut foreign) = (Own::security_group(cx).find().await?, Vec::new());
        let groups = Vec::from_iter(group.iter().map(Object::id).chain(cx.supplied.security_group.as_deref()));
        for port in cx.session.list::<Port>(&vec![("network_id", network.id().to_owned())]).await? {
            let is_node = port.security_groups.iter().any(|id| groups.contains(&id.as_str()));
            if port.network_id == network.id() && !port.is_neutrons_own() && !port.is_router_interface() && !is_node {
                foreign.extend(foreign_blocker(cx, &port).await?);
            }
        }
        Ok(foreign)
    };
    if let Some(foreign) = cx.pass.foresee("what uses the network", foreign.await).filter(|it| !it.is_empty()) {
        cx.pass.warn(Kind::Blocked.because("the deletion would be held by").with_blockers(foreign).to_string());
    }
}

/// Only a port that is somebody else's fails the Shoot. Ours are on their way out.
pub async fn by_ports(
    cx: &Context<'_>,
    error: Error,
    (field, value): (&'static str, &str),
    holds: impl Fn(&Port) -> bool,
) -> Error {
    let sorted = async {
        let (mut foreign, mut leaving) = (Vec::new(), Vec::new());
        for port in cx.session.list::<Port>(&vec![(field, value.to_owned())]).await? {
            if holds(&port) && !port.is_neutrons_own() {
                match foreign_blocker(cx, &port).await? {
                    Some(blocker) => foreign.push(blocker),
                    None => leaving.push(port.blame()),
                }
            }
        }
        Ok::<_, Error>((foreign, leaving))
    };
    match sorted.await {
        Ok((foreign, _)) if !foreign.is_empty() => {
            Kind::Blocked.because("it is in use by what is not the cluster's; remove").with_blockers(foreign)
        }
        Ok((_, leaving)) if !leaving.is_empty() => {
            Kind::Waiting.because("waiting to be released by").with_blockers(leaving)
        }
        Ok(_) => Kind::Waiting.because(format!("it is still in use ({})", error.message)),
        Err(cause) => Kind::Unavailable.because(format!("it is in use, and its ports cannot be listed: {cause}")),
    }
}

/// The cluster's load balancers and share network are being deleted, and their ports may lag.
async fn foreign_blocker(cx: &Context<'_>, port: &Port) -> Result<Option<Blocker>> {
    let owner = port.device_owner.to_lowercase();
    if let Some(id) =
        port.device_id.strip_prefix("lb-").filter(|_| cx.session.offers(LoadBalancer::SERVICE) == Ok(true))
    {
        let balancer: Option<LoadBalancer> = cx.session.get_object(id).await?;
        let stays = |b: &LoadBalancer| !b.provisioning_status.contains("DELETE") && !load_balancer::is_ours(cx, b);
        return Ok(balancer.filter(stays).map(|balancer| Blocker::new(LoadBalancer::KIND, id, balancer.name())));
    }
    let leaving = owner.starts_with("octavia")
        || port.name().starts_with("octavia-lb-")
        || (owner.starts_with("manila") && cx.supplied.wants_share_network);
    Ok((!leaving).then(|| port.blame()))
}
