//! Delete: removes what the finalizers name, dependents first. Nothing is detached while others still use it.

use futures::join;
use trowel_actuator::kubermatic::{Input, NodePortRules};
use trowel_api::v1::{Blocker, cloud_change::Action};
use trowel_cloud::{
    Kind,
    pass::{Label, StepResult, all},
    resource::{Resource, Spec},
};
use trowel_kubermatic::Family;

use super::{
    context::Context,
    interface::{self, Interface},
    named::in_use,
    part::{CLOUD, Part, subnet_field},
    project,
    reconcile::adopt,
    router::{self, ClusterTag},
    security_group,
    topology::Topology,
};
use crate::client::{Object, Occupied, OpenStack, Port, Router, SecurityGroup, Subnet};

pub async fn delete(cloud: &OpenStack, input: Input<'_>) -> StepResult<()> {
    let cx = &input.pass.check(Context::open(cloud, input).await)?;
    input.pass.check(project::check_recorded(cx))?;
    if input.is_manifest() {
        adopt_until_sure(cx).await?;
    }
    // Everything is looked up before the first write, since the credentials may be for another project.
    let (topology, groups) = join!(Box::pin(Topology::find(cx)), Box::pin(security_group::find_to_delete(cx)));
    let topology = topology?;
    if let Ok(groups) = &groups {
        let sees_any = !topology.is_empty() || !groups.is_empty();
        input.pass.check(project::check_before_deleting(cx, sees_any))?;
    }
    let groups = async {
        all(groups?.iter().map(|group: &SecurityGroup| cx.remove(group)).collect()).await?;
        NodePortRules::went_with_their_group(input.pass);
        Ok(())
    };
    let (networks, groups) = join!(Box::pin(remove_networks(cx, &topology)), groups);
    if networks.is_ok() {
        // These claims go even if the security group is blocked. Otherwise the next pass could take a duplicate for
        // the network that is gone.
        let claims = input.cluster.claims(CLOUD);
        for claim in claims.into_iter().filter(|claim| *claim != Part::SecurityGroup.claim()) {
            input.draft.release(claim);
        }
    }
    networks.and(groups)?;
    input.draft.release_all();
    Ok(())
}

/// A manifest has no finalizers to say what to expect. A resource is therefore expected for each field that it leaves
/// empty, since a reconcile would have made one.
async fn adopt_until_sure(cx: &Context<'_>) -> StepResult<()> {
    let pass = cx.input.pass;
    let parts = [Part::Network, Part::SecurityGroup, Part::Subnet(Family::Ipv4)];
    let is_unaccounted = |part: &Part| part.field().is_some_and(|field| cx.stored(field).is_empty()) && !cx.owns(*part);
    let look = || async {
        let adopted = adopt(cx).await;
        // A subnet of the cluster's own has no router but the cluster's.
        let lacks_router = cx.owns(Part::Subnet(Family::Ipv4)) && is_unaccounted(&Part::Router);
        let is_complete = !parts.iter().any(is_unaccounted) && !lacks_router;
        // With `None`, the pass looks again.
        Ok(if adopted.is_err() || is_complete { Some(adopted) } else { None })
    };
    let label = Label { kind: "resources of", name: cx.input.cluster.name() };
    pass.about(label, Box::pin(pass.look_until_sure(label, look)).await)?.unwrap_or(Ok(()))
}

async fn remove_networks(cx: &Context<'_>, topology: &Topology) -> StepResult<()> {
    wait_for_port_lists(cx, topology).await?;
    check_way_is_clear(cx, topology).await?;
    for router in &topology.routers {
        leave(cx, topology, router).await?;
    }
    let networks = all(topology.networks.iter().map(|network| cx.remove(network)).collect());
    let subnets = all(topology.subnets_to_delete_alone().map(|subnet| cx.remove(subnet)).collect());
    let (networks, subnets) = join!(networks, subnets);
    networks.and(subnets)
}

