//! Why a resource is "in use", and whether waiting will help.

use trowel_api::v1::Blocker;
use trowel_cloud::{Error, Kind, Result, resource::Resource};

use super::{Context, load_balancer, network::Purpose, own::Own, state};
use crate::client::{FloatingIp, LoadBalancer, Network, Object, Occupied, Port, Router, Share, ShareNetwork, Subnet};

/// Neutron's types of error whose cause the blockers name in full.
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
        let mut shares: Vec<Share> = cx.session.list(&filter).await.unwrap_or_default();
        shares.retain(|share| share.share_network_id.as_deref() == Some(self.id()));
        let blockers = shares.iter().map(|share| Blocker::new(Share::KIND, share.id(), share.name())).collect();
        if !shares.is_empty() && shares.iter().all(|share| share.status == "deleting") {
            return Kind::Waiting.because("waiting to be released by").with_blockers(blockers);
        }
        Kind::Blocked.because(error.message).advice("delete the shares that use it").with_blockers(blockers)
    }
}

/// For a dry run, which sends nothing that Neutron could refuse. The nodes are still there, and are
/// told from other servers by the cluster's security group.
pub async fn foresee(cx: &Context<'_>, network: &Network) {
    let foreign = async {
        let group = Own::security_group(cx).find().await?;
        let mut foreign = Vec::new();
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

/// Neutron keeps an interface for as long as a floating IP needs it.
pub async fn of_interface(cx: &Context<'_>, error: Error, router: &Router, subnet: &Subnet) -> Error {
    let mut found = occupants(cx, subnet, |port| port.device_id != router.id()).await;
    if let Ok(Occupants { foreign, leaving }) = &mut found {
        for floating_ip in floating_ips(cx, "router_id", &[router.id()]).await {
            if floating_ip.leads_into(subnet) && leaving.iter().all(|port| port.id != floating_ip.port_id) {
                foreign.push(floating_ip.blame());
            }
        }
    }
    describe(error, found)
}

/// A step that is blocked stops those after it, which would each find their own blockers only on a later try.
/// This names them now, with what hangs on them, so that their owner can clear the way in one go.
pub async fn name_the_rest(cx: &Context<'_>) {
    let named = cx.pass.blockers_of(Kind::Blocked);
    if named.is_empty() {
        return;
    }
    let mut rest: Vec<Blocker> = Vec::new();
    // The deletion has failed already, and says why. A failed look only makes its list shorter.
    for blocker in all_in_the_way(cx).await.unwrap_or_default() {
        if named.iter().chain(&rest).all(|listed| listed.id != blocker.id) {
            rest.push(blocker);
        }
    }
    if !rest.is_empty() {
        cx.pass.stop(Kind::Blocked.because("these are in the way too; remove or detach").with_blockers(rest));
    }
}

async fn all_in_the_way(cx: &Context<'_>) -> Result<Vec<Blocker>> {
    let own_router = if cx.supplied.router.is_none() { Own::router(cx).find().await? } else { None };
    let own_network = if cx.supplied.network.is_none() { Own::network(cx).find().await? } else { None };
    let mut subnets = Vec::new();
    if let Some(network_id) = own_network.as_ref().map(Object::id).or(cx.supplied.network.as_deref()) {
        for purpose in Purpose::ALL {
            subnets.extend(Own::subnet(cx, purpose, network_id).find().await?);
        }
    }

    let mut ports = Vec::new();
    if let Some(network) = &own_network {
        ports.extend(cx.session.ports_holding(network).await?);
    } else {
        for subnet in &subnets {
            ports.extend(cx.session.ports_holding(subnet).await?);
        }
    }
    if let Some(router) = &own_router {
        ports.extend(cx.session.ports_holding(router).await?);
    }
    if let Some(group) = Own::security_group(cx).find().await? {
        ports.extend(cx.session.ports_holding(&group).await?);
    }

    let mut blockers = Vec::new();
    let mut foreign_ports = Vec::new();
    let mut leaving_ports = Vec::new();
    for port in &ports {
        match foreign_blocker(cx, port).await? {
            Some(blocker) => {
                blockers.push(blocker);
                foreign_ports.push(port.id());
            }
            None => leaving_ports.push(port.id()),
        }
    }
    let mut hanging = floating_ips(cx, "port_id", &foreign_ports).await;
    hanging.extend(floating_ips(cx, "router_id", own_router.as_ref().map(Object::id).as_slice()).await);
    hanging.retain(|floating_ip| !leaving_ports.contains(&floating_ip.port_id.as_str()));
    blockers.extend(hanging.iter().map(FloatingIp::blame));
    Ok(blockers)
}

/// Those whose `port_id` or `router_id` is one of these. None if they cannot be listed: a deletion needs no such right.
async fn floating_ips(cx: &Context<'_>, field: &'static str, ids: &[&str]) -> Vec<FloatingIp> {
    let mut found = Vec::new();
    for ids in ids.chunks(IDS_PER_REQUEST) {
        let filter = ids.iter().map(|id| (field, (*id).to_owned())).collect();
        let listed: Vec<FloatingIp> = cx.session.list(&filter).await.unwrap_or_default();
        found.extend(listed.into_iter().filter(|it| ids.contains(&&*it.port_id) || ids.contains(&&*it.router_id)));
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
            None => occupants.leaving.push(port.blame()),
        }
    }
    Ok(occupants)
}

/// Only what is somebody else's fails the Shoot.
fn describe(refusal: Error, occupants: Result<Occupants>) -> Error {
    match occupants {
        Ok(Occupants { foreign, .. }) if !foreign.is_empty() => {
            let error =
                Kind::Blocked.because("it is in use by what is not the cluster's; remove").with_blockers(foreign);
            if EXPLAINED.iter().any(|r#type| refusal.message.contains(r#type)) {
                error
            } else {
                // Such as a VPN, which has no port.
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

/// The cluster's load balancers and share network are being deleted, and their ports may lag.
async fn foreign_blocker(cx: &Context<'_>, port: &Port) -> Result<Option<Blocker>> {
    if is_own_interface(cx, port) {
        return Ok(None);
    }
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

/// It shows after its removal if a list is stale, or if it was added late. The next pass deals with it.
fn is_own_interface(cx: &Context<'_>, port: &Port) -> bool {
    // This pass may have deleted them, and forgotten their IDs.
    let ids = |key: &'static str| {
        [cx.pass.recall(key), cx.infrastructure.status.state["data"][key].as_str().map(str::to_owned)]
            .into_iter()
            .flatten()
    };
    let is_of_router = ids(state::ROUTER).chain(cx.supplied.router.clone()).any(|id| id == port.device_id);
    let mut subnets = Purpose::ALL.into_iter().flat_map(|purpose| ids(purpose.id_key()));
    port.is_router_interface() && is_of_router && subnets.any(|id| port.is_on(&id))
}
