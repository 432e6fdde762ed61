//! A Gardener Shoot on OpenStack: its Infrastructure and its Worker.

pub mod infrastructure;
pub mod worker;

mod go_extension;
mod login;
mod profile;

pub use go_extension::GoExtension;

/// The API version of every `providerConfig`, `providerStatus` and `state`.
const API_VERSION: &str = "openstack.provider.extensions.gardener.cloud/v1alpha1";
