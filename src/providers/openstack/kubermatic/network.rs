//! The floating IP pools, the network, and its subnet of each family.

use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use trowel_actuator::kubermatic::{Input, irreplaceable, missing};
use trowel_api::json::FieldError;
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
    resource::Resource,
};
use trowel_kubermatic::{Family, Networking, annotation};

use super::{
    context::{Context, looks_like_id},
    named::{Fixed, Named},
    part::{CLOUD, NETWORK_FIELD, Part, subnet_field},
};
use crate::client::{Identity, Network, Object, Subnet, SubnetPool, only};

/// What the spec and the datacenter ask for. As with Kubermatic, a text that is only for a new subnet
/// is parsed only when one is to be made.
pub struct Config {
    load_balancer_pool: String,
    ipv4_range: String,
    ipv4_addresses: String,
    ipv6_range: String,
    ipv6_pool: String,
    dns_servers: Vec<String>,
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

        let spec: Spec = input.cluster.spec(CLOUD)?;
        let Datacenter { dns_servers } = input.datacenter.spec(CLOUD)?;
        Ok(Self {
            load_balancer_pool: spec.load_balancer_pool,
            ipv4_range: spec.subnet_cidr,
            ipv4_addresses: spec.subnet_allocation_pool,
            ipv6_range: spec.ipv6_subnet_cidr,
            ipv6_pool: spec.ipv6_subnet_pool,
            dns_servers,
        })
    }
}

