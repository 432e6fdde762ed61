//! A Gardener Shoot on metal-stack: its Infrastructure, and its Worker with the firewall.

pub mod firewall;
pub mod infrastructure;
pub mod manifests;
pub mod version;
pub mod worker;

mod config;
mod fcm;
mod firewall_state;
mod profile;

pub use config::ControllerConfig;
pub use firewall_state::SavedFirewalls;

/// The API version of every `providerConfig` and `providerStatus`.
const API_VERSION: &str = "metal.provider.extensions.gardener.cloud/v1alpha1";
