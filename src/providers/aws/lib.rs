//! AWS: a client of its own, and the resources that a cluster of Gardener or Kubermatic has there.

pub mod client;

mod gardener;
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
        cluster: Some(Box::new(kubermatic::Clusters { cloud })),
        ..Provider::named("aws")
    }
}
