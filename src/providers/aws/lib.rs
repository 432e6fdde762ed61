//! AWS: a client of its own, and the resources that a cluster of Gardener or Kubermatic has there.

pub mod client;
pub mod gardener;

mod kubermatic;

use std::{num::NonZeroUsize, sync::Arc};

use client::Aws;
pub use client::Endpoints;
use trowel_actuator::Provider;
use trowel_cloud::Transport;

pub fn provider(endpoints: Endpoints, transport: Arc<Transport>, max_tokens: NonZeroUsize) -> Provider {
    let cloud = Arc::new(Aws::new(transport, endpoints, max_tokens));
    Provider {
        infrastructure: Some(Box::new(gardener::infrastructure::Infrastructures { cloud: cloud.clone() })),
        worker: Some(Box::new(gardener::worker::Workers)),
        cluster: Some(Box::new(kubermatic::Clusters { cloud })),
        ..Provider::named("aws")
    }
}

/// The settings of every property test here.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
