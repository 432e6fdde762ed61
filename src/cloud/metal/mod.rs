//! metal-stack: a small client for metal-api v1, and what a Gardener cluster has there.
//!
//! Trowel allocates no machine. machine-controller-manager allocates the nodes, and
//! firewall-controller-manager (FCM) the firewall.

pub mod infrastructure;
pub mod worker;

pub(crate) mod client;
mod config;
mod firewall_state;
mod profile;
mod tag;
pub(crate) mod version;

pub use client::{Machine, Metal, sign};
pub use config::ControllerConfig;
pub use firewall_state::SavedFirewalls;

/// The API version of every `providerConfig` and `providerStatus`.
const API_VERSION: &str = "metal.provider.extensions.gardener.cloud/v1alpha1";
