//! From the errors of a pass to the result of a call: done, wait or failure.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use trowel_api::{
    text::printable,
    time,
    v1::{Blocker, CloudChange, Continuation, Done, Failure, Holdings, Need, Outcome, Query, Wait, outcome},
};
use trowel_cloud::{Error, Kind, Record};

use crate::{call::GardenerCall, code, handle::CallHandle, settings::Settings};

pub const FORCED: &str = "the deletion is forced, so whatever the cluster has in the cloud stays";
pub const MAX_MESSAGE: usize = 2000;
/// A message that lists blockers has room for a few hundred of them.
const MAX_MESSAGE_WITH_BLOCKERS: usize = 24_000;
pub const MAX_FIELD: usize = 300;
/// The longest wait that a call made by hand sleeps through. Azure asks for 15 s.
const SHORT_WAIT: Duration = Duration::from_secs(20);
const MIN_POLL_DELAY: Duration = Duration::from_millis(250);
const MAX_POLL_DELAY: Duration = Duration::from_secs(10);
const PAUSED_POLL_DELAY: Duration = Duration::from_secs(30);

/// Times the waits of one operation.
pub struct Clock {
    pub now: Timestamp,
    pub continuation: Option<Continuation>,
    pub wait_limit: Duration,
}

impl Clock {
    pub fn of(call: &GardenerCall, settings: &Settings) -> Self {
        Self { now: call.now, continuation: call.continuation.clone(), wait_limit: settings.wait_limit }
    }

    /// The result of a pass. If the pass has changed something, what it waits for is new, so the time limit starts
    /// again.
    pub fn after(&mut self, record: &Record) -> outcome::Result {
        if !record.changes.is_empty() {
            self.continuation = None;
        }
        self.result("cloud", &record.errors)
    }

    pub fn result(&self, phase: &str, errors: &[Error]) -> outcome::Result {
        let faults: Vec<&Error> = errors.iter().filter(|error| error.kind != Kind::Waiting).collect();
        let retry_after = errors.iter().filter_map(|error| error.retry_after).max();
        if errors.is_empty() {
            return outcome::Result::Done(Done {});
        }
        if !faults.is_empty() {
            return failure(&faults, "", retry_after);
        }
        let waits: Vec<&Error> = errors.iter().collect();
        let earlier = self.continuation.as_ref().filter(|continuation| continuation.phase == phase);
        let since = earlier.and_then(|continuation| time::from_wire(continuation.since?)).unwrap_or(self.now);
        let waited = Duration::try_from(self.now.duration_since(since)).unwrap_or_default();
        if waited >= self.wait_limit {
            return failure(&waits, &format!("no progress after {} s: ", waited.as_secs()), retry_after);
        }
        // Look again soon at first, and less often the longer it takes.
        let delay = (waited / 4).clamp(MIN_POLL_DELAY, MAX_POLL_DELAY);
        outcome::Result::Wait(Wait {
            delay: Some(delay.max(retry_after.unwrap_or_default()).into()),
            message: message("", &waits),
            continuation: Some(Continuation {
                phase: phase.to_owned(),
                since: Some(time::to_wire(since)),
                ..Continuation::default()
            }),
            wake_on: Vec::new(),
            blockers: blockers(&waits),
        })
    }

    /// Sleeps through a short wait, for a call that nobody will repeat. Returns whether the next pass may follow.
    pub async fn wait_within_call(
        &mut self,
        result: &outcome::Result,
        handle: &dyn CallHandle,
        pass_began: Instant,
    ) -> bool {
        let outcome::Result::Wait(wait) = result else { return false };
        let is_over = time::delay(wait.delay) <= SHORT_WAIT && handle.pause(time::delay(wait.delay)).await;
        self.now = self.now.checked_add(pass_began.elapsed()).unwrap_or(self.now);
        self.continuation.clone_from(&wait.continuation);
        is_over
    }
}

pub fn need(queries: Vec<Query>) -> Outcome {
    Outcome { result: Some(outcome::Result::Need(Need { queries })), ..Outcome::default() }
}

/// This wait has no time limit.
pub fn paused(cluster: &str, reason: &str) -> Outcome {
    let wait = Wait {
        delay: Some(PAUSED_POLL_DELAY.into()),
        message: format!("paused by the operator: {reason}"),
        wake_on: vec![Query::all(trowel_gardener::API_VERSION, "Cluster", "").named(cluster)],
        ..Wait::default()
    };
    Outcome { result: Some(outcome::Result::Wait(wait)), ..Outcome::default() }
}