/// A network with a router has at least that router's port. A list that lacks even this may lack the servers too.
async fn wait_for_port_lists(cx: &Context<'_>, topology: &Topology) -> StepResult<()> {
    let is_attached = |subnet: &&Subnet| !topology.routers.is_empty() && owns_interface(cx, subnet);
    let pass = cx.input.pass;
    for subnet in topology.subnets.iter().filter(is_attached) {
        let label = Label { kind: "ports in network", name: &subnet.network_id };
        let any = || async { Ok(cx.ports("network_id", &subnet.network_id).await?.pop()) };
        pass.about(label, Box::pin(pass.look_until_sure(label, any)).await)?;
    }
    Ok(())
}

/// Whether the Cluster has the finalizer for this subnet's router interface.
fn owns_interface(cx: &Context<'_>, subnet: &Subnet) -> bool {
    let is_claimed = |family| cx.owns(Part::Interface(family)) && cx.stored(subnet_field(family)) == subnet.id();
    Family::BOTH.into_iter().any(is_claimed)
}

/// Finds a port on a subnet of the user's, other than those that are `leaving`. Neutron would not refuse to cut such a
/// port off from the router, so one empty list is not believed.
async fn any_user(cx: &Context<'_>, subnet: &Subnet, leaving: &[&Port]) -> StepResult<Option<Port>> {
    let pass = cx.input.pass;
    let label = Label { kind: "ports on subnet", name: subnet.id() };
    let first = || async { Ok(cx.occupants(subnet, leaving).await?.into_iter().next()) };
    let found = if pass.is_dry_run() { first().await } else { Box::pin(pass.look_until_sure(label, first)).await };
    pass.about(label, found)
}

/// Names everything that is in the way at once, so that its owner can clear the way in one go.
async fn check_way_is_clear(cx: &Context<'_>, topology: &Topology) -> StepResult<()> {
    let mut checks = Vec::new();
    let mut leaving = Vec::new();
    for router in &topology.routers {
        let ports = interfaces(cx, topology, router).await?;
        let is_on_subnet_to_delete = |port: &Port| topology.subnets_to_delete().any(|subnet| subnet.is_held_by(port));
        let sharers = router::sharers(cx, router);
        if !ports.is_empty() && ports.iter().all(is_on_subnet_to_delete) {
            checks.push(check_no_other_clusters(cx, router, &sharers));
        }
        if router::is_own(cx, router) && sharers.is_empty() {
            let is_on_known_subnet = |port: &&Port| topology.subnets.iter().any(|subnet| subnet.is_held_by(port));
            checks.push(
                check_unused(cx, topology, router, &Vec::from_iter(ports.iter().filter(is_on_known_subnet))).await,
            );
        }
        leaving.extend(ports);
    }
    let leaving = Vec::from_iter(&leaving);
    for network in &topology.networks {
        let subnets = topology.subnets.iter().filter(|subnet| subnet.is_inside(network.id()));
        let other_clusters: Vec<&str> = subnets.filter_map(|subnet| cx.other_maker(subnet)).collect();
        checks.push(check_no_other_clusters(cx, network, &other_clusters));
        checks.push(check_unused(cx, topology, network, &leaving).await);
    }
    // Every port of a network has an address in its stateless IPv6 subnet, which Neutron takes away by itself.
    for subnet in topology.subnets_to_delete_alone().filter(|subnet| !is_ipv6(subnet)) {
        checks.push(check_unused(cx, topology, subnet, &leaving).await);
    }
    checks.into_iter().collect()
}

fn check_no_other_clusters<T: Object>(cx: &Context<'_>, resource: &T, clusters: &[&str]) -> StepResult<()> {
    if clusters.is_empty() {
        return Ok(());
    }
    let error = Kind::Blocked.because("other clusters live in this one's network, and must be deleted first");
    let blockers = clusters.iter().map(|name| Blocker::new("cluster", name, "")).collect();
    cx.about::<T, _>(resource.name(), Err(error.with_blockers(blockers)))
}

