//! A pool's `providerConfig`. A field that is absent differs from one that is empty, because only the latter is hashed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trowel_api::json::or_default;
use trowel_gardener::Quantity;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a WorkerConfig")]
pub struct WorkerConfig {
    pub node_template: Option<NodeTemplate>,
    pub volume: Option<RootVolume>,
    pub data_volumes: Option<Vec<DataVolume>>,
    pub iam_instance_profile: Option<InstanceProfile>,
    pub instance_metadata_options: Option<MetadataOptions>,
    pub cpu_options: Option<CpuOptions>,
    pub capacity_reservation: Option<CapacityReservation>,
    pub instance_market_options: Option<MarketOptions>,
    #[serde(default, deserialize_with = "or_default")]
    pub network_interfaces: Vec<Interface>,
    pub placement: Option<Placement>,
}

pub type Resources = BTreeMap<String, Quantity>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct NodeTemplate {
    pub capacity: Option<Resources>,
    pub virtual_capacity: Option<Resources>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
pub struct RootVolume {
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
}

/// More settings for the entry of the pool's `dataVolumes` that has this name.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
pub struct DataVolume {
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
    #[serde(rename = "snapshotID")]
    pub snapshot_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
pub struct InstanceProfile {
    pub name: Option<String>,
    pub arn: Option<String>,
}

/// A MachineClass has it under the same names, as it has the next three.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct MetadataOptions {
    pub http_tokens: Option<String>,
    pub http_put_response_hop_limit: Option<i32>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct CapacityReservation {
    pub capacity_reservation_preference: Option<String>,
    pub capacity_reservation_id: Option<String>,
    pub capacity_reservation_resource_group_arn: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct MarketOptions {
    #[serde(default, deserialize_with = "or_default")]
    pub market_type: String,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct Placement {
    pub group_id: Option<String>,
    pub tenancy: Option<String>,
    pub host_id: Option<String>,
    pub partition_number: Option<i32>,
    pub affinity: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct CpuOptions {
    pub core_count: Option<i32>,
    pub threads_per_core: Option<i32>,
    pub amd_sev_snp: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct Interface {
    r#type: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub device_index: i32,
    pub network_card_index: Option<i32>,
    /// Stands for one interface on each of these cards.
    pub network_card_index_range: Option<IndexRange>,
    #[serde(rename = "subnetID")]
    pub subnet_id: Option<String>,
    pub description: Option<String>,
}

/// Both ends belong to it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
pub struct IndexRange {
    #[serde(default, deserialize_with = "or_default")]
    pub from: i32,
    #[serde(default, deserialize_with = "or_default")]
    pub to: i32,
}

impl WorkerConfig {
    pub fn capacity(&self) -> impl Iterator<Item = (&String, &Quantity)> {
        self.node_template.iter().flat_map(|template| &template.capacity).flatten()
    }

    pub fn virtual_capacity(&self) -> Option<&Resources> {
        self.node_template.as_ref()?.virtual_capacity.as_ref()
    }

    pub fn data_volumes(&self) -> &[DataVolume] {
        self.data_volumes.as_deref().unwrap_or_default()
    }
}

impl Interface {
    pub fn r#type(&self) -> &str {
        self.r#type.as_deref().filter(|name| !name.is_empty()).unwrap_or("interface")
    }
}
