//! The Infrastructure's `providerConfig`, checked and combined with the Shoot and the CloudProfile.

use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::IpNet;
use serde::Deserialize;
use serde_json::Value;
use trowel_api::json::{self, FieldError};
use trowel_gardener::{Extension, Networking, or_default};

use super::{Input, network::Purpose};
use crate::openstack::{API_VERSION, profile::Profile};

const FIELD: &str = "spec.providerConfig";

/// What the cluster's infrastructure should be.
pub struct Config {
    pub floating_pool: String,
    /// A pattern for the subnets of the floating pool that the router's address may come from.
    pub floating_subnet: Option<String>,
    pub snat: Option<bool>,
    pub supplied: Supplied,
    pub nodes: SubnetConfig,
    /// For nodes, pods and services, if the Shoot is dual-stack.
    pub ipv6: Option<[SubnetConfig; 3]>,
    pub ssh_public_key: Option<String>,
    pub networking: Networking,
}

/// The part of the configuration that a deletion needs too.
#[derive(Debug, Default, PartialEq)]
pub struct Supplied {
    /// The ID of the user's own network.
    pub network: Option<String>,
    /// The ID of the user's own router.
    pub router: Option<String>,
    pub wants_share_network: bool,
}

pub struct SubnetConfig {
    pub purpose: Purpose,
    pub range: Range,
    pub dns_servers: Vec<String>,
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
}

impl Config {
    pub fn new(input: &Input<'_>, profile: &Profile) -> Result<Self, FieldError> {
        let spec = &input.infrastructure.spec;
        let config = InfrastructureConfig::read(&spec.provider_config)?;
        let networking: Option<Networking> = json::decode("Shoot spec.networking", input.cluster.networking())?;
        let networking = networking.unwrap_or_default();
        let subnet = |purpose: Purpose, range| SubnetConfig {
            purpose,
            range,
            dns_servers: profile.dns_servers(purpose != Purpose::Nodes),
        };
        let ipv6 = networking.is_dual_stack().then(|| config.networks.ipv6()).transpose()?;
        let default_subnet = profile.default_floating_subnet(&config.floating_pool_name, &spec.region);
        Ok(Self {
            floating_subnet: config.floating_pool_subnet_name.or(default_subnet.map(str::to_owned)),
            floating_pool: config.floating_pool_name,
            snat: profile.use_snat,
            supplied: config.networks.supplied()?,
            nodes: subnet(Purpose::Nodes, config.networks.nodes()?),
            ipv6: ipv6.map(|ranges| ranges.map(|(purpose, range)| subnet(purpose, range))),
            ssh_public_key: ssh_public_key(spec.ssh_public_key.as_deref().unwrap_or_default())?,
            networking,
        })
    }
}

impl Supplied {
    /// Reads only what tells the user's resources from ours, so that no other mistake blocks a
    /// deletion. Without that much, stored IDs could be the user's, and nothing is deleted.
    pub fn for_deletion(infrastructure: &Extension) -> Result<Self, FieldError> {
        let networks = &infrastructure.spec.provider_config["networks"];
        if !networks.is_object() && !infrastructure.status.state.is_null() {
            return Err(wrong("networks", "is required, to tell the cluster's resources from the user's"));
        }
        let id = |field: &str, value: &Value| json::decode::<Option<String>>(&format!("{FIELD}.{field}"), value);
        Ok(Self {
            network: id("networks.id", &networks["id"])?.filter(|id| !id.is_empty()),
            router: id("networks.router.id", &networks["router"]["id"])?.filter(|id| !id.is_empty()),
            wants_share_network: networks["shareNetwork"]["enabled"] == true,
        })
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
        if config.kind != "InfrastructureConfig" {
            return Err(wrong("kind", "must be InfrastructureConfig"));
        }
        filled("floatingPoolName", &config.floating_pool_name)?;
        Ok(config)
    }
}

impl Networks {
    fn supplied(&self) -> Result<Supplied, FieldError> {
        Ok(Supplied {
            network: self.id.as_ref().map(|id| filled("networks.id", id)).transpose()?,
            router: self.router.as_ref().map(|router| filled("networks.router.id", &router.id)).transpose()?,
            wants_share_network: self.share_network.as_ref().is_some_and(|share| share.enabled),
        })
    }

    fn nodes(&self) -> Result<Range, FieldError> {
        let spellings = [("networks.workers", &self.workers), ("networks.worker", &self.worker)];
        match (spellings.into_iter().find(|(_, text)| !text.is_empty()), &self.subnet_pool) {
            (Some((field, text)), None) => cidr(field, text, false),
            (None, Some(SubnetPool { id, prefix_length: length @ 1..=32 })) => {
                Ok(Range::Pool { id: filled("networks.subnetPool.id", id)?, prefix_length: Some(*length as u8) })
            }
            (None, Some(_)) => Err(wrong("networks.subnetPool.prefixLength", "must be from 1 to 32")),
            (Some((field, _)), Some(_)) => Err(wrong(field, "cannot be set together with networks.subnetPool")),
            (None, None) => Err(wrong("networks.workers", "is required, unless networks.subnetPool is set")),
        }
    }

    fn ipv6(&self) -> Result<[(Purpose, Range); 3], FieldError> {
        let missing =
            || wrong("networks.ipv6", "needs subnetPoolID, or nodeCIDR, podCIDR and serviceCIDR, for dual stack");
        let ipv6 = self.ipv6.as_ref().ok_or_else(missing)?;
        let range = |field: &str, text: &str| match (ipv6.node_cidr.as_str(), ipv6.subnet_pool_id.as_str()) {
            ("", "") => Err(missing()),
            ("", pool) => Ok(Range::Pool { id: pool.to_owned(), prefix_length: None }),
            _ => cidr(&format!("networks.ipv6.{field}"), text, true),
        };
        Ok([
            (Purpose::NodesIpv6, range("nodeCIDR", &ipv6.node_cidr)?),
            (Purpose::Pods, range("podCIDR", &ipv6.pod_cidr)?),
            (Purpose::Services, range("serviceCIDR", &ipv6.service_cidr)?),
        ])
    }
}

fn wrong(field: &str, cause: impl ToString) -> FieldError {
    FieldError::new(format!("{FIELD}.{field}"), cause)
}

fn filled(field: &str, text: &str) -> Result<String, FieldError> {
    if text.is_empty() { Err(wrong(field, "must not be empty")) } else { Ok(text.to_owned()) }
}

fn cidr(field: &str, text: &str, ipv6: bool) -> Result<Range, FieldError> {
    match text.parse::<IpNet>() {
        Ok(cidr) if cidr.addr().is_ipv6() == ipv6 => Ok(Range::Cidr(text.to_owned())),
        _ if ipv6 => Err(wrong(field, format!("{text:?} is not an IPv6 CIDR such as 2001:db8::/64"))),
        _ => Err(wrong(field, format!("{text:?} is not an IPv4 CIDR such as 10.250.0.0/19"))),
    }
}

fn ssh_public_key(encoded: &str) -> Result<Option<String>, FieldError> {
    let key = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")).ok().and_then(|b| String::from_utf8(b).ok());
    let key = key.ok_or_else(|| FieldError::new("spec.sshPublicKey", "must be an OpenSSH public key, in base64"))?;
    Ok(Some(key).filter(|key| !key.trim().is_empty()))
}
