//! Delete: what the finalizers name, inside out. Nothing is detached while others still live on it.

use futures::join;
use trowel_api::v1::{Blocker, cloud_change::Action};
use trowel_kubermatic::Family;

use super::{
    Context, OpenStack, Part, network,
    reconcile::adopt,
    router::{self, Interface, Share},
    security_group,
};
use crate::{
    Kind,
    kubermatic::Input,
    openstack::client::{Network, Object, Occupied, Port, Router, Subnet},
    pass::{Step, all},
    resource::Resource,
};

pub async fn delete(cloud: &OpenStack, input: Input<'_>) -> Step<()> {
    let cx = &input.pass.check(Context::open(cloud, input).await)?;
    if input.is_manifest() {
        adopt(cx).await?;
    }
    let groups = async { all(security_group::own(cx).await?.iter().map(|group| cx.remove(group)).collect()).await };
    let (networks, groups) = join!(Box::pin(remove_networks(cx)), groups);
    networks.and(groups).inspect(|()| input.ledger.release_all())
}

/// Where the cluster lives.
struct Site {
    /// If it is the cluster's own.
    network: Option<Network>,
    /// All subnets of the network, the user's too.
    subnets: Vec<Subnet>,
    /// The IDs of those that are to be deleted.
    going: Vec<String>,
    /// The IDs of those that the cluster has attached.
    attached: Vec<String>,
}

async fn remove_networks(cx: &Context<'_>) -> Step<()> {
    let (site, routers) = join!(Site::find(cx), router::all_known(cx));
    let site = site?;
    for router in &routers? {
        leave(cx, &site, router).await?;
    }
    match &site.network {
        // Its subnets go with it.
        Some(network) => cx.remove(network).await,
        None => all(site.going().map(|subnet| cx.remove(subnet)).collect()).await,
    }
}

async fn leave(cx: &Context<'_>, site: &Site, router: &Router) -> Step<()> {
    let pass = cx.input.pass;
    let mut ports = cx.about::<Router, _>(router.name(), cx.ports("device_id", router.id()).await)?;
    ports.retain(|port| port.is_router_interface() && router.is_held_by(port));
    let leaving: Vec<&Port> = ports.iter().filter(|port| site.going().any(|subnet| subnet.is_held_by(port))).collect();
    let sharers = router::sharers(cx, router);
    if !sharers.is_empty() && !leaving.is_empty() && leaving.len() == ports.len() {
        let blocker = |name: &str| Blocker::new("cluster", name, "");
        let error = Kind::Blocked.because("other clusters live on this one's subnet, and must be deleted first");
        return cx
            .about::<Router, _>(router.name(), Err(error.with_blockers(sharers.into_iter().map(blocker).collect())));
    }
    for subnet in site.going().filter(|subnet| leaving.iter().any(|port| subnet.is_held_by(port))) {
        cx.about::<Subnet, _>(subnet.name(), cx.check_vacant(subnet, &leaving).await)?;
    }

    let mut is_shared = !sharers.is_empty();
    if is_shared {
        // Ours goes before the others are counted. Else two that leave at once would each leave it to the other.
        pass.find_and_remove(&Share(cx, router)).await?;
        let Some(now) = cx.about::<Router, _>(router.name(), cx.by_id(router.id()).await)? else { return Ok(()) };
        is_shared = !router::sharers(cx, &now).is_empty();
    }
    let is_last = router::is_own(cx, router) && !is_shared;
    let mut is_needed = false;
    for subnet in &site.subnets {
        let has = |ids: &[String]| ids.iter().any(|id| id == subnet.id());
        let port = ports.iter().find(|port| subnet.is_held_by(port));
        let is_alone_there = has(&site.attached) && !is_shared;
        if port.is_none() {
            // Blindly only where the subnet or the router is to go: between two of the user's, it may be theirs.
            if is_alone_there && (is_last || has(&site.going)) && !pass.is_dry_run() {
                leave_unseen(&Interface { cx, router, subnet }, has(&site.going)).await?;
            }
            continue;
        }
        if !(is_last || has(&site.going) || is_alone_there) {
            continue;
        }
        let users = cx.about::<Subnet, _>(subnet.name(), cx.occupants(subnet, &Vec::from_iter(&ports)).await)?;
        match users.first() {
            // They may be the nodes of a cluster that has left no tag.
            Some(user) if !has(&site.going) => {
                let (router, subnet, user) = (router.id(), subnet.id(), user.blame());
                pass.warn(format!("the router {router} stays on the user's subnet {subnet}, where {user} may need it"));
                is_needed = true;
            }
            _ => pass.remove(&Interface { cx, router, subnet }, port).await?,
        }
    }
    match (is_last, is_needed) {
        (true, true) => pass.find_and_remove(&Share(cx, router)).await,
        (true, false) => cx.remove(router).await,
        _ => Ok(()),
    }
}

