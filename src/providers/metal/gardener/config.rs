//! What the cluster's owner and the platform's operator have configured.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trowel_api::json::{self, FieldError, or_default};

use crate::client::Home;

/// The part of the Go extension's `ControllerConfiguration` that Infrastructure and Worker use.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map of settings")]
pub struct ControllerConfig {
    #[serde(deserialize_with = "or_default")]
    pub(super) machine_images: Vec<Image>,
    #[serde(deserialize_with = "or_default")]
    pub(super) firewall_internal_prefixes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Image {
    pub name: String,
    pub version: String,
    /// metal-api's ID.
    pub image: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Firewall {
    #[serde(deserialize_with = "or_default")]
    pub size: String,
    #[serde(deserialize_with = "or_default")]
    pub image: String,
    #[serde(deserialize_with = "or_default")]
    pub networks: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub rate_limits: Vec<RateLimit>,
    #[serde(deserialize_with = "or_default")]
    pub egress_rules: Vec<EgressRule>,
    #[serde(deserialize_with = "or_default")]
    pub controller_version: String,
    #[serde(deserialize_with = "or_default")]
    pub log_accepted_connections: bool,
    #[serde(deserialize_with = "or_default")]
    pub auto_update_machine_image: bool,
    // Only the Go extension's ControlPlane controller reads these two.
    #[serde(rename = "firewallHealthTimeout")]
    _health_timeout: Option<String>,
    #[serde(rename = "firewallCreateTimeout")]
    _create_timeout: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RateLimit {
    #[serde(rename = "networkID")]
    pub network: String,
    #[serde(deserialize_with = "or_default")]
    pub rate_limit: u32,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct EgressRule {
    #[serde(rename = "networkID")]
    pub network: String,
    #[serde(deserialize_with = "or_default")]
    pub ips: Vec<String>,
}

impl ControllerConfig {
    /// A mistake here would reach every cluster, so it is refused at the start.
    pub fn read(file: &Value) -> Result<Self, FieldError> {
        // Unknown fields are ignored, so any other file would pass for one with no images.
        if file["kind"] != "ControllerConfiguration" {
            return Err(FieldError::new("kind", "must be ControllerConfiguration"));
        }
        let config: Self = json::decode("", file)?;
        if let Some(index) = config.machine_images.iter().position(|entry| entry.image.is_empty()) {
            return Err(FieldError::new(format!("machineImages[{index}].image"), "is required"));
        }
        match config.firewall_internal_prefixes.iter().position(|prefix| prefix.parse::<IpNet>().is_err()) {
            Some(index) => Err(FieldError::new(format!("firewallInternalPrefixes[{index}]"), "is not a CIDR")),
            None => Ok(config),
        }
    }
}

impl Home {
    pub fn read(field: &'static str, config: &Value) -> Result<Self, FieldError> {
        let home: Self =
            json::decode::<Option<_>>(field, config)?.ok_or_else(|| FieldError::new(field, "is required"))?;
        for (name, id) in [("projectID", &home.project), ("partitionID", &home.partition)] {
            if id.is_empty() {
                return Err(FieldError::new(format!("{field}.{name}"), "is required"));
            }
        }
        Ok(Self { field, ..home })
    }
}

impl Firewall {
    /// Ignores unknown fields, as Go's Infrastructure controller does.
    pub fn read(field: &str, config: &Value) -> Result<Self, FieldError> {
        Ok(json::decode::<Option<_>>(&format!("{field}.firewall"), &config["firewall"])?.unwrap_or_default())
    }

    /// Refuses unknown fields, as Go's Worker controller does.
    pub fn read_strictly(field: &str, config: &Value) -> Result<Self, FieldError> {
        let known = ["apiVersion", "kind", "projectID", "partitionID", "firewall"];
        if let Some(key) = config.as_object().into_iter().flat_map(Map::keys).find(|key| !known.contains(&key.as_str()))
        {
            return Err(FieldError::new(format!("{field}.{key}"), "is not a known field"));
        }
        Ok(json::decode_strictly::<Option<_>>(&format!("{field}.firewall"), &config["firewall"])?.unwrap_or_default())
    }
}
