//! What a provider must bring to serve Infrastructures.

use async_trait::async_trait;
use serde_json::Value;
use trowel_api::v1::{Change, Query, Secret};
use trowel_cloud::{Pass, Result, State, StepResult};
use trowel_gardener::{Cluster, Extension};

use super::terraformer::Terraformer;
use crate::call::GardenerCall;

/// What a pass over the cloud starts from.
pub struct Input<'a> {
    pub infrastructure: &'a Extension,
    pub cluster: Cluster<'a>,
    pub credentials: &'a Secret,
}

/// The state as it was read from an Infrastructure.
#[derive(Default)]
pub struct StoredState {
    pub state: State,
    /// It holds something that the stored field does not. A migration carries only that field, so Migrate must store it.
    pub has_news: bool,
    pub warnings: Vec<String>,
}

#[async_trait]
pub trait InfrastructureProvider: Send + Sync {
    /// The field of the status that holds a pass's state.
    fn state_field(&self) -> &'static str {
        "state"
    }

    /// Fails for a format that the provider does not know. The state is then left as it is.
    fn read_state(&self, call: &GardenerCall, terraformer: Terraformer<'_>) -> Result<StoredState>;

    /// The value of the state's field.
    fn write_state(&self, call: &GardenerCall, state: &State) -> Value;

    /// Returns the other fields of the status, or `None` if the pass has errors.
    async fn reconcile(&self, call: &GardenerCall, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value>;

    /// It has succeeded if the pass has no errors.
    async fn delete(&self, call: &GardenerCall, input: &Input<'_>, pass: &Pass<'_>);

    /// Deletes what a cluster that is gone has left behind, unless [`Pass::require_no_life`] finds it alive. `lender`
    /// says where the cloud is. `gone` has the cluster's name, the same credentials, and nothing else.
    async fn prune(&self, lender: &Input<'_>, gone: &Input<'_>, pass: &Pass<'_>) -> StepResult<()>;

    /// Whether the Go extension once ran Terraformer, whose objects must then be read and removed.
    fn used_terraformer(&self) -> bool {
        false
    }

    /// `false` if the state shows that Terraformer never ran for this cluster. A periodic pass then does not look.
    fn may_come_from_terraformer(&self, _infrastructure: &Extension) -> bool {
        true
    }

    /// A key of the credentials with its value in the sandbox, for a cloud whose address no manifest states.
    fn sandbox_credential(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Further objects that the call needs from the seed.
    fn queries(&self, _call: &GardenerCall) -> Vec<Query> {
        Vec::new()
    }

    /// What changes in the seed once the operation has succeeded.
    fn changes_when_done(&self, _call: &GardenerCall) -> Vec<Change> {
        Vec::new()
    }
}
