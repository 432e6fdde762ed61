//! Creates whose outcome is not known.
//!
//! A cloud may carry out a request minutes after whoever sent it has died or given up. So a create is
//! first announced in an annotation of the call's object, and is sent only by a later call of the same
//! run, which finds that annotation stored. To every other run the annotation means that the
//! resource may yet appear. It then creates no second one and finishes no operation, until the
//! resource shows or its time is up.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trowel_api::{PENDING_CREATE_PREFIX, is_deleting, json::FieldError, text::sha256};

use crate::{Error, Kind, Result, label::Label};

/// How far a cloud may be behind.
#[derive(Clone, Copy, Default)]
pub struct Delays {
    /// How long a create may still be carried out after Trowel has stopped waiting for its reply.
    pub late_write: Duration,
    /// How long reads may miss a resource that exists.
    pub stale_read: Duration,
    /// How long a call may wait for the reply to a create that it has announced.
    pub longest_call: Duration,
}

/// The pending creates of one object, during one call.
#[derive(Default)]
pub struct PendingCreates {
    /// `None` if the caller stores no annotations, as in a call by hand. Its creates are sent at once.
    run: Option<String>,
    object_is_deleting: bool,
    delays: Delays,
    clock: Option<CallerClock>,
    /// The annotations of the request.
    stored: Map<String, Value>,
    /// The creates that are pending now, by the key of their annotation.
    creates: Mutex<BTreeMap<String, Create>>,
}

/// The caller's time, and ours at the same moment.
struct CallerClock {
    caller_time: Timestamp,
    read_at: Instant,
}

/// The value of an annotation.
#[derive(Clone, Deserialize, Serialize)]
struct Create {
    /// The resource's kind and name.
    resource: String,
    /// The run that may send it. Absent once it has been sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run: Option<String>,
    /// The resource cannot appear any later than this.
    until: Timestamp,
}

impl PendingCreates {
    /// Reads the object's annotations. Fails if one is unreadable, since it may stand for a resource.
    pub fn read(object: &Value, run: Option<String>, now: Timestamp, delays: Delays) -> Result<Self, FieldError> {
        let mut stored = Map::new();
        let mut creates = BTreeMap::new();
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        for (key, value) in annotations.filter(|(key, _)| key.starts_with(PENDING_CREATE_PREFIX)) {
            let mut create: Create = serde_json::from_str(value.as_str().unwrap_or_default()).map_err(|_| {
                let cause = "is not as Trowel wrote it; remove it if no create is under way for this object";
                FieldError::new(format!("metadata.annotations[{key}]"), cause)
            })?;
            // The run that announced it is no longer waiting for a reply, or will update the annotation when it stops.
            if run.is_some() && create.run != run {
                create.until = create.until.min(after(now, delays.late_write + delays.stale_read));
            }
            stored.insert(key.clone(), value.clone());
            creates.insert(key.clone(), create);
        }
        let pending = Self {
            run,
            object_is_deleting: is_deleting(object),
            delays,
            clock: Some(CallerClock { caller_time: now, read_at: Instant::now() }),
            stored,
            creates: Mutex::new(creates),
        };
        pending.expire();
        Ok(pending)
    }

    /// Forgets the creates whose time is up. Call it only before a pass, so that the last look for a resource comes
    /// after that time.
    pub fn expire(&self) {
        let now = self.now();
        self.creates.lock().retain(|_, create| now < create.until);
    }

    /// How long reads may miss a resource that exists.
    pub fn stale_read_time(&self) -> Duration {
        self.delays.stale_read
    }

    /// Whether the caller stores the annotations.
    pub fn are_stored(&self) -> bool {
        self.run.is_some()
    }

    /// Why no operation may finish yet: one line for each create that may still be carried out.
    pub fn doubts(&self) -> Vec<String> {
        let creates = self.creates.lock();
        let unknown = creates.values().filter(|create| !self.is_unsent(create));
        unknown.map(|create| format!("{}: {}", create.resource, create.explain())).collect()
    }

    /// Whether this call has announced a create, and so must be repeated.
    pub fn has_announced(&self) -> bool {
        self.creates.lock().iter().any(|(key, create)| self.is_unsent(create) && !self.stored.contains_key(key))
    }

