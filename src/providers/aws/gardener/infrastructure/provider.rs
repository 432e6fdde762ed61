//! The entry point for the actuator.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;
use trowel_actuator::{
    GardenerCall,
    infrastructure::{InfrastructureProvider, Input, StoredState, Terraformer},
};
use trowel_cloud::{Pass, Result, State, StepResult};
use trowel_gardener::Extension;

use super::{
    config::Config, context::Context, delete, iam::has_role, preflight, prune, reconcile, state, supplied::Supplied,
    survey,
};
use crate::client::{Aws, SANDBOX_KEYS};

pub struct Infrastructures {
    pub cloud: Arc<Aws>,
}

#[async_trait]
impl InfrastructureProvider for Infrastructures {
    fn read_state(&self, call: &GardenerCall, terraformer: Terraformer<'_>) -> Result<StoredState> {
        state::open(&call.object["status"], terraformer)
    }

    fn write_state(&self, _: &GardenerCall, state: &State) -> Value {
        state::write(state)
    }

    async fn reconcile(&self, call: &GardenerCall, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value> {
        let config = pass.check(Config::read(input)).ok()?;
        let mut cx = pass.check(Context::open(&self.cloud, input, pass, call.now)).ok()?;
        cx.ignored_tags = config.ignored_tags.clone();
        cx.may_have_unrecorded = cx.may_have_unrecorded && has_role(&cx).await.ok()?;
        let built = Box::pin(reconcile::reconcile(&cx, &config, input.cluster.shoot_uid().unwrap_or_default())).await;
        futures::join!(Box::pin(preflight::check(&cx)), Box::pin(survey::search(&cx)));
        Some(built.ok()?.finish(&config, pass, &call.object["status"]))
    }

    async fn delete(&self, call: &GardenerCall, input: &Input<'_>, pass: &Pass<'_>) {
        let Ok(mut cx) = pass.check(Context::open(&self.cloud, input, pass, call.now)) else { return };
        cx.may_have_unrecorded = delete::is_state_lost(pass);
        if cx.may_have_unrecorded {
            let Ok(has_role) = has_role(&cx).await else { return };
            cx.may_have_unrecorded = has_role;
        }
        let supplied = Supplied::read(&input.infrastructure.spec.provider_config);
        // If it has stopped, the pass has the reason.
        let _ = Box::pin(delete::delete(&cx, &supplied, input.cluster)).await;
    }

    async fn prune(&self, _: &Input<'_>, gone: &Input<'_>, pass: &Pass<'_>) -> StepResult<()> {
        let cx = pass.check(Context::open(&self.cloud, gone, pass, Timestamp::now()))?;
        Box::pin(prune::prune(&cx)).await
    }

    fn used_terraformer(&self) -> bool {
        true
    }

    fn may_come_from_terraformer(&self, infrastructure: &Extension) -> bool {
        state::may_come_from_terraformer(&infrastructure.status.state)
    }

    fn sandbox_credential(&self) -> Option<(&'static str, &'static str)> {
        Some(SANDBOX_KEYS[0])
    }
}
