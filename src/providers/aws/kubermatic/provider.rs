//! The entry point for the actuator.

use std::sync::Arc;

use async_trait::async_trait;
use trowel_actuator::kubermatic::{ClusterProvider, Input};
use trowel_cloud::StepResult;

use crate::client::Aws;

pub struct Clusters {
    pub cloud: Arc<Aws>,
}

#[async_trait]
impl ClusterProvider for Clusters {
    async fn reconcile(&self, input: Input<'_>) -> StepResult<()> {
        super::reconcile(&self.cloud, input).await
    }

    async fn delete(&self, input: Input<'_>) -> StepResult<()> {
        super::delete(&self.cloud, input).await
    }

    async fn prune(&self, input: Input<'_>) -> StepResult<()> {
        super::prune::prune(&self.cloud, input).await
    }

    fn sandbox_credentials(&self) -> &'static [(&'static str, &'static str)] {
        &crate::client::SANDBOX_KEYS
    }

    fn uses_real_endpoint(&self) -> bool {
        self.cloud.uses_real_endpoint()
    }
}