    /// The annotations of the creates that this run has announced and not sent.
    pub fn unsent(&self) -> Vec<String> {
        let creates = self.creates.lock();
        creates.iter().filter(|(_, create)| self.is_unsent(create)).map(|(key, _)| key.clone()).collect()
    }

    /// Drops the creates that this run has announced and not sent. Call it when the run ends.
    pub fn withdraw_unsent(&self) {
        self.creates.lock().retain(|_, create| !self.is_unsent(create));
    }

    /// A merge patch of the object's annotations. Each create has its own annotation, so that two runs never overwrite
    /// each other's.
    pub fn annotations(&self) -> Map<String, Value> {
        let creates = self.creates.lock();
        let ended = self.stored.keys().filter(|key| !creates.contains_key(*key));
        let mut patch: Map<String, Value> = ended.map(|key| (key.clone(), Value::Null)).collect();
        for (key, create) in creates.iter() {
            let value = Value::String(json!(create).to_string());
            if self.stored.get(key) != Some(&value) {
                patch.insert(key.clone(), value);
            }
        }
        patch
    }

    /// Whether this run or another has come as far as wanting to create the resource.
    pub fn mentions(&self, label: Label<'_>) -> bool {
        let resource = label.to_string();
        self.creates.lock().values().any(|create| create.resource == resource)
    }

    /// Fails with [`Kind::Waiting`] while the resource may yet appear.
    pub fn rule_out(&self, label: Label<'_>) -> Result<()> {
        let resource = label.to_string();
        let creates = self.creates.lock();
        match creates.values().find(|create| create.resource == resource && !self.is_unsent(create)) {
            Some(create) => Err(Kind::Waiting.because(create.explain())),
            None => Ok(()),
        }
    }

    /// Ends the doubt about a create, because its resource has appeared.
    pub fn resolve(&self, label: Label<'_>) {
        let resource = label.to_string();
        self.creates.lock().retain(|_, create| create.resource != resource || self.is_unsent(create));
    }

    /// Forgets the pending creates of all resources of a kind.
    pub fn resolve_kind(&self, kind: &str) {
        self.creates.lock().retain(|_, create| !create.resource.starts_with(kind));
    }

    /// Announces a create ahead of its turn, so that one call can send several that depend on each other.
    pub fn announce(&self, label: Label<'_>) {
        // Any error comes up again when the create is to be sent.
        let _ = self.permit(label);
    }

    /// Succeeds if all of these creates may be sent now. Otherwise it announces those that are not announced yet.
    pub fn permit_all(&self, labels: &[Label<'_>]) -> Result<()> {
        for label in labels {
            self.announce(*label);
        }
        for label in labels {
            self.permit(*label)?;
        }
        Ok(())
    }

    /// Succeeds if the create may be sent now. Otherwise it announces the create, if that is allowed.
    pub(crate) fn permit(&self, label: Label<'_>) -> Result<()> {
        self.rule_out(label)?;
        let Some(run) = &self.run else { return Ok(()) };
        // The deletion may have come in after the run began, and another shim may already have finished it.
        if self.object_is_deleting {
            return Err(Kind::Waiting.because("the object is being deleted, so nothing more is created for it"));
        }
        let key = annotation_key(run, label, "announced");
        let mut creates = self.creates.lock();
        if self.stored.contains_key(&key) && creates.contains_key(&key) {
            return Ok(());
        }
        let Delays { late_write, stale_read, longest_call } = self.delays;
        let until = after(self.now(), longest_call + late_write + stale_read);
        creates.insert(key, Create { resource: label.to_string(), run: Some(run.clone()), until });
        Err(Kind::Waiting.because("recording that it is about to be created"))
    }

    /// Removes the announcement of a create that has been sent. If its outcome is unknown, that is recorded instead.
    pub(crate) fn conclude(&self, label: Label<'_>, error: Option<&Error>) {
        let Some(run) = &self.run else { return };
        let mut creates = self.creates.lock();
        creates.remove(&annotation_key(run, label, "announced"));
        let in_doubt_for = match error {
            Some(error) if error.unsettled => self.delays.late_write + self.delays.stale_read,
            // The server has ended the request, but may have failed only after making the resource.
            Some(error) if error.kind == Kind::Unavailable => self.delays.stale_read,
            _ => return,
        };
        let create = Create { resource: label.to_string(), run: None, until: after(self.now(), in_doubt_for) };
        creates.insert(annotation_key(run, label, "sent"), create);
    }

    fn is_unsent(&self, create: &Create) -> bool {
        self.run.is_some() && create.run == self.run
    }

    fn now(&self) -> Timestamp {
        match &self.clock {
            Some(clock) => after(clock.caller_time, clock.read_at.elapsed()),
            None => Timestamp::now(),
        }
    }
}

impl Create {
    fn explain(&self) -> String {
        format!("an earlier request may still be carried out; waiting for it until {:.0}", self.until)
    }
}

fn annotation_key(run: &str, label: Label<'_>, stage: &str) -> String {
    format!("{PENDING_CREATE_PREFIX}{}", &sha256(&format!("{run} {stage} {label}"))[..16])
}

fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NETWORK: Label<'static> = Label { kind: "network", name: "a" };
    const DELAYS: Delays = Delays {
        late_write: Duration::from_secs(180),
        stale_read: Duration::from_secs(15),
        longest_call: Duration::from_secs(660),
    };

