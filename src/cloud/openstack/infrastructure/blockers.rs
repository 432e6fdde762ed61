//! Why a resource is "in use", and whether waiting will help.

use trowel_api::v1::Blocker;

use super::{Context, load_balancer, own::Own, state};
use crate::{
    Error, Kind, Result,
    openstack::client::{LoadBalancer, Network, Object, Occupied, Port, ShareNetwork},
    resource::Resource,
};

/// A resource that other things can keep from being deleted.
pub trait Holder: Object {
    /// Turns the cloud's "in use" into an error that names what uses it.
    fn explain(&self, cx: &Context<'_>, error: Error) -> impl Future<Output = Error> + Send;
}

impl<T: Occupied> Holder for T {
    async fn explain(&self, cx: &Context<'_>, error: Error) -> Error {
        by_ports(cx, error, self, |_| true).await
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
        for port in cx.session.ports_holding(network).await? {
            let is_node = port.security_groups.iter().any(|id| groups.contains(&id.as_str()));
            if !port.is_router_interface() && !is_node {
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
    resource: &impl Occupied,
    counts: impl Fn(&Port) -> bool,
) -> Error {
    let sorted = async {
        let (mut foreign, mut leaving) = (Vec::new(), Vec::new());
        for port in cx.session.ports_holding(resource).await?.into_iter().filter(counts) {
            match foreign_blocker(cx, &port).await? {
                Some(blocker) => foreign.push(blocker),
                None => leaving.push(port.blame()),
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
    if let Some(id) = port.balancer().filter(|_| cx.session.offers(LoadBalancer::SERVICE) == Ok(true)) {
        let balancer: Option<LoadBalancer> = match cx.session.get_object(id).await {
            // It is another project's.
            Err(error) if error.kind == Kind::Unauthorized => return Ok(Some(port.blame())),
            found => found?,
        };
        let stays = |b: &LoadBalancer| !b.provisioning_status.contains("DELETE") && !load_balancer::is_ours(cx, b);
        return Ok(balancer.filter(stays).map(|balancer| Blocker::new(LoadBalancer::KIND, id, balancer.name())));
    }
    // Manila's generic driver also puts a subnet of its own on the router, and takes it off in the background.
    let is_on_router = port.is_router_interface() && cx.pass.recall(state::ROUTER).as_ref() == Some(&port.device_id);
    let is_manilas = port.device_owner.starts_with("manila") || is_on_router;
    let is_leaving = port.is_octavias() || (is_manilas && cx.supplied.wants_share_network);
    Ok((!is_leaving).then(|| port.blame()))
}
