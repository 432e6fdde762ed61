//! What the cluster only uses: the floating pool, and the user's own resources.

use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
};

use super::{context::Context, keys, own, purpose::Purpose};
use crate::client::{Filter, ListedPool, Network, Object, Router, SecurityGroup, ShareNetwork, Subnet};

pub async fn floating_pool(cx: &Context<'_>, name: &str) -> StepResult<Network> {
    let is_pool = |network: &Network| network.external && network.name() == name;
    let label = Label { kind: "floating pool", name };
    let wrong = |fault| Kind::Configuration.because(fault).check("spec.providerConfig.floatingPoolName");
    let look = || async {
        if let Some(id) = cx.pass.recall(keys::FLOATING_NETWORK)
            && let Some(pool) = cx.session.find_by_id(&cx.known_networks, &id).await?.filter(is_pool)
        {
            return Ok(Some(pool));
        }
        let filter = vec![("name", name.to_owned()), ("router:external", "true".to_owned())];
        let mut pools: Vec<ListedPool> = cx.session.list(&filter).await?;
        pools.retain(|pool| pool.name() == name && pool.external != Some(false));
        if pools.len() > 1 {
            return Err(Kind::Platform.because("several external networks have this name"));
        }
        Ok(pools.pop().map(|pool| Network { identity: pool.identity, external: true, ..Network::default() }))
    };
    let lookup =
        async { cx.pass.look_until_sure(label, look).await?.ok_or_else(|| wrong("no external network has this name")) };
    let pool = cx.pass.read(label, lookup, Network::id).await?;
    cx.pass.remember(keys::FLOATING_NETWORK, pool.id());
    cx.pass.remember(keys::FLOATING_NETWORK_NAME, pool.name());
    Ok(pool)
}

/// Returns `None` if the user supplied no network.
pub async fn required_network(cx: &Context<'_>) -> StepResult<Option<Network>> {
    let Some(id) = &cx.supplied.network else { return Ok(None) };
    let missing = || Kind::Blocked.because("it does not exist").check("spec.providerConfig.networks.id");
    let lookup = async { network(cx, id).await?.ok_or_else(missing) };
    let network = cx.pass.read(Label { kind: Network::KIND, name: id }, lookup, Network::id).await?;
    cx.pass.remember(keys::NETWORK, id);
    cx.pass.remember(keys::USERS_NETWORK, id);
    cx.pass.remember(keys::NETWORK_NAME, network.name());
    Ok(Some(network))
}

/// Returns `None` if the user supplied no router.
pub async fn required_router(cx: &Context<'_>) -> StepResult<Option<Router>> {
    let Some(id) = &cx.supplied.router else { return Ok(None) };
    let lookup = async {
        match router(cx, id).await? {
            None => {
                Err(Kind::Configuration.because("it does not exist").check("spec.providerConfig.networks.router.id"))
            }
            Some(router) if router.external_addresses().is_empty() => {
                Err(Kind::Blocked.because("it has no external address; give it a gateway"))
            }
            Some(router) => Ok(router),
        }
    };
    let router = cx.pass.read(Label { kind: Router::KIND, name: id }, lookup, Router::id).await?;
    cx.pass.remember(keys::ROUTER, id);
    cx.pass.remember(keys::USERS_ROUTER, id);
    Ok(Some(router))
}

pub async fn required_subnet(cx: &Context<'_>, network: &Network, purpose: Purpose, id: &str) -> StepResult<Subnet> {
    let ipv6 = purpose != Purpose::Nodes;
    let fits = |subnet: &Subnet| subnet.cidr.contains(':') == ipv6;
    let lookup = async { Ok(subnet(cx, network, id).await?.filter(fits)) };
    let fault = if ipv6 {
        Kind::Configuration
            .because("the network has no such IPv6 subnet")
            .check("spec.providerConfig.networks.ipv6.nodeSubnetId")
    } else {
        Kind::Configuration
            .because("the network has no such IPv4 subnet")
            .check("spec.providerConfig.networks.subnetId")
    };
    required(cx, id, purpose.id_key(), lookup, fault).await
}

pub async fn required_security_group(cx: &Context<'_>, id: &str) -> StepResult<SecurityGroup> {
    let fault = Kind::Configuration.because("it does not exist").check("spec.providerConfig.networks.securityGroupId");
    required(cx, id, keys::SECURITY_GROUP, with_id(cx, &vec![("id", id.to_owned())], id), fault).await
}

pub async fn required_share_network(cx: &Context<'_>, id: &str) -> StepResult<ShareNetwork> {
    let fault = Kind::Configuration.because("it does not exist").check("spec.providerConfig.networks.shareNetworkId");
    let label = Label { kind: ShareNetwork::KIND, name: id };
    let lookup = async {
        let found: Option<ShareNetwork> = cx.pass.look_until_sure(label, || cx.session.get_object(id)).await?;
        let its_network = found.as_ref().map(|share_network| share_network.neutron_net_id.as_str());
        match (its_network, &cx.supplied.network) {
            (Some(other), Some(network)) if !other.eq_ignore_ascii_case(network) => Err(Kind::Configuration
                .because(format!("it is on the network {other:?}, and not on the cluster's, {network}"))
                .check("spec.providerConfig.networks.shareNetworkId")),
            _ => Ok(found),
        }
    };
    required(cx, id, keys::SHARE_NETWORK, lookup, fault).await
}

/// Reads a resource of the user's that must exist. Its ID is taken out of the state, where it would pass for ours
/// once the configuration stops naming it.
async fn required<T: Object>(
    cx: &Context<'_>,
    id: &str,
    state_key: &str,
    lookup: impl Future<Output = Result<Option<T>>>,
    if_missing: Error,
) -> StepResult<T> {
    if cx.pass.recall(state_key).is_some_and(|stored| stored.eq_ignore_ascii_case(id)) {
        cx.pass.forget(state_key);
    }
    let lookup = async { lookup.await?.ok_or(if_missing) };
    cx.pass.read(Label { kind: T::KIND, name: id }, lookup, T::id).await
}

pub async fn subnet(cx: &Context<'_>, network: &Network, id: &str) -> Result<Option<Subnet>> {
    let subnet: Option<Subnet> = with_id(cx, &own::subnets_of(network.id()), id).await?;
    Ok(subnet.filter(|subnet| subnet.network_id == network.id()))
}

pub async fn network(cx: &Context<'_>, id: &str) -> Result<Option<Network>> {
    with_id(cx, &cx.known_networks, id).await
}

pub async fn router(cx: &Context<'_>, id: &str) -> Result<Option<Router>> {
    with_id(cx, &vec![("id", id.to_owned())], id).await
}

async fn with_id<T: Object>(cx: &Context<'_>, filter: &Filter, id: &str) -> Result<Option<T>> {
    cx.pass.look_until_sure(Label { kind: T::KIND, name: id }, || cx.session.find_by_id(filter, id)).await
}
