//! A class's `blockDevices`: the root volume, and then the data volumes.

use itertools::Itertools;
use serde_json::{Value, json};
use trowel_api::json::FieldError;
use trowel_gardener::worker::{Pool, Volume, disk_size};

use super::config::WorkerConfig;

/// The data volumes are `/dev/sdf` to `/dev/sdp`, the names that AWS recommends for EBS.
const DEVICE_LETTERS: &str = "fghijklmnop";

/// A `null` in them stands for a field that is left out.
pub fn block_devices(pool: &Pool, config: &WorkerConfig) -> Result<Vec<Value>, FieldError> {
    let root = pool.volume.as_ref().ok_or_else(|| FieldError::new("volume", "is required on AWS"))?;
    if pool.data_volumes.len() > DEVICE_LETTERS.len() {
        return Err(FieldError::new("dataVolumes", format!("must have at most {} entries", DEVICE_LETTERS.len())));
    }
    let (iops, throughput) = config.volume.as_ref().map_or((None, None), |more| (more.iops, more.throughput));
    // Among several devices, this name tells MCM which one stands for the AMI's root device.
    let root_name = (!pool.data_volumes.is_empty()).then_some("/root");
    let mut devices = vec![json!({"deviceName": root_name, "ebs": ebs("volume", root, iops, throughput)?})];

    let by_name = pool.data_volumes.iter().enumerate().sorted_by_key(|(_, volume)| &volume.name);
    for ((index, volume), letter) in by_name.zip(DEVICE_LETTERS.chars()) {
        let more = config.data_volumes().iter().find(|more| more.name == volume.name);
        let (iops, throughput) = more.map_or((None, None), |more| (more.iops, more.throughput));
        let mut ebs = ebs(&format!("dataVolumes[{index}]"), volume, iops, throughput)?;
        ebs["snapshotID"] = json!(more.and_then(|more| more.snapshot_id.as_ref()));
        devices.push(json!({"deviceName": format!("/dev/sd{letter}"), "ebs": ebs}));
    }
    Ok(devices)
}

/// As in the Go extension's classes, `false`, `0` and an empty type are left out.
fn ebs(field: &str, volume: &Volume, iops: Option<i32>, throughput: Option<i32>) -> Result<Value, FieldError> {
    let size = disk_size(&volume.size).and_then(|size| i32::try_from(size).ok()).ok_or_else(|| {
        FieldError::new(format!("{field}.size"), format!("{:?} is not a size such as 50Gi", volume.size))
    })?;
    Ok(json!({
        "volumeSize": Some(size).filter(|size| *size != 0),
        "volumeType": volume.r#type.as_ref().filter(|name| !name.is_empty()),
        "encrypted": volume.encrypted.unwrap_or(true).then_some(true),
        "deleteOnTermination": true,
        "iops": iops.filter(|iops| *iops != 0),
        "throughput": throughput,
    }))
}
