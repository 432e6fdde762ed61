//! OpenStack Workers, through the gRPC service, on a seed cluster in memory.

mod availability;
mod classes;
pub mod crash_sweep;
mod deletion;
mod errors;
mod holds;
mod life;
mod lost_groups;
mod migration;
mod pool_hashes;
mod server_groups;
mod size;
mod takeover;
mod vectors;

use crate::infrastructure::{CONFIGURATION, PLATFORM};

const NOTHING: [&str; 0] = [];
