//! Lists everything that stands in the way of a deletion, for a dry run or after a step was blocked.

use trowel_api::v1::Blocker;
use trowel_cloud::{Kind, Result, resource::Resource};

use super::{
    context::Context,
    in_use::{floating_ips, foreign_blocker},
    own::Own,
    purpose::Purpose,
};
use crate::client::{FloatingIp, Network, Object};

/// Warns of what would block the deletion. A dry run needs this, since it sends nothing that Neutron could refuse.
pub async fn warn_in_dry_run(cx: &Context<'_>, network: &Network) {
    let foreign = cx.pass.foresee("what uses the network", foreign_users(cx, network).await).unwrap_or_default();
    if !foreign.is_empty() {
        cx.pass.warn(Kind::Blocked.because("the deletion would be held by").with_blockers(foreign).to_string());
    }
}

/// In a dry run the nodes are still there. The cluster's security group tells them from other servers.
async fn foreign_users(cx: &Context<'_>, network: &Network) -> Result<Vec<Blocker>> {
    let group = Own::security_group(cx).find().await?;
    let groups: Vec<&str> = group.iter().map(Object::id).chain(cx.supplied.security_group.as_deref()).collect();
    let mut foreign = Vec::new();
    for port in cx.session.ports_holding(network).await? {
        let is_node = port.security_groups.iter().any(|id| groups.contains(&id.as_str()));
        if !port.is_router_interface() && !is_node {
            foreign.extend(foreign_blocker(cx, &port).await?);
        }
    }
    Ok(foreign)
}

/// A blocked step stops the steps after it, which would find their own blockers only on a later try. This reports
/// those blockers now, with their floating IPs, so that their owner can remove them all at once.
pub async fn report_remaining(cx: &Context<'_>) {
    let named = cx.pass.blockers_of(Kind::Blocked);
    if named.is_empty() {
        return;
    }
    let mut rest: Vec<Blocker> = Vec::new();
    // The deletion has failed already, and says why. If this lookup fails, its list is only shorter.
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
    let mut addresses = floating_ips(cx, "port_id", &foreign_ports).await;
    addresses.extend(floating_ips(cx, "router_id", own_router.as_ref().map(Object::id).as_slice()).await);
    addresses.retain(|floating_ip| !leaving_ports.contains(&floating_ip.port_id.as_str()));
    blockers.extend(addresses.iter().map(FloatingIp::as_blocker));
    Ok(blockers)
}
