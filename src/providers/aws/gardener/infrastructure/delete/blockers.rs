//! Why EC2 refuses a deletion: something that AWS is still clearing away, or something that its owner must remove.

use trowel_api::v1::Blocker;
use trowel_cloud::{Error, Kind, Result};

use super::Balancer;
use crate::{
    client::{
        EgressOnlyGateway, InternetGateway, NatGateway, NetworkInterface, Object, Placed, RouteTable, SecurityGroup,
        Subnet, Vpc, VpcEndpoint,
    },
    gardener::infrastructure::{context::Context, rules::Rule},
};

/// `filter` is `vpc-id`, `subnet-id`, `group-id` or `tag-key`.
pub async fn interfaces(cx: &Context<'_>, filter: &str, value: &str) -> Result<Vec<NetworkInterface>> {
    cx.session.describe("DescribeNetworkInterfaces", &[(filter, value)]).await
}

/// Names all that is in the way of the object with this ID. With nothing foreign there, EC2 is only behind.
pub async fn explain(cx: &Context<'_>, filter: &str, id: &str, error: Error) -> Error {
    match find(cx, filter, id).await {
        Ok((foreign, _)) if !foreign.is_empty() => Kind::Blocked.because("it is in use by").with_blockers(foreign),
        Ok((_, leaving)) if !leaving.is_empty() => {
            Kind::Waiting.because("waiting to be released by").with_blockers(leaving)
        }
        Ok(_) => Kind::Waiting.because(error.message),
        // Without the list, it is unknown whether anybody must act.
        Err(unlisted) => unlisted.context(error.message),
    }
}

/// What is foreign, and what is on its way out.
async fn find(cx: &Context<'_>, filter: &str, id: &str) -> Result<(Vec<Blocker>, Vec<Blocker>)> {
    let mut foreign = match filter {
        "vpc-id" => contents_of_vpc(cx, id).await?,
        "group-id" => groups_that_name(cx, id).await?,
        "route-table-id" => foreign_subnets_of(cx, id).await?,
        "dhcp-options-id" => {
            let vpcs: Vec<Vpc> = cx.session.describe(Vpc::DESCRIBE, &[(filter, id)]).await?;
            foreign_ones(cx, vpcs.into_iter().filter(|vpc| vpc.dhcp_options_id == id))
        }
        _ => Vec::new(),
    };
    let mut leaving = Vec::new();
    if let Some(filter) = interface_filter(filter) {
        for interface in interfaces(cx, filter, id).await? {
            if is_leaving(cx, &interface).await? { &mut leaving } else { &mut foreign }.push(interface.blocker());
        }
    }
    Ok((foreign, leaving))
}

fn interface_filter(filter: &str) -> Option<&str> {
    match filter {
        "vpc-id" | "subnet-id" | "group-id" => Some(filter),
        "allocation-id" => Some("association.allocation-id"),
        _ => None,
    }
}

/// Whether an interface is that of something which a prune deletes, and so is no sign of life.
pub async fn goes_with_the_cluster(cx: &Context<'_>, interface: &NetworkInterface) -> Result<bool> {
    Ok(interface.mount_target().is_some() || is_leaving(cx, interface).await?)
}

/// AWS keeps the interfaces of a load balancer, a NAT gateway or a mount target for a while after that has gone.
async fn is_leaving(cx: &Context<'_>, interface: &NetworkInterface) -> Result<bool> {
    if let Some(balancer) = interface.balancer() {
        let all = Balancer::list(cx, |it| it.name == balancer).await?;
        return Ok(all.iter().all(|it| it.is_target_group() || it.is_own(cx)));
    }
    let gateways = cx.tagged::<NatGateway>().await?;
    if gateways.iter().any(|it| cx.owns(&it.tags) && it.has_interface(&interface.network_interface_id)) {
        return Ok(true);
    }
    if let Some(id) = interface.nat_gateway() {
        return Ok(cx
            .by_id::<NatGateway>(id)
            .await?
            .is_none_or(|gateway| !gateway.is_alive() || cx.owns(&gateway.tags)));
    }
    let Some((file_system, id)) = interface.mount_target() else { return Ok(false) };
    match cx.session.mount_targets(file_system).await {
        Ok(all) => Ok(all.iter().all(|target| target.id != id || target.state.starts_with("delet"))),
        Err(error) => Ok(error.kind == Kind::Gone),
    }
}

fn foreign_ones<T: Placed>(cx: &Context<'_>, objects: impl IntoIterator<Item = T>) -> Vec<Blocker> {
    // The cluster's own have names that begin with its name. Others with its tag are not deleted, and so must be named.
    let is_own = |object: &T| cx.owns(object.tags()) && object.name().starts_with(cx.name);
    let foreign = objects.into_iter().filter(|object| object.is_alive() && !is_own(object));
    foreign.map(|object| Blocker::new(T::KIND, object.id(), object.name())).collect()
}

async fn contents_of_vpc(cx: &Context<'_>, vpc: &str) -> Result<Vec<Blocker>> {
    let (subnets, tables, groups, endpoints, gateways, egress_only) = futures::try_join!(
        cx.within::<Subnet>(vpc),
        cx.within::<RouteTable>(vpc),
        cx.within::<SecurityGroup>(vpc),
        cx.within::<VpcEndpoint>(vpc),
        cx.within::<InternetGateway>(vpc),
        cx.within::<EgressOnlyGateway>(vpc),
    )?;
    let groups =
        groups.iter().filter(|group| group.name != "default" && group.tags.value(&cx.cluster_tag) != Some("owned"));
    let groups = groups.filter(|group| group.name != cx.named("nodes"));
    Ok([
        foreign_ones(cx, subnets),
        foreign_ones(cx, tables.into_iter().filter(|table| !table.is_main())),
        groups.map(|group| Blocker::new(SecurityGroup::KIND, &group.id, &group.name)).collect(),
        foreign_ones(cx, endpoints),
        foreign_ones(cx, gateways),
        foreign_ones(cx, egress_only),
    ]
    .concat())
}

async fn groups_that_name(cx: &Context<'_>, id: &str) -> Result<Vec<Blocker>> {
    let Some(group) = cx.by_id::<SecurityGroup>(id).await? else { return Ok(Vec::new()) };
    let mut others: Vec<SecurityGroup> = cx.within(&group.vpc_id).await?;
    others.retain(|other| {
        other.id != id && !cx.owns(&other.tags) && Rule::all_of(other).iter().any(|rule| rule.peer == id)
    });
    Ok(others.iter().map(|other| Blocker::new("rule of security group", &other.id, &other.name)).collect())
}

async fn foreign_subnets_of(cx: &Context<'_>, id: &str) -> Result<Vec<Blocker>> {
    let Some(table) = cx.by_id::<RouteTable>(id).await? else { return Ok(Vec::new()) };
    let subnets: Vec<Subnet> = cx.within(&table.vpc_id).await?;
    Ok(foreign_ones(cx, subnets.into_iter().filter(|subnet| table.association_of(&subnet.id).is_some())))
}
