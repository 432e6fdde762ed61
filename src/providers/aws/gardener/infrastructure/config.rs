//! What a reconcile is asked for: the InfrastructureConfig and the Shoot's networking, checked.

use ipnet::{Ipv4Net, Ipv6Net};
use serde::Deserialize;
use trowel_actuator::infrastructure::Input;
use trowel_api::{
    json::{self, FieldError, or_default},
    text::from_base64,
};
use trowel_cloud::{Error, Result};
use trowel_gardener::Networking;

use crate::gardener::API_VERSION;

pub const FIELD: &str = "spec.providerConfig";
/// Far more zones than any region has, and far more gateway endpoints than AWS offers.
const MAX_ITEMS: usize = 64;

pub struct Config {
    pub vpc: Vpc,
    /// Of two entries with one name, only the first.
    pub zones: Vec<Zone>,
    pub nodes_group: Option<String>,
    pub ignored_tags: IgnoredTags,
    /// `None` unless it is enabled.
    pub file_system: Option<FileSystem>,
    pub has_ecr_access: bool,
    pub is_dedicated: bool,
    pub networking: Networking,
    /// The families of the Shoot's nodes and pods.
    pub has_ipv4: bool,
    pub has_ipv6: bool,
    /// Also if only the load balancers have IPv6.
    pub needs_ipv6_block: bool,
    pub has_efa_pool: bool,
    /// Empty if the Shoot has no SSH access.
    pub ssh_public_key: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InfrastructureConfig {
    api_version: String,
    kind: String,
    networks: Networks,
    #[serde(rename = "enableECRAccess")]
    enable_ecr_access: Option<bool>,
    #[serde(default, deserialize_with = "or_default")]
    dual_stack: DualStack,
    #[serde(default, deserialize_with = "or_default")]
    ignore_tags: IgnoredTags,
    #[serde(rename = "enableDedicatedTenancyForVPC")]
    enable_dedicated_tenancy: Option<bool>,
    elastic_file_system: Option<FileSystem>,
    #[serde(rename = "enableMTUCustomizer")]
    _for_the_control_plane: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DualStack {
    enabled: bool,
}

#[derive(Deserialize)]
struct Networks {
    vpc: Vpc,
    #[serde(default, deserialize_with = "or_default")]
    zones: Vec<Zone>,
    #[serde(rename = "nodesSecurityGroupID")]
    nodes_group: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vpc {
    pub id: Option<String>,
    pub cidr: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub gateway_endpoints: Vec<String>,
    pub ipv6_ipam_pool: Option<IpamPool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IpamPool {
    pub id: Option<String>,
    pub cidr_block: Option<String>,
}

#[derive(Deserialize)]
pub struct Zone {
    /// Its place in the list, which picks its IPv6 ranges.
    #[serde(skip)]
    pub index: usize,
    pub name: String,
    workers: Option<String>,
    internal: Option<String>,
    public: Option<String>,
    #[serde(rename = "elasticIPAllocationID")]
    pub address: Option<String>,
    #[serde(rename = "workersSubnetID")]
    workers_subnet: Option<String>,
    #[serde(rename = "internalSubnetID")]
    internal_subnet: Option<String>,
    #[serde(rename = "publicSubnetID")]
    public_subnet: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IgnoredTags {
    #[serde(deserialize_with = "or_default")]
    keys: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    key_prefixes: Vec<String>,
}

#[derive(Deserialize)]
pub struct FileSystem {
    #[serde(default)]
    enabled: bool,
    pub id: Option<String>,
}

/// What a zone's three subnets are for, in the order of their IPv6 ranges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Workers,
    Internal,
    Public,
}

impl Config {
    pub fn read(input: &Input<'_>) -> Result<Self> {
        let spec = &input.infrastructure.spec;
        let given: InfrastructureConfig = json::decode_strictly(FIELD, &spec.provider_config)?;
        require("apiVersion", given.api_version == API_VERSION, &format!("must be {API_VERSION}"))?;
        require("kind", given.kind == "InfrastructureConfig", "must be InfrastructureConfig")?;
        let networking: Option<Networking> =
            json::decode("Shoot spec.networking", input.cluster.networking()).map_err(Error::platform)?;
        let networking = networking.unwrap_or_default();
        let has = |family: &str| networking.ip_families.iter().any(|listed| listed == family);
        let ssh_public_key = from_base64(spec.ssh_public_key.as_deref().unwrap_or_default())
            .ok_or_else(|| Error::platform(FieldError::new("spec.sshPublicKey", "must be in base64")))?;

        let Networks { mut vpc, zones, nodes_group } = given.networks;
        require(
            "networks.zones",
            (1..=MAX_ITEMS).contains(&zones.len()),
            &format!("must have 1 to {MAX_ITEMS} zones"),
        )?;
        let endpoints = &mut vpc.gateway_endpoints;
        require("networks.vpc.gatewayEndpoints", endpoints.len() <= MAX_ITEMS, &format!("may have {MAX_ITEMS} names"))?;
        endpoints.sort();
        endpoints.dedup();
        let config = Self {
            vpc,
            zones: first_of_each_name(zones),
            nodes_group,
            ignored_tags: given.ignore_tags,
            file_system: given.elastic_file_system.filter(|it| it.enabled),
            has_ecr_access: given.enable_ecr_access.unwrap_or(true),
            is_dedicated: given.enable_dedicated_tenancy.unwrap_or(false),
            has_ipv4: has("IPv4") || !has("IPv6"),
            has_ipv6: has("IPv6"),
            needs_ipv6_block: has("IPv6") || given.dual_stack.enabled,
            has_efa_pool: has_efa_pool(input),
            ssh_public_key,
            networking,
        };
        config.check_vpc()?;
        config.zones.iter().try_for_each(|zone| config.check_zone(zone))?;
        Ok(config)
    }

    /// The first zone decides, as in the Go extension.
    pub fn has_users_subnets(&self) -> bool {
        self.zones.first().is_some_and(|zone| zone.workers_subnet.is_some())
    }

    /// The subnet's IPv4 range. The workers' subnet of an IPv6-only Shoot has none.
    pub fn range_of<'a>(&self, zone: &'a Zone, purpose: Purpose) -> Option<&'a str> {
        let range = match purpose {
            Purpose::Workers => zone.workers.as_ref().filter(|_| self.has_ipv4),
            Purpose::Internal => zone.internal.as_ref(),
            Purpose::Public => zone.public.as_ref(),
        };
        range.map(String::as_str)
    }

    fn check_vpc(&self) -> Result<(), FieldError> {
        let Vpc { id, cidr, gateway_endpoints, ipv6_ipam_pool } = &self.vpc;
        require("networks.vpc", id.is_some() != cidr.is_some(), "must have either id or cidr")?;
        require("networks.vpc.cidr", cidr.as_deref().is_none_or(is_ipv4_range), "must be an IPv4 range")?;
        let block = ipv6_ipam_pool.as_ref().and_then(|pool| pool.cidr_block.as_deref());
        let is_block = |text: &str| text.parse::<Ipv6Net>().is_ok_and(|block| block.prefix_len() == 56);
        require("networks.vpc.ipv6IpamPool.cidrBlock", block.is_none_or(is_block), "must be an IPv6 /56")?;
        let are_names = gateway_endpoints.iter().all(|name| is_name(name));
        require("networks.vpc.gatewayEndpoints", are_names, "must be names such as s3")?;
        require("networks.nodesSecurityGroupID", self.nodes_group.is_none() || id.is_some(), "needs networks.vpc.id")
    }

    fn check_zone(&self, zone: &Zone) -> Result<(), FieldError> {
        let require =
            |field: &str, holds, cause| require(&format!("networks.zones[{}].{field}", zone.index), holds, cause);
        require("name", is_name(&zone.name), "must be the name of a zone")?;
        if self.has_users_subnets() {
            require("workersSubnetID", self.vpc.id.is_some(), "needs networks.vpc.id")?;
            return require(
                "workersSubnetID",
                zone.workers_subnet.is_some(),
                "is required, since the first zone has one",
            );
        }
        for purpose in Purpose::ALL {
            let is_unnamed = zone.subnet(purpose).is_none();
            require(&format!("{}SubnetID", purpose.field()), is_unnamed, "needs workersSubnetID in every zone")?;
            if purpose != Purpose::Workers || self.has_ipv4 {
                require(
                    purpose.field(),
                    self.range_of(zone, purpose).is_some_and(is_ipv4_range),
                    "must be an IPv4 range",
                )?;
            }
        }
        let is_first_use =
            |id| self.zones.iter().all(|other| other.index >= zone.index || other.address.as_ref() != Some(id));
        require("elasticIPAllocationID", zone.address.as_ref().is_none_or(is_first_use), "is another zone's too")
    }
}

impl Zone {
    /// The ID of the user's own subnet.
    pub fn subnet(&self, purpose: Purpose) -> Option<&str> {
        match purpose {
            Purpose::Workers => self.workers_subnet.as_deref(),
            Purpose::Internal => self.internal_subnet.as_deref(),
            Purpose::Public => self.public_subnet.as_deref(),
        }
    }

    /// The path of one of its fields.
    pub fn field(&self, name: &str) -> String {
        format!("{FIELD}.networks.zones[{}].{name}", self.index)
    }
}

impl Purpose {
    pub const ALL: [Self; 3] = [Self::Workers, Self::Internal, Self::Public];

    pub fn field(self) -> &'static str {
        ["workers", "internal", "public"][self as usize]
    }

    /// What the subnet's name has between the namespace and the zone's suffix.
    pub fn name(self) -> &'static str {
        ["nodes", "private-utility", "public-utility"][self as usize]
    }

