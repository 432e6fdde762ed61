//! The entry point for the actuator.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use trowel_actuator::{
    GardenerCall,
    infrastructure::{InfrastructureProvider, Input, StoredState, Terraformer},
};
use trowel_cloud::{Pass, Result, State};
use trowel_gardener::{Cluster, Extension};

use super::{state, status::Form};
use crate::{client::OpenStack, gardener::GoExtension};

pub struct Infrastructures {
    pub cloud: Arc<OpenStack>,
    pub go_extension: GoExtension,
}

impl Infrastructures {
    fn form(&self, call: &GardenerCall) -> Form {
        Form::choose(self.go_extension, &call.subject, Cluster(&call.cluster))
    }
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
        let status = super::reconcile(&self.cloud, input, pass, form).await?;
        Some(status.fields(form))
    }

    async fn delete(&self, _: &GardenerCall, input: &Input<'_>, pass: &Pass<'_>) {
        super::delete(&self.cloud, input, pass).await;
    }

    fn used_terraformer(&self) -> bool {
        true
    }

    fn may_come_from_terraformer(&self, infrastructure: &Extension) -> bool {
        !state::owes_nothing_to_terraform(infrastructure)
    }
}
