//! OpenStack Workers, through the gRPC service, on a seed cluster in memory.

mod availability;
mod classes;
pub mod crash_sweep;
mod deletion;
mod errors;
mod life;
mod migration;
mod server_groups;
mod takeover;
mod vectors;

use crate::infrastructure::{CONFIGURATION, PLATFORM};

const NOTHING: [&str; 0] = [];
