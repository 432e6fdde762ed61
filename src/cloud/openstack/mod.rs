//! OpenStack: a small client for Keystone, Neutron, Nova, Octavia and Manila, and the resources
//! that a Gardener or Kubermatic cluster has there.

pub mod cluster;
pub mod infrastructure;
pub mod worker;

pub(crate) mod client;
mod go_extension;
mod preflight;
mod profile;
mod survey;

pub use client::OpenStack;
pub use go_extension::GoExtension;

/// The API version of every `providerConfig`, `providerStatus` and `state`.
const API_VERSION: &str = "openstack.provider.extensions.gardener.cloud/v1alpha1";

/// What only a dry run does, after its steps.
async fn look_around(session: &client::Session<'_>, pass: &crate::Pass<'_>) {
    futures::join!(preflight::check(session, pass), survey::search(session, pass));
}
