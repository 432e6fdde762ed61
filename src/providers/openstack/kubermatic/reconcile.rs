//! Reconcile: look at everything, claim what is missing, and then make it.

use futures::{future::join_all, join};
use serde_json::Value;
use trowel_actuator::kubermatic::{Input, KNOWN_MISSING, NodePortRules, blame};
use trowel_api::json::FieldError;
use trowel_cloud::{
    Kind,
    pass::{StepResult, all},
    resource::Resource,
};
use trowel_kubermatic::{Family, Networking, annotation::SKIP_ROUTER};

use super::{
    context::Context,
    interface,
    named::Named,
    network::{self, Config},
    part::{CLOUD, NETWORK_FIELD, Part, ROUTER_FIELD, SECURITY_GROUPS_FIELD, subnet_field},
    project, router, security_group,
};
use crate::{
    client::{Network, Object, OpenStack, Router, Subnet},
    survey::check_and_search,
};

/// What exists in the cloud, and what is missing.
struct Observed {
    pool: Network,
    network: Option<Network>,
    subnets: Vec<(Family, SubnetState)>,
    /// This is `None` if routing is left to the user, or if the router is missing.
    router: Option<Router>,
    is_routed: bool,
    /// What is to be made.
    missing: Vec<Part>,
}

enum SubnetState {
    Found(Subnet),
    /// It holds the fields to make the subnet from.
    Missing(Value),
}

pub async fn reconcile(cloud: &OpenStack, input: Input<'_>) -> StepResult<()> {
    let networking = input.networking(CLOUD)?;
    let config = input.pass.check(Config::read(&input).map_err(blame))?;
    let cx = &input.pass.check(Context::open(cloud, input).await)?;
    input.pass.check(project::check_recorded(cx))?;
    let converged = Box::pin(converge(cx, &networking, &config)).await;
    Box::pin(check_and_search(&cx.session, input.pass)).await;
    converged
}

async fn converge(cx: &Context<'_>, networking: &Networking, config: &Config) -> StepResult<()> {
    let input = cx.input;
    input.migration(1, security_group::allow_icmp(cx)).await?;
    input.migration(2, async { Ok(()) }).await?;
    let observed = Box::pin(observe(cx, networking, config)).await?;
    let is_in_own_project = check_project(cx, &observed)?;
    claim(cx, &observed)?;
    announce(cx, networking, &observed.missing)?;
    Box::pin(build(cx, networking, observed)).await?;
    if is_in_own_project && [Part::Network, Part::SecurityGroup, Part::Router].into_iter().any(|part| cx.owns(part)) {
        project::record(cx);
    }
    Ok(())
}

/// Claims what bears the cluster's mark.
pub(super) async fn adopt(cx: &Context<'_>) -> StepResult<()> {
    let subnet = async |family| {
        let part = Part::Subnet(family);
        if !cx.owns(part) && network::named_subnet(cx, family).has_been_made().await? {
            cx.claim(part);
        }
        Ok(())
    };
    let network = network::named(cx);
    let (network, subnets, group, router) = join!(
        network.has_been_made(),
        all(Family::BOTH.map(subnet).into()),
        security_group::adopt(cx),
        router::adopt(cx)
    );
    if network? {
        cx.claim(Part::Network);
    }
    subnets.and(group).and(router)
}

async fn observe(cx: &Context<'_>, networking: &Networking, config: &Config) -> StepResult<Observed> {
    let (pool, adopted) = join!(network::read_pools(cx, config), adopt(cx));
    let pool = pool?;
    adopted?;
    let (observed, lacks_group) =
        join!(Box::pin(observe_networks(cx, networking, config, pool)), Box::pin(security_group::is_missing(cx)));
    let mut observed = observed?;
    if lacks_group? {
        observed.missing.push(Part::SecurityGroup);
    }
    Ok(observed)
}

