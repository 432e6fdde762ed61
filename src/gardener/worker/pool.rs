//! An entry of a Worker's `spec.pools`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use trowel_api::json::{self, FieldError, or_default};

use super::Allowance;
use crate::{GoDuration, Quantity, Version};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    pub machine_type: String,
    pub machine_image: Image,
    architecture: Option<String>,
    pub minimum: u32,
    pub maximum: u32,
    pub max_surge: Allowance,
    pub max_unavailable: Allowance,
    pub priority: Option<i32>,
    #[serde(default, deserialize_with = "or_default")]
    pub zones: Vec<String>,
    pub volume: Option<Volume>,
    #[serde(default, deserialize_with = "or_default")]
    pub data_volumes: Vec<Volume>,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default")]
    pub annotations: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default")]
    pub taints: Vec<Taint>,
    pub node_template: Option<NodeTemplate>,
    #[serde(default)]
    pub provider_config: Value,
    pub user_data_secret_ref: Option<KeyRef>,
    /// In base64. Before Gardener v1.105.
    pub user_data: Option<String>,
    pub kubernetes_version: Option<Version>,
    pub kubelet_config: Option<Kubelet>,
    pub node_agent_secret_name: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub update_strategy: Strategy,
    #[serde(default, deserialize_with = "or_default")]
    pub machine_controller_manager: MachineSettings,
    #[serde(default, deserialize_with = "or_default")]
    pub cluster_autoscaler: Autoscaler,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Image {
    pub name: String,
    #[serde(default)]
    pub version: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Volume {
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    pub size: String,
    pub r#type: Option<String>,
    pub encrypted: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    key: String,
    effect: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_added: Option<jiff::Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTemplate {
    #[serde(deserialize_with = "or_default")]
    pub capacity: BTreeMap<String, Quantity>,
    #[serde(deserialize_with = "or_default")]
    pub virtual_capacity: BTreeMap<String, Quantity>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct KeyRef {
    pub name: String,
    pub key: String,
}

/// The settings that enter the hash of an in-place pool.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kubelet {
    pub kube_reserved: Option<BTreeMap<String, Quantity>>,
    /// Before Gardener v1.141.
    pub system_reserved: Option<BTreeMap<String, Quantity>>,
    pub eviction_hard: Option<BTreeMap<String, String>>,
    pub cpu_manager_policy: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Strategy {
    #[default]
    #[serde(rename = "AutoRollingUpdate")]
    Rolling,
    #[serde(rename = "AutoInPlaceUpdate")]
    AutoInPlace,
    #[serde(rename = "ManualInPlaceUpdate")]
    ManualInPlace,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSettings {
    pub machine_drain_timeout: Option<GoDuration>,
    pub machine_health_timeout: Option<GoDuration>,
    pub machine_creation_timeout: Option<GoDuration>,
    pub in_place_update_timeout: Option<GoDuration>,
    pub machine_preserve_timeout: Option<GoDuration>,
    pub disable_health_timeout: Option<bool>,
    pub max_evict_retries: Option<i32>,
    #[serde(deserialize_with = "or_default")]
    pub node_conditions: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub auto_preserve_failed_machine_max: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Autoscaler {
    pub scale_down_utilization_threshold: Option<String>,
    pub scale_down_gpu_utilization_threshold: Option<String>,
    pub scale_down_unneeded_time: Option<GoDuration>,
    pub scale_down_unready_time: Option<GoDuration>,
    pub max_node_provision_time: Option<GoDuration>,
}

impl NodeTemplate {
    /// What the autoscaler takes a node to be while the pool has none. It lacks the zone.
    pub fn for_class(&self, pool: &Pool, region: &str) -> Value {
        json!({
            "architecture": pool.architecture(),
            "instanceType": pool.machine_type,
            "region": region,
            "capacity": self.capacity,
            "virtualCapacity": self.virtual_capacity,
        })
    }
}

impl Pool {
    /// Decodes its `providerConfig`, which must be a WorkerConfig of this `api_version`. `T` has the other fields.
    pub fn config<T: Default + DeserializeOwned>(&self, api_version: &str) -> Result<T, FieldError> {
        let mut config = self.provider_config.clone();
        let mut take = |field| config.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_default();
        let (version, kind) = (take("apiVersion"), take("kind"));
        let decoded: Option<T> = json::decode("providerConfig", &config)?;

        // Go's decoder takes a missing version or kind from the type that it decodes into.
        let is_missing = |value: &Value| value.is_null() || value == "";
        let is_bare = config.as_object().is_none_or(|fields| fields.is_empty());
        if version != api_version && !(is_missing(&version) && is_bare) {
            return Err(FieldError::new("providerConfig.apiVersion", format!("must be {api_version}")));
        }
        if kind != "WorkerConfig" && !is_missing(&kind) {
            return Err(FieldError::new("providerConfig.kind", "must be WorkerConfig"));
        }
        Ok(decoded.unwrap_or_default())
    }

    pub fn architecture(&self) -> &str {
        self.architecture.as_deref().filter(|name| !name.is_empty()).unwrap_or("amd64")
    }

    pub fn is_in_place(&self) -> bool {
        self.update_strategy != Strategy::Rolling
    }
}
