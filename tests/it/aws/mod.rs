//! Gardener on AWS, through the gRPC service.

mod worker;
mod worker_classes;
mod worker_errors;
mod worker_hashes;
mod worker_plan;
mod worker_recordings;
