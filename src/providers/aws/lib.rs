//! AWS: a small client for EC2, IAM and STS, and the resources that a Kubermatic cluster has there.

pub mod client;

mod kubermatic;

use std::{num::NonZeroUsize, sync::Arc};

use client::Aws;
pub use client::Endpoints;
use trowel_actuator::Provider;
use trowel_cloud::Transport;

pub fn provider(endpoints: Endpoints, transport: Arc<Transport>, max_tokens: NonZeroUsize) -> Provider {
    let cloud = Arc::new(Aws::new(transport, endpoints, max_tokens));
    Provider { cluster: Some(Box::new(kubermatic::Clusters { cloud })), ..Provider::named("aws") }
}
