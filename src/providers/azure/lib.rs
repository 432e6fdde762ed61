//! Azure: a small client for its Resource Manager, and the resources that a Kubermatic cluster has there.

pub mod client;

mod kubermatic;

use std::{num::NonZeroUsize, sync::Arc};

use client::Azure;
pub use client::Endpoints;
use trowel_actuator::Provider;
use trowel_cloud::Transport;

pub fn provider(endpoints: Endpoints, transport: Arc<Transport>, max_tokens: NonZeroUsize) -> Provider {
    let cloud = Arc::new(Azure::new(transport, endpoints, max_tokens));
    Provider { cluster: Some(Box::new(kubermatic::Clusters { cloud })), ..Provider::named("azure") }
}

/// The settings of every property test here.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
