//! A Worker's pools, and what follows from them whatever the provider.

pub mod hash;
pub mod state;

mod image;
mod machine_type;
mod pool;
mod zone;

use std::collections::{BTreeMap, HashMap};

pub use image::{DEFAULT_ARCHITECTURE, Image, Images};
pub use machine_type::{Capabilities, MachineType};
pub use pool::{Autoscaler, Kubelet, MachineSettings, NodeTemplate, Pool, Strategy, Volume};
use serde_json::Value;
pub use zone::{Allowance, Zone, disk_size};

/// A provider's part of one MachineDeployment. The rest follows from the pool.
#[derive(Clone)]
pub struct Blueprint<'a> {
    pub name: String,
    pub pool: &'a Pool,
    pub zone: Zone,
    /// The pool's, if the provider supports that.
    pub strategy: Strategy,
    pub node_labels: BTreeMap<String, String>,
    /// The MachineClass, less its name and its references to Secrets.
    pub class: Value,
    /// What the class's Secret holds beside the user data.
    pub secret_values: HashMap<String, Vec<u8>>,
    /// What the provider adds to the pool's hash.
    pub hashed: hash::Additions,
    /// Ends the class's name in place of the pool's hash.
    pub pinned_hash: Option<String>,
}
