//! Subnets that the user supplies. They get only the tags by which Kubernetes finds them and their route tables.

use trowel_api::v1::{Difference, cloud_change::Action};
use trowel_cloud::{
    Kind, Result, StepResult,
    pass::{Label, all},
};

use super::{
    config::{Config, Purpose, Zone},
    context::{CLUSTER_TAG, Context, difference},
    keys, tags,
    validate::{lies_in, named},
};
use crate::client::{Object, RouteTable, Subnet};

/// Its value is the key of a role tag that Gardener has added.
const ADDED_ROLE: &str = "gardener.cloud/managed-tag";
const SHARED: &str = "shared";

/// A subnet of the cluster, be it the user's or its own.
pub type InUse = (Purpose, Subnet);

/// Reads and checks the subnets that are named, and finds those that the user has tagged for load balancers.
pub async fn read(cx: &Context<'_>, config: &Config, vpc: &str) -> StepResult<Vec<InUse>> {
    let mut in_use = Vec::new();
    for (zone, purpose) in config.zones.iter().flat_map(|zone| Purpose::ALL.map(|purpose| (zone, purpose))) {
        let Some(id) = zone.subnet(purpose) else { continue };
        let field = &zone.field(&format!("{}SubnetID", purpose.field()));
        let look = || async { Ok(cx.within::<Subnet>(vpc).await?.into_iter().find(|subnet| subnet.id == id)) };
        let subnet = named(cx, field, id, look).await?;
        if let Some(fault) = fault(config, zone, purpose, &subnet) {
            return Err(cx.pass.stop(Kind::Configuration.in_field(field, format!("the subnet {id} {fault}"))));
        }
        in_use.push((purpose, subnet));
    }
    let listed: Vec<Subnet> = cx.pass.check(cx.within(vpc).await)?;
    cx.pass.check(discover(cx, listed, &mut in_use))?;
    remember(cx, &in_use);
    Ok(in_use)
}

fn fault(config: &Config, zone: &Zone, purpose: Purpose, subnet: &Subnet) -> Option<String> {
    let is_for_workers = purpose == Purpose::Workers;
    let nodes = config.networking.nodes.as_deref().filter(|_| is_for_workers && config.has_ipv4);
    let needs_ipv6 = config.has_ipv6 || (config.needs_ipv6_block && !is_for_workers);
    if subnet.availability_zone != zone.name {
        Some(format!("is in the zone {}", subnet.availability_zone))
    } else if subnet.cidr_block.is_empty() && (config.has_ipv4 || !is_for_workers) {
        Some("has no IPv4 range".to_owned())
    } else if let Some(nodes) = nodes.filter(|nodes| !nodes.contains(':') && !lies_in(&subnet.cidr_block, nodes)) {
        Some(format!("has {}, which is outside the Shoot's nodes {nodes}", subnet.cidr_block))
    } else if needs_ipv6 && subnet.ipv6_blocks.associated().count() != 1 {
        Some("must have exactly one IPv6 range".to_owned())
    } else if config.has_ipv6 && is_for_workers && !subnet.assign_ipv6_address_on_creation {
        Some("must assign IPv6 addresses on creation".to_owned())
    } else {
        None
    }
}

/// With two for one role in one zone, it would be left to chance which one a load balancer gets.
fn discover(cx: &Context<'_>, listed: Vec<Subnet>, in_use: &mut Vec<InUse>) -> Result<()> {
    for subnet in listed.into_iter().filter(|subnet| subnet.tags.value(&cx.cluster_tag).is_some()) {
        for purpose in Purpose::ALL {
            let Some(role) = purpose.role_tag().filter(|role| subnet.tags.value(role) == Some("1")) else { continue };
            let zone = &subnet.availability_zone;
            match in_use.iter().find(|(known, other)| *known == purpose && other.availability_zone == *zone) {
                None => in_use.push((purpose, subnet.clone())),
                Some((_, other)) if other.id == subnet.id => {}
                Some((_, other)) => {
                    let cause = format!("{zone} has two subnets for {role}, which are {} and {}", other.id, subnet.id);
                    return Err(Kind::Configuration
                        .because(cause)
                        .advice(format!("remove {} from one", cx.cluster_tag)));
                }
            }
        }
    }
    Ok(())
}

