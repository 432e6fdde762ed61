//! `InfrastructureActuator`: the four operations, around whichever provider the object names.

mod reporter;
mod terraformer;

use std::{sync::Arc, time::Instant};

use reporter::Reporter;
use serde_json::{Value, json};
use terraformer::Leftovers;
use tonic::{Request, Response, Status};
use trowel_api::{
    Operation, time,
    v1::{InfrastructureRequest, Need, Outcome, infrastructure_actuator_server::InfrastructureActuator, outcome},
};
use trowel_cloud::{
    Error, Kind, Pass, Record, State,
    openstack::infrastructure::{self as openstack, Input, state::Opened},
};
use trowel_gardener::Cluster;

use crate::{
    Shared,
    call::Call,
    calls::{Events, Line},
    outcome::{Clock, report},
};

pub const TYPES: [&str; 1] = ["openstack"];

/// The longest wait that a call made by hand sits out.
const SHORT_WAIT: std::time::Duration = std::time::Duration::from_secs(10);

pub struct Actuator(pub Arc<Shared>);

impl Actuator {
    fn start(&self, operation: Operation, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        let (call, shared) = (Call::new(operation, request.into_inner().into(), &TYPES)?, self.0.clone());
        self.0.calls.start(call, |call, line| async move { shared.run(&call, &line).await }).map(Response::new)
    }
}

impl Shared {
    async fn run(&self, call: &Call, line: &Line) -> Outcome {
        let queries = terraformer::queries(&call.subject).into_iter().chain(call.credentials_query());
        let queries = call.observed.unanswered(queries);
        if !queries.is_empty() {
            return Outcome { result: Some(outcome::Result::Need(Need { queries })), ..Outcome::default() };
        }
        let clock =
            Clock { now: call.now, continuation: call.continuation.clone(), wait_limit: self.settings.wait_limit };
        let leftovers = Leftovers::find(&call.observed, &call.subject);
        let ended = |changes, phase, errors: &[Error]| Outcome {
            changes,
            result: Some(clock.result(phase, errors)),
            ..Outcome::default()
        };
        if call.force {
            let warnings = vec!["the deletion is forced, so whatever the cluster has in the cloud stays".to_owned()];
            return Outcome { warnings, ..ended([leftovers.stop_pods(), leftovers.remove()].concat(), "", &[]) };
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

        let mut outcome = Outcome { changes: leftovers.stop_pods(), ..Outcome::default() };
        let reporter = Reporter::new(call, line, self.settings.openstack.go_extension);
        report(&mut outcome, Vec::new(), opened.warnings.clone());
        if call.operation == Operation::Migrate {
            let state = Some(&opened.state).filter(|_| opened.converted);
            outcome.changes.extend(reporter.store(state, json!({})));
            outcome.result = Some(clock.result("", &[]));
        } else {
            self.in_cloud(call, &reporter, clock, &opened, &mut outcome).await;
        }
        // After the state, so that Terraformer's copy is never the only one and then gone.
        if let Some(outcome::Result::Done(_)) = outcome.result {
            outcome.changes.extend(leftovers.remove());
        }
        outcome
    }

    /// One pass; for a call by hand, as many as its short waits take.
    async fn in_cloud(
        &self,
        call: &Call,
        reporter: &Reporter<'_>,
        mut clock: Clock,
        opened: &Opened,
        outcome: &mut Outcome,
    ) {
        let (started, mut state) = (Instant::now(), opened.state.clone());
        loop {
            let (record, fields) = self.pass(call, reporter, state).await;
            report(outcome, record.changes, record.warnings);
            state = record.state;
            let result = clock.result("cloud", &record.errors);
            if let outcome::Result::Wait(wait) = &result
                && call.observed.complete
                && !call.dry_run
                && time::delay(wait.delay) <= SHORT_WAIT
                && reporter.line.pause(time::delay(wait.delay)).await
            {
                clock.now = call.now.checked_add(started.elapsed()).unwrap_or(call.now);
                clock.continuation.clone_from(&wait.continuation);
                continue;
            }
            // A pass that learned nothing leaves the state as it is, in whatever format.
            let learned = state != opened.state || fields.is_some() || reporter.has_checkpointed();
            outcome.changes.extend(reporter.store(learned.then_some(&state), fields.unwrap_or(json!({}))));
            outcome.result = Some(result);
            return;
        }
    }

    /// With the other fields of the status, if a reconcile succeeded.
    async fn pass(&self, call: &Call, reporter: &Reporter<'_>, state: State) -> (Record, Option<Value>) {
        let Some(credentials) = call.credentials_query().and_then(|query| call.observed.secret(&query)) else {
            let (namespace, name) = call.subject.secret();
            let missing = Kind::Configuration.because(format!("spec.secretRef: there is no Secret {namespace}/{name}"));
            return (Record { state, errors: vec![missing], ..Record::default() }, None);
        };
        let input = Input { infrastructure: &call.subject, cluster: Cluster(&call.cluster), credentials };
        let pass = Pass::new(reporter, call.dry_run, state);
        if call.operation == Operation::Delete {
            openstack::delete(&self.openstack, &input, &pass).await;
            return (pass.finish(), None);
        }
        let reader = self.settings.openstack.go_extension;
        let fields = openstack::reconcile(&self.openstack, &input, &pass).await.map(|status| status.fields(reader));
        let mut record = pass.finish();
        let doubt = reader.doubt(&call.subject.status.provider_status).filter(|_| fields.is_some());
        record.warnings.extend(doubt.map(str::to_owned));
        (record, fields)
    }
}

#[tonic::async_trait]
impl InfrastructureActuator for Actuator {
    type ReconcileStream = Events;
    type DeleteStream = Events;
    type MigrateStream = Events;
    type RestoreStream = Events;

    async fn reconcile(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Reconcile, request)
    }

    async fn delete(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Delete, request)
    }

    async fn migrate(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Migrate, request)
    }

    async fn restore(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.start(Operation::Restore, request)
    }
}
