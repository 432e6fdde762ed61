//! One call's work on a Worker: what it has seen, the changes so far, and how it ends.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{
    finalizers,
    json::{FieldError, text_at},
    names, patch,
    text::printable,
    time,
    v1::{
        Blocker, Change, Continuation, Done, Failure, Need, Outcome, Pool, Progress, Query, Secret, Wait,
        blocker::Party, change::Action, outcome, progress::State,
    },
};
use trowel_cloud::{Error, Record};
use trowel_gardener::{Cluster, Version, machine};

use super::{
    objects::{Ask, Seen},
    provider::Quirks,
};
use crate::{
    Settings,
    call::Call,
    outcome::{Clock, MAX_FIELD, MAX_MESSAGE, failure, report},
};

/// How many Machines one outcome removes or names, to stay far below the limit of a message.
pub const BATCH: usize = 1000;
/// For a wait that a change to a MachineDeployment or MachineSet is sure to end. Each look costs the API server
/// five reads, and a seed can have hundreds of Workers waiting.
pub const FALLBACK: Duration = Duration::from_secs(150);
/// For any other.
pub const POLL: Duration = Duration::from_secs(2);

/// `Ok` goes on to what comes next, and in the end is `Done`.
pub type Flow<T = ()> = Result<T, Stop>;

pub struct Stop(Box<outcome::Result>);

pub struct Step<'a> {
    pub call: &'a Call,
    pub settings: &'a Settings,
    pub quirks: &'static Quirks,
    pub seen: Seen<'a>,
    outcome: Outcome,
    progress: Vec<Progress>,
    /// The Worker's, with the changes so far.
    status: Value,
    listed: HashSet<String>,
    /// Whether an object other than the Worker is to change, so that `seen` is out of date.
    touched: bool,
}

impl<'a> Step<'a> {
    pub fn new(call: &'a Call, settings: &'a Settings, quirks: &'static Quirks) -> Self {
        let (outcome, progress, listed) = Default::default();
        Self {
            call,
            settings,
            quirks,
            seen: Seen::new(call, quirks),
            outcome,
            progress,
            status: call.object["status"].clone(),
            listed,
            touched: false,
        }
    }

