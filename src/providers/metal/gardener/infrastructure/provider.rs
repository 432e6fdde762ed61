//! The entry point for the actuator, and the few objects in the seed that an Infrastructure looks after.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use trowel_actuator::{
    GardenerCall,
    infrastructure::{InfrastructureProvider, Input, StoredState, Terraformer},
};
use trowel_api::{
    Operation, is_deleting, names,
    v1::{Change, Query},
};
use trowel_cloud::{Pass, Result, State, StepResult};
use trowel_gardener::{Cluster, machine};

use super::network::NODES_CIDR;
use crate::{
    client::Metal,
    gardener::{
        fcm::Fcm,
        firewall::{CLASS_SECRET_LABEL, MAINTAIN_ANNOTATION},
    },
};

const LEAVING: &str = "the cluster is leaving this seed";

pub struct Infrastructures {
    pub cloud: Arc<Metal>,
}

#[async_trait]
impl InfrastructureProvider for Infrastructures {
    fn state_field(&self) -> &'static str {
        NODES_CIDR
    }

    fn read_state(&self, call: &GardenerCall, _: Terraformer<'_>) -> Result<StoredState> {
        let mut stored = StoredState::default();
        if let Some(range) = call.object["status"][NODES_CIDR].as_str().filter(|range| !range.is_empty()) {
            stored.state.insert(NODES_CIDR.to_owned(), range.to_owned());
        }
        Ok(stored)
    }

    fn write_state(&self, _: &GardenerCall, state: &State) -> Value {
        json!(state.get(NODES_CIDR))
    }

    async fn reconcile(&self, _: &GardenerCall, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value> {
        let provider_status = super::reconcile(&self.cloud, input, pass).await?;
        Some(json!({"providerStatus": provider_status}))
    }

    async fn delete(&self, call: &GardenerCall, input: &Input<'_>, pass: &Pass<'_>) {
        let managed = Vec::from_iter(Fcm::of(call).firewalls().into_iter().map(|firewall| names(firewall).1));
        super::delete(&self.cloud, input, &managed, pass).await;
    }

    async fn prune(&self, lender: &Input<'_>, gone: &Input<'_>, pass: &Pass<'_>) -> StepResult<()> {
        super::prune::prune(&self.cloud, lender, gone, pass).await
    }

    fn queries(&self, call: &GardenerCall) -> Vec<Query> {
        let fcm = Fcm::of(call);
        let webhooks = Vec::from(fcm.webhook_queries());
        match call.operation {
            Operation::Reconcile if is_maintenance(call) => {
                vec![fcm.deployments_query().metadata(), fcm.controller_query()]
            }
            Operation::Reconcile | Operation::Restore => Vec::new(),
            Operation::Delete if call.force => webhooks,
            Operation::Delete => [webhooks, vec![fcm.firewalls_query().metadata()]].concat(),
            Operation::Migrate => [webhooks, vec![class_secrets(call)]].concat(),
        }
    }

    fn changes_when_done(&self, call: &GardenerCall) -> Vec<Change> {
        let fcm = Fcm::of(call);
        match call.operation {
            Operation::Reconcile if is_maintenance(call) => allow_image_update(fcm).into_iter().collect(),
            Operation::Reconcile | Operation::Restore => Vec::new(),
            Operation::Delete => fcm.remove_webhooks(LEAVING),
            Operation::Migrate => {
                // gardenlet does not know these Secrets, and they would keep the namespace from going.
                let secrets = call.observed.find(&class_secrets(call)).into_iter();
                let released = secrets.filter_map(|secret| Change::release(secret, &machine::FINALIZERS, LEAVING));
                released.chain(fcm.remove_webhooks(LEAVING)).collect()
            }
        }
    }
}

/// Gardener's maintenance reconciles the Infrastructure, which other passes over the Shoot do not.
fn is_maintenance(call: &GardenerCall) -> bool {
    Cluster(&call.cluster).is_in_maintenance(call.now)
}

/// Lets FCM update the firewall's image. Nothing is written while FCM is down, as in hibernation, since its webhook
/// would refuse that.
fn allow_image_update(fcm: Fcm<'_>) -> Option<Change> {
    let live = fcm.deployment()?;
    let is_allowed_already = !live["metadata"]["annotations"][MAINTAIN_ANNOTATION].is_null();
    if is_deleting(live) || is_allowed_already || fcm.is_down() {
        return None;
    }
    let merge = json!({"metadata": {"annotations": {MAINTAIN_ANNOTATION: "true"}}});
    Some(Change::patch(live, "", &merge, "the Shoot is in its maintenance window"))
}

fn class_secrets(call: &GardenerCall) -> Query {
    Query::core("Secret", &call.subject.metadata.namespace, "").labelled(CLASS_SECRET_LABEL).metadata()
}