async fn check_unused<T: Occupied>(
    cx: &Context<'_>,
    topology: &Topology,
    resource: &T,
    leaving: &[&Port],
) -> StepResult<()> {
    let ports = cx.about::<T, _>(resource.name(), cx.occupants(resource, leaving).await)?;
    if ports.is_empty() {
        return Ok(());
    }
    let is_own_interface = |port: &Port| {
        port.is_router_interface()
            && topology.routers.iter().any(|router| router.is_held_by(port))
            && topology.subnets.iter().any(|subnet| subnet.is_held_by(port))
    };
    // If the cluster's own interface is among them, the earlier lists have missed it. The next pass detaches it.
    let error = if ports.iter().any(is_own_interface) {
        Kind::Waiting.because("waiting for Neutron's lists of ports to agree")
    } else {
        in_use(&ports)
    };
    cx.about::<T, _>(resource.name(), Err(error))
}

fn is_ipv6(subnet: &Subnet) -> bool {
    subnet.cidr.contains(':')
}

/// The router's interfaces. They are taken from two lists, so that one stale list does not make the cluster's own
/// interface look like somebody else's.
async fn interfaces(cx: &Context<'_>, topology: &Topology, router: &Router) -> StepResult<Vec<Port>> {
    let mut ports = cx.about::<Router, _>(router.name(), cx.ports("device_id", router.id()).await)?;
    for subnet in &topology.subnets {
        ports.extend(cx.about::<Subnet, _>(subnet.name(), interface::of(cx, subnet).await)?);
    }
    ports.retain(|port| port.is_router_interface() && router.is_held_by(port));
    Ok(ports)
}

/// Takes the cluster off a router, and deletes the router if the cluster is the last to own it.
async fn leave(cx: &Context<'_>, topology: &Topology, router: &Router) -> StepResult<()> {
    let pass = cx.input.pass;
    let tag = ClusterTag { cx, router };
    let mut has_tag = router::has_own_tag(cx, router);
    let mut is_shared = !router::sharers(cx, router).is_empty();
    if is_shared && has_tag {
        // Our tag goes before the others are counted. Otherwise two clusters that leave at once would each leave the
        // router to the other.
        pass.remove(&tag, Some(router)).await?;
        has_tag = false;
        let Some(now) = read_again(cx, router).await? else { return Ok(()) };
        if router::has_own_tag(cx, &now) && !pass.is_dry_run() {
            return Err(pass.stop_step(tag.label(), Kind::Waiting.because("waiting for Neutron to show its removal")));
        }
        is_shared = !router::sharers(cx, &now).is_empty();
    }
    let is_last = router::is_own(cx, router) && !is_shared;
    let Detached { subnets, is_router_needed } = detach(cx, topology, router, is_shared).await?;
    if !is_last || is_router_needed {
        return pass.remove(&tag, has_tag.then_some(router)).await;
    }
    if router::is_shareable(cx, router) {
        // A cluster that joins puts its tag first, and then looks for the interface. So one of us sees the other.
        let Some(now) = read_again(cx, router).await? else { return Ok(()) };
        let mut has_joiner = !router::sharers(cx, &now).is_empty();
        // On a subnet that stays, a stale read of the tags would cut off a cluster that has just joined.
        if !has_joiner && !pass.is_dry_run() && subnets.iter().any(|subnet| !topology.is_to_delete(subnet)) {
            let label = Label { kind: "other clusters on router", name: router.name() };
            let shared = || async {
                let now: Option<Router> = cx.by_id(router.id()).await?;
                Ok(now.filter(|now| !router::sharers(cx, now).is_empty()))
            };
            has_joiner = pass.about(label, Box::pin(pass.look_until_sure(label, shared)).await)?.is_some();
        }
        if has_joiner {
            for subnet in subnets {
                let interface = Interface { cx, router, subnet };
                let attach = async { interface.create().await.inspect(|port| pass.record_id(port.id())) };
                let attached = pass.recording(interface.label(), Action::Create, "", &[], attach).await;
                let port = pass.about(interface.label(), attached)?;
                pass.note(interface.label(), Action::Create, port.id(), Vec::new());
            }
            return cx
                .about::<Router, _>(router.name(), Err(Kind::Waiting.because("another cluster has just joined it")));
        }
    }
    cx.remove(router).await
}

