//! A dry run of one object, with each Kubernetes change set beside what it would replace.
//!
//! The command line prints it, and a shim's drift check only asks whether it is empty.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::{
    Actuator, Found, PENDING_CREATE_PREFIX,
    call_loop::{self, CallLoop, End, Objects, Report, View},
    client::Client,
    patch,
    text::printable,
    time,
    v1::{
        Change, CloudChange, Difference, Failure, Holdings, ObjectRef, Pool, Query, Quota, change::Action, cloud_change,
    },
};

/// In `Holdings.surveyed`, stands between the project and the user, where each user sees resources of their own.
pub const SURVEYED_AS: &str = ", as user ";

/// For how long a throttling cloud or a full service is waited for.
const MAX_WAIT: Duration = Duration::from_secs(120);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_MESSAGE: usize = 2000;
const HIDDEN: &str = "(hidden)";
const MAX_VALUE: usize = 300;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub failure: Option<Failure>,
    pub cloud_changes: Vec<CloudChange>,
    pub kubernetes_changes: Vec<Edit>,
    pub pools: Vec<Pool>,
    /// Those that were checked for the machines that would be made.
    pub quotas: Vec<Quota>,
    /// The fields of its own status that the object would get. They alone are no change.
    pub records: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub holdings: Option<Holdings>,
    /// The object as it would be. It may hold secrets.
    #[serde(skip)]
    pub subject: Value,
}

/// One write to Kubernetes. No value in it is secret.
#[derive(Serialize)]
pub struct Edit {
    pub action: cloud_change::Action,
    pub kind: String,
    pub name: String,
    pub reason: String,
    /// As in [`Change::replaces`].
    #[serde(skip)]
    pub replaces: String,
    /// Empty unless it is an update.
    pub differences: Vec<Difference>,
}

/// Keeps what has been read, and has no way to write.
struct ReadRecorder<'a, O> {
    objects: &'a O,
    read: Mutex<Vec<Value>>,
}

impl Plan {
    pub async fn of<O: View<Error: ToString>>(call: CallLoop<'_>, client: &Client, objects: &O) -> Self {
        let call = CallLoop { dry_run: true, ..call };
        let began = Instant::now();
        loop {
            let mut recorder = ReadRecorder { objects, read: Default::default() };
            let (delay, message) = match call.clone().run(client, &mut recorder, drop).await {
                Ok(Report { end: End::Wait(wait), .. }) => (time::delay(wait.delay), wait.message),
                Ok(report) => {
                    return Self::from(report, objects.subject(), &recorder.read.into_inner());
                }
                Err(call_loop::Error::Refused(status)) if status.code() == Code::ResourceExhausted => {
                    (Duration::ZERO, call_loop::describe(&status))
                }
                Err(call_loop::Error::Refused(status)) => return Self::refused(&status, call.actuator),
                Err(error) => return Self::failed(error),
            };
            if began.elapsed() + delay > MAX_WAIT {
                return Self::failed(message);
            }
            tokio::time::sleep(delay.max(MIN_RETRY_DELAY)).await;
        }
    }

    pub fn failed(cause: impl ToString) -> Self {
        Self {
            failure: Some(Failure { message: printable(&cause.to_string(), MAX_MESSAGE), ..Failure::default() }),
            ..Self::default()
        }
    }

    /// A refusal names a field by its path in the request. The plan names it by its path in the object.
    fn refused(status: &Status, actuator: Actuator) -> Self {
        let violations = status.get_details_bad_request().map(|details| details.field_violations).unwrap_or_default();
        let prefix = format!("{}.", actuator.name());
        let field = violations.iter().find_map(|violation| violation.field.strip_prefix(&prefix));
        let failure = Failure {
            message: printable(&call_loop::describe(status), MAX_MESSAGE),
            field: field.unwrap_or_default().to_owned(),
            ..Failure::default()
        };
        Self { failure: Some(failure), ..Self::default() }
    }

    pub fn has_changes(&self) -> bool {
        !self.cloud_changes.is_empty() || !self.kubernetes_changes.is_empty()
    }

    /// Describes, in sentences, the work that earlier operations have started and that has not ended yet.
    pub fn under_way(&self) -> Vec<String> {
        let rolling = self.pools.iter().filter(|pool| pool.outdated > 0);
        rolling.map(|pool| format!("pool {} is rolling", pool.name)).chain(pending_creates(&self.subject)).collect()
    }

    /// Steps run concurrently and a cloud lists in any order, so a plan is sorted to make two plans comparable.
    fn sort(&mut self) {
        sort_cloud_changes(&mut self.cloud_changes);
        self.warnings.sort();
        if let Some(failure) = &mut self.failure {
            failure.blockers.sort_by(|a, b| (&a.kind, &a.id).cmp(&(&b.kind, &b.id)));
        }
    }

    fn from(report: Report, subject: &Value, read: &[Value]) -> Self {
        let Report { end, changes, cloud_changes, warnings, pools, quotas, holdings, .. } = report;
        let failure = if let End::Failure(failure) = end { Some(failure) } else { None };
        let mut plan = Self {
            failure,
            cloud_changes,
            pools,
            quotas,
            warnings,
            holdings,
            subject: subject.clone(),
            ..Self::default()
        };
        for change in &changes {
            let target = change.target.clone().unwrap_or_default();
            let is_own = target == ObjectRef::of(subject);
            if let Some(Action::Patch(asked)) = &change.action {
                let merge = asked.body();
                if is_own {
                    patch::apply(&mut plan.subject, &merge);
                }
                if asked.subresource == "status" && (is_own || target.kind == "Infrastructure") {
                    // Every Reconcile of a Worker writes `machineDeploymentsLastUpdateTime`, so it is not worth
                    // listing.
                    let fields = merge["status"].as_object().into_iter().flatten().map(|(field, _)| field);
                    plan.records.extend(
                        fields
                            .filter(|field| !field.ends_with("LastUpdateTime"))
                            .map(|field| format!("status.{field}")),
                    );
                    continue;
                }
            }
            // Two queries may each have read a part.
            let mut before = if is_own { subject.clone() } else { Value::Null };
            for part in read.iter().filter(|part| ObjectRef::of(part) == target) {
                patch::apply(&mut before, part);
            }
            plan.kubernetes_changes.push(Edit::of(change, target, &before));
        }
        plan.sort();
        plan
    }
}

