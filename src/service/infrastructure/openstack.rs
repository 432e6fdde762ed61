//! An Infrastructure on OpenStack: its state in any of the stored formats, and Terraformer's leftovers.

use serde_json::{Value, json};
use trowel_api::{
    Operation,
    v1::{Outcome, Query},
};
use trowel_cloud::{
    Error, Input, Kind, Pass, State,
    openstack::infrastructure::{self as openstack, Form},
};
use trowel_gardener::Cluster;

use super::{
    passes::{Cloud, Passes},
    terraformer::{self, Leftovers},
};
use crate::{
    Shared,
    call::Call,
    line::Line,
    outcome::{Clock, is_done, report},
};

struct OpenStack<'a> {
    shared: &'a Shared,
    operation: Operation,
    form: Form,
}

/// A periodic pass need not look for Terraformer's objects if the cluster never came from it. A takeover's
/// first pass is periodic too, so one that has waited or failed does look.
pub fn queries(call: &Call) -> Vec<Query> {
    let is_first_try = call.continuation.is_none() && call.subject.status.last_error.is_none();
    let is_routine = call.periodic && is_first_try && call.operation == Operation::Reconcile;
    if is_routine && openstack::state::owes_nothing_to_terraform(&call.subject) {
        return Vec::new();
    }
    terraformer::queries(&call.subject).into()
}

pub async fn run(shared: &Shared, call: &Call, line: &Line) -> Outcome {
    let (clock, leftovers) = (Clock::of(call, &shared.settings), Leftovers::find(&call.observed, &call.subject));
    let ended = |changes, phase, errors: &[Error]| Outcome {
        changes,
        result: Some(clock.result(phase, errors)),
        ..Outcome::default()
    };
    if call.force {
        return ended([leftovers.stop_pods(), leftovers.remove()].concat(), "", &[]);
    }
    let opened = match openstack::state::open(&call.subject, leftovers.summary()) {
        Ok(opened) => opened,
        Err(error) => return ended(Vec::new(), "", &[error]),
    };
    // Terraform may be changing the cloud right now, and writes its last state as it stops.
    if leftovers.has_pods() && !call.dry_run && !call.observed.complete {
        let waiting = Kind::Waiting.because("waiting for Terraformer's pods to stop");
        return ended(leftovers.stop_pods(), "terraformer", &[waiting]);
    }

    let mut outcome = ended(leftovers.stop_pods(), "", &[]);
    let form = Form::choose(shared.settings.openstack.go_extension, &call.subject, Cluster(&call.cluster));
    let passes = Passes::new(OpenStack { shared, operation: call.operation, form }, call, line);
    report(&mut outcome, Vec::new(), opened.warnings.clone());
    match call.operation {
        Operation::Migrate => {
            let has_news = opened.converted || form.is_missing_from(&opened.state);
            outcome.changes.extend(passes.store(has_news.then_some(&opened.state), json!({})))
        }
        _ => passes.run(clock, &opened.state, &mut outcome).await,
    }
    // After the state, so that Terraformer's copy is never the only one and then gone.
    if is_done(&outcome) {
        outcome.changes.extend(leftovers.remove());
    }
    outcome
}

impl Cloud for OpenStack<'_> {
    const STATE_FIELD: &'static str = "state";

    fn stored(&self, state: &State) -> Value {
        self.form.state(state)
    }

    async fn pass(&self, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value> {
        let cloud = &self.shared.openstack;
        if self.operation == Operation::Delete {
            openstack::delete(cloud, input, pass).await;
            return None;
        }
        Some(openstack::reconcile(cloud, input, pass, self.form).await?.fields(self.form))
    }
}
