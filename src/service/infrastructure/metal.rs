//! An Infrastructure on metal-stack, and the few objects in the seed that it looks after.

use serde_json::{Value, json};
use trowel_api::{
    Operation, is_deleting,
    json::text_at,
    names,
    v1::{Change, Outcome, Query},
};
use trowel_cloud::{
    Input, Pass, State,
    metal::infrastructure::{self as metal, NODES_CIDR},
};
use trowel_gardener::{
    Cluster,
    firewall::{CLASS_SECRET_LABEL, MAINTAIN_ANNOTATION},
    machine,
};

use super::passes::{Cloud, Passes};
use crate::{
    Shared,
    call::Call,
    fcm::Fcm,
    line::Line,
    outcome::{Clock, is_done},
};

struct Metal<'a>(&'a Shared, &'a Call);

pub fn queries(call: &Call) -> Vec<Query> {
    let fcm = Fcm::of(call);
    let beside_webhooks = |more: Option<Query>| fcm.webhook_queries().into_iter().chain(more).collect();
    match call.operation {
        Operation::Reconcile if is_maintenance(call) => {
            vec![fcm.deployments_query().metadata(), fcm.controller_query()]
        }
        Operation::Reconcile | Operation::Restore => Vec::new(),
        Operation::Delete => beside_webhooks((!call.force).then(|| fcm.firewalls_query().metadata())),
        Operation::Migrate => beside_webhooks(Some(class_secrets(call))),
    }
}

pub async fn run(shared: &Shared, call: &Call, line: &Line) -> Outcome {
    let clock = Clock::of(call, &shared.settings);
    let mut outcome = Outcome { result: Some(clock.result("", &[])), ..Outcome::default() };
    if call.credentials_query().is_some() {
        let range = Some(text_at(&call.object["status"][NODES_CIDR], "")).filter(|range| !range.is_empty());
        let state = State::from_iter(range.map(|range| (NODES_CIDR.to_owned(), range.to_owned())));
        Passes::new(Metal(shared, call), call, line).run(clock, &state, &mut outcome).await;
    }
    if is_done(&outcome) {
        outcome.changes.extend(in_the_seed(call));
    }
    outcome
}

fn in_the_seed(call: &Call) -> Vec<Change> {
    const LEAVING: &str = "the cluster is leaving this seed";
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

/// Gardener's maintenance reconciles the Infrastructure, which other passes over the Shoot do not.
fn is_maintenance(call: &Call) -> bool {
    Cluster(&call.cluster).is_in_maintenance(call.now)
}

/// Not while FCM is down, as it is in hibernation: its webhook would refuse the write.
fn allow_image_update(fcm: Fcm<'_>) -> Option<Change> {
    let is_due = |live: &&Value| !is_deleting(live) && live["metadata"]["annotations"][MAINTAIN_ANNOTATION].is_null();
    let merge = json!({"metadata": {"annotations": {MAINTAIN_ANNOTATION: "true"}}});
    let live = fcm.deployment().filter(is_due).filter(|_| !fcm.is_down())?;
    Some(Change::patch(live, "", &merge, "the Shoot is in its maintenance window"))
}

fn class_secrets(call: &Call) -> Query {
    Query::core("Secret", &call.subject.metadata.namespace, "").labelled(CLASS_SECRET_LABEL).metadata()
}

impl Cloud for Metal<'_> {
    const STATE_FIELD: &'static str = NODES_CIDR;

    fn stored(&self, state: &State) -> Value {
        json!(state.get(NODES_CIDR))
    }

    async fn pass(&self, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value> {
        let Self(shared, call) = self;
        if call.operation == Operation::Delete {
            let managed = Vec::from_iter(Fcm::of(call).firewalls().into_iter().map(|firewall| names(firewall).1));
            metal::delete(&shared.metal, input, &managed, pass).await;
            return None;
        }
        Some(json!({"providerStatus": metal::reconcile(&shared.metal, input, pass).await?}))
    }
}
