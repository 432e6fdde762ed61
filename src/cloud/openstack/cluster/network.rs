//! The floating IP pools, the network, and its subnet of each family.

use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use trowel_api::json::FieldError;
use trowel_kubermatic::{Family, Networking, annotation};

use super::{
    CLOUD, Context, Part,
    named::{Fixed, Named},
};
use crate::{
    Kind, Result,
    kubermatic::{Input, irreplaceable, missing},
    openstack::client::{Identity, Network, Object, Subnet, SubnetPool, only},
    pass::{Label, Step},
    resource::Resource,
};

/// What the spec and the datacenter ask for.
pub struct Config {
    load_balancer_pool: String,
    ipv4_range: IpNet,
    /// Checked only for a new subnet: Kubermatic ignored it unless `subnetCidr` was set.
    ipv4_addresses: String,
    ipv6_range: Option<IpNet>,
    ipv6_pool: String,
    dns_servers: Vec<IpAddr>,
}

impl Config {
    pub fn read(input: &Input<'_>) -> Result<Self, FieldError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            #[serde(rename = "loadBalancerFloatingIPPool")]
            load_balancer_pool: String,
            subnet_cidr: String,
            subnet_allocation_pool: String,
            ipv6_subnet_cidr: String,
            ipv6_subnet_pool: String,
        }
        #[derive(Deserialize)]
        struct Datacenter {
            #[serde(default, rename = "dnsServers", alias = "dns_servers")]
            dns_servers: Vec<String>,
        }

        let (spec, Datacenter { dns_servers }): (Spec, _) = (input.cluster.spec(CLOUD)?, input.datacenter.spec(CLOUD)?);
        let range = |field: &str, text: &str, family| {
            let field = format!("spec.cloud.openstack.{field}");
            match Some(text).filter(|text| !text.is_empty()).map(|text| Networking::range(&field, text)).transpose()? {
                Some(range) if Family::of(range) != family => Err(FieldError::new(field, "is of the other IP family")),
                range => Ok(range),
            }
        };
        let ipv4_range = range("subnetCidr", &spec.subnet_cidr, Family::Ipv4)?;
        let ipv4_range = ipv4_range.unwrap_or(IpNet::new_assert([192, 168, 1, 0].into(), 24));
        Ok(Self {
            ipv4_addresses: spec.subnet_allocation_pool,
            ipv6_range: range("ipv6SubnetCidr", &spec.ipv6_subnet_cidr, Family::Ipv6)?,
            // Kubermatic passes over one that is no address too.
            dns_servers: dns_servers.iter().filter_map(|server| server.parse().ok()).unique().collect(),
            load_balancer_pool: spec.load_balancer_pool,
            ipv6_pool: spec.ipv6_subnet_pool,
            ipv4_range,
        })
    }
}

fn allocation_pool(text: &str, range: IpNet) -> Result<(IpAddr, IpAddr), FieldError> {
    let address = |text: &str| text.trim().parse::<IpAddr>().ok().filter(|address| range.contains(address));
    let ends = text.split_once('-').and_then(|(first, last)| address(first).zip(address(last)));
    ends.filter(|(first, last)| first <= last).ok_or_else(|| {
        FieldError::new(
            "spec.cloud.openstack.subnetAllocationPool",
            format!("{text:?} is not first-last within {range}"),
        )
    })
}

/// Returns that of the machines. The cluster's cloud config reads both from the annotations.
pub async fn read_pools(cx: &Context<'_>, config: &Config) -> Step<Network> {
    let (pass, ledger) = (cx.input.pass, cx.input.ledger);
    let read = async |field, name: &str| {
        let lookup = async {
            let mut pools: Vec<Network> = cx.session.list(&vec![("router:external", "true".to_owned())]).await?;
            pools.retain(|pool| pool.external && (name.is_empty() || pool.name() == name));
            match name {
                "" => {
                    pools.into_iter().next().ok_or_else(|| Kind::Blocked.because("the cloud has no external network"))
                }
                _ => only(pools)?.ok_or_else(|| missing(CLOUD, field)),
            }
        };
        let name = if name.is_empty() { "(first)" } else { name };
        pass.read(Label { kind: "floating IP pool", name }, lookup, Network::id).await
    };
    let machines = read("floatingIPPool", &ledger.field("floatingIPPool")).await?;
    let balancers = match config.load_balancer_pool.as_str() {
        "" => machines.clone(),
        name => read("loadBalancerFloatingIPPool", name).await?,
    };
    ledger.write("floatingIPPool", machines.name());
    ledger.annotate(annotation::FLOATING_IP_POOL, machines.id());
    ledger.annotate(annotation::LOAD_BALANCER_POOL, balancers.id());
    Ok(machines)
}

pub fn named<'a>(cx: &'a Context<'a>) -> Named<'a, Network> {
    Named::new(cx, cx.input.name_in("network"))
}

/// The user's may be shared from another project.
pub async fn find(cx: &Context<'_>) -> Step<Option<Network>> {
    let network = named(cx);
    let mut visible = cx.about::<Network, _>(&network.name, network.visible().await)?;
    visible.retain(|it| !it.external);
    if visible.iter().any(|it| cx.session.is_in_project(it.identity())) || cx.owns(Part::Network) {
        visible.retain(|it| cx.session.is_in_project(it.identity()));
    }
    cx.about::<Network, _>(&network.name, only(visible))
}

