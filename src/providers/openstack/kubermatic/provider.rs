//! The entry point for the actuator.

use std::sync::Arc;

use async_trait::async_trait;
use trowel_actuator::kubermatic::{ClusterProvider, Input};
use trowel_cloud::StepResult;

use super::{delete::delete, prune::prune, reconcile::reconcile};
use crate::client::OpenStack;

pub struct Clusters {
    pub cloud: Arc<OpenStack>,
}

#[async_trait]
impl ClusterProvider for Clusters {
    async fn reconcile(&self, input: Input<'_>) -> StepResult<()> {
        reconcile(&self.cloud, input).await
    }

    async fn delete(&self, input: Input<'_>) -> StepResult<()> {
        delete(&self.cloud, input).await
    }

    async fn prune(&self, input: Input<'_>) -> StepResult<()> {
        prune(&self.cloud, input).await
    }
}
