//! Delete: removes everything that is the cluster's, dependents first. It finds them with or without the state.

use futures::join;
use trowel_cloud::{
    Result,
    pass::{Label, StepResult, all},
};

use super::{
    blockers, context::Context, in_use::Holder, interface, key_pair::OwnKeyPair, keys, load_balancer, own::Own,
    project, purpose::Purpose, reconcile::read_inside_network, supplied,
};
use crate::client::{Network, Object, Router, Service, Subnet, Usable};

pub async fn delete(cx: &Context<'_>, pod_ranges: &[String]) {
    let (removed, ()) = join!(remove_all(cx, pod_ranges), read_ahead(cx));
    if removed.is_ok() {
        cx.pass.forget_all_but(keys::FOREIGN_DUPLICATES);
    } else {
        Box::pin(blockers::report_remaining(cx)).await;
    }
}

async fn remove_all(cx: &Context<'_>, pod_ranges: &[String]) -> StepResult<()> {
    project::check_before_deleting(cx).await?;
    let key_pair = OwnKeyPair { cx };
    let (in_project, key_pair) = join!(remove_from_project(cx, pod_ranges), cx.pass.find_and_remove(&key_pair));
    in_project.and(key_pair)
}

/// All but the key pair, which belongs to the user.
pub async fn remove_from_project(cx: &Context<'_>, pod_ranges: &[String]) -> StepResult<()> {
    let security_group = Own::security_group(cx);
    let (networks, security_group) = join!(remove_networks(cx, pod_ranges), remove(cx, &security_group));
    networks.and(security_group)
}

async fn remove_networks(cx: &Context<'_>, pod_ranges: &[String]) -> StepResult<()> {
    let own_router = Own::router(cx);
    let own_network = Own::network(cx);
    let router = async {
        match &cx.supplied.router {
            Some(id) => supplied_if_present(cx, id, supplied::router(cx, id).await),
            None => own_router.find_to_delete().await,
        }
    };
    let network = async {
        match &cx.supplied.network {
            Some(id) => supplied_if_present(cx, id, supplied::network(cx, id).await),
            None => own_network.find_to_delete().await,
        }
    };
    let (router, network): (StepResult<Option<Router>>, StepResult<Option<Network>>) = join!(router, network);
    let router = router?;
    let network = network?;
    let subnets = find_subnets(cx, network.as_ref()).await?;

    if let Some(network) = &network
        && cx.pass.is_dry_run()
        && cx.supplied.network.is_none()
    {
        blockers::warn_in_dry_run(cx, network).await;
    }
    let (detached, share_network_removed) = join!(detach(cx, router.as_ref(), &subnets), remove_share_network(cx));
    detached?;
    if let Some(network) = &network {
        clean_users_subnets(cx, router.as_ref(), network, pod_ranges).await?;
    }
    let router_removed = async {
        if cx.supplied.router.is_none() { cx.pass.remove(&own_router, router.as_ref()).await } else { Ok(()) }
    };
    let network_removed = async {
        share_network_removed?;
        if cx.supplied.network.is_none() {
            // Its subnets go with it.
            return cx.pass.remove(&own_network, network.as_ref()).await;
        }
        all(subnets.iter().map(|found| cx.pass.remove(&found.own, Some(&found.subnet))).collect()).await
    };
    let (router_removed, network_removed) = join!(router_removed, network_removed);
    router_removed.and(network_removed)
}

struct FoundSubnet<'a> {
    purpose: Purpose,
    own: Own<'a, Subnet>,
    subnet: Subnet,
}

/// Looks for the subnets of both IP families, since the Shoot may have been dual-stack once.
async fn find_subnets<'a>(cx: &'a Context<'a>, network: Option<&Network>) -> StepResult<Vec<FoundSubnet<'a>>> {
    let mut subnets = Vec::new();
    let Some(network) = network else { return Ok(subnets) };
    for purpose in Purpose::ALL {
        let own = Own::subnet(cx, purpose, network.id());
        if let Some(subnet) = own.find_to_delete().await? {
            subnets.push(FoundSubnet { purpose, own, subnet });
        }
    }
    Ok(subnets)
}

/// Load balancers go first: a floating IP on one would hold the interface.
async fn detach(cx: &Context<'_>, router: Option<&Router>, subnets: &[FoundSubnet<'_>]) -> StepResult<()> {
    let for_nodes = subnets.iter().filter(|found| matches!(found.purpose, Purpose::Nodes | Purpose::NodesIpv6));
    all(for_nodes.map(|found| load_balancer::remove_all(cx, &found.subnet)).collect()).await?;
    let subnets: Vec<_> = subnets.iter().map(|found| &found.subnet).collect();
    match router {
        Some(router) => interface::detach(cx, router, &subnets).await,
        None => Ok(()),
    }
}

/// Removes the load balancers and routes that Kubernetes left on the user's subnets. The subnets stay attached.
async fn clean_users_subnets(
    cx: &Context<'_>,
    router: Option<&Router>,
    network: &Network,
    pods: &[String],
) -> StepResult<()> {
    let mut subnets = Vec::new();
    for id in [&cx.supplied.subnet, &cx.supplied.ipv6_subnet].into_iter().flatten() {
        subnets.extend(supplied_if_present(cx, id, supplied::subnet(cx, network, id).await)?);
    }
    all(subnets.iter().map(|subnet| load_balancer::remove_from_users_subnet(cx, subnet)).collect()).await?;
    if let Some(router) = router
        && !subnets.is_empty()
    {
        interface::remove_pod_routes(cx, router, &subnets, pods).await?;
    }
    Ok(())
}

async fn remove_share_network(cx: &Context<'_>) -> StepResult<()> {
    let could_exist = cx.supplied.wants_share_network && cx.session.offers(Service::Manila) != Ok(false);
    let is_recorded = [keys::SHARE_NETWORK, keys::SHARE_NETWORK_NAME].iter().any(|key| cx.pass.recall(key).is_some());
    if could_exist || is_recorded {
        remove(cx, &Own::share_network(cx)).await?;
    }
    Ok(())
}

async fn remove<T: Holder + Usable>(cx: &Context<'_>, own: &Own<'_, T>) -> StepResult<()> {
    cx.pass.remove(own, own.find_to_delete().await?.as_ref()).await
}

/// Stops the step if the lookup of a user's resource has failed. A missing one is no error: the user may have
/// deleted it already, and what was inside it is then gone too.
fn supplied_if_present<T: Object>(cx: &Context<'_>, id: &str, found: Result<Option<T>>) -> StepResult<Option<T>> {
    cx.pass.about(Label { kind: T::KIND, name: id }, found)
}

/// Starts the reads that later steps need, so that they run in parallel.
async fn read_ahead(cx: &Context<'_>) {
    let balancers = async { Some(load_balancer::left_on(cx, &cx.pass.recall(keys::SUBNET)?).await) };
    join!(read_inside_network(cx), balancers);
}