    pub fn cluster(&self) -> Cluster<'a> {
        Cluster(&self.call.cluster)
    }

    pub fn gardener_version(&self) -> Option<Version> {
        self.settings.workers.gardener_version.or(self.cluster().gardener_version())
    }

    /// That of the last wait. Empty at the start.
    pub fn phase(&self) -> &'a str {
        self.call.continuation.as_ref().map_or("", |continuation| &continuation.phase)
    }

    /// An object with no creation time is taken to be old.
    pub fn is_younger_than(&self, object: &Value, age: Duration) -> bool {
        text_at(object, "/metadata/creationTimestamp").parse().is_ok_and(|created| self.time_since(created) < age)
    }

    /// Stops unless the caller has run all of these.
    pub fn need(&self, queries: impl IntoIterator<Item = Query>) -> Flow {
        let queries = self.call.observed.unanswered(queries);
        if queries.is_empty() { Ok(()) } else { Err(outcome::Result::Need(Need { queries }).into()) }
    }

    /// Whether the caller has run all of these.
    pub fn has_seen(&self, queries: impl IntoIterator<Item = Query>) -> bool {
        self.call.observed.unanswered(queries).is_empty()
    }

    pub fn credentials(&self) -> Flow<&'a Secret> {
        self.need([self.seen.query(Ask::Credentials)])?;
        Ok(self.call.credentials()?)
    }

    /// Adds changes that do not depend on one another.
    pub fn change(&mut self, changes: impl IntoIterator<Item = Change>) {
        // A dry run goes through several phases without seeing what the earlier ones create and delete.
        let is_new =
            |change: &Change| matches!(change.action, Some(Action::Patch(_))) || self.listed.insert(change.to_string());
        let changes = changes.into_iter().filter(is_new).enumerate();
        let before = self.outcome.changes.len();
        self.outcome.changes.extend(changes.map(|(index, change)| Change { concurrent: index > 0, ..change }));
        self.touched |= self.outcome.changes.len() > before;
    }

    pub fn status(&self) -> &Value {
        &self.status
    }

    /// Replaces these fields of the Worker's status, where they differ.
    pub fn set_status(&mut self, fields: Value) {
        let differing = fields.as_object().into_iter().flatten();
        let differing =
            differing.filter_map(|(field, wanted)| Some((field, patch::replacing(&[&self.status[field]], wanted)?)));
        let (names, patches): (Vec<_>, Vec<_>) =
            differing.map(|(field, patch)| (field.as_str(), (field, patch))).unzip();
        if !names.is_empty() {
            let merge = Value::from_iter(patches);
            patch::apply(&mut self.status, &merge);
            let reason = format!("store {}", names.join(", "));
            self.outcome.changes.push(Change::patch(&self.call.object, "status", &json!({"status": merge}), &reason));
        }
    }

    pub fn warn(&mut self, warning: String) {
        report(&mut self.outcome, Vec::new(), vec![warning]);
    }

    pub fn describe(&mut self, pools: Vec<Pool>) {
        self.outcome.pools = pools;
    }

    pub fn show(&mut self, step: String, state: State, message: String) {
        self.progress.push(Progress { step, state: state.into(), message, id: String::new() });
    }

    /// Reports a pass over the cloud, and stops if it did not succeed.
    pub fn report(&mut self, record: Record) -> Flow {
        report(&mut self.outcome, record.changes, record.warnings);
        if record.errors.is_empty() { Ok(()) } else { Err(self.stop_for(&record.errors)) }
    }

    /// A cloud's answer to a read. If the cloud is only busy, that is a wait and no failure.
    pub fn answer<T>(&self, result: Result<T, Error>) -> Flow<T> {
        result.map_err(|error| self.stop_for(&[error]))
    }

    /// Goes on with `phase` in a new call if the changes so far must be seen to have landed.
    pub fn look_again(&self, phase: &str, message: &str) -> Flow {
        if self.touched && !self.call.dry_run { Err(self.again(phase, message, Duration::ZERO)) } else { Ok(()) }
    }

    /// Asks for another call, for a reason other than waiting for MCM.
    pub fn again(&self, phase: &str, message: &str, delay: Duration) -> Stop {
        outcome::Result::Wait(self.pause(phase, message, delay)).into()
    }

    /// Waits for MCM. The same message for longer than the limit is a failure; a slow but moving
    /// rollout is none. A dry run goes on as if the wait were over.
    pub fn wait(&self, phase: &str, message: &str, delay: Duration) -> Flow {
        self.wait_for_removal(phase, message, delay, [])
    }

    /// The same, for objects that their controllers should remove. A failure names them.
    pub fn wait_for_removal<'v>(
        &self,
        phase: &str,
        message: &str,
        delay: Duration,
        left: impl IntoIterator<Item = &'v Value>,
    ) -> Flow {
        let blocker = |object| {
            let held_by = Some(finalizers(object).join(", ")).filter(|names| !names.is_empty());
            let owner = held_by.map(|names| printable(&format!("held by {names}"), MAX_FIELD)).unwrap_or_default();
            Blocker::new(text_at(object, "/kind"), names(object).1, owner).up_to(Party::PlatformOperator)
        };
        let blockers = left.into_iter().take(BATCH).map(blocker).collect();
        let waited = self.waited(phase, message);
        let wake_on =
            ["MachineDeployment", "MachineSet"].map(|kind| self.seen.all(machine::API_VERSION, kind).metadata());
        match self.call.dry_run {
            true => Ok(()),
            false if waited >= self.settings.wait_limit => Err(Stop::blocked(
                &format!("no progress after {} s: {message}", waited.as_secs()),
                Vec::new(),
                blockers,
            )),
            false => Err(outcome::Result::Wait(Wait {
                wake_on: wake_on.into(),
                blockers,
                ..self.pause(phase, message, delay.min(self.settings.wait_limit - waited))
            })
            .into()),
        }
    }

    /// For how long this very message has been the reason for waiting.
    pub fn waited(&self, phase: &str, message: &str) -> Duration {
        self.time_since(self.since(phase, &printable(message, MAX_MESSAGE)))
    }

    pub fn end(self, flow: Flow) -> (Vec<Progress>, Outcome) {
        match flow.map_or_else(|stop| *stop.0, |()| outcome::Result::Done(Done {})) {
            // The next call comes to the same changes, and to more.
            need @ outcome::Result::Need(_) => (Vec::new(), Outcome { result: Some(need), ..Outcome::default() }),
            result => (self.progress, Outcome { result: Some(result), ..self.outcome }),
        }
    }

    fn stop_for(&self, errors: &[Error]) -> Stop {
        Clock::of(self.call, self.settings).result("cloud", errors).into()
    }

    fn pause(&self, phase: &str, message: &str, delay: Duration) -> Wait {
        let message = printable(message, MAX_MESSAGE);
        let since = Some(time::to_wire(self.since(phase, &message)));
        let continuation =
            Continuation { phase: phase.to_owned(), since, progress: message.clone(), ..Continuation::default() };
        Wait { delay: Some(delay.into()), message, continuation: Some(continuation), ..Wait::default() }
    }

    fn since(&self, phase: &str, message: &str) -> Timestamp {
        let same = self.call.continuation.as_ref().filter(|last| last.phase == phase && last.progress == message);
        same.and_then(|last| time::from_wire(last.since?)).unwrap_or(self.call.now)
    }

    fn time_since(&self, then: Timestamp) -> Duration {
        Duration::try_from(self.call.now.duration_since(then)).unwrap_or_default()
    }
}

impl Stop {
    pub fn failure(message: &str) -> Self {
        Self::blocked(message, Vec::new(), Vec::new())
    }

    pub fn blocked(message: &str, codes: Vec<String>, blockers: Vec<Blocker>) -> Self {
        let message = match blockers.as_slice() {
            [] => printable(message, MAX_MESSAGE),
            _ => printable(
                &format!("{}. In the way: {}", printable(message, MAX_MESSAGE / 4), Blocker::list(&blockers)),
                MAX_MESSAGE,
            ),
        };
        outcome::Result::Failure(Failure { message, codes, blockers, ..Failure::default() }).into()
    }

    /// `None` unless it is a failure.
    pub fn message(&self) -> Option<&str> {
        match &*self.0 {
            outcome::Result::Failure(failure) => Some(&failure.message),
            _ => None,
        }
    }
}

impl From<outcome::Result> for Stop {
    fn from(result: outcome::Result) -> Self {
        Self(Box::new(result))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        failure(&[&error], "", None).into()
    }
}

impl From<FieldError> for Stop {
    fn from(error: FieldError) -> Self {
        Error::from(error).into()
    }
}
