//! Runs a provider's passes over the cloud, tells the caller how they are doing, and turns what they
//! have learned into changes to the Infrastructure's status.

use std::time::Instant;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use trowel_api::{
    Operation, patch,
    v1::{Change, ChangeRecord, Checkpoint, Outcome, Progress},
};
use trowel_cloud::{Allowance, Caller, InventoryCollector, Pass, PendingCreates, State};
use trowel_gardener::Cluster;

use super::provider::{InfrastructureProvider, Input};
use crate::{
    call::GardenerCall,
    handle::CallHandle,
    outcome::{Clock, is_done, report},
};

pub struct Passes<'a> {
    provider: &'a dyn InfrastructureProvider,
    call: &'a GardenerCall,
    handle: &'a dyn CallHandle,
    /// Every state that the caller may hold by now: the request's, and then each checkpoint's.
    states: Mutex<Vec<Value>>,
}

impl<'a> Passes<'a> {
    pub fn new(provider: &'a dyn InfrastructureProvider, call: &'a GardenerCall, handle: &'a dyn CallHandle) -> Self {
        let stored = call.object["status"][provider.state_field()].clone();
        Self { provider, call, handle, states: Mutex::new(vec![stored]) }
    }

    /// Runs one pass. A call from the command line has no shim to repeat it, so it sleeps through short waits and runs
    /// further passes.
    pub async fn run(&self, mut clock: Clock, first_state: &State, outcome: &mut Outcome) {
        let call = self.call;
        let credentials = match call.credentials() {
            Ok(credentials) => credentials,
            Err(error) => {
                outcome.result = Some(clock.result("", &[error]));
                return;
            }
        };
        let input = Input { infrastructure: &call.subject, cluster: Cluster(&call.cluster), credentials };
        let is_by_hand = call.observed.complete;
        let mut state = first_state.clone();
        let fields = loop {
            let began = Instant::now();
            let pass = Pass::new(self, call.dry_run, state);
            let fields = self.run_once(&input, &pass).await;
            let record = pass.finish();
            let result = clock.after(&record);
            report(outcome, record.changes, record.warnings);
            state = record.state;
            let goes_on = is_by_hand && !call.dry_run && clock.wait_within_call(&result, self.handle, began).await;
            if !goes_on {
                outcome.result = Some(result);
                break fields;
            }
        };

        // A pass that has learned nothing leaves the state as it is, in whatever format.
        let has_learned = state != *first_state || fields.is_some() || self.states.lock().len() > 1;
        // After a deletion a shim removes the object, and its state with it.
        let is_about_to_go = call.operation == Operation::Delete && is_done(outcome) && !is_by_hand;
        let new_state = if has_learned && !is_about_to_go { Some(&state) } else { None };
        outcome.changes.extend(self.store(new_state, &fields.unwrap_or_default()));
    }

    /// The change that replaces the state, if it differs.
    pub fn store_state(&self, state: &State) -> Option<Change> {
        self.store(Some(state), &Value::Null)
    }

    /// Returns the other fields of the status, if a reconcile has succeeded.
    async fn run_once(&self, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value> {
        if self.call.operation == Operation::Delete {
            self.provider.delete(self.call, input, pass).await;
            return None;
        }
        self.provider.reconcile(self.call, input, pass).await
    }

    /// The change that replaces the state and these other fields of the status, if any of them differs.
    fn store(&self, state: Option<&State>, fields: &Value) -> Option<Change> {
        let object = &self.call.object;
        let mut status = Map::new();
        for (field, wanted) in fields.as_object().into_iter().flatten() {
            if let Some(patch) = patch::replacing(&[&object["status"][field]], wanted) {
                status.insert(field.clone(), patch);
            }
        }
        if let Some(state) = state {
            let wanted = self.provider.write_state(self.call, state);
            if let Some(patch) = patch::replacing(&Vec::from_iter(self.states.lock().iter()), &wanted) {
                status.insert(self.provider.state_field().to_owned(), patch);
            }
        }
        if status.is_empty() {
            return None;
        }
        let reason = format!("store {}", status.keys().join(", "));
        Some(Change::patch(object, "status", &json!({"status": status}), &reason))
    }
}

/// Passes everything on to the call's handle, and turns checkpoints into changes to the status.
impl Caller for Passes<'_> {
    fn progress(&self, progress: Progress) {
        self.handle.progress(progress);
    }

    fn record(&self, record: ChangeRecord) {
        self.handle.record(record);
    }

    fn checkpoint(&self, state: &State) {
        let stored = self.provider.write_state(self.call, state);
        if self.states.lock().last() != Some(&stored) {
            let changes = Vec::from_iter(self.store_state(state));
            self.states.lock().push(stored);
            self.handle.send_checkpoint(Checkpoint { changes });
        }
    }

    fn allowance(&self) -> &Allowance {
        self.handle.allowance()
    }

    fn pending_creates(&self) -> &PendingCreates {
        self.handle.pending_creates()
    }

    fn inventory(&self) -> Option<&InventoryCollector> {
        self.handle.inventory()
    }

    fn interruption(&self) -> Option<&'static str> {
        self.handle.interruption()
    }
}