/// Policy may hide the interface's port, and then only Neutron's answer tells whether there was one.
async fn leave_unseen(interface: &Interface<'_>, is_subnet_going: bool) -> Step<()> {
    let Interface { cx, subnet, .. } = *interface;
    // One that can be seen is another router's.
    if cx.about::<Subnet, _>(subnet.name(), interface.find().await)?.is_some() {
        return Ok(());
    }
    match cx.check_vacant(subnet, &[]).await {
        Ok(()) => {}
        // If the router is attached after all, its own deletion will say so.
        Err(error) if error.kind == Kind::Blocked && !is_subnet_going => return Ok(()),
        Err(error) => return cx.about::<Subnet, _>(subnet.name(), Err(error)),
    }
    match interface.delete(&Port::default()).await {
        Ok(()) => cx.input.pass.note(interface.label(), Action::Delete, "", Vec::new()),
        Err(error) if error.kind == Kind::Gone => {}
        Err(error) => return Err(cx.input.pass.stop_step(interface.label(), error)),
    }
    Ok(())
}

impl Site {
    async fn find(cx: &Context<'_>) -> Step<Self> {
        let named = network::named(cx);
        let own = if cx.owns(Part::Network) { cx.input.pass.find(&named).await? } else { None };
        let network = own.filter(|network| !network.external);
        let lookup = async {
            let mut ids = Vec::from_iter(named.visible().await?.iter().map(|it| it.id().to_owned()));
            for family in Family::BOTH {
                let given = cx.by_id::<Subnet>(&cx.input.ledger.field(network::subnet_field(family))).await?;
                ids.extend(given.map(|subnet| subnet.network_id));
            }
            if ids.is_empty() {
                return Ok(Vec::new());
            }
            let mut subnets: Vec<Subnet> =
                cx.session.list(&ids.iter().map(|id| ("network_id", id.clone())).collect()).await?;
            subnets.retain(|subnet| ids.contains(&subnet.network_id));
            Ok(subnets)
        };
        let subnets = cx.about::<Network, _>(&named.name, lookup.await)?;

        // Not by its ID, since the user may have put another where the cluster's was to go.
        let is_own = |subnet: &Subnet, family| {
            cx.owns(Part::Subnet(family))
                && (subnet.name() == network::named_subnet(cx, family).name || cx.has_made(subnet))
                && cx.session.is_in_project(subnet.identity())
        };
        let goes = |subnet: &&Subnet| {
            network.as_ref().is_some_and(|it| subnet.is_inside(it.id()))
                || Family::BOTH.iter().any(|it| is_own(subnet, *it))
        };
        for family in Family::BOTH.into_iter().filter(|family| cx.owns(Part::Subnet(*family))) {
            let id = cx.input.ledger.field(network::subnet_field(family));
            if subnets.iter().any(|subnet| subnet.id() == id && !goes(&subnet)) {
                cx.input
                    .pass
                    .warn(format!("the subnet {id} stays, since nothing about it says that it is the cluster's"));
            }
        }
        let going = subnets.iter().filter(goes).map(|subnet| subnet.id().to_owned()).collect();
        let attached = Family::BOTH.into_iter().filter(|family| cx.owns(Part::Interface(*family)));
        let attached = attached.map(|family| cx.input.ledger.field(network::subnet_field(family))).collect();
        Ok(Self { network, subnets, going, attached })
    }

    fn going(&self) -> impl Iterator<Item = &Subnet> {
        self.subnets.iter().filter(|subnet| self.going.iter().any(|id| id == subnet.id()))
    }
}
