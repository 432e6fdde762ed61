//! The cluster's own network, its subnets, and the share network on them.

use ipnet::{IpNet, Ipv6Net};
use serde_json::json;
use trowel_api::{UNKNOWN, v1::Difference};
use trowel_cloud::{Kind, Result, pass::StepResult, resource::Spec};

use super::{
    blame::blame_operator,
    config::{Range, Source, SubnetConfig},
    context::Context,
    keys,
    own::Own,
    purpose::Purpose,
    supplied,
};
use crate::client::{Identity, Network, Object, ShareNetwork, Subnet};

/// A subnet that is ready, with the range that the status reports for it.
#[derive(Clone)]
pub struct Allocated {
    pub purpose: Purpose,
    /// Its ID is empty if the range has no subnet.
    pub subnet: Subnet,
    pub cidr: String,
    /// Whether the range was read from the cloud, because the configuration does not state it.
    pub discovered: bool,
}

impl Allocated {
    /// The CIDR for the state and `status.networking`, unless it is the Shoot's own node range.
    pub fn reported_cidr(&self) -> Option<String> {
        match (self.purpose, self.cidr.parse::<Ipv6Net>()) {
            (Purpose::Nodes, _) if !self.discovered => None,
            // Kubernetes limits the size of a service range.
            (Purpose::Services, Ok(cidr)) => Some(format!("{}/112", cidr.addr())),
            _ => Some(self.cidr.clone()),
        }
    }
}

pub async fn ensure(cx: &Context<'_>) -> StepResult<Network> {
    cx.pass.ensure(&Own::network(cx), &NetworkSpec { cx }).await
}

pub async fn ensure_subnet(cx: &Context<'_>, network: &Network, config: &SubnetConfig) -> StepResult<Allocated> {
    let stated = match &config.source {
        Source::Unbacked(cidr) | Source::Own(Range::Cidr(cidr)) => Some(cidr),
        Source::Supplied(_) | Source::Own(Range::Pool { .. }) => None,
    };
    let subnet = match &config.source {
        Source::Supplied(id) => supplied::required_subnet(cx, network, config.purpose, id).await?,
        Source::Unbacked(cidr) => Subnet { cidr: cidr.clone(), ..Subnet::default() },
        Source::Own(range) => {
            let own = Own::subnet(cx, config.purpose, network.id()).allocated_from_pool(stated.is_none());
            cx.pass.ensure(&own, &SubnetSpec { cx, name: own.name(), network, config, range }).await?
        }
    };
    let cidr = stated.unwrap_or(&subnet.cidr).clone();
    let range = |cidr: &str| cidr.parse::<IpNet>().ok().map(|cidr| cidr.trunc());
    if range(&cidr) != range(&subnet.cidr) {
        let name = subnet.name();
        let actual = &subnet.cidr;
        cx.pass.warn(format!("subnet {name} is {actual}, not {cidr}, and a subnet's range cannot change"));
    }
    let allocated = Allocated { purpose: config.purpose, subnet, cidr, discovered: stated.is_none() };
    if let Some(cidr) = allocated.reported_cidr() {
        cx.pass.remember(config.purpose.cidr_key(), &cidr);
    }
    Ok(allocated)
}

/// Returns `None` if the cluster wants no share network.
pub async fn ensure_share_network(cx: &Context<'_>, subnet: &Subnet) -> StepResult<Option<ShareNetwork>> {
    if let Some(id) = &cx.supplied.share_network {
        return supplied::required_share_network(cx, id).await.map(Some);
    }
    if !cx.supplied.wants_share_network {
        return Ok(None);
    }
    // With the name recorded, a deletion looks for it even if its create lands late and it is no longer wanted by then.
    if cx.pass.recall(keys::SHARE_NETWORK).is_none() && cx.session.offers(ShareNetwork::SERVICE) == Ok(true) {
        cx.pass.remember(keys::SHARE_NETWORK_NAME, cx.name);
    }
    let share = cx.pass.ensure(&Own::share_network(cx), &ShareNetworkSpec { cx, subnet }).await?;
    if let Some(other) = share.neutron_subnet_id.as_ref().filter(|id| *id != subnet.id()) {
        let id = share.id();
        cx.pass
            .warn(format!("share network {id} is on the subnet {other}, not the nodes'; delete it to get a new one"));
    }
    Ok(Some(share))
}

struct NetworkSpec<'a> {
    cx: &'a Context<'a>,
}

impl Spec<Own<'_, Network>> for NetworkSpec<'_> {
    fn diff(&self, found: Option<&Network>) -> Vec<Difference> {
        let Some(network) = found else { return Vec::new() };
        let name = Difference::between("name", network.name(), self.cx.name);
        let is_up = Difference::between("admin_state_up", network.admin_state_up.unwrap_or(true), true);
        name.into_iter().chain(is_up).collect()
    }

