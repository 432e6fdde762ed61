//! The memory that the work on a Worker takes beyond the Worker itself.

use std::io::{self, BufReader, Read};

use flate2::read::GzDecoder;
use serde_json::Value;
use trowel_api::{
    footprint::{of_reader, of_value},
    text::from_base64,
};

use crate::{Extension, worker::state};

/// A zone's MachineDeployment, MachineClass and Secret, apart from what the pool puts into them.
const ZONE_BYTES: usize = 32 << 10;
/// A pool's field may be in the deployment and in the class, and each is both JSON and a message.
const COPIES_IN_ZONE: usize = 4;

/// The bytes of the objects that are made for each zone of each pool. A pool's labels, say, are copied into all of
/// them.
pub fn of_zones(worker: &Extension) -> usize {
    let mut bytes: usize = 0;
    for pool in worker.spec.pools.as_array().into_iter().flatten() {
        let mut copied = 0;
        for (field, value) in pool.as_object().into_iter().flatten() {
            copied += match field.as_str() {
                "zones" | "userData" | "kubeletConfig" => 0,
                "providerConfig" => of_value(&value["machineLabels"]) + of_value(&value["nodeTemplate"]),
                _ => of_value(value),
            };
        }
        let zones = pool["zones"].as_array().map_or(0, Vec::len).max(1);
        bytes = bytes.saturating_add(zones.saturating_mul(ZONE_BYTES + COPIES_IN_ZONE * copied));
    }
    bytes
}

/// The bytes of a packed machine state, once it is unpacked and parsed, and its objects are on their way to the caller.
pub fn of_machine_state(stored: &Value) -> usize {
    let Some(packed) = stored["state"].as_str().and_then(from_base64) else { return 0 };
    let unpacked = || GzDecoder::new(packed.as_slice()).take(state::MAX_BYTES as u64);
    let length = io::copy(&mut unpacked(), &mut io::sink()).map_or(state::MAX_BYTES, |length| length as usize);
    // A state that is too long or damaged is refused before it is parsed.
    let parsed = if length < state::MAX_BYTES { of_reader(BufReader::new(unpacked())).unwrap_or(0) } else { 0 };
    2 * (length + parsed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn worker(pool: Value) -> Extension {
        let spec = json!({"type": "t", "region": "r", "secretRef": {}, "pools": [pool]});
        serde_json::from_value(json!({"metadata": {"name": "w", "namespace": "n"}, "spec": spec})).unwrap()
    }

    #[test]
    fn labels_count_for_each_zone_and_user_data_does_not() {
        let long = "x".repeat(1 << 20);
        assert!(of_zones(&worker(json!({"zones": ["a", "b", "c"], "labels": {"a": long}}))) > 12 << 20);
        assert_eq!(of_zones(&worker(json!({"zones": ["a", "b", "c"], "userData": long}))), 3 * ZONE_BYTES);
    }
}
