//! A VPC of the cluster's own, with its DHCP options and its gateways to the internet.

use trowel_api::{
    UNKNOWN,
    v1::{Blocker, Difference, cloud_change::Action},
};
use trowel_cloud::{Kind, Result, StepResult, pass::Label, resource::Resource};

use super::{
    config::{Config, FIELD},
    context::{Context, as_lag, difference},
    keys,
    own::{Own, Rank},
};
use crate::client::{
    Attribute, DhcpOptions, EgressOnlyGateway, InternetGateway, Object, Parameters, Placed, Service, Vpc, parameters,
};

/// Each as a request reads it, and as one writes it.
pub const DNS_ATTRIBUTES: [(&str, &str); 2] =
    [("enableDnsSupport", "EnableDnsSupport.Value"), ("enableDnsHostnames", "EnableDnsHostnames.Value")];

fn own<'a>(cx: &'a Context<'a>, config: &Config) -> Own<'a, Vpc> {
    let range = config.vpc.cidr.as_deref().unwrap_or_default();
    let own = Own::new(cx, cx.name, keys::VPC)
        .showing("cidr", "CidrBlock", range)
        .showing("tenancy", "InstanceTenancy", if config.is_dedicated { "dedicated" } else { "" })
        .planning(Vpc { cidr_block: range.to_owned(), ..Vpc::default() });
    ipv6_request(config).iter().fold(own, |own, (name, value)| own.with(name, value))
}

/// The VPC that exists, if any. Of several with the cluster's tags, only the state can say which one the nodes are in.
pub async fn find(cx: &Context<'_>, config: &Config) -> StepResult<Option<Vpc>> {
    let own = own(cx, config);
    let found = own.look_up().await?;
    let Some(found) = found else {
        return cx.pass.check(cx.check_account().await).map(|()| None);
    };
    let all = cx.pass.about(own.label(), own.matches().await)?;
    if all.len() > 1 && own.recorded().as_ref() != Some(&found.id) {
        let error = Kind::Blocked.because("several have the cluster's tags; remove them from all but the one in use");
        let blockers = all.iter().map(|vpc| Blocker::new(Vpc::KIND, &vpc.id, &vpc.cidr_block)).collect();
        return Err(cx.pass.stop_step(own.label(), error.with_blockers(blockers)));
    }
    for other in all.iter().filter(|other| other.id != found.id) {
        cx.pass.warn(format!("the VPC {} has the cluster's tags too, and will be deleted with the cluster", other.id));
    }
    if config.vpc.cidr.as_deref().is_some_and(|wanted| !is_same_range(wanted, &found.cidr_block)) {
        let cause = format!("cannot change, and the VPC {} has {}", found.id, found.cidr_block);
        return Err(cx.pass.stop(Kind::Configuration.in_field(&format!("{FIELD}.networks.vpc.cidr"), cause)));
    }
    Ok(Some(found))
}

pub async fn ensure(cx: &Context<'_>, config: &Config) -> StepResult<Vpc> {
    own(cx, config).ensure().await
}

/// AWS clears the host bits of a range.
pub fn is_same_range(a: &str, b: &str) -> bool {
    let network = |text: &str| text.parse::<ipnet::IpNet>().ok().map(|range| range.trunc());
    network(a) == network(b)
}

/// The VPC's /56, if the cluster needs one.
pub async fn ensure_ipv6_block(cx: &Context<'_>, config: &Config, vpc: &Vpc) -> StepResult<Option<String>> {
    if !config.needs_ipv6_block {
        return Ok(None);
    }
    let label = Label { kind: "IPv6 block of VPC", name: cx.name };
    let mut block = vpc.ipv6_blocks.associated().next().map(str::to_owned);
    if vpc.ipv6_blocks.taken().next().is_none() && !cx.pass.has_created(&vpc.id) {
        let asked = [parameters([("VpcId", vpc.id.as_str())]), ipv6_request(config)].concat();
        // A second request would give the VPC a second block, so it is announced like a create.
        let associate = async { cx.write(Service::Ec2, "AssociateVpcCidrBlock", asked).await.map(drop) };
        let shown = vec![difference("cidr", "", UNKNOWN)];
        let is_expected = cx.pass.recall(keys::VPC_IPV6).is_some();
        let look =
            || async { Ok(cx.by_id::<Vpc>(&vpc.id).await?.filter(|vpc| vpc.ipv6_blocks.taken().next().is_some())) };
        if !is_expected || cx.pass.about(label, cx.pass.look_until_sure(label, look).await)?.is_none() {
            cx.adjust(label, Action::Create, &vpc.id, shown, cx.pass.send_create(label, associate)).await?;
        }
    }
    if block.is_none() && cx.pass.is_dry_run() {
        return Ok(Some(UNKNOWN.to_owned()));
    }
    if block.is_none() {
        let fresh = cx.pass.about(label, cx.reread::<Vpc>(&vpc.id).await)?;
        block = fresh.and_then(|vpc| vpc.ipv6_blocks.associated().next().map(str::to_owned));
    }
    let block = cx.pass.about(label, block.ok_or_else(|| Kind::Waiting.because("AWS is still associating it")))?;
    cx.pass.pending_creates().resolve(label);
    cx.pass.remember(keys::VPC_IPV6, &block);
    Ok(Some(block))
}