    pub fn in_status(self) -> &'static str {
        ["nodes", "internal", "public"][self as usize]
    }

    pub fn key(self) -> &'static str {
        ["SubnetWorkers", "SubnetPrivateUtility", "SubnetPublicUtility"][self as usize]
    }

    pub fn association_key(self) -> &'static str {
        ["SubnetWorkersRouteTableAssoc", "SubnetPrivateRouteTableAssoc", "SubnetPublicRouteTableAssoc"][self as usize]
    }

    /// The tag by which Kubernetes picks subnets for load balancers.
    pub fn role_tag(self) -> Option<&'static str> {
        [None, Some("kubernetes.io/role/internal-elb"), Some("kubernetes.io/role/elb")][self as usize]
    }
}

impl IgnoredTags {
    /// Nobody but AWS can remove a tag that begins with `aws:`.
    pub fn covers(&self, key: &str) -> bool {
        key.starts_with("aws:")
            || self.keys.iter().any(|ignored| ignored == key)
            || self.key_prefixes.iter().any(|prefix| key.starts_with(prefix))
    }
}

/// Old Shoots can list a zone twice.
fn first_of_each_name(listed: Vec<Zone>) -> Vec<Zone> {
    let mut zones: Vec<Zone> = Vec::new();
    for (index, zone) in listed.into_iter().enumerate() {
        if zones.iter().all(|earlier| earlier.name != zone.name) {
            zones.push(Zone { index, ..zone });
        }
    }
    zones
}

fn has_efa_pool(input: &Input<'_>) -> bool {
    let pools = input.cluster.provider()["workers"].as_array().into_iter().flatten();
    let mut interfaces = pools.filter_map(|pool| pool["providerConfig"]["networkInterfaces"].as_array()).flatten();
    interfaces.any(|interface| matches!(interface["type"].as_str(), Some("efa" | "efa-only")))
}

fn is_ipv4_range(text: &str) -> bool {
    text.parse::<Ipv4Net>().is_ok()
}

/// It becomes part of a key of the state, in which a slash has a meaning.
fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c))
}

fn require(field: &str, holds: bool, cause: &str) -> Result<(), FieldError> {
    if holds { Ok(()) } else { Err(FieldError::new(format!("{FIELD}.{field}"), cause)) }
}
