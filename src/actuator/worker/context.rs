//! One call's work on a Worker: what it has been sent, the changes so far, and how it ends.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use trowel_api::{
    finalizers, is_deleting,
    json::text_at,
    names, patch,
    record::cause,
    text::printable,
    time,
    v1::{
        Blocker, Change, ChangeRecord, Continuation, Done, Need, Outcome, Pool, Progress, Query, Quota, Secret, Wait,
        blocker::Party, change::Action, outcome, progress::State,
    },
};
use trowel_cloud::{Error, Pass, Record};
use trowel_gardener::{
    Cluster, Version,
    machine::{self, ObjectMeta},
};

use super::{
    flow::{Flow, Stop},
    objects::{MachineObjects, MachineQuery},
    phase::Phase,
    quirks::Quirks,
};
use crate::{
    call::GardenerCall,
    handle::CallHandle,
    outcome::{Clock, MAX_FIELD, MAX_MESSAGE, report},
    settings::Settings,
};

/// How many Machines one outcome removes or names, to stay far below the limit of a message.
pub const BATCH: usize = 1000;
/// The delay of a wait that a change to a MachineDeployment or MachineSet is sure to end. Each call costs the API
/// server five reads, and a seed can have hundreds of Workers waiting.
pub const FALLBACK: Duration = Duration::from_secs(150);
/// The delay of any other wait.
pub const POLL: Duration = Duration::from_secs(2);

pub struct WorkerContext<'a> {
    pub call: &'a GardenerCall,
    pub settings: &'a Settings,
    pub handle: &'a dyn CallHandle,
    pub objects: &'a MachineObjects<'a>,
    outcome: Outcome,
    progress: Vec<Progress>,
    /// The Worker's status, with the changes so far.
    status: Value,
    /// The creates and deletes that the outcome has already.
    listed: HashSet<String>,
    /// Whether an object other than the Worker is to change, so that `objects` is out of date.
    has_changed_objects: bool,
}

impl<'a> WorkerContext<'a> {
    pub(super) fn new(
        call: &'a GardenerCall,
        settings: &'a Settings,
        handle: &'a dyn CallHandle,
        objects: &'a MachineObjects<'a>,
    ) -> Self {
        Self {
            call,
            settings,
            handle,
            objects,
            outcome: Outcome::default(),
            progress: Vec::new(),
            status: call.object["status"].clone(),
            listed: HashSet::new(),
            has_changed_objects: false,
        }
    }