/// A sentence for each create that was sent for this object, and whose outcome is not known.
pub fn pending_creates(object: &Value) -> impl Iterator<Item = String> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let sentences = annotations.filter(|(key, _)| key.starts_with(PENDING_CREATE_PREFIX)).map(|(key, value)| {
        let record: Value = value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let resource = printable(record["resource"].as_str().unwrap_or(key), MAX_VALUE);
        format!("{resource} may yet be created by an earlier request")
    });
    BTreeSet::from_iter(sentences).into_iter()
}

/// By action, kind and name. Within a change, only the values of one field are sorted, such as its rules.
pub fn sort_cloud_changes(changes: &mut [CloudChange]) {
    for change in changes.iter_mut() {
        for values in change.differences.chunk_by_mut(|a, b| a.field == b.field) {
            values.sort_by(|a, b| (&a.before, &a.after).cmp(&(&b.before, &b.after)));
        }
    }
    changes.sort_by_cached_key(|change| {
        let differences = Vec::from_iter(change.differences.iter().map(Difference::to_string));
        (change.action, change.kind.clone(), change.name.clone(), change.id.clone(), differences)
    });
}

impl Edit {
    fn of(change: &Change, target: ObjectRef, before: &Value) -> Self {
        let mut differences = Vec::new();
        let action = match &change.action {
            Some(Action::Create(_)) => cloud_change::Action::Create,
            Some(Action::Delete(_)) => cloud_change::Action::Delete,
            Some(Action::Patch(asked)) => {
                compare("", before, &asked.body(), target.kind == "Secret", &mut differences);
                cloud_change::Action::Update
            }
            None => cloud_change::Action::Unspecified,
        };
        Self {
            action,
            kind: target.kind,
            name: target.name,
            reason: change.reason.clone(),
            replaces: change.replaces.clone(),
            differences,
        }
    }
}

/// Lists the leaves that a merge patch changes. A list counts as one, and shows only what differs in it.
fn compare(field: &str, before: &Value, merge: &Value, is_secret: bool, differences: &mut Vec<Difference>) {
    // A `null` removes the whole object, and so changes each of its fields.
    let fields = if merge.is_null() { before.as_object() } else { merge.as_object() };
    if let Some(fields) = fields {
        for key in fields.keys() {
            let is_secret = is_secret || key.eq_ignore_ascii_case("userdata") || key == crate::LAST_APPLIED;
            let field = if field.is_empty() { key.clone() } else { format!("{field}.{key}") };
            compare(&field, &before[key], &merge[key], is_secret, differences);
        }
        return;
    }
    let plain = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let text = |value: &Value, other: &Value| match value {
        Value::Null => String::new(),
        _ if is_secret => HIDDEN.to_owned(),
        Value::Array(items) => {
            let own = items.iter().filter(|item| other.as_array().is_none_or(|others| !others.contains(item)));
            printable(&Vec::from_iter(own.map(plain)).join(", "), 4 * MAX_VALUE)
        }
        value => printable(&plain(value), MAX_VALUE),
    };
    if before != merge {
        differences.push(Difference {
            field: printable(field, MAX_VALUE),
            before: text(before, merge),
            after: text(merge, before),
        });
    }
}

impl<O: View<Error: ToString>> View for ReadRecorder<'_, O> {
    type Error = String;

    fn subject(&self) -> &Value {
        self.objects.subject()
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, String> {
        let found = self.objects.fetch(queries).await.map_err(|error| error.to_string())?;
        self.read.lock().extend(found.iter().map(|entry| entry.object.clone()));
        Ok(found)
    }
}

impl<O: View<Error: ToString>> Objects for ReadRecorder<'_, O> {
    async fn apply(&mut self, _: &[Change]) -> Result<(), String> {
        Err("a plan writes nothing".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::json::tests::objects;

    fn differences(before: &Value, merge: &Value, is_secret: bool) -> Vec<String> {
        let mut differences = Vec::new();
        compare("", before, merge, is_secret, &mut differences);
        differences.iter().map(Difference::to_string).collect()
    }

    #[test]
    fn a_patch_is_shown_leaf_by_leaf_and_without_secrets() {
        let before = json!({"a": {"n": 1, "list": ["x", "y"], "same": true}, "gone": {"userdata": "token"}});
        let merge = json!({"a": {"n": 2, "list": ["y", "z"], "same": true}, "gone": null});
        assert_eq!(
            differences(&before, &merge, false),
            ["a.list: x -> z", "a.n: 1 -> 2", "gone.userdata: (hidden) -> none"]
        );
        assert_eq!(
            differences(&json!({"data": {"k": "a"}}), &json!({"data": {"k": "b"}}), true),
            ["data.k: (hidden) -> (hidden)"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_applied_patch_has_nothing_left_to_show(mut object in objects(), wanted in objects()) {
            let merge = patch::between(&object, &wanted).unwrap_or(json!({}));
            patch::apply(&mut object, &merge);
            prop_assert_eq!(differences(&object, &merge, false), [""; 0]);
        }
    }
}