/// The end of a call to `Verify` that has come to a write.
pub fn needs_a_write() -> Outcome {
    let message = "the cloud needs a change, which is left to Reconcile".to_owned();
    let wait = Wait { delay: Some(Duration::ZERO.into()), message, ..Wait::default() };
    Outcome { result: Some(outcome::Result::Wait(wait)), ..Outcome::default() }
}

pub fn is_done(outcome: &Outcome) -> bool {
    matches!(outcome.result, Some(outcome::Result::Done(_)))
}

pub fn failure(errors: &[&Error], preface: &str, retry_after: Option<Duration>) -> outcome::Result {
    let codes: BTreeSet<_> = errors.iter().filter_map(|error| code::of(error.kind)).collect();
    outcome::Result::Failure(Failure {
        message: message(preface, errors),
        codes: codes.into_iter().map(|code| code.as_str().to_owned()).collect(),
        blockers: blockers(errors),
        retry_after: retry_after.map(Into::into),
        unsettled: errors.iter().any(|error| error.unsettled),
        field: own_field(errors).map(|field| printable(field, MAX_FIELD)).unwrap_or_default(),
    })
}

/// The first field of the call's own object that an error is about. The path of another object's field begins with
/// that object's kind.
fn own_field<'a>(errors: &[&'a Error]) -> Option<&'a str> {
    let is_own = |field: &&str| ["metadata.", "spec.", "status."].iter().any(|root| field.starts_with(root));
    let with_fields = errors.iter().filter_map(|error| Some((&error.message, error.field.as_deref().filter(is_own)?)));
    with_fields.min().map(|(_, field)| field)
}

fn blockers(errors: &[&Error]) -> Vec<Blocker> {
    let mut blockers: Vec<Blocker> = Vec::new();
    for blocker in errors.iter().flat_map(|error| &error.blockers) {
        let id = printable(&blocker.id, MAX_FIELD);
        let owner = printable(&blocker.owner, MAX_FIELD);
        // One port can hold both the network and the security group.
        if blockers.iter().all(|listed| listed.id != id) {
            blockers.push(Blocker { id, owner, ..blocker.clone() });
        }
    }
    blockers
}

/// Sorted, so that the same faults give the same text whichever step ended first.
fn message(preface: &str, errors: &[&Error]) -> String {
    let lines: BTreeSet<String> =
        errors.iter().map(|error| error.to_string().trim_end_matches('.').to_owned()).collect();
    let is_blocked = errors.iter().any(|error| error.kind == Kind::Blocked && !error.blockers.is_empty());
    let limit = if is_blocked { MAX_MESSAGE_WITH_BLOCKERS } else { MAX_MESSAGE };
    printable(&format!("{preface}{}", Vec::from_iter(lines).join(". ")), limit)
}

/// Adds a pass's changes and warnings to the outcome. They are made printable, because anybody can choose a name in a
/// cloud.
pub fn report(outcome: &mut Outcome, changes: Vec<CloudChange>, warnings: Vec<String>) {
    for mut change in changes {
        let values =
            change.differences.iter_mut().flat_map(|difference| [&mut difference.before, &mut difference.after]);
        for text in values.chain([&mut change.name, &mut change.id]) {
            *text = printable(text, MAX_FIELD);
        }
        outcome.cloud_changes.push(change);
    }
    for warning in warnings.iter().map(|warning| printable(warning, MAX_MESSAGE)) {
        if !outcome.warnings.contains(&warning) {
            outcome.warnings.push(warning);
        }
    }
}

/// Sorts an inventory and makes it printable, because anybody can choose a name in a cloud.
pub fn presentable(mut holdings: Holdings, cluster: String, aliases: Vec<String>) -> Holdings {
    holdings.aliases = aliases.into_iter().filter(|alias| *alias != cluster).collect();
    holdings.aliases.insert(0, cluster);
    for list in [&mut holdings.resources, &mut holdings.marked] {
        list.sort_by(|a, b| (&a.kind, &a.name, &a.id).cmp(&(&b.kind, &b.name, &b.id)));
    }
    let resources = holdings.resources.iter_mut().chain(&mut holdings.marked);
    let texts =
        resources.flat_map(|resource| resource.clusters.iter_mut().chain([&mut resource.name, &mut resource.id]));
    for text in texts.chain(&mut holdings.aliases) {
        *text = printable(text, MAX_FIELD);
    }
    holdings
}