fn ipv6_request(config: &Config) -> Parameters {
    let pool =
        config.vpc.ipv6_ipam_pool.as_ref().and_then(|pool| Some((pool.id.as_deref()?, pool.cidr_block.as_deref())));
    match pool {
        _ if !config.needs_ipv6_block => Parameters::new(),
        Some((id, Some(block))) => parameters([("Ipv6IpamPoolId", id), ("Ipv6CidrBlock", block)]),
        Some((id, None)) => parameters([("Ipv6IpamPoolId", id), ("Ipv6NetmaskLength", "56")]),
        None => parameters([("AmazonProvidedIpv6CidrBlock", "true")]),
    }
}

/// The options by which a node's host name is its private DNS name, as Kubernetes expects.
pub fn dhcp_options(cx: &Context<'_>) -> [(&'static str, String); 2] {
    let region = &cx.session.region.name;
    let domain = if region == "us-east-1" { "ec2.internal".to_owned() } else { format!("{region}.compute.internal") };
    [("domain-name", domain), ("domain-name-servers", "AmazonProvidedDNS".to_owned())]
}

pub async fn ensure_dhcp_options(cx: &Context<'_>, vpc: Option<&Vpc>) -> StepResult<DhcpOptions> {
    let vpcs: Vec<Vpc> = cx.pass.check(cx.tagged().await)?;
    let rank = |options: &DhcpOptions| match vpc {
        Some(vpc) if vpc.dhcp_options_id == options.id => Rank::Preferred,
        _ if vpcs.iter().any(|other| other.dhcp_options_id == options.id) => Rank::Other,
        _ => Rank::Spare,
    };
    let mut own = Own::new(cx, cx.name, keys::DHCP_OPTIONS).ranked(rank);
    for (n, (key, value)) in (1..).zip(dhcp_options(cx)) {
        own = own.with(&format!("DhcpConfiguration.{n}.Key"), key);
        own = own.showing(key, &format!("DhcpConfiguration.{n}.Value.1"), &value);
    }
    own.ensure().await
}

/// Whether each of [`DNS_ATTRIBUTES`] is on.
pub async fn dns_attributes(cx: &Context<'_>, vpc: &str) -> Result<[bool; 2]> {
    let [support, host_names] = DNS_ATTRIBUTES.map(|(attribute, _)| is_on(cx, vpc, attribute));
    futures::try_join!(support, host_names).map(Into::into)
}

async fn is_on(cx: &Context<'_>, vpc: &str, attribute: &str) -> Result<bool> {
    let asked = parameters([("VpcId", vpc), ("Attribute", attribute)]);
    let attribute: Attribute = cx.session.read_one(Service::Ec2, "DescribeVpcAttribute", asked).await?;
    Ok(attribute.value.eq_ignore_ascii_case("true"))
}

pub async fn ensure_dns(cx: &Context<'_>, vpc: &Vpc, options: &DhcpOptions) -> StepResult<()> {
    let label = Label { kind: "DNS settings of VPC", name: cx.name };
    let are_on = if cx.pass.has_created(&vpc.id) {
        [true, false]
    } else {
        cx.pass.about(label, dns_attributes(cx, &vpc.id).await.map_err(as_lag))?
    };
    let off = Vec::from_iter(DNS_ATTRIBUTES.iter().zip(are_on).filter(|(_, is_on)| !is_on).map(|(names, _)| *names));
    let has_other_options = vpc.dhcp_options_id != options.id;
    let mut differences = Vec::from_iter(off.iter().map(|(name, _)| difference(name, "false", "true")));
    differences.extend(Difference::between("DHCP options", &vpc.dhcp_options_id, &options.id));
    let writes = async {
        let of_vpc = |name, value| parameters([("VpcId", vpc.id.as_str()), (name, value)]);
        // EC2 takes one attribute at a time, and host names need DNS support.
        for (_, parameter) in &off {
            cx.write(Service::Ec2, "ModifyVpcAttribute", of_vpc(parameter, "true")).await?;
        }
        if has_other_options {
            cx.write(Service::Ec2, "AssociateDhcpOptions", of_vpc("DhcpOptionsId", &options.id)).await?;
        }
        Ok(())
    };
    cx.adjust(label, Action::Update, &vpc.id, differences, writes).await
}

/// One that was made but never attached is adopted too.
pub async fn ensure_internet_gateway(cx: &Context<'_>, vpc: Option<&Vpc>) -> StepResult<InternetGateway> {
    let vpc = vpc.map_or("", |vpc| &vpc.id);
    Own::new(cx, cx.name, keys::INTERNET_GATEWAY)
        .only_if(|gateway: &InternetGateway| ["", vpc].contains(&gateway.vpc()))
        .ranked(|gateway| if gateway.vpc().is_empty() { Rank::Spare } else { Rank::Preferred })
        .ensure()
        .await
}

pub async fn attach(cx: &Context<'_>, gateway: &InternetGateway, vpc: &str) -> StepResult<()> {
    let label = Label { kind: "attachment of internet gateway", name: cx.name };
    let asked = parameters([("InternetGatewayId", gateway.id.as_str()), ("VpcId", vpc)]);
    let attach = async { cx.write(Service::Ec2, "AttachInternetGateway", asked).await.map(drop) };
    cx.adjust(
        label,
        Action::Create,
        &gateway.id,
        Vec::from_iter(Difference::between("VPC", gateway.vpc(), vpc)),
        attach,
    )
    .await
}

pub async fn ensure_egress_only_gateway(cx: &Context<'_>, vpc: &str) -> StepResult<EgressOnlyGateway> {
    Own::new(cx, cx.name, keys::EGRESS_ONLY_GATEWAY).within(vpc).with("VpcId", vpc).ensure().await
}