pub async fn ensure(cx: &Context<'_>, found: Option<Network>) -> Step<Network> {
    let named = &named(cx);
    let planned = Network { identity: Identity::planned(&named.name), ..Network::default() };
    match found {
        Some(found) => Ok(cx.input.pass.keep(named, found, cx.owns(Part::Network))),
        None => cx.input.pass.ensure(named, &Fixed { named, fields: json!({"admin_state_up": true}), planned }).await,
    }
}

pub fn subnet_field(family: Family) -> &'static str {
    if family == Family::Ipv4 { "subnetID" } else { "ipv6SubnetID" }
}

pub fn named_subnet<'a>(cx: &'a Context<'a>, family: Family) -> Named<'a, Subnet> {
    let suffix = if family == Family::Ipv4 { "" } else { "-ipv6" };
    Named::new(cx, format!("{}{suffix}", cx.input.cluster.default_name()))
}

/// `None` if one is to be made.
pub async fn find_subnet(cx: &Context<'_>, family: Family, network: Option<&Network>) -> Step<Option<Subnet>> {
    let (field, named) = (subnet_field(family), named_subnet(cx, family));
    let id = cx.input.ledger.field(field);
    let lookup = async {
        match (cx.by_id::<Subnet>(&id).await?, network) {
            (Some(found), Some(network)) if found.network_id == network.id() => Ok(Some(found)),
            (Some(_), _) => Err(Kind::Configuration.because(format!(
                "spec.cloud.openstack.{field} names it, but it is not in the network of spec.cloud.openstack.network"
            ))),
            (None, _) if !id.is_empty() && !cx.owns(Part::Subnet(family)) => Err(missing(CLOUD, field)),
            (None, _) if !id.is_empty() && family == Family::Ipv4 => Err(irreplaceable(CLOUD, field)),
            (None, Some(network)) => named_subnet(cx, family).inside(network.id()).find().await,
            (None, None) => Ok(None),
        }
    };
    cx.about::<Subnet, _>(if id.is_empty() { &named.name } else { &id }, lookup.await)
}

/// The fields of a new subnet. They are worked out before anything is claimed, since a pool may be missing.
pub async fn subnet_fields(cx: &Context<'_>, config: &Config, family: Family) -> Step<Value> {
    let servers = config.dns_servers.iter().filter(|server| server.is_ipv4() == (family == Family::Ipv4));
    let mut fields = json!({"enable_dhcp": true, "dns_nameservers": Vec::from_iter(servers)});
    let range = match family {
        Family::Ipv4 => {
            let text = Some(config.ipv4_addresses.as_str()).filter(|text| !text.is_empty());
            let addresses =
                cx.input.pass.check(text.map(|text| allocation_pool(text, config.ipv4_range)).transpose())?;
            let addresses = addresses.map(|(start, end)| [json!({"start": start, "end": end})]);
            json!({"ip_version": 4, "cidr": config.ipv4_range, "allocation_pools": addresses})
        }
        Family::Ipv6 => {
            let pool = cx.about::<SubnetPool, _>(&config.ipv6_pool, ipv6_pool(cx, config).await)?;
            let cidr = pool.is_none().then(|| config.ipv6_range.map_or("fd00::/64".to_owned(), |it| it.to_string()));
            let (id, mode) = (pool.as_ref().map(SubnetPool::id), "dhcpv6-stateless");
            json!({"ip_version": 6, "cidr": cidr, "subnetpool_id": id, "ipv6_address_mode": mode, "ipv6_ra_mode": mode})
        }
    };
    trowel_api::patch::apply(&mut fields, &range);
    Ok(fields)
}

/// The named one or, unless the spec gives a range, the cloud's default.
async fn ipv6_pool(cx: &Context<'_>, config: &Config) -> Result<Option<SubnetPool>> {
    match config.ipv6_pool.as_str() {
        "" if config.ipv6_range.is_some() => Ok(None),
        "" => {
            let default = vec![("ip_version", "6".to_owned()), ("is_default", "true".to_owned())];
            Ok(cx.session.list(&default).await?.into_iter().next())
        }
        name => {
            let mut pools: Vec<SubnetPool> = cx.session.list(&vec![("name", name.to_owned())]).await?;
            pools.retain(|pool| pool.name() == name);
            only(pools)?.ok_or_else(|| missing(CLOUD, "ipv6SubnetPool")).map(Some)
        }
    }
}

pub async fn create_subnet(cx: &Context<'_>, family: Family, network: &Network, mut fields: Value) -> Step<Subnet> {
    let named = &named_subnet(cx, family).inside(network.id());
    fields["network_id"] = json!(network.id());
    let planned =
        Subnet { identity: Identity::planned(&named.name), network_id: network.id().to_owned(), ..Subnet::default() };
    cx.input.pass.ensure(named, &Fixed { named, fields, planned }).await
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_allocation_pool_lies_in_its_range_and_in_order(ends in any::<[(bool, u8); 2]>(), joint in " ?[-,] ?") {
            let [first, last] = ends.map(|(inside, host)| format!("10.0.{}.{host}", u8::from(!inside)));
            let parsed = allocation_pool(&format!("{first}{joint}{last}"), "10.0.0.0/24".parse().unwrap());
            prop_assert_eq!(parsed.is_ok(), joint.contains('-') && ends[0].0 && ends[1].0 && ends[0].1 <= ends[1].1);
        }
    }
}
