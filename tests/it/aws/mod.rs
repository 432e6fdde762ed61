//! Gardener on AWS, through the gRPC service.

mod bad_input;
mod cost;
mod crash_sweep;
mod deletion;
mod drift;
mod ipv6;
mod leftovers;
mod life;
mod recordings;
mod slow_cloud;
mod supplied;
mod takeover;
mod worker;
mod worker_classes;
mod worker_errors;
mod worker_hashes;
mod worker_plan;
mod worker_recordings;