async fn observe_networks(
    cx: &Context<'_>,
    networking: &Networking,
    config: &Config,
    pool: Network,
) -> StepResult<Observed> {
    let families = &networking.families;
    let recorded = join_all(families.iter().map(|family| network::recorded_subnet(cx, *family))).await;
    let recorded: Vec<Option<Subnet>> = recorded.into_iter().collect::<StepResult<_>>()?;
    let network = network::find(cx, recorded.iter().flatten().next()).await?;
    let mut missing = Vec::new();
    if network.is_none() {
        missing.push(Part::Network);
    }
    let mut subnets = Vec::new();
    for (&family, recorded) in families.iter().zip(recorded) {
        let found = match recorded {
            Some(recorded) => Some(recorded),
            None => network::unrecorded_subnet(cx, family, network.as_ref()).await?,
        };
        let state = match found {
            Some(found) => SubnetState::Found(found),
            None => {
                missing.push(Part::Subnet(family));
                SubnetState::Missing(network::subnet_fields(cx, config, family).await?)
            }
        };
        subnets.push((family, state));
    }

    let skip_router = cx.input.cluster.annotation(SKIP_ROUTER).to_lowercase();
    if skip_router == "true" {
        return Ok(Observed { pool, network, subnets, router: None, is_routed: false, missing });
    }
    let find_interface = async |(family, state): &(Family, SubnetState)| match state {
        SubnetState::Found(subnet) => interface::find(cx, *family, subnet).await,
        SubnetState::Missing(_) => Ok(None),
    };
    let ports = join_all(subnets.iter().map(find_interface)).await.into_iter().collect::<StepResult<Vec<_>>>()?;
    let router = router::find(cx, ports.iter().flatten().next()).await?;
    let mut routing = Vec::new();
    if router.is_none() {
        routing.push(Part::Router);
    }
    for (family, port) in families.iter().zip(&ports) {
        if port.is_none() {
            routing.push(Part::Interface(*family));
        }
    }
    // Kubermatic reads any other value as false. That is harmless only where there is nothing to route.
    if !["", "false"].contains(&skip_router.as_str()) && !routing.is_empty() {
        let error = FieldError::new(format!("metadata.annotations.{SKIP_ROUTER}"), r#"must be "true" or "false""#);
        return Err(cx.input.pass.stop(error.into()));
    }
    missing.extend(routing);
    Ok(Observed { pool, network, subnets, router, is_routed: true, missing })
}

/// Returns whether the cluster's resources are in the credentials' project. If they are not, but can be
/// seen and need no repair, the pass may go on, as it does under Kubermatic.
fn check_project(cx: &Context<'_>, observed: &Observed) -> StepResult<bool> {
    let mut checks = Vec::new();
    for (family, state) in &observed.subnets {
        if let SubnetState::Found(subnet) = state
            && network::is_own_subnet(cx, *family, subnet)
        {
            checks.push(project::check_visible(cx, subnet));
        }
    }
    if let Some(own) = observed.router.as_ref().filter(|router| router::is_made_for_cluster(cx, router)) {
        checks.push(project::check_visible(cx, own));
    }
    let is_lost = |part| cx.owns(part) && cx.expects(part) && observed.missing.contains(&part);
    let has_run = !cx.stored(ROUTER_FIELD).is_empty();
    if checks.is_empty() && has_run && is_lost(Part::Router) && is_lost(Part::SecurityGroup) {
        checks.push(project::check_all_missing(cx));
    }
    match checks.into_iter().collect() {
        Ok(()) => Ok(true),
        Err(_) if observed.missing.is_empty() => Ok(false),
        Err(error) => Err(cx.input.pass.stop(error)),
    }
}

/// Stops until the Cluster holds the claims that must outlive this call.
fn claim(cx: &Context<'_>, observed: &Observed) -> StepResult<()> {
    let Input { draft, cluster, .. } = cx.input;
    // A shareable router is joined even if the spec names it. Before v2.28, a sharing cluster recorded nothing else.
    let joins =
        !cx.owns(Part::Router) && observed.router.as_ref().is_some_and(|router| router::is_shareable(cx, router));
    if joins {
        cx.claim(Part::Router);
    }
    for part in &observed.missing {
        cx.claim(*part);
        cx.input.note_missing(part.label());
    }
    match &observed.network {
        Some(network) if cx.stored(NETWORK_FIELD).is_empty() => draft.write(NETWORK_FIELD, network.name()),
        _ => draft.write(NETWORK_FIELD, &cx.input.name_in(NETWORK_FIELD)),
    }
    draft.write(SECURITY_GROUPS_FIELD, &cx.input.name_in(SECURITY_GROUPS_FIELD));
    // A deletion must know the router even if no pass gets any further.
    if let Some(router) = &observed.router {
        draft.write(ROUTER_FIELD, router.id());
    }

    // A running cluster is not held up by a claim on what it has already, which the webhook may refuse.
    let would_forget_tag = joins && (cx.stored(ROUTER_FIELD).is_empty() || cluster.claims(CLOUD).is_empty());
    if !observed.missing.is_empty() || would_forget_tag {
        cx.input.write_ahead()?;
    }
    Ok(())
}

/// Announces all creates together. One call then makes everything, and need not find what an earlier one has made.
fn announce(cx: &Context<'_>, networking: &Networking, missing: &[Part]) -> StepResult<()> {
    let pass = cx.input.pass;
    let pending = pass.pending_creates();
    for part in missing {
        match *part {
            Part::Network => pending.announce(network::named(cx).label()),
            Part::SecurityGroup => {
                pending.announce(security_group::named(cx).label());
                NodePortRules::new(pass, networking).announce();
            }
            Part::Subnet(family) => pending.announce(network::named_subnet(cx, family).label()),
            Part::Router => pending.announce(router::named(cx).label()),
            Part::Interface(_) => {}
        }
    }
    if pending.has_announced() {
        return Err(pass.stop(Kind::Waiting.because("recording what is about to be created")));
    }
    pass.forget(KNOWN_MISSING);
    Ok(())
}

async fn build(cx: &Context<'_>, networking: &Networking, observed: Observed) -> StepResult<()> {
    let Input { pass, draft, .. } = cx.input;
    let Observed { pool, network, subnets, router, is_routed, missing } = observed;
    let subnets = async {
        let network = &network::ensure(cx, network).await?;
        let ensure = async |(family, state)| {
            let subnet = match state {
                SubnetState::Found(found) => pass.keep(&Named::of(cx, &found), found, cx.owns(Part::Subnet(family))),
                SubnetState::Missing(fields) => network::create_subnet(cx, family, network, fields).await?,
            };
            draft.write(subnet_field(family), subnet.id());
            if cx.has_made(&subnet) && !missing.contains(&Part::Subnet(family)) {
                network::named_subnet(cx, family).inside(network.id()).remove_duplicates(&subnet).await?;
            }
            Ok((family, subnet))
        };
        join_all(subnets.into_iter().map(ensure)).await.into_iter().collect::<StepResult<Vec<_>>>()
    };
    let router = async {
        if !is_routed {
            return Ok(None);
        }
        let router = router::ensure(cx, router, &pool).await?;
        draft.write(ROUTER_FIELD, router.id());
        Ok(Some(router))
    };
    let routing = async {
        let (subnets, router) = join!(Box::pin(subnets), Box::pin(router));
        let subnets = subnets?;
        let Some(router) = router? else { return Ok(()) };
        interface::ensure_all(cx, &router, &subnets).await
    };
    let group = Box::pin(security_group::ensure(cx, networking, missing.contains(&Part::SecurityGroup)));
    let (routing, group) = join!(routing, group);
    routing.and(group)
}
