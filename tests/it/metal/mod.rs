//! Infrastructure and Worker on the simulated metal-api, with simulated controllers around them.

mod classes;
mod crash_sweep;
mod deletion;
mod errors;
mod firewall;
mod migration;
mod network;
mod shared_ips;
mod slow_cloud;
mod upstream;

use crate::support::metal::{CLUSTER, UID};

const CONFIGURATION: &str = "ERR_CONFIGURATION_PROBLEM";
const RETRYABLE: &str = "ERR_RETRYABLE_INFRA_DEPENDENCIES";
const NOTHING: [&str; 0] = [];

fn egress_tag() -> String {
    format!("{CLUSTER}/egress={UID}")
}

fn service_tag(uid: &str, service: &str) -> String {
    format!("{CLUSTER}/namespace/service={uid}/default/{service}")
}