fn remember(cx: &Context<'_>, in_use: &[InUse]) {
    for key in cx.pass.recall_all().keys().filter(|key| key.starts_with(keys::ZONES) && key.contains("/Subnet")) {
        cx.pass.forget(key);
    }
    for (purpose, subnet) in in_use {
        let ipv6 = subnet.ipv6_blocks.associated().next().unwrap_or_default();
        for (end, value) in [("", subnet.id.as_str()), ("CIDR", &subnet.cidr_block), ("IPv6CIDR", ipv6)] {
            let key = keys::of_zone(&subnet.availability_zone, &format!("{}{end}", purpose.key()));
            cx.pass.remember_or_forget(&key, Some(value).filter(|value| !value.is_empty()));
        }
    }
}

pub async fn ensure_tags(cx: &Context<'_>, config: &Config, vpc: &str, in_use: &[InUse]) -> StepResult<()> {
    let is_named = |subnet: &Subnet| {
        config.zones.iter().any(|zone| Purpose::ALL.iter().any(|it| zone.subnet(*it) == Some(&subnet.id)))
    };
    let mut subnets = Vec::new();
    for (purpose, subnet) in in_use.iter().filter(|(_, subnet)| is_named(subnet)) {
        let Some(role) = purpose.role_tag() else { continue };
        let mut changes = share(cx, subnet);
        if subnet.tags.value(role).is_none_or(str::is_empty) {
            changes.extend([difference(role, "", "1"), difference(ADDED_ROLE, "", role)]);
        }
        subnets.push(change_tags(cx, subnet, changes));
    }
    let (subnets, tables) = futures::join!(all(subnets), ensure_table_tags(cx, config, vpc, in_use));
    subnets.and(tables)
}

/// Without an overlay, the route controller puts the pods' routes into the tables that have the cluster's tag.
async fn ensure_table_tags(cx: &Context<'_>, config: &Config, vpc: &str, in_use: &[InUse]) -> StepResult<()> {
    if !config.has_ipv4 || cx.pass.check(config.networking.has_overlay())? {
        return Ok(());
    }
    let tables: Vec<RouteTable> = cx.pass.check(cx.within(vpc).await)?;
    let mut used: Vec<&RouteTable> = Vec::new();
    for (_, subnet) in in_use.iter().filter(|(purpose, _)| *purpose == Purpose::Workers) {
        let own = tables.iter().find(|table| table.association_of(&subnet.id).is_some());
        let table = own.or_else(|| tables.iter().find(|table| table.is_main()));
        let table = cx.pass.check(table.ok_or_else(|| Kind::Waiting.because("AWS lists no route table of the VPC")))?;
        cx.pass.remember(&keys::of_zone(&subnet.availability_zone, keys::ZONE_TABLE), &table.id);
        if used.iter().all(|known| known.id != table.id) {
            used.push(table);
        }
    }
    all(Vec::from_iter(used.into_iter().map(|table| change_tags(cx, table, share(cx, table))))).await
}

fn share(cx: &Context<'_>, object: &impl Object) -> Vec<Difference> {
    Vec::from_iter(Difference::between(
        &cx.cluster_tag,
        object.tags().value(&cx.cluster_tag).unwrap_or_default(),
        SHARED,
    ))
}

pub fn is_shared(cx: &Context<'_>, object: &impl Object) -> bool {
    object.tags().value(&cx.cluster_tag) == Some(SHARED)
}

/// A role tag stays, since others may have come to rely on it. Gardener's note of it goes with the last cluster.
pub async fn untag(cx: &Context<'_>, object: &impl Object) -> StepResult<()> {
    let mut changes = vec![difference(&cx.cluster_tag, object.tags().value(&cx.cluster_tag).unwrap_or_default(), "")];
    let is_last = object.tags().items.iter().all(|tag| !tag.key.starts_with(CLUSTER_TAG) || tag.key == cx.cluster_tag);
    changes.extend(object.tags().value(ADDED_ROLE).filter(|_| is_last).map(|role| difference(ADDED_ROLE, role, "")));
    change_tags(cx, object, changes).await
}

async fn change_tags<T: Object>(cx: &Context<'_>, object: &T, changes: Vec<Difference>) -> StepResult<()> {
    let label = Label { kind: T::KIND, name: object.id() };
    cx.adjust(label, Action::Update, object.id(), tags::shown(changes.clone()), tags::apply(cx, object.id(), &changes))
        .await
}
