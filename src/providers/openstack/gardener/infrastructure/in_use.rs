//! Explains why the cloud calls a resource "in use", and decides whether waiting will help.

use trowel_api::v1::Blocker;
use trowel_cloud::{Error, Kind, Result};

use super::{context::Context, keys, load_balancer, purpose::Purpose};
use crate::client::{FloatingIp, LoadBalancer, Object, Occupied, Port, Router, Share, ShareNetwork, Subnet};

/// The types of Neutron's errors that the blockers explain in full, so that Neutron's message need not be quoted.
const EXPLAINED: [&str; 5] =
    ["NetworkInUse:", "SubnetInUse:", "RouterInUse:", "SecurityGroupInUse:", "RouterInterfaceInUseByFloatingIP:"];
/// Keeps a list's URL short enough for any gateway.
const IDS_PER_REQUEST: usize = 40;

/// A resource that other things can keep from being deleted.
pub trait Holder: Object {
    /// Turns the cloud's "in use" into an error that names what uses it.
    fn explain(&self, cx: &Context<'_>, error: Error) -> impl Future<Output = Error> + Send;
}

impl<T: Occupied> Holder for T {
    async fn explain(&self, cx: &Context<'_>, error: Error) -> Error {
        describe(error, occupants(cx, self, |_| true).await)
    }
}

impl Holder for ShareNetwork {
    async fn explain(&self, cx: &Context<'_>, error: Error) -> Error {
        // The refusal stands even if the shares cannot be listed.
        let filter = vec![("share_network_id", self.id().to_owned())];
        let listed = cx.session.list::<Share>(&filter).await;
        // The last share has gone since the refusal.
        if listed.as_ref().is_ok_and(Vec::is_empty) && error.message.contains("share(s)") {
            return Kind::Waiting.because(error.message);
        }
        let mut shares = listed.unwrap_or_default();
        shares.retain(|share| share.share_network_id.as_deref() == Some(self.id()));
        let blockers = shares.iter().map(|share| Blocker::new(Share::KIND, share.id(), share.name())).collect();
        if !shares.is_empty() && shares.iter().all(|share| share.status == "deleting") {
            return Kind::Waiting.because("waiting to be released by").with_blockers(blockers);
        }
        Kind::Blocked.because(error.message).advice("delete the shares that use it").with_blockers(blockers)
    }
}

/// Explains why a router interface cannot be removed. Neutron keeps one for as long as a floating IP needs it.
pub async fn of_interface(cx: &Context<'_>, error: Error, router: &Router, subnet: &Subnet) -> Error {
    let mut found = occupants(cx, subnet, |port| port.device_id != router.id()).await;
    if let Ok(Occupants { foreign, leaving }) = &mut found {
        for floating_ip in floating_ips(cx, "router_id", &[router.id()]).await {
            if floating_ip.leads_into(subnet) && leaving.iter().all(|port| port.id != floating_ip.port_id) {
                foreign.push(floating_ip.as_blocker());
            }
        }
    }
    describe(error, found)
}

/// The floating IPs whose `field`, which is `port_id` or `router_id`, is one of `ids`. A failed list counts as empty,
/// since a deletion must work without the right to list them.
pub async fn floating_ips(cx: &Context<'_>, field: &'static str, ids: &[&str]) -> Vec<FloatingIp> {
    let mut found = Vec::new();
    for ids in ids.chunks(IDS_PER_REQUEST) {
        let filter = ids.iter().map(|id| (field, (*id).to_owned())).collect();
        let listed: Vec<FloatingIp> = cx.session.list(&filter).await.unwrap_or_default();
        let matches = |ip: &FloatingIp| ids.contains(&ip.port_id.as_str()) || ids.contains(&ip.router_id.as_str());
        found.extend(listed.into_iter().filter(matches));
    }
    found
}

/// What holds a resource.
#[derive(Default)]
struct Occupants {
    foreign: Vec<Blocker>,
    /// Ports that are the cluster's, and on their way out.
    leaving: Vec<Blocker>,
}

async fn occupants(cx: &Context<'_>, resource: &impl Occupied, counts: impl Fn(&Port) -> bool) -> Result<Occupants> {
    let mut occupants = Occupants::default();
    for port in cx.session.ports_holding(resource).await?.into_iter().filter(counts) {
        match foreign_blocker(cx, &port).await? {
            Some(blocker) => occupants.foreign.push(blocker),
            None => occupants.leaving.push(port.as_blocker()),
        }
    }
    Ok(occupants)
}

/// Only an occupant that is somebody else's fails the Shoot. For the cluster's own, the deletion waits.
fn describe(refusal: Error, occupants: Result<Occupants>) -> Error {
    match occupants {
        Ok(Occupants { foreign, .. }) if !foreign.is_empty() => {
            let error =
                Kind::Blocked.because("it is in use by what is not the cluster's; remove").with_blockers(foreign);
            if EXPLAINED.iter().any(|r#type| refusal.message.contains(r#type)) {
                error
            } else {
                // The cause may be something without a port, such as a VPN.
                error.context(refusal.message.trim_end_matches('.'))
            }
        }
        Ok(Occupants { leaving, .. }) if !leaving.is_empty() => {
            Kind::Waiting.because("waiting to be released by").with_blockers(leaving)
        }
        Ok(_) => Kind::Waiting.because(format!("it is still in use ({})", refusal.message)),
        Err(cause) => Kind::Unavailable.because(format!("it is in use, and its ports cannot be listed: {cause}")),
    }
}

/// Returns the blocker that a port stands for, or `None` if the port is the cluster's and will go by itself.
///
/// The cluster's load balancers and share network are being deleted, and their ports may outlast them for a while.
pub async fn foreign_blocker(cx: &Context<'_>, port: &Port) -> Result<Option<Blocker>> {
    if is_own_interface(cx, port) {
        return Ok(None);
    }
    if let Some(id) = port.balancer()
        && cx.session.offers(LoadBalancer::SERVICE) == Ok(true)
    {
        let balancer: Option<LoadBalancer> = match cx.session.get_object(id).await {
            // It is another project's.
            Err(error) if error.kind == Kind::Unauthorized => return Ok(Some(port.as_blocker())),
            found => found?,
        };
        let stays = |balancer: &LoadBalancer| {
            !balancer.provisioning_status.contains("DELETE") && !load_balancer::is_ours(cx, balancer)
        };
        return Ok(balancer.filter(stays).map(|balancer| Blocker::new(LoadBalancer::KIND, id, balancer.name())));
    }
    // Manila's generic driver also puts a subnet of its own on the router, and takes it off in the background.
    let is_on_router = port.is_router_interface() && cx.pass.recall(keys::ROUTER).as_ref() == Some(&port.device_id);
    let is_manilas = port.device_owner.starts_with("manila") || is_on_router;
    let is_leaving = port.is_octavias() || (is_manilas && cx.supplied.wants_share_network);
    Ok((!is_leaving).then(|| port.as_blocker()))
}

/// The cluster's own interface can show up after its removal if a list is stale, or if it was added late. The next
/// pass removes it.
fn is_own_interface(cx: &Context<'_>, port: &Port) -> bool {
    // This pass may have deleted the router or a subnet and forgotten its ID, so the stored state is read too.
    let ids = |key: &'static str| {
        [cx.pass.recall(key), cx.infrastructure.status.state["data"][key].as_str().map(str::to_owned)]
            .into_iter()
            .flatten()
    };
    let is_of_router = ids(keys::ROUTER).chain(cx.supplied.router.clone()).any(|id| id == port.device_id);
    let mut subnets = Purpose::ALL.into_iter().flat_map(|purpose| ids(purpose.id_key()));
    port.is_router_interface() && is_of_router && subnets.any(|id| port.is_on(&id))
}