    async fn create(&self) -> Result<Network> {
        let fields = json!({"name": self.cx.name, "admin_state_up": true});
        self.cx.session.create_marked(&self.cx.mark, fields).await.map_err(blame_operator)
    }

    async fn update(&self, network: &Network) -> Result<Network> {
        let fields = json!({"name": self.cx.name, "admin_state_up": true});
        self.cx.session.update(network, fields).await.map_err(blame_operator)
    }

    fn planned(&self, found: Option<Network>) -> Network {
        let mut network = found.unwrap_or(Network { identity: Identity::planned(self.cx.name), ..Network::default() });
        self.cx.name.clone_into(&mut network.identity.name);
        network
    }
}

struct SubnetSpec<'a> {
    cx: &'a Context<'a>,
    name: &'a str,
    network: &'a Network,
    config: &'a SubnetConfig,
    range: &'a Range,
}

impl Spec<Own<'_, Subnet>> for SubnetSpec<'_> {
    fn diff(&self, found: Option<&Subnet>) -> Vec<Difference> {
        let first = match (found, self.range) {
            (Some(subnet), _) => Difference::between("name", subnet.name(), self.name),
            (None, Range::Cidr(cidr)) => Difference::between("cidr", "", cidr),
            (None, Range::Pool { id, .. }) => Difference::between("subnetpool_id", "", id),
        };
        // The order of the DNS servers counts, since nodes ask them in that order.
        let servers = found.map(|subnet| subnet.dns_nameservers.join(", ")).unwrap_or_default();
        let servers = Difference::between("dns_nameservers", servers, self.config.dns_servers.join(", "));
        first.into_iter().chain(servers).collect()
    }

    fn is_surely_missing(&self) -> bool {
        matches!(self.range, Range::Cidr(_)) && self.cx.pass.has_created(self.network.id())
    }

    fn is_safe_to_repeat(&self) -> bool {
        matches!(self.range, Range::Cidr(_)) && self.cx.supplied.network.is_none()
    }

    async fn create(&self) -> Result<Subnet> {
        let version = if self.config.purpose == Purpose::Nodes { 4 } else { 6 };
        let mut fields = json!({"name": self.name, "network_id": self.network.id(), "ip_version": version});
        match self.range {
            Range::Cidr(cidr) => fields["cidr"] = json!(cidr),
            Range::Pool { id, prefix_length } => {
                fields["subnetpool_id"] = json!(id);
                if let Some(length) = prefix_length {
                    fields["prefixlen"] = json!(length);
                }
            }
        }
        if !self.config.dns_servers.is_empty() {
            fields["dns_nameservers"] = json!(self.config.dns_servers);
        }
        if self.config.purpose == Purpose::NodesIpv6 {
            fields["ipv6_ra_mode"] = json!("slaac");
            fields["ipv6_address_mode"] = json!("slaac");
        }
        self.cx.session.create_marked(&self.cx.mark, fields).await.map_err(|error| match error.kind {
            Kind::Configuration if error.message.contains("nameserver") => blame_operator(error),
            Kind::Configuration => {
                error.advice("check its range in spec.providerConfig.networks").about("spec.providerConfig.networks")
            }
            _ => error,
        })
    }

    async fn update(&self, subnet: &Subnet) -> Result<Subnet> {
        let fields = json!({"name": self.name, "dns_nameservers": self.config.dns_servers});
        self.cx.session.update(subnet, fields).await.map_err(blame_operator)
    }

    fn planned(&self, found: Option<Subnet>) -> Subnet {
        let cidr = match self.range {
            Range::Cidr(cidr) => cidr.clone(),
            Range::Pool { .. } => UNKNOWN.to_owned(),
        };
        let identity = Identity::planned(self.name);
        let network_id = self.network.id().to_owned();
        found.unwrap_or(Subnet { identity, network_id, cidr, ..Subnet::default() })
    }

    fn check(&self, subnet: &Subnet) -> Result<()> {
        if subnet.cidr.is_empty() {
            Err(Kind::Waiting.because("waiting for the pool to give it a range"))
        } else {
            Ok(())
        }
    }
}

/// It may hold shares, so once it exists it is never changed.
struct ShareNetworkSpec<'a> {
    cx: &'a Context<'a>,
    subnet: &'a Subnet,
}

impl Spec<Own<'_, ShareNetwork>> for ShareNetworkSpec<'_> {
    fn diff(&self, _: Option<&ShareNetwork>) -> Vec<Difference> {
        Vec::new()
    }

    async fn create(&self) -> Result<ShareNetwork> {
        let network = &self.subnet.network_id;
        let subnet = self.subnet.id();
        let fields =
            json!({"name": self.cx.name, "description": "", "neutron_net_id": network, "neutron_subnet_id": subnet});
        self.cx.session.create_marked(&self.cx.mark, fields).await.map_err(blame_operator)
    }

    fn planned(&self, _: Option<ShareNetwork>) -> ShareNetwork {
        ShareNetwork { identity: Identity::planned(self.cx.name), ..ShareNetwork::default() }
    }
}
