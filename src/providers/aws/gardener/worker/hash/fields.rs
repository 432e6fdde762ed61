//! The values of a `providerConfig`'s fields, in the order in which the Go extension hashes them.

use super::item;
use crate::gardener::worker::config::WorkerConfig;

pub fn all(config: &WorkerConfig) -> Vec<String> {
    let sev_snp = config.cpu_options.as_ref().and_then(|cpu| cpu.amd_sev_snp.as_ref());
    with_sev_snp(config, sev_snp.map(|value| format!("amdSevSnp={value}")))
}

/// The item for `cpuOptions.amdSevSnp` is given apart, because older releases have none.
pub fn with_sev_snp(config: &WorkerConfig, sev_snp: Option<String>) -> Vec<String> {
    let mut items = Vec::from_iter(config.capacity().map(|(name, amount)| Some(format!("{name}={}", amount.units()))));
    if let Some(volume) = &config.volume {
        items.extend([item(&volume.iops), item(&volume.throughput)]);
    }
    for volume in config.data_volumes() {
        items.extend([
            Some(volume.name.clone()),
            item(&volume.iops),
            item(&volume.throughput),
            item(&volume.snapshot_id),
        ]);
    }
    if let Some(profile) = &config.iam_instance_profile {
        items.extend([item(&profile.name), item(&profile.arn)]);
    }
    if let Some(metadata) = &config.instance_metadata_options {
        items.extend([item(&metadata.http_tokens), item(&metadata.http_put_response_hop_limit)]);
    }
    if let Some(cpu) = &config.cpu_options {
        items.extend([item(&cpu.core_count), item(&cpu.threads_per_core), sev_snp]);
    }
    if let Some(reservation) = &config.capacity_reservation {
        items.push(item(&reservation.capacity_reservation_preference));
        items.push(item(&reservation.capacity_reservation_id));
        items.push(item(&reservation.capacity_reservation_resource_group_arn));
    }
    if let Some(market) = &config.instance_market_options {
        items.push(Some(market.market_type.clone()));
    }
    for interface in &config.network_interfaces {
        let (from, to) = interface.network_card_index_range.as_ref().map(|range| (range.from, range.to)).unzip();
        items.extend([Some(interface.r#type().to_owned()), Some(interface.device_index.to_string())]);
        items.extend([item(&interface.network_card_index), item(&from), item(&to), item(&interface.subnet_id)]);
    }
    if let Some(placement) = &config.placement {
        items.extend([item(&placement.group_id), item(&placement.tenancy), item(&placement.host_id)]);
        items.extend([item(&placement.partition_number), item(&placement.affinity)]);
    }
    items.into_iter().flatten().collect()
}
