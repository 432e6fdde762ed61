//! OpenStack Infrastructures, through the gRPC service.

mod as_in_go;
mod bad_input;
mod blockers;
mod certificates;
mod cost;
mod crash_sweep;
mod credentials;
mod deletion;
mod dual_stack;
mod duplicates;
mod errors;
mod life;
mod ownership;
mod quirks;
mod recordings;
mod supplied;
mod takeover;
mod variants;
mod workloads;

pub const CONFIGURATION: &str = "ERR_CONFIGURATION_PROBLEM";
pub const DEPENDENCIES: &str = "ERR_INFRA_DEPENDENCIES";
const DEPLETED: &str = "ERR_INFRA_RESOURCES_DEPLETED";
pub const PASSING: &str = "ERR_RETRYABLE_INFRA_DEPENDENCIES";
/// The operator's faults have no code.
pub const PLATFORM: &str = "";
const QUOTA: &str = "ERR_INFRA_QUOTA_EXCEEDED";
pub const UNAUTHENTICATED: &str = "ERR_INFRA_UNAUTHENTICATED";
pub const UNAUTHORIZED: &str = "ERR_INFRA_UNAUTHORIZED";
