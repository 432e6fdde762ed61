//! Trowel's Kubernetes side. It watches to wake up, reads live to decide, calls the service and
//! applies what its own policy allows. It must never name a cloud client.
//!
//! ```text
//! watch ─ trigger ─ queue ─ operation ─ gRPC ─ policy ─ write
//! ```

pub mod fleet;
pub mod gardener;
pub mod kubermatic;
pub mod view;

mod attempt;
mod cluster_ref;
mod drift;
mod event;
mod guarded;
mod heartbeat;
mod kinds;
mod lease;
mod metrics;
mod pause;
mod policy;
mod queue;
mod readiness;
mod reply;
mod retry;
mod runs;
mod scale;
mod seed;
mod seed_error;
mod shadow;
mod watch;

use std::{path::Path, time::Duration};

pub use attempt::RetryTimings;
pub use cluster_ref::ClusterRef;
pub use heartbeat::{Heartbeat, KnownShim};
use kube::config::{KubeConfigOptions, Kubeconfig};
pub use lease::Election;
pub use readiness::Readiness;
pub use seed::SeedClient;
use trowel_api::{call_loop, client::Client, text::with_causes, v1::ListProvidersResponse};

const PROVIDERS_RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no usable Kubernetes configuration: {0}")]
    Configuration(String),
    #[error("lost the leader's Lease: {0}")]
    Deposed(String),
}

/// Connects with the given file, or else with `KUBECONFIG`, `~/.kube/config` or the pod.
/// A `context` takes the place of the current one, and is never passed over for the pod's own cluster.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<SeedClient, Error> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let config = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).map_err(unusable)?;
            kube::Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?
        }
        None if context.is_some() => kube::Config::from_kubeconfig(&options).await.map_err(unusable)?,
        None => kube::Config::infer().await.map_err(unusable)?,
    };
    Ok(SeedClient::new(kube::Client::try_from(config).map_err(unusable)?))
}

/// Asks the service for its provider types until it answers.
async fn offered_types(service: &Client) -> ListProvidersResponse {
    loop {
        match service.providers().await {
            Ok(providers) => return providers,
            Err(status) => tracing::warn!("waiting to learn the provider types: {}", call_loop::describe(&status)),
        }
        tokio::time::sleep(PROVIDERS_RETRY).await;
    }
}

/// Keeps only the first line, because a YAML error goes on to quote the file, with its token.
fn unusable(error: impl std::error::Error) -> Error {
    Error::Configuration(with_causes(&error).lines().next().unwrap_or_default().to_owned())
}
