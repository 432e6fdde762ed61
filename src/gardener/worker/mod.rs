//! A Worker's pools, and what follows from them whatever the provider.

pub mod hash;
pub mod state;

mod pool;
mod zone;

use std::collections::BTreeMap;

pub use pool::{Autoscaler, MachineSettings, NodeTemplate, Pool, Strategy};
use serde_json::Value;
pub use zone::{Allowance, Zone, disk_size};

/// A provider's part of one MachineDeployment. The rest follows from the pool.
pub struct Blueprint<'a> {
    pub name: String,
    pub pool: &'a Pool,
    pub zone: Zone,
    pub node_labels: BTreeMap<String, String>,
    /// The MachineClass, less its name and its references to Secrets.
    pub class: Value,
    /// What the provider adds to the pool's hash.
    pub hashed: Vec<String>,
}
