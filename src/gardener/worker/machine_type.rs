//! A pool's entry in the CloudProfile's `machineTypes`.

use std::collections::BTreeMap;

use serde::Deserialize;
use trowel_api::json::{self, FieldError, or_default};

use super::Pool;
use crate::{Cluster, Quantity};

/// The values that a machine type or an image supports, by capability. A missing capability means all its values.
pub type Capabilities = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
pub struct MachineType {
    #[serde(default, deserialize_with = "or_default")]
    pub capabilities: Capabilities,
    pub storage: Option<Storage>,
}

#[derive(Deserialize)]
pub struct Storage {
    #[serde(default)]
    pub r#type: String,
    pub size: Option<Quantity>,
}

impl MachineType {
    pub fn of(cluster: Cluster<'_>, pool: &Pool) -> Result<Self, FieldError> {
        let name = &pool.machine_type;
        let mut offered = cluster.profile()["machineTypes"].as_array().into_iter().flatten();
        let wrong = |fault: String| FieldError::new("machineType", format!("{name:?} {fault}"));
        let entry = offered
            .find(|entry| entry["name"] == **name)
            .ok_or_else(|| wrong("is not among the CloudProfile's machineTypes".to_owned()))?;
        json::decode("", entry).map_err(|error| wrong(format!("is malformed in the CloudProfile: {error}")))
    }
}
