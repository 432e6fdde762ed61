//! The Infrastructure's `providerConfig`, checked and combined with the Shoot and the CloudProfile.

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::Value;
use trowel_actuator::infrastructure::Input;
use trowel_api::{
    json::{self, FieldError, or_default},
    text::from_base64,
};
use trowel_cloud::{Error, Result};
use trowel_gardener::{Extension, Networking, TIMESTAMP_ANNOTATION};

use super::{pattern::FloatingSubnet, purpose::Purpose, status::Form};
use crate::gardener::{API_VERSION, profile::Profile};

const FIELD: &str = "spec.providerConfig";

/// What the cluster's infrastructure should be.
pub struct Config {
    pub floating_pool: String,
    /// A pattern for the subnets of the floating pool that the router's address may come from.
    pub floating_subnet: Option<FloatingSubnet>,
    pub snat: Option<bool>,
    pub supplied: Supplied,
    pub nodes: SubnetConfig,
    /// The IPv6 subnets for nodes, pods and services, if the Shoot is dual-stack.
    pub ipv6: Option<[SubnetConfig; 3]>,
    pub ssh_public_key: Option<String>,
    pub networking: Networking,
    pub has_overlay: bool,
    /// Whether gardenlet has yet to see every node in the Shoot's IP families.
    pub is_changing_ip_families: bool,
    /// The timestamp that gardenlet put on its latest request.
    pub requested_at: Option<String>,
}

/// The part of the configuration that a deletion needs too.
#[derive(Debug, Default, PartialEq)]
pub struct Supplied {
    /// The ID of the user's own network.
    pub network: Option<String>,
    /// The ID of the user's own router.
    pub router: Option<String>,
    /// The ID of the user's own subnet for nodes. The next three fields are IDs of the user's resources too.
    pub subnet: Option<String>,
    pub ipv6_subnet: Option<String>,
    pub security_group: Option<String>,
    pub share_network: Option<String>,
    pub wants_share_network: bool,
    /// Every text in the configuration. No ID among them is ours, whichever field holds it: the Go
    /// extension stores the user's IDs under the same keys as its own, and keeps adding such fields.
    pub mentioned: Vec<String>,
}

pub struct SubnetConfig {
    pub purpose: Purpose,
    pub source: Source,
    pub dns_servers: Vec<String>,
}

