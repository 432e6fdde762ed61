//! AWS: a small client for EC2, IAM and STS, and the resources that a Kubermatic cluster has there.

pub mod cluster;

pub(crate) mod client;

pub use client::{Aws, Endpoints};
