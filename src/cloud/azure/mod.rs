//! Azure: a small client for its Resource Manager, and the resources that a Kubermatic cluster has there.

pub mod cluster;

pub(crate) mod client;

pub use client::{Azure, Endpoints};
