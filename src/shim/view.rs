//! Reading a seed cluster in order to plan. Nothing here can write, and the service sees no more
//! through it than it would through a shim.

use serde_json::Value;
use trowel_api::{
    Actuator, Found, Operation,
    call_loop::{CallLoop, View},
    client::Client,
    json::{self, FieldError},
    names,
    plan::Plan,
    v1::Query,
};
use trowel_gardener::Extension;
use trowel_kubermatic::{Cluster, Datacenter, DatacenterKind};

use crate::{SeedClient, gardener, guarded, kubermatic, policy::Policy};

/// The objects around one subject, read live.
pub struct Live<'a> {
    seed: &'a SeedClient,
    policy: Policy,
    subject: Value,
}

impl<'a> Live<'a> {
    /// `context` is Gardener's Cluster, or Kubermatic's Seed.
    pub fn new(
        seed: &'a SeedClient,
        subject: Value,
        context: &Value,
        operation: Operation,
    ) -> Result<Self, FieldError> {
        let policy = match Actuator::of(&subject) {
            Some(actuator @ (Actuator::Infrastructure | Actuator::Worker)) => {
                let object: Extension = json::decode("", &subject)?;
                gardener::policy(actuator, &object, trowel_gardener::Cluster(context), operation)
            }
            _ => {
                let cloud = Datacenter::provider_of(Cluster(&subject), context).and_then(DatacenterKind::cloud);
                kubermatic::policy(Cluster(&subject), cloud, names(context).0)
            }
        };
        Ok(Self { seed, policy, subject })
    }
}

/// Plans a reconcile of a live object. `context` is Gardener's Cluster, or Kubermatic's Seed.
pub(crate) async fn plan(
    seed: &SeedClient,
    service: &Client,
    actuator: Actuator,
    subject: Value,
    context: &Value,
) -> Result<Plan, FieldError> {
    let live = Live::new(seed, subject, context, Operation::Reconcile)?;
    Ok(Plan::of(CallLoop::new(actuator, Operation::Reconcile, Some(context)), service, &live).await)
}

impl View for Live<'_> {
    type Error = String;

    fn subject(&self) -> &Value {
        &self.subject
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, String> {
        guarded::fetch(self.seed, &self.policy, queries).await.map_err(|error| error.to_string())
    }
}
