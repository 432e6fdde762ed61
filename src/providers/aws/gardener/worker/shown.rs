//! Reads a pool's settings back from a MachineClass, whichever release has written it.

use itertools::Itertools;
use serde_json::{Value, json};
use trowel_api::patch;
use trowel_gardener::Quantity;

use super::config::WorkerConfig;

const PERFORMANCE: [&str; 3] = ["iops", "throughput", "snapshotID"];

/// Whether two classes agree in each setting that today's hash covers, and that some older hash leaves out.
pub fn has_same_settings(running: &Value, wanted: &Value, config: &WorkerConfig) -> bool {
    let settings = |class: &Value| {
        let spec = &class["providerSpec"];
        patch::pruned(&json!({
            "disks": Vec::from_iter(disks(class).map(|ebs| summary(ebs, &PERFORMANCE))),
            "amdSevSnp": spec["cpuOptions"]["amdSevSnp"],
            "reservation": spec["capacityReservation"],
            "market": spec["instanceMarketOptions"],
            "placement": spec["placement"],
            "interfaces": interfaces(class),
        }))
    };
    // The rest of a class's capacity comes from the CloudProfile, and rolls nothing.
    let has_capacity = config.capacity().all(|(name, amount)| {
        let shown = Quantity::try_from(running["nodeTemplate"]["capacity"][name].clone());
        running["nodeTemplate"].is_null() || shown.is_ok_and(|shown| shown.units() == amount.units())
    });
    has_capacity && settings(running) == settings(wanted)
}

/// A map in the `providerSpec`, without its empty fields.
pub fn block(class: &Value, name: &str) -> Value {
    let block = patch::pruned(&class["providerSpec"][name]);
    if block.is_object() { block } else { json!({}) }
}

pub fn is_root_encrypted(class: &Value) -> Value {
    json!(disks(class).next().is_some_and(|ebs| ebs["encrypted"] == true))
}

/// The data volumes as the pool states them.
pub fn data_volumes(class: &Value) -> Value {
    list(disks(class).skip(1).map(|ebs| summary(ebs, &["volumeSize", "volumeType", "encrypted"])))
}

/// What the config adds to the data volumes.
pub fn data_volume_settings(class: &Value) -> Value {
    list(disks(class).skip(1).map(|ebs| summary(ebs, &PERFORMANCE)))
}

/// The configured interfaces. Only those have a type.
pub fn interfaces(class: &Value) -> Value {
    let all = class["providerSpec"]["networkInterfaces"].as_array().into_iter().flatten();
    let fields = ["interfaceType", "deviceIndex", "networkCardIndex", "subnetID", "description"];
    list(all.filter(|interface| interface["interfaceType"].is_string()).map(|interface| summary(interface, &fields)))
}

fn disks(class: &Value) -> impl Iterator<Item = &Value> {
    class["providerSpec"]["blockDevices"].as_array().into_iter().flatten().map(|device| &device["ebs"])
}

/// Such as `iops=4000 throughput=200`. Only some releases write a field that is `false` or `0`, so those are left out.
fn summary(object: &Value, fields: &[&str]) -> String {
    let entry = |field: &&str| match &object[*field] {
        Value::String(text) => Some(format!("{field}={text}")),
        value if value.is_null() || value == false || value == 0 => None,
        value => Some(format!("{field}={value}")),
    };
    fields.iter().filter_map(entry).join(" ")
}

fn list(summaries: impl Iterator<Item = String>) -> Value {
    json!(summaries.filter(|summary| !summary.is_empty()).join("; "))
}
