//! Runs a provider's passes over the cloud, tells the caller how they are doing, and turns what they
//! have learned into changes to the Infrastructure's status.

use std::time::Instant;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use trowel_api::{
    Operation, patch,
    v1::{Change, Checkpoint, Outcome, Progress, event::Kind},
};
use trowel_cloud::{Allowance, Caller, Input, Onlooker, Pass, PendingCreates, State};
use trowel_gardener::Cluster;

use crate::{
    call::Call,
    line::Line,
    outcome::{Clock, is_done, report},
};

/// A provider's part of an Infrastructure call.
pub trait Cloud: Sync {
    /// The field of the status that holds a pass's state.
    const STATE_FIELD: &str;

    /// The value of that field.
    fn stored(&self, state: &State) -> Value;

    /// Returns the other fields of the status, if a reconcile has succeeded.
    fn pass(&self, input: &Input<'_>, pass: &Pass<'_>) -> impl Future<Output = Option<Value>> + Send;
}

pub struct Passes<'a, C> {
    cloud: C,
    call: &'a Call,
    line: &'a Line,
    /// Every state that the caller may hold by now: the request's, then each checkpoint's.
    states: Mutex<Vec<Value>>,
}

impl<'a, C: Cloud> Passes<'a, C> {
    pub fn new(cloud: C, call: &'a Call, line: &'a Line) -> Self {
        Self { cloud, call, line, states: Mutex::new(vec![call.object["status"][C::STATE_FIELD].clone()]) }
    }

    /// One pass; for a call by hand, as many as its short waits take.
    pub async fn run(&self, mut clock: Clock, opened: &State, outcome: &mut Outcome) {
        let (call, mut state) = (self.call, opened.clone());
        let input = match call.credentials() {
            Ok(credentials) => Input { infrastructure: &call.subject, cluster: Cluster(&call.cluster), credentials },
            Err(error) => return outcome.result = Some(clock.result("", &[error])),
        };
        loop {
            let (began, pass) = (Instant::now(), Pass::new(self, call.dry_run, state));
            let fields = self.cloud.pass(&input, &pass).await;
            let record = pass.finish();
            let result = clock.after(&record);
            report(outcome, record.changes, record.warnings);
            state = record.state;
            if call.observed.complete && !call.dry_run && clock.sit_out(&result, self.line, began).await {
                continue;
            }
            // A pass that learned nothing leaves the state as it is, in whatever format.
            let learned = state != *opened || fields.is_some() || self.states.lock().len() > 1;
            outcome.result = Some(result);
            // A shim removes the object next, and its state with it.
            let is_spent = call.operation == Operation::Delete && is_done(outcome) && !call.observed.complete;
            outcome.changes.extend(self.store((learned && !is_spent).then_some(&state), fields.unwrap_or(json!({}))));
            return;
        }
    }

    /// The change that replaces the state and these other fields of the status, if any differs.
    pub fn store(&self, state: Option<&State>, fields: Value) -> Option<Change> {
        let (object, mut status) = (&self.call.object, Map::new());
        for (field, wanted) in fields.as_object().into_iter().flatten() {
            status.extend(patch::replacing(&[&object["status"][field]], wanted).map(|patch| (field.clone(), patch)));
        }
        if let Some(state) = state {
            let patch = patch::replacing(&Vec::from_iter(self.states.lock().iter()), &self.cloud.stored(state));
            status.extend(patch.map(|patch| (C::STATE_FIELD.to_owned(), patch)));
        }
        let reason = format!("store {}", status.keys().map(String::as_str).join(", "));
        (!status.is_empty()).then(|| Change::patch(object, "status", &json!({"status": status}), &reason))
    }
}

impl<C: Cloud> Caller for Passes<'_, C> {
    fn progress(&self, progress: Progress) {
        self.line.progress(progress);
    }

    fn checkpoint(&self, state: &State) {
        let stored = self.cloud.stored(state);
        if self.states.lock().last() != Some(&stored) {
            let changes = self.store(Some(state), json!({})).into_iter().collect();
            self.states.lock().push(stored);
            self.line.send(Kind::Checkpoint(Checkpoint { changes }));
        }
    }

    fn allowance(&self) -> &Allowance {
        self.line.allowance()
    }

    fn pending_creates(&self) -> &PendingCreates {
        self.line.pending_creates()
    }

    fn onlooker(&self) -> Option<&Onlooker> {
        self.line.onlooker()
    }

    fn interruption(&self) -> Option<&'static str> {
        self.line.interruption()
    }
}
