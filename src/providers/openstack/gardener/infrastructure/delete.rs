//! Delete: everything that is the cluster's, found with or without the state, inside out.

use futures::join;
use trowel_cloud::{
    Result,
    pass::{Label, StepResult, all},
};

use super::{
    Context,
    blockers::{self, Holder},
    interface,
    key_pair::OwnKeyPair,
    load_balancer,
    network::Purpose,
    own::Own,
    project,
    reconcile::read_inside_network,
    state, supplied,
};
use crate::client::{Network, Object, Router, Service, Subnet, Usable};

pub async fn delete(cx: &Context<'_>, pod_ranges: &[String]) {
    let (removed, ()) = join!(remove_all(cx, pod_ranges), read_ahead(cx));
    if removed.is_ok() {
        cx.pass.forget_all_but(state::NAMESAKES);
    } else {
        Box::pin(blockers::name_the_rest(cx)).await;
    }
}

async fn remove_all(cx: &Context<'_>, pod_ranges: &[String]) -> StepResult<()> {
    project::check_before_deleting(cx).await?;
    let key_pair = OwnKeyPair(cx);
    let security_group = Own::security_group(cx);
    let (networks, key_pair, security_group) =
        join!(remove_networks(cx, pod_ranges), cx.pass.find_and_remove(&key_pair), remove(cx, &security_group));
    networks.and(key_pair).and(security_group)
}

async fn remove_networks(cx: &Context<'_>, pod_ranges: &[String]) -> StepResult<()> {
    let own_router = Own::router(cx);
    let own_network = Own::network(cx);
    let router = async {
        match &cx.supplied.router {
            Some(id) => users(cx, id, supplied::router(cx, id).await),
            None => own_router.find_to_delete().await,
        }
    };
    let network = async {
        match &cx.supplied.network {
            Some(id) => users(cx, id, supplied::network(cx, id).await),
            None => own_network.find_to_delete().await,
        }
    };
    let (router, network): (StepResult<Option<Router>>, StepResult<Option<Network>>) = join!(router, network);
    let router = router?;
    let network = network?;
    let subnets = find_subnets(cx, network.as_ref()).await?;

    if let Some(network) = network.as_ref().filter(|_| cx.pass.is_dry_run() && cx.supplied.network.is_none()) {
        blockers::foresee(cx, network).await;
    }
    let (detached, unshared) = join!(detach(cx, router.as_ref(), &subnets), remove_share_network(cx));
    detached?;
    if let Some(network) = &network {
        vacate_users_subnets(cx, router.as_ref(), network, pod_ranges).await?;
    }
    let router_removed = async {
        if cx.supplied.router.is_none() { cx.pass.remove(&own_router, router.as_ref()).await } else { Ok(()) }
    };
    let network_removed = async {
        unshared?;
        if cx.supplied.network.is_none() {
            // Its subnets go with it.
            return cx.pass.remove(&own_network, network.as_ref()).await;
        }
        all(subnets.iter().map(|(_, own, subnet)| cx.pass.remove(own, Some(subnet))).collect()).await
    };
    let (router_removed, network_removed) = join!(router_removed, network_removed);
    router_removed.and(network_removed)
}

type FoundSubnet<'a> = (Purpose, Own<'a, Subnet>, Subnet);

/// Of both families, since the Shoot may have been dual-stack once.
async fn find_subnets<'a>(cx: &'a Context<'a>, network: Option<&Network>) -> StepResult<Vec<FoundSubnet<'a>>> {
    let mut subnets = Vec::new();
    let Some(network) = network else { return Ok(subnets) };
    for purpose in Purpose::ALL {
        let own = Own::subnet(cx, purpose, network.id());
        subnets.extend(own.find_to_delete().await?.map(|subnet| (purpose, own, subnet)));
    }
    Ok(subnets)
}

/// Load balancers go first: a floating IP on one would hold the interface.
async fn detach(cx: &Context<'_>, router: Option<&Router>, subnets: &[FoundSubnet<'_>]) -> StepResult<()> {
    let for_nodes = subnets.iter().filter(|(purpose, ..)| matches!(purpose, Purpose::Nodes | Purpose::NodesIpv6));
    all(for_nodes.map(|(_, _, subnet)| load_balancer::remove_all(cx, subnet)).collect()).await?;
    let subnets: Vec<_> = subnets.iter().map(|(_, _, subnet)| subnet).collect();
    match router {
        Some(router) => interface::detach(cx, router, &subnets).await,
        None => Ok(()),
    }
}

/// They stay, and stay attached. Only what Kubernetes left there goes.
async fn vacate_users_subnets(
    cx: &Context<'_>,
    router: Option<&Router>,
    network: &Network,
    pods: &[String],
) -> StepResult<()> {
    let mut subnets = Vec::new();
    for id in [&cx.supplied.subnet, &cx.supplied.ipv6_subnet].into_iter().flatten() {
        subnets.extend(users(cx, id, supplied::subnet(cx, network, id).await)?);
    }
    all(subnets.iter().map(|subnet| load_balancer::remove_from_users_subnet(cx, subnet)).collect()).await?;
    match router.filter(|_| !subnets.is_empty()) {
        Some(router) => interface::remove_pod_routes(cx, router, &subnets, pods).await,
        None => Ok(()),
    }
}

async fn remove_share_network(cx: &Context<'_>) -> StepResult<()> {
    let could_exist = cx.supplied.wants_share_network && cx.session.offers(Service::Manila) != Ok(false);
    let is_recorded = [state::SHARE_NETWORK, state::SHARE_NETWORK_NAME].iter().any(|key| cx.pass.recall(key).is_some());
    if could_exist || is_recorded {
        remove(cx, &Own::share_network(cx)).await?;
    }
    Ok(())
}

async fn remove<T: Holder + Usable>(cx: &Context<'_>, own: &Own<'_, T>) -> StepResult<()> {
    cx.pass.remove(own, own.find_to_delete().await?.as_ref()).await
}

/// The user's resource may be gone already, and what was inside it is then gone too.
fn users<T: Object>(cx: &Context<'_>, id: &str, found: Result<Option<T>>) -> StepResult<Option<T>> {
    cx.pass.about(Label { kind: T::KIND, name: id }, found)
}

async fn read_ahead(cx: &Context<'_>) {
    let balancers = async { Some(load_balancer::left_on(cx, &cx.pass.recall(state::SUBNET)?).await) };
    join!(read_inside_network(cx), balancers);
}