pub enum Source {
    Own(Range),
    /// The ID of the user's subnet.
    Supplied(String),
    /// A CIDR without a subnet. Pods and services have one if the user supplies the nodes' IPv6 subnet.
    Unbacked(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Range {
    Cidr(String),
    Pool { id: String, prefix_length: Option<u8> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an InfrastructureConfig")]
struct InfrastructureConfig {
    api_version: String,
    /// Go's decoder takes a missing one from the type that it is asked for.
    #[serde(default, deserialize_with = "or_default")]
    kind: String,
    floating_pool_name: String,
    floating_pool_subnet_name: Option<String>,
    networks: Networks,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
struct Networks {
    id: Option<String>,
    router: Option<Router>,
    #[serde(deserialize_with = "or_default")]
    workers: String,
    /// The older spelling of `workers`.
    #[serde(deserialize_with = "or_default")]
    worker: String,
    subnet_pool: Option<SubnetPool>,
    subnet_id: Option<String>,
    security_group_id: Option<String>,
    share_network_id: Option<String>,
    share_network: Option<ShareNetwork>,
    ipv6: Option<Ipv6>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with an id")]
struct Router {
    id: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with an id and a prefixLength")]
struct SubnetPool {
    id: String,
    prefix_length: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object such as {enabled: true}")]
struct ShareNetwork {
    #[serde(deserialize_with = "or_default")]
    enabled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct Ipv6 {
    #[serde(rename = "subnetPoolID", deserialize_with = "or_default")]
    subnet_pool_id: String,
    #[serde(rename = "nodeCIDR", deserialize_with = "or_default")]
    node_cidr: String,
    #[serde(rename = "podCIDR", deserialize_with = "or_default")]
    pod_cidr: String,
    #[serde(rename = "serviceCIDR", deserialize_with = "or_default")]
    service_cidr: String,
    #[serde(rename = "nodeSubnetId")]
    node_subnet_id: Option<String>,
}

impl Config {
    pub fn new(input: &Input<'_>, profile: &Profile, form: Form) -> Result<Self> {
        let spec = &input.infrastructure.spec;
        let config = InfrastructureConfig::read(&spec.provider_config)?;
        let networking: Option<Networking> =
            json::decode("Shoot spec.networking", input.cluster.networking()).map_err(Error::platform)?;
        let networking = networking.unwrap_or_default();
        let subnet = |purpose: Purpose, source| SubnetConfig {
            purpose,
            source,
            dns_servers: profile.dns_servers(purpose != Purpose::Nodes),
        };
        let ipv6 = if networking.is_dual_stack() { Some(config.networks.ipv6()?) } else { None };
        let default_subnet = profile.default_floating_subnet(&config.floating_pool_name, &spec.region);
        let may_have_old_syntax = form.is_older();
        let floating_subnet = match config.floating_pool_subnet_name {
            Some(text) => Some(FloatingSubnet { text, is_from_shoot: true, may_have_old_syntax }),
            None => default_subnet.map(|text| FloatingSubnet {
                text: text.to_owned(),
                is_from_shoot: false,
                may_have_old_syntax,
            }),
        };
        if let Some(pattern) = &floating_subnet {
            pattern.check_length()?;
        }
        config.networks.check_supplied()?;
        Ok(Self {
            // gardenlet generates the key, so a bad one is not the owner's fault.
            ssh_public_key: ssh_public_key(spec.ssh_public_key.as_deref().unwrap_or_default())
                .map_err(Error::platform)?,
            has_overlay: networking.has_overlay()?,
            is_changing_ip_families: input.cluster.is_changing_ip_families(),
            requested_at: input.infrastructure.metadata.annotations.get(TIMESTAMP_ANNOTATION).cloned(),
            floating_subnet,
            floating_pool: config.floating_pool_name,
            snat: profile.use_snat,
            supplied: Supplied::read(input.infrastructure)?,
            nodes: subnet(Purpose::Nodes, config.networks.nodes()?),
            ipv6: ipv6.map(|sources| sources.map(|(purpose, source)| subnet(purpose, source))),
            networking,
        })
    }
}

impl Supplied {
    /// Reads only what tells the user's resources from ours, so that no other mistake blocks a
    /// deletion. Without that much, stored IDs could be the user's, and nothing is deleted.
    pub fn read(infrastructure: &Extension) -> Result<Self, FieldError> {
        let networks = &infrastructure.spec.provider_config["networks"];
        let status = &infrastructure.status;
        let has_ids = !status.state.is_null() || !status.provider_status.is_null();
        if has_ids && !networks.is_object() {
            return Err(wrong("networks", "is required, to tell the cluster's resources from the user's"));
        }
        let id = |field: &str| {
            let value = field.split('.').fold(networks, |value, key| &value[key]);
            let id: Option<String> = json::decode(&format!("{FIELD}.networks.{field}"), value)?;
            Ok::<_, FieldError>(id.filter(|id| !id.is_empty()))
        };
        Ok(Self {
            network: id("id")?,
            router: id("router.id")?,
            subnet: id("subnetId")?,
            ipv6_subnet: id("ipv6.nodeSubnetId")?,
            security_group: id("securityGroupId")?,
            share_network: id("shareNetworkId")?,
            wants_share_network: networks["shareNetwork"]["enabled"] == true,
            mentioned: texts(&infrastructure.spec.provider_config),
        })
    }

    pub fn mentions(&self, id: &str) -> bool {
        self.mentioned.iter().any(|text| text.eq_ignore_ascii_case(id))
    }
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

impl InfrastructureConfig {
    fn read(value: &Value) -> Result<Self, FieldError> {
        if value.is_null() {
            return Err(FieldError::new(FIELD, "is required"));
        }
        let config: Self = json::decode(FIELD, value)?;
        if config.api_version != API_VERSION {
            return Err(wrong("apiVersion", format!("must be {API_VERSION}")));
        }
        if !config.kind.is_empty() && config.kind != "InfrastructureConfig" {
            return Err(wrong("kind", "must be InfrastructureConfig"));
        }
        filled("floatingPoolName", &config.floating_pool_name)?;
        Ok(config)
    }
}

impl Networks {
    /// Checks that no supplied ID is empty, and that each comes with the IDs that it depends on.
    fn check_supplied(&self) -> Result<(), FieldError> {
        let network = ("networks.id", self.id.as_ref());
        let router = ("networks.router.id", self.router.as_ref().map(|router| &router.id));
        let subnet = ("networks.subnetId", self.subnet_id.as_ref());
        let ipv6_subnet = self.ipv6.as_ref().and_then(|ipv6| ipv6.node_subnet_id.as_ref());
        let with_what_they_need = [
            (network, &[][..]),
            (router, &[]),
            (subnet, &[network, router]),
            (("networks.ipv6.nodeSubnetId", ipv6_subnet), &[subnet]),
            (("networks.securityGroupId", self.security_group_id.as_ref()), &[network]),
            (("networks.shareNetworkId", self.share_network_id.as_ref()), &[network]),
        ];
        for ((field, id), needs) in with_what_they_need {
            let Some(id) = id else { continue };
            filled(field, id)?;
            if let Some((missing, _)) = needs.iter().find(|(_, id)| id.is_none()) {
                return Err(wrong(missing, format!("is required with {field}")));
            }
        }
        Ok(())
    }

    fn nodes(&self) -> Result<Source, FieldError> {
        if let Some(id) = &self.subnet_id {
            return Ok(Source::Supplied(id.clone()));
        }
        let spellings = [("networks.workers", &self.workers), ("networks.worker", &self.worker)];
        match (spellings.into_iter().find(|(_, text)| !text.is_empty()), &self.subnet_pool) {
            (Some((field, text)), None) => cidr(field, text, false).map(Range::Cidr),
            (None, Some(SubnetPool { id, prefix_length: length @ 1..=32 })) => {
                Ok(Range::Pool { id: filled("networks.subnetPool.id", id)?, prefix_length: Some(*length as u8) })
            }
            (None, Some(_)) => Err(wrong("networks.subnetPool.prefixLength", "must be from 1 to 32")),
            (Some((field, _)), Some(_)) => Err(wrong(field, "cannot be set together with networks.subnetPool")),
            (None, None) => Err(wrong("networks.workers", "is required, unless networks.subnetPool is set")),
        }
        .map(Source::Own)
    }

    fn ipv6(&self) -> Result<[(Purpose, Source); 3], FieldError> {
        let missing =
            || wrong("networks.ipv6", "needs subnetPoolID, or nodeCIDR, podCIDR and serviceCIDR, for dual stack");
        let ipv6 = self.ipv6.as_ref().ok_or_else(missing)?;
        let source = |purpose, field: &str, text: &str| {
            let cidr = || cidr(&format!("networks.ipv6.{field}"), text, true);
            let source = match (&ipv6.node_subnet_id, ipv6.node_cidr.as_str(), ipv6.subnet_pool_id.as_str()) {
                (Some(id), ..) if purpose == Purpose::NodesIpv6 => Source::Supplied(id.clone()),
                (Some(_), ..) => Source::Unbacked(cidr()?),
                (None, "", "") => return Err(missing()),
                (None, "", pool) => Source::Own(Range::Pool { id: pool.to_owned(), prefix_length: None }),
                (None, ..) => Source::Own(Range::Cidr(cidr()?)),
            };
            Ok((purpose, source))
        };
        Ok([
            source(Purpose::NodesIpv6, "nodeCIDR", &ipv6.node_cidr)?,
            source(Purpose::Pods, "podCIDR", &ipv6.pod_cidr)?,
            source(Purpose::Services, "serviceCIDR", &ipv6.service_cidr)?,
        ])
    }
}

fn wrong(field: &str, cause: impl ToString) -> FieldError {
    FieldError::new(format!("{FIELD}.{field}"), cause)
}

fn filled(field: &str, text: &str) -> Result<String, FieldError> {
    if text.is_empty() { Err(wrong(field, "must not be empty")) } else { Ok(text.to_owned()) }
}

fn cidr(field: &str, text: &str, ipv6: bool) -> Result<String, FieldError> {
    match text.parse::<IpNet>() {
        Ok(cidr) if cidr.addr().is_ipv6() == ipv6 => Ok(text.to_owned()),
        _ if ipv6 => Err(wrong(field, format!("{text:?} is not an IPv6 CIDR such as 2001:db8::/64"))),
        _ => Err(wrong(field, format!("{text:?} is not an IPv4 CIDR such as 10.250.0.0/19"))),
    }
}

fn ssh_public_key(encoded: &str) -> Result<Option<String>, FieldError> {
    let key = from_base64(encoded).and_then(|bytes| String::from_utf8(bytes).ok());
    let key = key.ok_or_else(|| FieldError::new("spec.sshPublicKey", "must be an OpenSSH public key, in base64"))?;
    Ok(if key.trim().is_empty() { None } else { Some(key) })
}
