//! What a deletion finds of the cluster's networks, subnets and routers.

use futures::{future::try_join_all, join, try_join};
use itertools::Itertools;
use trowel_cloud::{Result, pass::StepResult};
use trowel_kubermatic::Family;

use super::{
    context::Context,
    network,
    part::{Part, ROUTER_FIELD, subnet_field},
    project, router,
};
use crate::client::{Network, Object, Router, Subnet, only};

pub struct Topology {
    /// The cluster's own networks. There are several only if a create has been carried out twice.
    pub networks: Vec<Network>,
    /// All subnets of the networks that the cluster lives in, the user's too.
    pub subnets: Vec<Subnet>,
    /// The routers that the cluster uses or has made.
    pub routers: Vec<Router>,
    /// The IDs of the subnets that are to be deleted.
    to_delete: Vec<String>,
}

impl Topology {
    pub async fn find(cx: &Context<'_>) -> StepResult<Self> {
        let (places, routers) = join!(find_networks(cx), find_routers(cx));
        let places = cx.about::<Network, _>(&network::named(cx).name, places);
        let routers = cx.about::<Router, _>(&router::named(cx).name, routers);
        let (networks, subnets) = places?;

        let must_delete = |subnet: &Subnet| {
            let is_own = Family::BOTH.iter().any(|family| network::is_own_subnet(cx, *family, subnet));
            (is_own && cx.session.is_in_project(subnet.identity()))
                || networks.iter().any(|network| subnet.is_inside(network.id()))
        };
        for family in Family::BOTH.into_iter().filter(|family| cx.owns(Part::Subnet(*family))) {
            let id = cx.stored(subnet_field(family));
            if subnets.iter().any(|subnet| subnet.id() == id && !must_delete(subnet)) {
                cx.input
                    .pass
                    .warn(format!("the subnet {id} stays, since nothing about it says that it is the cluster's"));
            }
        }
        let to_delete =
            subnets.iter().filter(|subnet| must_delete(subnet)).map(|subnet| subnet.id().to_owned()).collect();
        Ok(Self { networks, subnets, routers: routers?, to_delete })
    }

    /// Whether there is nothing to delete and no router to leave.
    pub fn is_empty(&self) -> bool {
        self.networks.is_empty() && self.to_delete.is_empty() && self.routers.is_empty()
    }

    pub fn is_to_delete(&self, subnet: &Subnet) -> bool {
        self.to_delete.iter().any(|id| id == subnet.id())
    }

    pub fn subnets_to_delete(&self) -> impl Iterator<Item = &Subnet> {
        self.subnets.iter().filter(|subnet| self.is_to_delete(subnet))
    }

    /// The subnets that must be deleted one by one. The others go with their network.
    pub fn subnets_to_delete_alone(&self) -> impl Iterator<Item = &Subnet> {
        self.subnets_to_delete().filter(|subnet| !self.networks.iter().any(|network| subnet.is_inside(network.id())))
    }
}

/// The cluster's own networks, and the subnets of those that it lives in.
async fn find_networks(cx: &Context<'_>) -> Result<(Vec<Network>, Vec<Subnet>)> {
    let named = network::named(cx);
    let is_inner = |network: &Network| !network.external;
    let any_own = || async { Ok(named.candidates().await?.into_iter().find(is_inner)) };
    let (seen, known) = try_join!(
        cx.look(&named.name, cx.owns(Part::Network), any_own),
        try_join_all(Family::BOTH.map(|family| find_subnet(cx, family)))
    )?;
    let known: Vec<Subnet> = known.into_iter().flatten().collect();

    let mut own = Vec::new();
    if cx.owns(Part::Network) {
        own.extend(seen);
        own.extend(named.candidates().await?.into_iter().filter(is_inner));
        for subnet in &known {
            // It may have been renamed, or be missing from a stale list.
            let is_own = |network: &Network| cx.has_made(network) && cx.session.is_in_project(network.identity());
            own.extend(cx.by_id(&subnet.network_id).await?.filter(is_own));
        }
        own = own.into_iter().unique_by(|network| network.id().to_owned()).collect();
    }
    let is_proven =
        |network: &Network| cx.has_made(network) || known.iter().any(|subnet| subnet.is_inside(network.id()));
    if own.iter().any(is_proven) {
        own.retain(is_proven);
    } else {
        own = only(own)?.into_iter().collect();
    }

    let mut ids: Vec<String> =
        named.visible().await?.iter().chain(&own).map(|network| network.id().to_owned()).collect();
    ids.extend(known.iter().map(|subnet| subnet.network_id.clone()));
    let mut subnets = known;
    if !ids.is_empty() {
        let filter = ids.iter().unique().map(|id| ("network_id", id.clone())).collect();
        subnets.extend(
            cx.session.list::<Subnet>(&filter).await?.into_iter().filter(|subnet| ids.contains(&subnet.network_id)),
        );
    }
    Ok((own, subnets.into_iter().unique_by(|subnet| subnet.id().to_owned()).collect()))
}

/// Finds the subnet that the spec names or, if the cluster did not get as far as recording it, the one that it made.
async fn find_subnet(cx: &Context<'_>, family: Family) -> Result<Option<Subnet>> {
    let named = network::named_subnet(cx, family);
    let id = cx.stored(subnet_field(family));
    let is_expected = cx.owns(Part::Subnet(family)) || (cx.owns(Part::Interface(family)) && !id.is_empty());
    let look = || async {
        match cx.by_id::<Subnet>(id).await? {
            None if cx.owns(Part::Subnet(family)) => {
                let network = network::named(cx).visible().await?;
                let is_own = |subnet: &Subnet| {
                    cx.has_made(subnet) || network.iter().any(|network| subnet.is_inside(network.id()))
                };
                Ok(named.candidates().await?.into_iter().find(is_own))
            }
            found => Ok(found),
        }
    };
    let found = cx.look(&named.name, is_expected, look).await?;
    if let Some(own) = found.as_ref().filter(|subnet| network::is_own_subnet(cx, family, subnet)) {
        project::check_visible(cx, own)?;
    }
    Ok(found)
}

async fn find_routers(cx: &Context<'_>) -> Result<Vec<Router>> {
    let has_link = Family::BOTH.into_iter().any(|family| cx.owns(Part::Interface(family)));
    let is_expected = cx.owns(Part::Router) || (has_link && !cx.stored(ROUTER_FIELD).is_empty());
    let first = || async { Ok(router::all_known(cx).await?.into_iter().next()) };
    let first = cx.look(&router::named(cx).name, is_expected, first).await?;
    let routers = first.into_iter().chain(router::all_known(cx).await?);
    let routers: Vec<Router> = routers.unique_by(|router| router.id().to_owned()).collect();
    for own in routers.iter().filter(|router| router::is_made_for_cluster(cx, router)) {
        project::check_visible(cx, own)?;
    }
    Ok(routers)
}
