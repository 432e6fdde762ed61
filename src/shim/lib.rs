//! Trowel's Kubernetes side. It watches to wake up, reads live to decide, calls the service and
//! applies what its own policy allows. It knows no provider and must never name a cloud client.
//!
//! ```text
//! watch ─ trigger ─ queue ─ operation ─ gRPC ─ policy ─ write
//! ```

pub mod gardener;

mod guarded;
mod lease;
mod policy;
mod queue;
mod retry;
mod seed;

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
pub use lease::Election;
pub use seed::Seed;
use trowel_api::text::with_causes;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no usable Kubernetes configuration: {0}")]
    Configuration(String),
    #[error("lost the leader's Lease: {0}")]
    Deposed(String),
}

/// From the file if one is given, else from `KUBECONFIG`, `~/.kube/config` or the pod.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Seed, Error> {
    let config = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).map_err(unusable)?;
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.map_err(unusable)?
        }
        None => kube::Config::infer().await.map_err(unusable)?,
    };
    Ok(Seed::new(kube::Client::try_from(config).map_err(unusable)?))
}

/// Only the first line: a YAML error goes on to quote the file, with its token.
fn unusable(error: impl std::error::Error) -> Error {
    Error::Configuration(with_causes(&error).lines().next().unwrap_or_default().to_owned())
}
