//! The cluster's own network, its subnets, and the share network on them.

use ipnet::IpNet;
use serde_json::json;
use trowel_api::{UNKNOWN, v1::Difference};
use trowel_cloud::{Kind, Result, pass::StepResult, resource::Spec};

use super::{
    Context, blame_operator,
    config::{Range, Source, SubnetConfig},
    own::Own,
    state, supplied,
};
use crate::client::{Identity, Network, Object, ShareNetwork, Subnet};

/// What a subnet is for. All but the first are IPv6.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Nodes,
    NodesIpv6,
    Pods,
    Services,
}

/// A subnet that is ready, with the range that the status reports for it.
#[derive(Clone)]
pub struct Allocated {
    pub purpose: Purpose,
    /// Without an ID if the range has no subnet.
    pub subnet: Subnet,
    pub cidr: String,
    /// The configuration does not state the range.
    pub discovered: bool,
}

impl Purpose {
    pub const IPV6: [Self; 3] = [Self::NodesIpv6, Self::Pods, Self::Services];
    pub const ALL: [Self; 4] = [Self::Nodes, Self::NodesIpv6, Self::Pods, Self::Services];

    /// The Go extension's names: the name's suffix, the status's purpose, and the two state keys.
    fn names(self) -> [&'static str; 4] {
        match self {
            Self::Nodes => ["", "nodes", state::SUBNET, "WorkersCIDR"],
            Self::NodesIpv6 => ["-ipv6", "nodes-ipv6", "SubnetIPv6", "NodeSubnetIPv6CIDR"],
            Self::Pods => ["-ipv6-pod", "pods", "SubnetIPv6Pod", "PodSubnetIPv6CIDR"],
            Self::Services => ["-ipv6-svc", "services", "SubnetIPv6Svc", "ServiceSubnetIPv6CIDR"],
        }
    }

    pub fn suffix(self) -> &'static str {
        self.names()[0]
    }

    pub fn status_name(self) -> &'static str {
        self.names()[1]
    }

    pub fn id_key(self) -> &'static str {
        self.names()[2]
    }

    pub fn cidr_key(self) -> &'static str {
        self.names()[3]
    }
}

pub async fn ensure(cx: &Context<'_>) -> StepResult<Network> {
    cx.pass.ensure(&Own::network(cx), &NetworkSpec { cx }).await
}

pub async fn ensure_subnet(cx: &Context<'_>, network: &Network, config: &SubnetConfig) -> StepResult<Allocated> {
    let (subnet, stated) = match &config.source {
        Source::Supplied(id) => (supplied::required_subnet(cx, network, config.purpose, id).await?, None),
        Source::Unbacked(cidr) => (Subnet { cidr: cidr.clone(), ..Subnet::default() }, Some(cidr)),
        Source::Own(range) => {
            let stated = if let Range::Cidr(cidr) = range { Some(cidr) } else { None };
            let own = Own::subnet(cx, config.purpose, network.id()).allocated_from_pool(stated.is_none());
            (cx.pass.ensure(&own, &SubnetSpec { cx, name: own.name(), network, config, range }).await?, stated)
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

/// `None` if the cluster wants none.
pub async fn ensure_share_network(cx: &Context<'_>, subnet: &Subnet) -> StepResult<Option<ShareNetwork>> {
    if let Some(id) = &cx.supplied.share_network {
        return supplied::required_share_network(cx, id).await.map(Some);
    }
    if !cx.supplied.wants_share_network {
        return Ok(None);
    }
    // So that a deletion looks for it, even if its create lands late and it is no longer wanted by then.
    if cx.pass.recall(state::SHARE_NETWORK).is_none() && cx.session.offers(ShareNetwork::SERVICE) == Ok(true) {
        cx.pass.remember(state::SHARE_NETWORK_NAME, cx.name);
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
        name.into_iter()
            .chain(Difference::between("admin_state_up", network.admin_state_up.unwrap_or(true), true))
            .collect()
    }

    async fn create(&self) -> Result<Network> {
        self.cx
            .session
            .create_marked(&self.cx.mark, json!({"name": self.cx.name, "admin_state_up": true}))
            .await
            .map_err(blame_operator)
    }

    async fn update(&self, network: &Network) -> Result<Network> {
        self.cx
            .session
            .update(network, json!({"name": self.cx.name, "admin_state_up": true}))
            .await
            .map_err(blame_operator)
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
        // Their order counts: it is the order in which nodes ask them.
        let servers = found.map(|subnet| subnet.dns_nameservers.join(", ")).unwrap_or_default();
        first
            .into_iter()
            .chain(Difference::between("dns_nameservers", servers, self.config.dns_servers.join(", ")))
            .collect()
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
        self.cx
            .session
            .update(subnet, json!({"name": self.name, "dns_nameservers": self.config.dns_servers}))
            .await
            .map_err(blame_operator)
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
