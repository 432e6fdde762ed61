//! Reconcile and Restore: what a cluster has, and what waits for what.

use futures::join;
use trowel_cloud::{
    pass::{StepResult, all},
    resource::Resource,
};

use super::{
    config::Config,
    context::Context,
    dual_stack, interface,
    key_pair::{self, OwnKeyPair},
    keys,
    network::{self, Allocated},
    own::{self, Own},
    project,
    purpose::Purpose,
    router, security_group,
    status::{Connected, Status},
    supplied,
};
use crate::client::{Network, Port, Router, Subnet};

pub async fn reconcile(cx: &Context<'_>, config: &Config) -> StepResult<Status> {
    cx.pass.forget(keys::ROUTER_IP);
    let (status, ()) = join!(converge(cx, config), read_ahead(cx));
    status
}

async fn converge(cx: &Context<'_>, config: &Config) -> StepResult<Status> {
    let has_key_pair = key_pair::decide(cx, config);
    // Nothing is created for a configuration that names what does not exist.
    let (in_project, pool, users_router, users_network) = join!(
        project::check_before_reconcile(cx),
        supplied::floating_pool(cx, &config.floating_pool),
        supplied::required_router(cx),
        supplied::required_network(cx)
    );
    in_project?;
    let pool = pool?;
    let users_router = users_router?;
    let users_network = users_network?;

    let connecting = Box::pin(connect(cx, config, &pool, users_router, users_network));
    let network_and_group = async {
        let is_dual_stack = config.ipv6.is_some();
        if config.has_overlay {
            let (connected, group) = join!(connecting, security_group::ensure(cx, is_dual_stack, &[]));
            return Ok((connected?, group?));
        }
        // Without an overlay, the group must admit the pods' ranges. A subnet pool may have yet to choose those.
        let connected = connecting.await?;
        let pods = pod_ranges(config, &connected);
        Ok((connected, security_group::ensure(cx, is_dual_stack, &pods).await?))
    };
    let (network_and_group, key_name) = join!(network_and_group, key_pair::ensure(cx, config, has_key_pair));
    let (connected, security_group) = network_and_group?;
    if config.ipv6.is_some() {
        cx.pass.forget(keys::LEFT_DUAL_STACK);
    } else if connected.subnets.iter().all(|allocated| allocated.purpose == Purpose::Nodes) {
        dual_stack::remove(cx, &connected, &security_group).await?;
    }
    Ok(Status { pool, connected, security_group, key_name: key_name?, shoot: config.networking.clone() })
}

fn pod_ranges(config: &Config, connected: &Connected) -> Vec<String> {
    let ipv6 = connected.subnets.iter().filter(|range| range.purpose == Purpose::Pods).map(|range| &range.cidr);
    config.networking.pods.iter().chain(ipv6).filter(|cidr| !cidr.is_empty()).cloned().collect()
}

/// Ensures the router, the network and its subnets, and attaches the nodes' subnets to the router.
async fn connect(
    cx: &Context<'_>,
    config: &Config,
    pool: &Network,
    users_router: Option<Router>,
    users_network: Option<Network>,
) -> StepResult<Connected> {
    let router = async {
        match users_router {
            Some(router) => Ok(router),
            None => router::ensure(cx, config, pool).await,
        }
    };
    let network = async {
        let network = match users_network {
            Some(network) => network,
            None => network::ensure(cx).await?,
        };
        let (nodes, ipv6) =
            join!(network::ensure_subnet(cx, &network, &config.nodes), ipv6_subnets(cx, config, &network));
        Ok((network, nodes?, ipv6?))
    };
    let (router, network) = join!(router, network);
    let router = router?;
    let (network, nodes, ipv6) = network?;

    let interfaces = [Some(&nodes), ipv6.first()].into_iter().flatten();
    let interfaces: Vec<_> = interfaces.map(|nodes| interface::attach(cx, &router, &nodes.subnet)).collect();
    let (attached, share_network) = join!(all(interfaces), network::ensure_share_network(cx, &nodes.subnet));
    attached?;
    let ipv6 = match config.ipv6 {
        Some(_) => ipv6,
        None => dual_stack::still_needed(cx, config, &router, &network).await?,
    };
    Ok(Connected { router, network, subnets: [vec![nodes], ipv6].concat(), share_network: share_network? })
}

/// Ensures the subnets one after another, so that a pool hands out its ranges in a fixed order.
async fn ipv6_subnets(cx: &Context<'_>, config: &Config, network: &Network) -> StepResult<Vec<Allocated>> {
    let mut subnets = Vec::new();
    for subnet in config.ipv6.iter().flatten() {
        subnets.push(network::ensure_subnet(cx, network, subnet).await?);
    }
    Ok(subnets)
}

/// Starts the reads that the steps would make one after another. If the state is right, they find
/// them under way and the pass takes one round trip. Any failure is theirs to report.
async fn read_ahead(cx: &Context<'_>) {
    let router = Own::router(cx);
    let network = Own::network(cx);
    let group = Own::security_group(cx);
    let share_network = Own::share_network(cx);
    let _ = join!(
        async { cx.supplied.router.is_none() && router.read_ahead().await.is_ok() },
        async { cx.supplied.network.is_none() && network.read_ahead().await.is_ok() },
        async { cx.supplied.wants_share_network && share_network.read_ahead().await.is_ok() },
        async { group.read_ahead().await.is_ok() },
        async { OwnKeyPair { cx }.find().await.is_ok() },
        read_inside_network(cx),
    );
}

/// Reads ahead the subnets and router ports of the network that the cluster is expected to have.
pub async fn read_inside_network(cx: &Context<'_>) {
    let router = cx.expected_router();
    let Some(network) = cx.expected_network() else { return };
    let ports = async { Some(cx.session.list::<Port>(&interface::ports_between(&router?, &network)).await) };
    let subnets = own::subnets_of(&network);
    let _ = join!(cx.session.list::<Subnet>(&subnets), ports);
}
