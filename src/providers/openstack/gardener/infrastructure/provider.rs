//! The entry point for the actuator.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use trowel_actuator::{
    GardenerCall,
    infrastructure::{InfrastructureProvider, Input, StoredState, Terraformer},
};
use trowel_cloud::{Error, Pass, Result, State, StepResult};
use trowel_gardener::{Cluster, Extension};

use super::{
    config::{Config, Supplied},
    context::Context,
    delete, keys, prune, reconcile, state,
    status::{self, Form, Status},
};
use crate::{
    client::{Access, OpenStack},
    gardener::{GoExtension, profile::Profile},
    survey,
};

pub struct Infrastructures {
    pub cloud: Arc<OpenStack>,
    pub go_extension: GoExtension,
}

impl Infrastructures {
    fn form(&self, call: &GardenerCall) -> Form {
        Form::choose(self.go_extension, &call.subject, Cluster(&call.cluster))
    }

    /// Returns `Ok(None)` if a step has failed. The pass then has its error already.
    async fn try_reconcile(&self, input: &Input<'_>, pass: &Pass<'_>, form: Form) -> Result<Option<Status>> {
        let profile = Profile::of(input.cluster)?;
        let access = access_for(input)?;
        for warning in profile.warnings() {
            pass.warn(warning);
        }
        status::check_stored(&input.infrastructure.status.provider_status).map_err(Error::platform)?;
        let config = Config::new(input, &profile, form)?;
        let cx = Context::open(&self.cloud, access, input, &config.supplied, pass).await?;
        let status = reconcile::reconcile(&cx, &config).await.ok();
        Box::pin(survey::check_and_search(&cx.session, pass)).await;
        Ok(status)
    }

    async fn try_delete(&self, input: &Input<'_>, pass: &Pass<'_>) -> Result<()> {
        let access = access_for(input)?;
        let supplied = Supplied::read(input.infrastructure)?;
        if supplied.subnet.is_some() {
            // On the user's subnet, only the pod ranges tell the cluster's routes from others.
            input.cluster.check_pod_ranges().map_err(Error::platform)?;
        }
        // The Go extension deletes nothing for an empty state, so this key is the last to go.
        pass.remember(keys::RESOURCES_EXIST, "true");
        let cx = Context::open(&self.cloud, access, input, &supplied, pass).await?;
        delete::delete(&cx, &input.cluster.pod_ranges()).await;
        Ok(())
    }
}

fn access_for(input: &Input<'_>) -> Result<Access> {
    Access::for_shoot(input.credentials, &Profile::for_login(input.cluster)?, &input.infrastructure.spec.region)
}

#[async_trait]
impl InfrastructureProvider for Infrastructures {
    fn read_state(&self, call: &GardenerCall, terraformer: Terraformer<'_>) -> Result<StoredState> {
        let opened = state::open(&call.subject, terraformer)?;
        let has_news = opened.converted || self.form(call).is_missing_from(&opened.state);
        Ok(StoredState { state: opened.state, has_news, warnings: opened.warnings })
    }

    fn write_state(&self, call: &GardenerCall, state: &State) -> Value {
        self.form(call).state(state)
    }

    async fn reconcile(&self, call: &GardenerCall, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value> {
        let form = self.form(call);
        match self.try_reconcile(input, pass, form).await {
            Ok(status) => Some(status?.fields(form)),
            Err(error) => {
                pass.stop(error);
                None
            }
        }
    }

    async fn delete(&self, _: &GardenerCall, input: &Input<'_>, pass: &Pass<'_>) {
        if let Err(error) = self.try_delete(input, pass).await {
            pass.stop(error);
        }
    }

    async fn prune(&self, lender: &Input<'_>, gone: &Input<'_>, pass: &Pass<'_>) -> StepResult<()> {
        prune::prune(&self.cloud, pass.check(access_for(lender))?, gone, pass).await
    }

    fn used_terraformer(&self) -> bool {
        true
    }

    fn may_come_from_terraformer(&self, infrastructure: &Extension) -> bool {
        !state::owes_nothing_to_terraform(infrastructure)
    }
}
