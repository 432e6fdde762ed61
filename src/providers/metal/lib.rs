//! metal-stack: a small client for metal-api v1, and what a Gardener cluster has there.
//!
//! Trowel allocates no machine. machine-controller-manager allocates the nodes, and
//! firewall-controller-manager (FCM) the firewall.

pub mod client;
pub mod gardener;

use std::sync::Arc;

use client::Metal;
pub use gardener::ControllerConfig;
use trowel_actuator::Provider;
use trowel_cloud::Transport;

pub fn provider(config: ControllerConfig, transport: Arc<Transport>) -> Provider {
    let cloud = Arc::new(Metal::new(transport));
    Provider {
        infrastructure: Some(Box::new(gardener::infrastructure::Infrastructures { cloud: cloud.clone() })),
        worker: Some(Box::new(gardener::worker::Workers { cloud, config })),
        manifests: gardener::manifests::RULES,
        ..Provider::named("metal")
    }
}

/// The settings of every property test here.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