/// An empty text stands for the default.
fn subnet_range(field: &str, text: &str, family: Family) -> Result<IpNet, FieldError> {
    let field = format!("spec.cloud.openstack.{field}");
    let default = if family == Family::Ipv4 { "192.168.1.0/24" } else { "fd00::/64" };
    let range = Networking::range(&field, if text.is_empty() { default } else { text })?;
    if Family::of(range) != family {
        return Err(FieldError::new(field, "is of the other IP family"));
    }
    Ok(range)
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

/// Finds the floating IP pools of the machines and of the load balancers, and returns the former. Both IDs go into
/// annotations, from which the cluster's cloud config is made.
pub async fn read_pools(cx: &Context<'_>, config: &Config) -> StepResult<Network> {
    let pass = cx.input.pass;
    let draft = cx.input.draft;
    let read = async |field, name: &str| {
        let lookup = async {
            let mut pools: Vec<Network> = cx.session.list(&vec![("router:external", "true".to_owned())]).await?;
            pools.retain(|pool| pool.external && (name.is_empty() || pool.name() == name));
            if name.is_empty() {
                pools.into_iter().next().ok_or_else(|| Kind::Blocked.because("the cloud has no external network"))
            } else {
                only(pools)?.ok_or_else(|| missing(CLOUD, field))
            }
        };
        let name = if name.is_empty() { "(first)" } else { name };
        pass.read(Label { kind: "floating IP pool", name }, lookup, Network::id).await
    };
    let machines = read("floatingIPPool", &draft.field("floatingIPPool")).await?;
    let balancers = match config.load_balancer_pool.as_str() {
        "" => machines.clone(),
        name => read("loadBalancerFloatingIPPool", name).await?,
    };
    draft.write("floatingIPPool", machines.name());
    draft.annotate(annotation::FLOATING_IP_POOL, machines.id());
    draft.annotate(annotation::LOAD_BALANCER_POOL, balancers.id());
    Ok(machines)
}

pub fn named<'a>(cx: &'a Context<'a>) -> Named<'a, Network> {
    Named::new(cx, cx.input.name_in(NETWORK_FIELD))
}

/// Finds the network of the cluster's subnet, or else the one with the name. Returns `None` if one is to be made.
pub async fn find(cx: &Context<'_>, subnet: Option<&Subnet>) -> StepResult<Option<Network>> {
    let named = named(cx);
    let look = || async {
        let mut visible = named.visible().await?;
        visible.retain(|network| !network.external);
        if let Some(subnet) = subnet {
            if let Some(network) = visible.iter().find(|network| subnet.is_inside(network.id())) {
                return Ok(Some(network.clone()));
            }
            if let Some(network) = cx.by_id(&subnet.network_id).await? {
                return Ok(Some(network));
            }
        }
        // A network of the user's may be shared from another project, but one in this project comes first.
        let is_in_project = |network: &Network| cx.session.is_in_project(network.identity());
        if visible.iter().any(is_in_project) || cx.owns(Part::Network) {
            visible.retain(is_in_project);
        }
        cx.session.choose(&cx.mark, visible).await
    };
    let found = cx.about::<Network, _>(&named.name, cx.look(&named.name, cx.expects(Part::Network), look).await)?;
    if let Some(other) = &found
        && other.name() != named.name
        && !cx.stored(NETWORK_FIELD).is_empty()
    {
        cx.input.pass.warn(format!(
            "spec.cloud.openstack.{NETWORK_FIELD} is {:?}, but the cluster's subnet is in the network {:?}",
            named.name,
            other.name()
        ));
    }
    Ok(found)
}

pub async fn ensure(cx: &Context<'_>, found: Option<Network>) -> StepResult<Network> {
    let named = &named(cx);
    let Some(found) = found else {
        let planned = Network { identity: Identity::planned(&named.name), ..Network::default() };
        return cx.input.pass.ensure(named, &Fixed { named, fields: json!({"admin_state_up": true}), planned }).await;
    };
    let is_own = cx.owns(Part::Network) && (found.name() == named.name || cx.has_made(&found));
    if is_own {
        named.remove_duplicates(&found).await?;
    }
    Ok(cx.input.pass.keep(named, found, is_own))
}

pub fn named_subnet<'a>(cx: &'a Context<'a>, family: Family) -> Named<'a, Subnet> {
    let suffix = if family == Family::Ipv4 { "" } else { "-ipv6" };
    Named::new(cx, format!("{}{suffix}", cx.input.cluster.default_name()))
}

/// The ID in the spec proves nothing, since the user may have put another subnet's there.
pub fn is_own_subnet(cx: &Context<'_>, family: Family, subnet: &Subnet) -> bool {
    cx.owns(Part::Subnet(family)) && (subnet.name() == named_subnet(cx, family).name || cx.has_made(subnet))
}

/// Finds the subnet whose ID the spec has. Returns `None` if there is no ID, or if another subnet may take its place.
pub async fn recorded_subnet(cx: &Context<'_>, family: Family) -> StepResult<Option<Subnet>> {
    let field = subnet_field(family);
    let id = cx.stored(field);
    if id.is_empty() {
        return Ok(None);
    }
    let is_own = cx.owns(Part::Subnet(family));
    let name = named_subnet(cx, family).name;
    let found = cx.look(&name, cx.expects(Part::Subnet(family)), || cx.by_id(id)).await;
    let result = match found {
        Ok(None) if family == Family::Ipv4 && is_own => {
            Err(irreplaceable(CLOUD, field).advice("first check that the credentials are for the cluster's project"))
        }
        Ok(None) if family == Family::Ipv4 || !looks_like_id(id) => Err(missing(CLOUD, field)),
        Ok(None) if !is_own => {
            let warning = format!("the subnet {id} of spec.cloud.openstack.{field} does not exist, and is replaced");
            cx.input.pass.warn(warning);
            Ok(None)
        }
        found => found,
    };
    cx.about::<Subnet, _>(id, result)
}

/// Finds the subnet with the default name. Returns `None` if one is to be made.
pub async fn unrecorded_subnet(
    cx: &Context<'_>,
    family: Family,
    network: Option<&Network>,
) -> StepResult<Option<Subnet>> {
    let Some(network) = network else { return Ok(None) };
    let named = named_subnet(cx, family).inside(network.id());
    cx.about::<Subnet, _>(&named.name, cx.look(&named.name, cx.expects(Part::Subnet(family)), || named.find()).await)
}

/// The fields of a new subnet. They are worked out before anything is claimed, since a pool may be missing.
pub async fn subnet_fields(cx: &Context<'_>, config: &Config, family: Family) -> StepResult<Value> {
    let pass = cx.input.pass;
    let mut servers = Vec::new();
    for text in config.dns_servers.iter().unique() {
        match text.parse::<IpAddr>() {
            Ok(server) if server.is_ipv4() == (family == Family::Ipv4) => servers.push(server),
            Ok(_) => {}
            // Kubermatic passes over it too.
            Err(_) => pass.warn(format!("the datacenter's DNS server {text:?} is not an IP address, and is left out")),
        }
    }
    let mut fields = json!({"enable_dhcp": true, "dns_nameservers": servers});
    let addresses = match family {
        Family::Ipv4 => pass.check(ipv4_addresses(cx, config))?,
        Family::Ipv6 => {
            let mode = "dhcpv6-stateless";
            let mut addresses = json!({"ip_version": 6, "ipv6_address_mode": mode, "ipv6_ra_mode": mode});
            match cx.about::<SubnetPool, _>(&config.ipv6_pool, ipv6_pool(cx, config).await)? {
                Some(pool) => addresses["subnetpool_id"] = json!(pool.id()),
                None => {
                    addresses["cidr"] = json!(pass.check(subnet_range("ipv6SubnetCidr", &config.ipv6_range, family))?)
                }
            }
            addresses
        }
    };
    trowel_api::patch::apply(&mut fields, &addresses);
    Ok(fields)
}

fn ipv4_addresses(cx: &Context<'_>, config: &Config) -> Result<Value, FieldError> {
    let range = subnet_range("subnetCidr", &config.ipv4_range, Family::Ipv4)?;
    let mut fields = json!({"ip_version": 4, "cidr": range});
    if config.ipv4_addresses.is_empty() {
        return Ok(fields);
    }
    match allocation_pool(&config.ipv4_addresses, range) {
        Ok((start, end)) => fields["allocation_pools"] = json!([{"start": start, "end": end}]),
        Err(error) if config.ipv4_range.is_empty() => {
            cx.input.pass.warn(format!("{error}; without subnetCidr it is ignored, as it is by Kubermatic"));
        }
        Err(error) => return Err(error),
    }
    Ok(fields)
}

/// The subnet pool that the spec names or, unless the spec gives a range, the cloud's default pool.
async fn ipv6_pool(cx: &Context<'_>, config: &Config) -> Result<Option<SubnetPool>> {
    match config.ipv6_pool.as_str() {
        "" if !config.ipv6_range.is_empty() => Ok(None),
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

pub async fn create_subnet(
    cx: &Context<'_>,
    family: Family,
    network: &Network,
    mut fields: Value,
) -> StepResult<Subnet> {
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
