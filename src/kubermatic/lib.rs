//! The Kubermatic objects that Trowel reads, and the rules of Kubermatic's cloud controller.
//!
//! Plain data and pure functions, shared by the service and the shim. The objects of 2020, with
//! their other API group and spellings, are read and written as they are.

pub mod pause;

mod cluster;
mod datacenter;
mod excerpt;
mod network;
mod provider;
mod shape;

pub use cluster::{CURRENT_REVISION, Cluster, REVISION_ANNOTATION};
pub use datacenter::{CA_BUNDLE, CA_BUNDLE_KEY, DEFAULT_NAMESPACE, Datacenter, Interval, unread_changes};
pub use network::{Family, Networking, PortRange};
pub use provider::{Cloud, DatacenterKind, annotation};
pub use trowel_api::KUBERMATIC_API_VERSIONS as API_VERSIONS;

/// The settings of every property test here.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