async fn read_again(cx: &Context<'_>, router: &Router) -> StepResult<Option<Router>> {
    cx.about::<Router, _>(router.name(), cx.look(router.name(), true, || cx.by_id(router.id())).await)
}

#[derive(Default)]
struct Detached<'s> {
    subnets: Vec<&'s Subnet>,
    /// Whether the router stays attached to a subnet of the user's.
    is_router_needed: bool,
}

async fn detach<'s>(
    cx: &Context<'_>,
    topology: &'s Topology,
    router: &Router,
    is_shared: bool,
) -> StepResult<Detached<'s>> {
    let pass = cx.input.pass;
    let is_last = router::is_own(cx, router) && !is_shared;
    let ports = interfaces(cx, topology, router).await?;
    let mut detached = Detached::default();
    for subnet in &topology.subnets {
        let interface = Interface { cx, router, subnet };
        let is_to_delete = topology.is_to_delete(subnet);
        let is_alone_there = owns_interface(cx, subnet) && !is_shared;
        if !(is_last || is_to_delete || is_alone_there) {
            continue;
        }
        let mut port = ports.iter().find(|port| subnet.is_held_by(port)).cloned();
        if port.is_none() && is_alone_there {
            if is_last || is_to_delete {
                detach_unseen(&interface, is_to_delete).await?;
                continue;
            }
            // Between the user's router and the user's subnet, an interface is never removed unseen. Nothing else
            // would show that it is left, so this looks until it is sure.
            let found = Box::pin(pass.look_until_sure(interface.label(), || interface.find())).await;
            port = pass.about(interface.label(), found)?.filter(|port| router.is_held_by(port));
        }
        let Some(port) = port else { continue };
        let leaving = Vec::from_iter(ports.iter().chain([&port]));
        // Other ports on the subnet may be the nodes of a cluster that has left no tag.
        if !is_to_delete && let Some(user) = any_user(cx, subnet, &leaving).await? {
            let router = router.id();
            let subnet = subnet.id();
            let user = user.as_blocker();
            pass.warn(format!("the router {router} stays on the user's subnet {subnet}, where {user} may need it"));
            detached.is_router_needed = true;
            continue;
        }
        pass.remove(&interface, Some(&port)).await?;
        detached.subnets.push(subnet);
    }
    Ok(detached)
}

/// Policy may hide the interface's port, and then only Neutron's answer tells whether there was one.
async fn detach_unseen(interface: &Interface<'_>, is_subnet_to_delete: bool) -> StepResult<()> {
    let Interface { cx, subnet, .. } = *interface;
    let pass = cx.input.pass;
    let port = pass.about(interface.label(), interface.find().await)?;
    if pass.is_dry_run() || port.as_ref().is_some_and(|port| !interface.router.is_held_by(port)) {
        return Ok(());
    }
    // If the router is attached after all, its own deletion will say so.
    if !is_subnet_to_delete && any_user(cx, subnet, &Vec::from_iter(&port)).await?.is_some() {
        return Ok(());
    }
    match pass.recording(interface.label(), Action::Delete, "", &[], interface.delete(&Port::default())).await {
        Ok(()) => pass.note(interface.label(), Action::Delete, "", Vec::new()),
        Err(error) if error.kind == Kind::Gone => {}
        Err(error) => return Err(pass.stop_step(interface.label(), error)),
    }
    Ok(())
}
