//! What a provider must bring to serve Kubermatic's Clusters.

use async_trait::async_trait;
use trowel_cloud::StepResult;

use super::{credentials::Credentials, input::Input};

/// If a pass stops, [`Input::pass`] has the reason.
#[async_trait]
pub trait ClusterProvider: Send + Sync {
    async fn reconcile(&self, input: Input<'_>) -> StepResult<()>;

    async fn delete(&self, input: Input<'_>) -> StepResult<()>;

    /// Deletes what a cluster that is gone has left behind, unless [`trowel_cloud::Pass::require_no_life`] finds it
    /// alive. The Cluster has only its name, its datacenter and another cluster's credentials.
    async fn prune(&self, input: Input<'_>) -> StepResult<()>;

    /// Each credential field with its value in the sandbox. Where no manifest states the cloud's address, an example
    /// can be recognised only by these. The real cloud gives out none of these values.
    fn sandbox_credentials(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Whether any request would go to the real cloud's own address, because no setting replaces it.
    fn uses_real_endpoint(&self) -> bool {
        false
    }

    fn are_sandbox_credentials(&self, credentials: Credentials<'_>) -> bool {
        let is_given =
            |field, value| credentials.optional(field).is_ok_and(|given| given.map(str::trim) == Some(value));
        self.sandbox_credentials().iter().any(|(field, value)| is_given(field, *value))
    }
}
