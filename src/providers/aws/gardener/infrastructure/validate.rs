//! Reads and checks the user's VPC, group and addresses, before anything is written. They are never changed.

use ipnet::IpNet;
use trowel_cloud::{Error, Kind, Result, StepResult, pass::Label};

use super::{
    config::{Config, FIELD, Purpose, Zone},
    context::Context,
    keys,
    nat::address_name,
    vpc,
};
use crate::client::{
    Address, DhcpOptions, EgressOnlyGateway, InternetGateway, NatGateway, Object, Placed, SecurityGroup, Vpc,
};

/// What the user's VPC brings.
#[derive(Clone)]
pub struct UsersVpc {
    pub vpc: Vpc,
    pub ipv6_block: Option<String>,
    /// Empty if the cluster needs none.
    pub internet_gateway: String,
    pub egress_only_gateway: String,
}

/// Reads a resource that this field names. The user may have made it a moment ago.
pub async fn named<T: Object, Look>(cx: &Context<'_>, field: &str, id: &str, look: impl Fn() -> Look) -> StepResult<T>
where
    Look: Future<Output = Result<Option<T>>>,
{
    let label = Label { kind: T::KIND, name: id };
    let lookup = async {
        let found = cx.pass.look_until_sure(label, look).await?;
        found.ok_or_else(|| {
            Kind::Configuration.in_field(field, "names nothing that exists in this region and VPC").absent()
        })
    };
    cx.pass.read(label, lookup, T::id).await
}

pub async fn users_vpc(cx: &Context<'_>, config: &Config, id: &str) -> StepResult<UsersVpc> {
    let field = &format!("{FIELD}.networks.vpc.id");
    let vpc: Vpc = named(cx, field, id, || cx.by_id(id)).await?;
    let wrong = |cause: &str| Kind::Configuration.in_field(field, format!("the VPC {id} {cause}"));
    let ipv6_block = vpc.ipv6_blocks.associated().next().filter(|_| config.needs_ipv6_block).map(str::to_owned);
    if config.needs_ipv6_block && ipv6_block.is_none() {
        return Err(cx.pass.stop(wrong("has no IPv6 block")));
    }
    let (dns, internet, egress_only) = futures::join!(
        check_dns(cx, &vpc, wrong),
        gateway::<InternetGateway>(cx, id, !config.has_users_subnets(), wrong("has no internet gateway")),
        gateway::<EgressOnlyGateway>(cx, id, config.has_ipv6, wrong("has no egress-only internet gateway")),
    );
    cx.pass.check(dns)?;
    cx.pass.check(check_ranges(config, &vpc))?;
    let found = UsersVpc { internet_gateway: internet?, egress_only_gateway: egress_only?, ipv6_block, vpc };
    for (key, value) in [
        (keys::VPC, id),
        (keys::VPC_IPV6, found.ipv6_block.as_deref().unwrap_or_default()),
        (keys::INTERNET_GATEWAY, &found.internet_gateway),
        (keys::EGRESS_ONLY_GATEWAY, &found.egress_only_gateway),
    ] {
        cx.pass.remember_or_forget(key, Some(value).filter(|value| !value.is_empty()));
    }
    Ok(found)
}

async fn check_dns(cx: &Context<'_>, vpc: &Vpc, wrong: impl Fn(&str) -> Error) -> Result<()> {
    let (are_on, options) =
        futures::try_join!(vpc::dns_attributes(cx, &vpc.id), cx.by_id::<DhcpOptions>(&vpc.dhcp_options_id))?;
    if let Some(((attribute, _), _)) = vpc::DNS_ATTRIBUTES.iter().zip(are_on).find(|(_, is_on)| !is_on) {
        return Err(wrong(&format!("must have the attribute {attribute} on")));
    }
    let options = options.unwrap_or_default();
    match vpc::dhcp_options(cx).iter().find(|(key, wanted)| options.value(key) != *wanted) {
        Some((key, wanted)) => {
            Err(wrong(&format!("must have the DHCP option {key} {wanted}, and has {:?}", options.value(key))))
        }
        None => Ok(()),
    }
}

async fn gateway<T: Placed>(cx: &Context<'_>, vpc: &str, is_needed: bool, if_missing: Error) -> StepResult<String> {
    if !is_needed {
        return Ok(String::new());
    }
    let label = Label { kind: T::KIND, name: vpc };
    let look = || async { Ok(cx.within::<T>(vpc).await?.into_iter().next()) };
    let lookup = async { cx.pass.look_until_sure(label, look).await?.ok_or(if_missing) };
    Ok(cx.pass.read(label, lookup, T::id).await?.id().to_owned())
}

fn check_ranges(config: &Config, vpc: &Vpc) -> Result<()> {
    let of_vpc = Vec::from_iter(vpc.ipv4_blocks.associated().chain([vpc.cidr_block.as_str()]));
    for (zone, purpose) in config.zones.iter().flat_map(|zone| Purpose::ALL.map(|purpose| (zone, purpose))) {
        if let Some(range) = config.range_of(zone, purpose)
            && !of_vpc.iter().any(|outer| lies_in(range, outer))
        {
            let cause = format!("{range} lies in no range of the VPC {}", vpc.id);
            return Err(Kind::Configuration.in_field(&zone.field(purpose.field()), cause));
        }
    }
    Ok(())
}

pub fn lies_in(inner: &str, outer: &str) -> bool {
    matches!((inner.parse::<IpNet>(), outer.parse::<IpNet>()), (Ok(inner), Ok(outer)) if outer.contains(&inner))
}

pub async fn users_group(cx: &Context<'_>, vpc: &str, id: &str) -> StepResult<()> {
    let look = || async { Ok(cx.within::<SecurityGroup>(vpc).await?.into_iter().find(|group| group.id == id)) };
    named(cx, &format!("{FIELD}.networks.nodesSecurityGroupID"), id, look).await?;
    cx.pass.remember(keys::NODES_GROUP, id);
    Ok(())
}

/// It must be free, or be held by one of the cluster's NAT gateways.
pub async fn users_address(cx: &Context<'_>, zone: &Zone, id: &str) -> StepResult<()> {
    let field = &zone.field("elasticIPAllocationID");
    let address: Address = named(cx, field, id, || cx.by_id(id)).await?;
    if address.association_id.is_empty() {
        return Ok(());
    }
    let label = Label { kind: "holder of elastic IP", name: id };
    let is_ours = || async { Ok(cx.tagged::<NatGateway>().await?.into_iter().find(|gateway| gateway.holds(id))) };
    let holder = cx.pass.about(label, cx.pass.look_until_sure(label, is_ours).await)?;
    if let Some(gateway) = cx.pass.recall(&keys::of_zone(&zone.name, keys::NAT_GATEWAY)).filter(|_| holder.is_none()) {
        cx.pass.about(label, cx.allow_for_lag(&gateway, false))?;
    }
    let in_use =
        || Kind::Configuration.in_field(field, format!("{id} is in use, and by no NAT gateway of this cluster"));
    cx.pass.check(holder.map(drop).ok_or_else(in_use))
}

/// An address that Trowel manages for one zone cannot be named for another, which would leave the first without one.
pub async fn no_address_is_another_zones(cx: &Context<'_>, config: &Config, suffixes: &[String]) -> StepResult<()> {
    let tagged: Vec<Address> = cx.pass.check(cx.tagged().await)?;
    for (managed, suffix) in config.zones.iter().zip(suffixes).filter(|(zone, _)| zone.address.is_none()) {
        let by_name = || tagged.iter().find(|it| it.name() == address_name(cx, suffix)).map(|it| it.id.clone());
        let Some(own) = cx.pass.recall(&keys::of_zone(&managed.name, keys::ADDRESS)).or_else(by_name) else { continue };
        if let Some(zone) = config.zones.iter().find(|zone| zone.address.as_ref() == Some(&own)) {
            let cause = format!("{own} is the address of the zone {}, so name another for that zone too", managed.name);
            return Err(cx.pass.stop(Kind::Configuration.in_field(&zone.field("elasticIPAllocationID"), cause)));
        }
    }
    Ok(())
}
