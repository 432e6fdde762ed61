//! What earlier releases of the Go extension hashed of a rolling pool's `providerConfig`.

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use trowel_gardener::worker::{Pool, hash::as_served};

use super::{fields, item, text};
use crate::gardener::worker::config::WorkerConfig;

/// One list for each way of hashing it.
pub fn of_config(pool: &Pool, config: &WorkerConfig) -> Vec<Vec<String>> {
    let mut lists = vec![
        // v1.57 to v1.61.
        some_fields(config),
        // v1.62 to v1.66, for every version of Kubernetes. They knew no virtual capacity until the last of them.
        text::without_virtual_capacity(pool, config),
    ];
    if config.virtual_capacity().is_some() {
        // v1.66.
        lists.push(vec![encoded_anew(config)]);
    }
    if super::hashes_fields(pool) {
        // v1.67 to at least v1.73.
        lists.push(fields::with_sev_snp(config, None));
    }
    lists
}

fn some_fields(config: &WorkerConfig) -> Vec<String> {
    let mut items = Vec::new();
    if let Some(cpu) = &config.cpu_options {
        items.extend([item(&cpu.core_count), item(&cpu.threads_per_core)]);
    }
    if let Some(profile) = &config.iam_instance_profile {
        items.extend([item(&profile.arn), item(&profile.name)]);
    }
    if let Some(metadata) = &config.instance_metadata_options {
        items.extend([item(&metadata.http_tokens), item(&metadata.http_put_response_hop_limit)]);
    }
    items.into_iter().flatten().collect()
}

/// The JSON that Go makes of the extension's internal type, less the virtual capacity. It has the names and the order
/// of that type's fields, and `null` for each that is not set.
fn encoded_anew(config: &WorkerConfig) -> String {
    let or_null = |text: Option<String>| text.unwrap_or("null".to_owned());
    let template = config.node_template.as_ref().map(|template| object([("capacity", leaf(&template.capacity))]));
    let root =
        config.volume.as_ref().map(|it| object([("IOPS", leaf(&it.iops)), ("Throughput", leaf(&it.throughput))]));
    let data = config.data_volumes.as_ref().map(|volumes| {
        let mut entries = volumes.iter().map(|it| {
            let (name, snapshot) = (("Name", leaf(&it.name)), ("SnapshotID", leaf(&it.snapshot_id)));
            object([name, ("IOPS", leaf(&it.iops)), ("Throughput", leaf(&it.throughput)), snapshot])
        });
        format!("[{}]", entries.join(","))
    });
    let profile =
        config.iam_instance_profile.as_ref().map(|it| object([("Name", leaf(&it.name)), ("ARN", leaf(&it.arn))]));
    let metadata = config.instance_metadata_options.as_ref().map(|it| {
        object([
            ("HTTPTokens", leaf(&it.http_tokens)),
            ("HTTPPutResponseHopLimit", leaf(&it.http_put_response_hop_limit)),
        ])
    });
    let cpu = config
        .cpu_options
        .as_ref()
        .map(|it| object([("CoreCount", leaf(&it.core_count)), ("ThreadsPerCore", leaf(&it.threads_per_core))]));
    let reservation = config.capacity_reservation.as_ref().map(|it| {
        object([
            ("CapacityReservationPreference", leaf(&it.capacity_reservation_preference)),
            ("CapacityReservationID", leaf(&it.capacity_reservation_id)),
            ("CapacityReservationResourceGroupARN", leaf(&it.capacity_reservation_resource_group_arn)),
        ])
    });
    object([
        ("NodeTemplate", or_null(template)),
        ("Volume", or_null(root)),
        ("DataVolumes", or_null(data)),
        ("IAMInstanceProfile", or_null(profile)),
        ("InstanceMetadataOptions", or_null(metadata)),
        ("CpuOptions", or_null(cpu)),
        ("CapacityReservation", or_null(reservation)),
    ])
}

/// Keeps the order of the fields, which a parsed value would not.
fn object<const N: usize>(fields: [(&str, String); N]) -> String {
    format!("{{{}}}", fields.iter().map(|(name, value)| format!("\"{name}\":{value}")).join(","))
}

fn leaf(value: &impl Serialize) -> String {
    as_served(&json!(value))
}