    fn call(object: &Value, run: &str, second: i64) -> PendingCreates {
        PendingCreates::read(object, Some(run.to_owned()), Timestamp::from_second(second).unwrap(), DELAYS).unwrap()
    }

    fn store(object: &mut Value, pending: &PendingCreates) {
        trowel_api::patch::apply(object, &json!({"metadata": {"annotations": pending.annotations()}}));
    }

    fn announced_by(run: &str) -> Value {
        let mut object = json!({});
        let first = call(&object, run, 0);
        assert!(first.permit(NETWORK).is_err() && first.has_announced());
        store(&mut object, &first);
        object
    }

    #[test]
    fn only_the_run_that_announced_a_create_may_send_it() {
        let object = announced_by("a");
        assert!(call(&object, "a", 1).permit(NETWORK).is_ok());
        let other = call(&object, "b", 1);
        assert!(other.permit(NETWORK).is_err() && !other.has_announced());
    }

    #[test]
    fn of_two_runs_that_announce_together_the_second_to_store_gives_way() {
        let mut object = announced_by("a");
        let second = call(&json!({}), "b", 0);
        second.permit(NETWORK).unwrap_err();
        store(&mut object, &second);
        assert!(call(&object, "b", 1).permit(NETWORK).is_err());
    }

    #[test]
    fn the_wait_is_timed_from_when_another_run_first_finds_the_announcement() {
        let mut object = announced_by("a");
        let successor = call(&object, "b", 100);
        store(&mut object, &successor);
        assert_eq!([294, 296].map(|second| call(&object, "c", second).doubts().len()), [1, 0]);
    }

    #[test]
    fn a_create_stays_in_doubt_for_as_long_as_its_answer_calls_for() {
        let doubts_after = |error: Option<Error>| {
            let mut object = announced_by("a");
            let sender = call(&object, "a", 0);
            sender.conclude(NETWORK, error.as_ref());
            store(&mut object, &sender);
            [1, 20, 200].map(|second| call(&object, "a", second).doubts().len())
        };
        assert_eq!(doubts_after(None), [0, 0, 0]);
        assert_eq!(doubts_after(Some(Kind::Quota.because(""))), [0, 0, 0]);
        assert_eq!(doubts_after(Some(Kind::Unavailable.because(""))), [1, 0, 0]);
        assert_eq!(doubts_after(Some(Kind::Unavailable.because("").unsettled())), [1, 1, 0]);
    }

    #[test]
    fn nothing_is_created_for_an_object_that_was_deleted_after_the_announcement() {
        let mut object = announced_by("a");
        object["metadata"]["deletionTimestamp"] = json!("1970-01-01T00:00:01Z");
        assert!(call(&object, "a", 1).permit(NETWORK).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_annotation_is_refused_by_name_or_holds_for_a_limited_time(
            text in r#"\PC{0,8}|\{"resource":"a","until":"[0-9]{4}-01-01T00:00:00Z"\}"#,
        ) {
            let key = format!("{PENDING_CREATE_PREFIX}1");
            let mut object = json!({"metadata": {"annotations": {&key: text}}});
            match PendingCreates::read(&object, Some("a".to_owned()), Timestamp::UNIX_EPOCH, DELAYS) {
                Ok(pending) => {
                    store(&mut object, &pending);
                    prop_assert!(call(&object, "b", 196).doubts().is_empty());
                }
                Err(error) => prop_assert!(error.field.contains(&key)),
            }
        }
    }
}
