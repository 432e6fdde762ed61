//! For how long the Go extension may still be working on an object, once it can begin no new pass.
//!
//! Usually the state says so: a pass runs while it is `Processing`. The exception is a *hidden pass*. If a pass ends
//! in the same second in which it began, the next one may read the old `Processing` from its cache, find nothing to
//! change, and send an empty patch. On a Worker the admission policy must admit that, because an unchanged health check
//! looks the same. Such a pass then runs under the state with which the one before it ended.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use trowel_api::{
    Actuator,
    FieldFilter::{self, All, Only},
    json::text_at,
};

use crate::{
    SeedClient,
    kinds::Kind,
    queue::Key,
    seed::{Error, MANAGER},
};

const MANAGED_FIELDS: FieldFilter = Only(&[("metadata", Only(&[("managedFields", All)]))]);

#[derive(Clone, Copy)]
pub struct Limits {
    /// The longest that one of the Go extension's passes runs.
    pub pass: Duration,
    /// How long after a pass its last request to the cloud may still land.
    pub settle: Duration,
}

/// What the watch has shown of the latest pass over each object that is not Trowel's.
#[derive(Default)]
pub struct GoPasses(Mutex<HashMap<(Actuator, Key), Seen>>);

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Began(Timestamp),
    /// It ended in a later second than it began, so that no hidden pass can have followed it.
    EndedLater(Timestamp),
}

impl GoPasses {
    /// Takes in one revision of an object. A revision from a list says nothing about those before it.
    pub fn note(&self, actuator: Actuator, key: &Key, object: &Value, is_from_list: bool) {
        let mut passes = self.0.lock();
        let key = (actuator, key.clone());
        let before = passes.remove(&key);
        let Some(updated) = last_update(object) else { return };
        let seen = match before {
            _ if state(object) == "Processing" => Seen::Began(updated),
            Some(Seen::Began(began)) if began < updated && !is_from_list => Seen::EndedLater(updated),
            Some(Seen::EndedLater(ended)) if ended == updated => Seen::EndedLater(ended),
            _ => return,
        };
        passes.insert(key, seen);
    }

    pub fn forget(&self, actuator: Actuator, key: &Key) {
        self.0.lock().remove(&(actuator, key.clone()));
    }

    pub fn rules_out_a_hidden_pass(&self, actuator: Actuator, object: &Value) -> bool {
        let seen = self.0.lock().get(&(actuator, Key::of(object))).copied();
        seen.is_some() && seen == last_update(object).map(Seen::EndedLater)
    }
}

/// How much longer to keep off the object, supposing that the Go extension wrote its `lastOperation`.
pub fn time_left(object: &Value, may_hide_a_pass: bool, limits: Limits, now: Timestamp) -> Duration {
    let whole = match state(object) {
        // A pass that panics or is killed leaves this state for good.
        "Processing" => limits.pass,
        // A hidden pass after a success has the same spec, and so nothing to do.
        "Succeeded" if may_hide_a_pass => limits.settle,
        "Succeeded" => Duration::ZERO,
        _ if may_hide_a_pass => limits.pass,
        _ => limits.settle,
    };
    if whole.is_zero() {
        return whole;
    }
    let end = last_update(object).and_then(|updated| updated.checked_add(whole).ok());
    end.and_then(|end| Duration::try_from(end.duration_since(now)).ok()).unwrap_or_default()
}

/// Whether Trowel wrote the object's `lastOperation`, as the API server has recorded it.
pub async fn is_trowels(seed: &SeedClient, kind: Kind, object: &Value) -> Result<bool, Error> {
    let live = seed.read_through(MANAGED_FIELDS, kind.of(object), true).await?.unwrap_or_default();
    let mut managers = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    // The two controllers word their descriptions differently, so whoever wrote last has changed that field.
    let wrote_it = |manager: &Value| manager["fieldsV1"]["f:status"]["f:lastOperation"].get("f:description").is_some();
    Ok(managers.any(|manager| manager["manager"] == MANAGER && wrote_it(manager)))
}

fn state(object: &Value) -> &str {
    text_at(object, "/status/lastOperation/state")
}

fn last_update(object: &Value) -> Option<Timestamp> {
    text_at(object, "/status/lastOperation/lastUpdateTime").parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const LIMITS: Limits = Limits { pass: Duration::from_secs(1260), settle: Duration::from_secs(30) };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn revision(state: &str, second: i64) -> Value {
        json!({"metadata": {"name": "a"}, "status": {"lastOperation": {"state": state, "lastUpdateTime": at(second)}}})
    }

    #[test]
    fn the_wait_depends_on_how_the_last_pass_ended() {
        let left = |state, may_hide| time_left(&revision(state, 100), may_hide, LIMITS, at(110)).as_secs();
        assert_eq!(["Processing", "Error", "Succeeded"].map(|state| left(state, false)), [1250, 20, 0]);
        assert_eq!(["Processing", "Error", "Succeeded"].map(|state| left(state, true)), [1250, 1250, 20]);
        assert_eq!(time_left(&revision("Processing", 0), true, LIMITS, at(1261)), Duration::ZERO);
        assert_eq!(time_left(&json!({}), true, LIMITS, at(0)), Duration::ZERO);
    }

    #[test]
    fn only_a_pass_that_was_seen_to_outlast_its_second_rules_out_a_hidden_one() {
        let rules_out = |revisions: &[(&str, i64, bool)]| {
            let passes = GoPasses::default();
            let mut object = Value::Null;
            for (state, second, is_from_list) in revisions {
                object = revision(state, *second);
                passes.note(Actuator::Worker, &Key::of(&object), &object, *is_from_list);
            }
            passes.rules_out_a_hidden_pass(Actuator::Worker, &object)
        };
        assert!(rules_out(&[("Processing", 1, false), ("Error", 2, false)]));
        assert!(rules_out(&[("Processing", 1, true), ("Error", 2, false), ("Error", 2, true)]));
        assert!(!rules_out(&[("Processing", 1, false), ("Error", 1, false)]));
        assert!(!rules_out(&[("Error", 2, true)]));
        // A list may have skipped a whole pass.
        assert!(!rules_out(&[("Processing", 1, false), ("Error", 9, true)]));
        assert!(!rules_out(&[("Processing", 1, false), ("Error", 2, false), ("Error", 3, false)]));
    }
}
