//! The OpenStack objects that Trowel reads, with only the fields that it uses.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, de::DeserializeOwned};
use trowel_api::{UNKNOWN, json::or_default, v1::Blocker};
use trowel_cloud::{Kind, Result};

use super::Service;

/// An object in one of a service's collections.
pub trait Object: DeserializeOwned + Send + Sync {
    const SERVICE: Service;
    /// What messages call it.
    const KIND: &'static str;
    /// The key that wraps one object in a request or a reply. With an `s` appended, it wraps a list.
    const KEY: &'static str;
    const PATH: &'static [&'static str];

    fn identity(&self) -> &Identity;

    fn id(&self) -> &str {
        &self.identity().id
    }

    fn name(&self) -> &str {
        &self.identity().name
    }

    /// Whether it belongs to this network. This can be false only for a subnet.
    fn is_inside(&self, _network_id: &str) -> bool {
        true
    }

    fn blocker(&self) -> Blocker {
        Blocker::new(Self::KIND, self.id(), "")
    }
}

/// Returns the only object in `named`. Several are an error, since Trowel never guesses between duplicates.
pub fn only<T: Object>(mut named: Vec<T>) -> Result<Option<T>> {
    if named.len() <= 1 {
        return Ok(named.pop());
    }
    let error = Kind::Blocked.because("several have this name; delete or rename those that are not the cluster's");
    Err(error.with_blockers(named.iter().map(T::blocker).collect()))
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Identity {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
    project_id: Option<String>,
    tenant_id: Option<String>,
}

impl Identity {
    /// The identity of an object that a dry run would create.
    pub fn planned(name: &str) -> Self {
        Self { id: UNKNOWN.to_owned(), name: name.to_owned(), ..Self::default() }
    }

    pub fn project(&self) -> Option<&str> {
        self.project_id.as_deref().or(self.tenant_id.as_deref()).filter(|id| !id.is_empty())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Network {
    #[serde(flatten)]
    pub identity: Identity,
    pub admin_state_up: Option<bool>,
    #[serde(rename = "router:external", default, deserialize_with = "or_default")]
    pub external: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Subnet {
    #[serde(flatten)]
    pub identity: Identity,
    pub network_id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub cidr: String,
    #[serde(default, deserialize_with = "or_default")]
    pub dns_nameservers: Vec<String>,
    /// The device owners whose ports may use the subnet. An empty list allows all.
    #[serde(default, deserialize_with = "or_default")]
    pub service_types: Vec<String>,
}

impl Subnet {
    pub fn takes_gateways(&self) -> bool {
        self.service_types.is_empty() || self.service_types.iter().any(|owner| owner == "network:router_gateway")
    }

    pub fn contains(&self, address: &str) -> bool {
        matches!((self.cidr.parse::<IpNet>(), address.parse::<IpAddr>()), (Ok(cidr), Ok(ip)) if cidr.contains(&ip))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Router {
    #[serde(flatten)]
    pub identity: Identity,
    pub admin_state_up: Option<bool>,
    #[serde(rename = "external_gateway_info")]
    pub gateway: Option<Gateway>,
    /// These are kept as JSON, so that a field we do not know survives when we write the list back.
    #[serde(default, deserialize_with = "or_default")]
    pub routes: Vec<serde_json::Value>,
    pub revision_number: Option<u64>,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Vec<String>,
}

impl Router {
    pub fn external_addresses(&self) -> Vec<&str> {
        self.gateway.iter().flat_map(|gateway| &gateway.external_fixed_ips).map(|ip| ip.ip_address.as_str()).collect()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Gateway {
    #[serde(deserialize_with = "or_default")]
    pub network_id: String,
    /// Absent without Neutron's `ext-gw-mode` extension.
    pub enable_snat: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    pub external_fixed_ips: Vec<FixedIp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct FixedIp {
    #[serde(deserialize_with = "or_default")]
    pub subnet_id: String,
    #[serde(deserialize_with = "or_default")]
    pub ip_address: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Port {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(default, deserialize_with = "or_default")]
    pub network_id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub status: String,
    pub admin_state_up: Option<bool>,
    #[serde(default, deserialize_with = "or_default")]
    pub device_id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub device_owner: String,
    #[serde(default, deserialize_with = "or_default")]
    pub fixed_ips: Vec<FixedIp>,
    #[serde(default, deserialize_with = "or_default")]
    pub security_groups: Vec<String>,
}

impl Port {
    pub fn is_on(&self, subnet_id: &str) -> bool {
        self.fixed_ips.iter().any(|ip| ip.subnet_id == subnet_id)
    }

    /// Neutron removes such a port along with its network or router.
    pub fn is_neutrons_own(&self) -> bool {
        let owners = ["dhcp", "distributed", "router_gateway", "router_centralized_snat"];
        self.device_owner.strip_prefix("network:").is_some_and(|owner| owners.contains(&owner))
    }

    pub fn is_of_server_or_balancer(&self) -> bool {
        self.device_owner.starts_with("compute:") || self.is_octavias()
    }

    /// Whether Octavia's Amphora or OVN provider has made it. The latter may give a port nothing but a name.
    pub fn is_octavias(&self) -> bool {
        let owner = self.device_owner.to_lowercase();
        ["octavia", "ovn-lb-"].iter().any(|start| owner.starts_with(start))
            || ["octavia-lb-", "ovn-lb-"].iter().any(|start| self.name().starts_with(start))
    }

    /// The ID of the load balancer whose address it holds.
    pub fn balancer(&self) -> Option<&str> {
        let named = self.name().strip_prefix("ovn-lb-vip-").filter(|id| !id.starts_with("additional"));
        self.device_id.strip_prefix("lb-").or(named)
    }

    /// Describes the port as a blocker, with the device that it belongs to.
    pub fn as_blocker(&self) -> Blocker {
        Blocker { owner: format!("{} {}", self.device_owner, self.device_id).trim().to_owned(), ..self.blocker() }
    }

    pub fn is_router_interface(&self) -> bool {
        let owners = ["router_interface", "router_interface_distributed", "ha_router_replicated_interface"];
        self.device_owner.strip_prefix("network:").is_some_and(|owner| owners.contains(&owner))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct SecurityGroup {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(rename = "security_group_rules", default, deserialize_with = "or_default")]
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Rule {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(default, deserialize_with = "or_default")]
    pub direction: String,
    #[serde(default, deserialize_with = "or_default")]
    pub ethertype: String,
    pub protocol: Option<String>,
    pub port_range_min: Option<u32>,
    pub port_range_max: Option<u32>,
    pub remote_ip_prefix: Option<String>,
    pub remote_group_id: Option<String>,
    pub remote_address_group_id: Option<String>,
}

impl Rule {
    /// The protocol's name, however the rule spells it. Returns `None` if the rule allows any protocol.
    pub fn protocol(&self) -> Option<String> {
        let protocol = self.protocol.as_deref().unwrap_or_default().to_lowercase();
        Some(match protocol.as_str() {
            "" | "0" | "any" | "ip" => return None,
            "1" | "58" | "icmpv6" | "ipv6-icmp" => "icmp".to_owned(),
            "6" => "tcp".to_owned(),
            "17" => "udp".to_owned(),
            _ => protocol,
        })
    }

    /// The first and the last port. Returns `None` if the rule allows all ports.
    pub fn ports(&self) -> Option<(u32, u32)> {
        match (self.port_range_min.unwrap_or(0), self.port_range_max.unwrap_or(0)) {
            (0, 0) | (0 | 1, 65535) => None,
            range => Some(range),
        }
    }

    pub fn remote_group(&self) -> Option<&str> {
        self.remote_group_id.as_deref().filter(|id| !id.is_empty())
    }

    /// Returns `None` if the rule is not limited to a range of addresses.
    pub fn remote_range(&self) -> Option<IpNet> {
        let range = self.remote_ip_prefix.as_ref()?.parse::<IpNet>().ok()?.trunc();
        (range.prefix_len() > 0).then_some(range)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct SubnetPool {
    #[serde(flatten)]
    pub identity: Identity,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LoadBalancer {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(default, deserialize_with = "or_default")]
    pub provisioning_status: String,
    pub vip_subnet_id: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ShareNetwork {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(default, deserialize_with = "or_default")]
    pub neutron_net_id: String,
    pub neutron_subnet_id: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Share {
    #[serde(flatten)]
    pub identity: Identity,
    pub share_network_id: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub status: String,
}

/// A network in a list that was filtered for external ones.
#[derive(Clone, Debug, Deserialize)]
pub struct ListedPool {
    #[serde(flatten)]
    pub identity: Identity,
    /// Policy may hide it, and the filter is then all there is to go by.
    #[serde(rename = "router:external")]
    pub external: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct FloatingIp {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(default, deserialize_with = "or_default")]
    pub floating_ip_address: String,
    #[serde(default, deserialize_with = "or_default")]
    pub fixed_ip_address: String,
    #[serde(default, deserialize_with = "or_default")]
    pub port_id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub router_id: String,
    #[serde(default, deserialize_with = "or_default")]
    port_forwardings: Vec<PortForwarding>,
}

#[derive(Clone, Debug, Deserialize)]
struct PortForwarding {
    #[serde(default, deserialize_with = "or_default")]
    internal_ip_address: String,
}

impl FloatingIp {
    pub fn leads_into(&self, subnet: &Subnet) -> bool {
        let mut forwarded = self.port_forwardings.iter().map(|forwarding| &forwarding.internal_ip_address);
        subnet.contains(&self.fixed_ip_address) || forwarded.any(|address| subnet.contains(address))
    }

    /// Describes the floating IP as a blocker, with its address.
    pub fn as_blocker(&self) -> Blocker {
        Blocker::new(Self::KIND, self.id(), &self.floating_ip_address)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct ServerGroup {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(default, deserialize_with = "or_default")]
    pub policies: Vec<String>,
    /// The IDs of its servers.
    #[serde(default, deserialize_with = "or_default")]
    pub members: Vec<String>,
}

impl ServerGroup {
    pub fn policy(&self) -> &str {
        self.policies.first().map_or("", String::as_str)
    }
}

macro_rules! objects {
    ($($object:ty: $service:ident, $kind:literal, $key:literal, $path:expr $(, inside $network:ident)?;)*) => {$(
        impl Object for $object {
            const SERVICE: Service = Service::$service;
            const KIND: &'static str = $kind;
            const KEY: &'static str = $key;
            const PATH: &'static [&'static str] = &$path;

            fn identity(&self) -> &Identity {
                &self.identity
            }
            $(
            fn is_inside(&self, network_id: &str) -> bool {
                self.$network == network_id
            }
            )?
        }
    )*};
}

objects! {
    Network: Neutron, "network", "network", ["networks"];
    ListedPool: Neutron, "network", "network", ["networks"];
    FloatingIp: Neutron, "floating IP", "floatingip", ["floatingips"];
    Subnet: Neutron, "subnet", "subnet", ["subnets"], inside network_id;
    SubnetPool: Neutron, "subnet pool", "subnetpool", ["subnetpools"];
    Router: Neutron, "router", "router", ["routers"];
    Port: Neutron, "port", "port", ["ports"];
    SecurityGroup: Neutron, "security group", "security_group", ["security-groups"];
    Rule: Neutron, "rule", "security_group_rule", ["security-group-rules"];
    ServerGroup: Nova, "server group", "server_group", ["os-server-groups"];
    LoadBalancer: Octavia, "load balancer", "loadbalancer", ["lbaas", "loadbalancers"];
    ShareNetwork: Manila, "share network", "share_network", ["share-networks"];
    Share: Manila, "share", "share", ["shares"];
}