    pub fn cluster(&self) -> Cluster<'a> {
        Cluster(&self.call.cluster)
    }

    pub fn quirks(&self) -> &'static Quirks {
        self.objects.quirks()
    }

    pub fn gardener_version(&self) -> Option<Version> {
        self.settings.workers.gardener_version.or(self.cluster().gardener_version())
    }

    pub fn phase(&self) -> Phase<'a> {
        Phase::of(self.call)
    }

    /// A new pass over the cloud. Hand its record to [`Self::report`].
    pub fn pass(&self) -> Pass<'a> {
        Pass::new(self.handle, self.call.dry_run, trowel_cloud::State::new())
    }

    /// An object with no creation time is taken to be old.
    pub fn is_younger_than(&self, object: &ObjectMeta, age: Duration) -> bool {
        object.creation_timestamp.parse().is_ok_and(|created| self.time_since(created) < age)
    }

    /// Stops unless the caller has run all of these queries.
    pub fn need(&self, queries: impl IntoIterator<Item = Query>) -> Flow {
        let queries = self.call.observed.unanswered(queries);
        if queries.is_empty() { Ok(()) } else { Err(outcome::Result::Need(Need { queries }).into()) }
    }

    /// Whether the caller has run all of these queries.
    pub fn has_seen(&self, queries: impl IntoIterator<Item = Query>) -> bool {
        self.call.observed.unanswered(queries).is_empty()
    }

    pub fn credentials(&self) -> Flow<&'a Secret> {
        self.need([self.objects.query(MachineQuery::Credentials)])?;
        Ok(self.call.credentials()?)
    }

    /// Adds changes that do not depend on one another, so that the caller may apply them at the same time.
    pub fn change(&mut self, changes: impl IntoIterator<Item = Change>) {
        let mut is_first = true;
        for change in changes {
            // A dry run goes through several stages without seeing what the earlier ones create and delete.
            let is_patch = matches!(change.action, Some(Action::Patch(_)));
            if is_patch || self.listed.insert(change.to_string()) {
                self.outcome.changes.push(Change { concurrent: !is_first, ..change });
                self.has_changed_objects = true;
                is_first = false;
            }
        }
    }

    /// Deletes those of the objects that are not being deleted already.
    pub fn delete<'v>(&mut self, objects: impl IntoIterator<Item = &'v Value>, reason: &str) {
        let remaining = objects.into_iter().filter(|object| !is_deleting(object));
        self.change(remaining.map(|object| Change::delete(object, reason)));
    }

    pub fn status(&self) -> &Value {
        &self.status
    }

    /// Replaces these fields of the Worker's status, where they differ.
    pub fn set_status(&mut self, fields: Value) {
        let mut merge = Map::new();
        for (field, wanted) in fields.as_object().into_iter().flatten() {
            if let Some(patch) = patch::replacing(&[&self.status[field]], wanted) {
                merge.insert(field.clone(), patch);
            }
        }
        if merge.is_empty() {
            return;
        }
        let reason = format!("store {}", Vec::from_iter(merge.keys().map(String::as_str)).join(", "));
        let merge = Value::Object(merge);
        patch::apply(&mut self.status, &merge);
        self.outcome.changes.push(Change::patch(&self.call.object, "status", &json!({"status": merge}), &reason));
    }

    pub fn warn(&mut self, warning: String) {
        report(&mut self.outcome, Vec::new(), vec![warning]);
    }

    /// Says in the outcome what the call does to each pool.
    pub fn describe(&mut self, pools: Vec<Pool>) {
        self.outcome.pools = pools;
    }

    /// What [`Self::describe`] has said of this pool.
    pub(super) fn described(&self, pool: &str) -> Option<&Pool> {
        let pools = &self.outcome.pools;
        pools.binary_search_by(|described| described.name.as_str().cmp(pool)).ok().map(|index| &pools[index])
    }

    pub fn add_quotas(&mut self, quotas: Vec<Quota>) {
        self.outcome.quotas.extend(quotas);
    }

    /// Has the caller record the change once it has landed. A dry run leaves no record.
    pub fn recorded(&self, change: Change, record: ChangeRecord) -> Change {
        Change { record: self.completed(record), ..change }
    }

    /// The record with this call's cluster and cause. A dry run has none.
    pub(super) fn completed(&self, record: ChangeRecord) -> Option<Box<ChangeRecord>> {
        let mut record = record.within(&self.call.origin);
        // With an unchanged Worker, it is the Shoot, its CloudProfile or the end of a hold that has asked for this.
        if record.cause == cause::DRIFT {
            record = ChangeRecord { cause: cause::SPEC.to_owned(), generation: 0, ..record };
        }
        (!self.call.dry_run).then(|| Box::new(record))
    }

    pub fn show_progress(&mut self, step: String, state: State, message: String) {
        self.progress.push(Progress { step, state: state.into(), message, id: String::new() });
    }

    /// Reports a pass over the cloud, and stops if it did not succeed.
    pub fn report(&mut self, record: Record) -> Flow {
        report(&mut self.outcome, record.changes, record.warnings);
        if record.errors.is_empty() { Ok(()) } else { Err(self.stop_for(&record.errors)) }
    }

    /// Takes a cloud's answer to a read. If the cloud is only busy, the call ends with a wait and not a failure.
    pub fn answer<T>(&self, result: Result<T, Error>) -> Flow<T> {
        result.map_err(|error| self.stop_for(&[error]))
    }

    /// If the call has changed an object, ends it and goes on with `phase` in a new one, which will see the change.
    pub fn look_again(&self, phase: Phase<'_>, message: &str) -> Flow {
        if self.has_changed_objects && !self.call.dry_run {
            return Err(self.again(phase, message, Duration::ZERO));
        }
        Ok(())
    }

    /// Asks for another call, for a reason other than waiting for MCM.
    pub fn again(&self, phase: Phase<'_>, message: &str, delay: Duration) -> Stop {
        outcome::Result::Wait(self.new_wait(phase, message, delay)).into()
    }

    /// Waits for MCM. If the message stays the same for longer than the limit, the wait becomes a failure. A slow
    /// rollout that is still moving therefore never fails. A dry run goes on as if the wait were over.
    pub fn wait(&self, phase: Phase<'_>, message: &str, delay: Duration) -> Flow {
        self.wait_for_removal(phase, message, delay, [])
    }

    /// Like [`Self::wait`], for objects that their controllers should remove. A failure names them.
    pub fn wait_for_removal<'v>(
        &self,
        phase: Phase<'_>,
        message: &str,
        delay: Duration,
        left: impl IntoIterator<Item = &'v Value>,
    ) -> Flow {
        if self.call.dry_run {
            return Ok(());
        }
        let blockers = left.into_iter().take(BATCH).map(blocker).collect();
        let waited = self.waited(phase, message);
        if waited >= self.settings.wait_limit {
            let message = format!("no progress after {} s: {message}", waited.as_secs());
            return Err(Stop::blocked(&message, Vec::new(), blockers));
        }
        let wake_on =
            ["MachineDeployment", "MachineSet"].map(|kind| self.objects.all(machine::API_VERSION, kind).metadata());
        let wait = self.new_wait(phase, message, delay.min(self.settings.wait_limit - waited));
        Err(outcome::Result::Wait(Wait { wake_on: wake_on.into(), blockers, ..wait }).into())
    }

    /// For how long this very message has been the reason for waiting.
    pub fn waited(&self, phase: Phase<'_>, message: &str) -> Duration {
        self.time_since(self.waiting_since(phase, &printable(message, MAX_MESSAGE)))
    }

    pub(super) fn end(self, flow: Flow) -> Outcome {
        let result = match flow {
            Ok(()) => outcome::Result::Done(Done {}),
            Err(stop) => stop.into_result(),
        };
        // The next call will come to the same changes and to more, so these are dropped.
        if matches!(result, outcome::Result::Need(_)) {
            return Outcome { result: Some(result), ..Outcome::default() };
        }
        for progress in self.progress {
            self.handle.progress(progress);
        }
        Outcome { result: Some(result), ..self.outcome }
    }

    fn stop_for(&self, errors: &[Error]) -> Stop {
        Clock::of(self.call, self.settings).result(Phase::Cloud.to_wire(), errors).into()
    }

    fn new_wait(&self, phase: Phase<'_>, message: &str, delay: Duration) -> Wait {
        let message = printable(message, MAX_MESSAGE);
        let continuation = Continuation {
            phase: phase.to_wire().to_owned(),
            since: Some(time::to_wire(self.waiting_since(phase, &message))),
            progress: message.clone(),
            ..Continuation::default()
        };
        Wait { delay: Some(delay.into()), message, continuation: Some(continuation), ..Wait::default() }
    }

    fn waiting_since(&self, phase: Phase<'_>, message: &str) -> Timestamp {
        match &self.call.continuation {
            Some(last) if last.phase == phase.to_wire() && last.progress == message => {
                last.since.and_then(time::from_wire).unwrap_or(self.call.now)
            }
            _ => self.call.now,
        }
    }

    fn time_since(&self, then: Timestamp) -> Duration {
        Duration::try_from(self.call.now.duration_since(then)).unwrap_or_default()
    }
}

fn blocker(object: &Value) -> Blocker {
    let finalizers = finalizers(object).join(", ");
    let owner =
        if finalizers.is_empty() { String::new() } else { printable(&format!("held by {finalizers}"), MAX_FIELD) };
    Blocker::new(text_at(object, "/kind"), names(object).1, owner).up_to(Party::PlatformOperator)
}
