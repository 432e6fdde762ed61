//! What an object's pending creates mean for the outcome of a call, whichever actuator has served it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use trowel_api::{
    FieldFilter::{All, Only},
    Operation, Request,
    json::{self, FieldError},
    text::printable,
    time,
    v1::{Again, Change, Outcome, Wait, outcome},
};
use trowel_cloud::{Delays, PendingCreates};

use crate::{
    check::require,
    outcome::{MAX_MESSAGE, report},
};

const MAX_RUN_ID: usize = 64;
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// What [`Bookkeeping::conclude`] must know of the request.
pub struct Bookkeeping {
    /// The call's object, with only its type and metadata.
    object: Value,
    operation: Operation,
    dry_run: bool,
    /// The call leaves the object's own resources alone, whatever is pending there.
    is_exempt: bool,
}

/// Reads the pending creates from the annotations of the request's object.
pub fn read(
    operation: Operation,
    request: &Request,
    delays: Delays,
) -> Result<(PendingCreates, Bookkeeping), FieldError> {
    require("run_id", request.run_id.len() <= MAX_RUN_ID, format!("must be at most {MAX_RUN_ID} bytes long"))?;
    let kept_fields = Only(&[("apiVersion", All), ("kind", All), ("metadata", All)]);
    let object =
        request.subject.as_ref().map(|subject| json::fields_from_struct(subject, kept_fields)).unwrap_or_default();

    let is_exempt = request.force || request.status_only || request.pruned.is_some();
    let run = if request.run_id.is_empty() || request.dry_run { None } else { Some(request.run_id.clone()) };
    let now = request.now.and_then(time::from_wire).unwrap_or_else(Timestamp::now);
    let pending = PendingCreates::read(if is_exempt { &Value::Null } else { &object }, run, now, delays)
        .map_err(|error| FieldError::new(format!("{}.{}", request.actuator.name(), error.field), error.cause))?;
    Ok((pending, Bookkeeping { object, operation, dry_run: request.dry_run, is_exempt }))
}

impl Bookkeeping {
    /// Amends the outcome. An announced create asks for another call at once, a create in doubt turns success into a
    /// wait, and the annotations are brought up to date.
    pub fn conclude(&self, pending: &PendingCreates, mut outcome: Outcome) -> Outcome {
        if self.is_exempt {
            return outcome;
        }
        let doubts = pending.doubts();
        if self.dry_run {
            report(&mut outcome, Vec::new(), doubts);
            return outcome;
        }
        outcome.result = match outcome.result {
            Some(outcome::Result::Wait(wait)) if pending.has_announced() => {
                let removals = pending.unsent().into_iter().map(|key| (key, Value::Null)).collect();
                let withdrawal = self.annotate(removals).into_iter().collect();
                Some(outcome::Result::Again(Again { continuation: wait.continuation, withdrawal }))
            }
            Some(outcome::Result::Done(_)) if !doubts.is_empty() => Some(outcome::Result::Wait(Wait {
                delay: Some(LOOK_AGAIN_AFTER.into()),
                message: printable(&doubts.join(". "), MAX_MESSAGE),
                ..Wait::default()
            })),
            result => result,
        };
        if !pending.are_stored() {
            return outcome;
        }
        match &mut outcome.result {
            // The run goes on, and so may still send what it has announced.
            Some(outcome::Result::Again(_) | outcome::Result::Need(_)) => {}
            // The other changes may have removed the object's last finalizer.
            Some(outcome::Result::Done(_)) if self.operation == Operation::Delete => return outcome,
            // The annotations say what is in doubt, so the caller need not hold off blindly.
            Some(outcome::Result::Failure(failure)) => {
                failure.unsettled = false;
                pending.withdraw_unsent();
            }
            _ => pending.withdraw_unsent(),
        }
        // This change comes last, so that a create stays pending until the ID of its resource is stored.
        outcome.changes.extend(self.annotate(pending.annotations()));
        outcome
    }

    fn annotate(&self, annotations: Map<String, Value>) -> Option<Change> {
        if annotations.is_empty() {
            return None;
        }
        let merge = json!({"metadata": {"annotations": annotations}});
        Some(Change::patch(&self.object, "", &merge, "record which creates are pending"))
    }
}
