//! A Shoot that leaves dual stack keeps its IPv6 subnets, rules and ranges until nothing needs them any more.
//!
//! gardenlet finishes the change only while `status.networking` has both node ranges, and nodes and pods
//! use their IPv6 addresses until they have been replaced.

use trowel_cloud::pass::{Label, StepResult};

use super::{
    config::Config, context::Context, interface, keys, network::Allocated, own::Own, purpose::Purpose, security_group,
    status::Connected, supplied,
};
use crate::client::{Network, Object, Port, Router, SecurityGroup, Subnet};

/// Returns the recorded IPv6 subnets if they must stay for now, and otherwise an empty list.
pub async fn still_needed(
    cx: &Context<'_>,
    config: &Config,
    router: &Router,
    network: &Network,
) -> StepResult<Vec<Allocated>> {
    let left = find_left(cx, network).await?;
    if left.is_empty() {
        return Ok(left);
    }
    if is_first_request(cx, config) || config.is_changing_ip_families || !config.networking.is_ipv4_only() {
        return Ok(left);
    }
    let is_user = |port: &&Port| {
        let is_on_ipv6 = left.iter().any(|allocated| port.is_on(allocated.subnet.id()));
        is_on_ipv6 && port.device_id != router.id() && !port.is_neutrons_own()
    };
    let count_users = || async {
        let ports = cx.session.list::<Port>(&vec![("network_id", network.id().to_owned())]).await?;
        let users = ports.iter().filter(is_user).count();
        Ok((users > 0).then_some(users))
    };
    let label = Label { kind: "ports of network", name: network.name() };
    let Some(users) = cx.pass.about(label, cx.pass.look_until_sure(label, count_users).await)? else {
        return Ok(Vec::new());
    };
    cx.pass
        .warn(format!("the Shoot is no longer dual-stack, but its IPv6 subnets stay while {users} port(s) use them"));
    Ok(left)
}

/// Removes the IPv6 subnets and rules. Call it only once [`still_needed`] has found nothing.
pub async fn remove(cx: &Context<'_>, connected: &Connected, group: &SecurityGroup) -> StepResult<()> {
    let is_recorded =
        |purpose: &Purpose| cx.pass.recall(purpose.id_key()).or(cx.pass.recall(purpose.cidr_key())).is_some();
    if !Purpose::IPV6.iter().any(is_recorded) {
        return Ok(());
    }
    let mut left = Vec::new();
    for purpose in Purpose::IPV6 {
        left.extend(own_subnet(cx, &connected.network, purpose).await?);
    }
    if cx.supplied.security_group.is_none() {
        security_group::close_ipv6(cx, group).await?;
    }
    let subnets: Vec<&Subnet> = left.iter().filter_map(|recorded| recorded.subnet.as_ref()).collect();
    interface::detach(cx, &connected.router, &subnets).await?;
    for RecordedSubnet { own, subnet } in &left {
        cx.pass.remove(own, subnet.as_ref()).await?;
    }
    for purpose in Purpose::IPV6 {
        cx.pass.forget(purpose.cidr_key());
    }
    cx.pass.forget(keys::LEFT_DUAL_STACK);
    Ok(())
}

async fn find_left(cx: &Context<'_>, network: &Network) -> StepResult<Vec<Allocated>> {
    let mut left = Vec::new();
    for purpose in Purpose::IPV6 {
        let recorded_cidr = cx.pass.recall(purpose.cidr_key());
        let subnet = match &cx.supplied.ipv6_subnet {
            Some(id) if purpose == Purpose::NodesIpv6 && recorded_cidr.is_some() => {
                cx.pass.about(Label { kind: Subnet::KIND, name: id }, supplied::subnet(cx, network, id).await)?
            }
            _ => own_subnet(cx, network, purpose).await?.and_then(|recorded| recorded.subnet),
        };
        if let Some(cidr) = recorded_cidr.or(subnet.as_ref().map(|subnet| subnet.cidr.clone())) {
            left.push(Allocated { purpose, subnet: subnet.unwrap_or_default(), cidr, discovered: true });
        }
    }
    Ok(left)
}

struct RecordedSubnet<'a> {
    own: Own<'a, Subnet>,
    /// This is `None` if the subnet no longer exists.
    subnet: Option<Subnet>,
}

/// Returns `None` unless the subnet's ID is recorded. While the cluster runs, a name alone is too little to delete by.
async fn own_subnet<'a>(
    cx: &'a Context<'a>,
    network: &Network,
    purpose: Purpose,
) -> StepResult<Option<RecordedSubnet<'a>>> {
    if cx.pass.recall(purpose.id_key()).is_none() {
        return Ok(None);
    }
    let own = Own::subnet(cx, purpose, network.id());
    let subnet = cx.pass.find(&own).await?;
    Ok(Some(RecordedSubnet { own, subnet }))
}

/// gardenlet adds its constraint to the Shoot after it has written the Cluster, so its first request cannot show it.
fn is_first_request(cx: &Context<'_>, config: &Config) -> bool {
    let Some(request) = &config.requested_at else { return false };
    let first = cx.pass.recall(keys::LEFT_DUAL_STACK).unwrap_or_else(|| request.clone());
    cx.pass.remember(keys::LEFT_DUAL_STACK, &first);
    first == *request
}
