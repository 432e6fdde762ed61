//! What a Cluster's status says of its cloud: the condition, the health and the time of the last pass.

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{is_deleting, json::text_at, text::printable, v1::Failure};

use crate::fleet::FAILING;

const CONDITION: &str = "/status/conditions/CloudControllerReconciledSuccessfully";
const HEALTH: &str = "/status/extendedHealth/cloudProviderInfrastructure";
pub const LAST_PASS: &str = "/status/lastProviderReconciliation";
/// Where a Cluster states the version of the seed-controller-manager, which is the version that counts.
const SEED_MANAGERS_VERSION: &str = "/status/conditions/ClusterControllerReconciledSuccessfully/kubermaticVersion";
/// Where the Seed states the master's version.
const MASTERS_VERSION: &str = "/status/versions/kubermatic";
/// All that is read of either status.
pub const READ: [&str; 5] = [CONDITION, HEALTH, LAST_PASS, SEED_MANAGERS_VERSION, MASTERS_VERSION];

const UP: &str = "HealthStatusUp";
pub const IN_PROGRESS: &str = "InProgress";
pub const ERROR: &str = "ReconcilingError";
const MAX_MESSAGE: usize = 2500;

#[derive(Clone, Copy)]
pub enum State<'a> {
    Done,
    Waiting(&'a str),
    Failed(&'a Failure),
}

/// What a condition should say.
pub struct Condition<'a> {
    pub status: &'a str,
    pub reason: Option<&'a str>,
    pub message: Option<&'a str>,
}

pub fn says_done(cluster: &Value) -> bool {
    condition(cluster)["status"] == "True" && (is_deleting(cluster) || text_at(cluster, HEALTH) == UP)
}

/// Kubermatic counts the condition only if it has the version of its own seed-controller-manager.
pub fn kubermatic_version<'a>(cluster: &'a Value, seed: &'a Value) -> &'a str {
    let earlier = text_at(condition(cluster), "/kubermaticVersion");
    let stated = [text_at(cluster, SEED_MANAGERS_VERSION), text_at(seed, MASTERS_VERSION), earlier];
    stated.into_iter().find(|version| !version.is_empty()).unwrap_or_default()
}

/// The merge patch of the status that reports `state`. It is empty if nothing would change.
pub fn patch_for(cluster: &Value, state: State<'_>, version: &str, now: Timestamp) -> Value {
    let wanted = match state {
        State::Done => Condition { status: "True", reason: None, message: None },
        State::Waiting(message) => Condition { status: "False", reason: Some(IN_PROGRESS), message: Some(message) },
        State::Failed(failure) => Condition { status: "False", reason: Some(ERROR), message: Some(&failure.message) },
    };
    let mut status = json!({});
    if let Some(new) = condition_patch(condition(cluster), wanted, version, now) {
        status["conditions"] = json!({"CloudControllerReconciledSuccessfully": new});
    }
    let before = text_at(cluster, HEALTH);
    let has_been_up = before == UP || !text_at(cluster, LAST_PASS).is_empty();
    let after = health(has_been_up, state);
    if !is_deleting(cluster) && before != after {
        status["extendedHealth"] = json!({"cloudProviderInfrastructure": after});
    }
    status
}

/// The merge patch that gives a condition this status, reason and message, unless it has them.
pub fn condition_patch(old: &Value, wanted: Condition<'_>, version: &str, now: Timestamp) -> Option<Value> {
    let Condition { status, reason, message } = wanted;
    let now = format!("{now:.0}");
    let message = message.map(|message| printable(message, MAX_MESSAGE));
    let mut new = json!({"status": status, "kubermaticVersion": version, "reason": reason, "message": message});
    if new.as_object()?.iter().all(|(key, value)| old[key] == *value) {
        return None;
    }
    new["lastHeartbeatTime"] = json!(now);
    if !old.is_null() && old["status"] != status {
        new["lastTransitionTime"] = json!(now);
    }
    Some(new)
}

/// The merge patch for a condition of Trowel's own, which is absent unless it is `wanted`. `None` if nothing would
/// change.
pub fn own_condition_patch(
    cluster: &Value,
    r#type: &str,
    wanted: Option<Condition<'_>>,
    version: &str,
    now: Timestamp,
) -> Option<Value> {
    let old = &cluster["status"]["conditions"][r#type];
    let Some(wanted) = wanted else { return old.is_object().then_some(Value::Null) };
    let mut new = condition_patch(old, wanted, version, now)?;
    if old.is_null() {
        new["lastTransitionTime"] = new["lastHeartbeatTime"].clone();
    }
    Some(new)
}

/// The merge patch for the condition that has a failure's codes, and the time of the first in a row. Side by side,
/// it is all that shows a failure of Trowel's.
pub fn failing_patch(cluster: &Value, state: State<'_>, version: &str, now: Timestamp) -> Option<Value> {
    let patch = |wanted: Option<Condition<'_>>| own_condition_patch(cluster, FAILING, wanted, version, now);
    match state {
        State::Waiting(_) => None,
        State::Done => patch(None),
        State::Failed(failure) => {
            let codes = if failure.codes.is_empty() { ERROR.to_owned() } else { failure.codes.join(",") };
            patch(Some(Condition { status: "True", reason: Some(&codes), message: Some(&failure.message) }))
        }
    }
}

/// The health is a gate, and no report: at any other value than up, Kubermatic stops updating the
/// control plane. So what has been up stays up, and the condition tells of a failure.
fn health(has_been_up: bool, state: State<'_>) -> &'static str {
    match state {
        State::Failed(_) if !has_been_up => "HealthStatusDown",
        State::Waiting(_) if !has_been_up => "HealthStatusProvisioning",
        _ => UP,
    }
}

/// The condition of Kubermatic's cloud controller.
pub fn condition(cluster: &Value) -> &Value {
    cluster.pointer(CONDITION).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn say(cluster: &mut Value, state: State<'_>, second: i64) -> bool {
        let status = patch_for(cluster, state, "v2.31.0", Timestamp::from_second(second).unwrap());
        trowel_api::patch::apply(cluster, &json!({"status": status}));
        status != json!({})
    }

    #[test]
    fn the_condition_is_written_only_on_a_change_and_its_transition_only_on_a_flip() {
        let mut cluster = json!({});
        let times = |cluster: &Value| {
            ["/lastHeartbeatTime", "/lastTransitionTime"]
                .map(|time| text_at(condition(cluster), time).get(17..19).map(str::to_owned))
        };
        assert!(say(&mut cluster, State::Waiting("a"), 1) && !say(&mut cluster, State::Waiting("a"), 2));
        assert_eq!(times(&cluster), [Some("01".to_owned()), None]);
        assert!(say(&mut cluster, State::Waiting("b"), 3) && condition(&cluster)["reason"] == IN_PROGRESS);
        assert_eq!(times(&cluster), [Some("03".to_owned()), None]);
        assert!(say(&mut cluster, State::Done, 4) && !say(&mut cluster, State::Done, 5) && says_done(&cluster));
        let at = "1970-01-01T00:00:04Z";
        assert_eq!(
            *condition(&cluster),
            json!({"status": "True", "kubermaticVersion": "v2.31.0", "lastHeartbeatTime": at, "lastTransitionTime": at})
        );
    }

    #[test]
    fn a_cloud_that_has_been_up_stays_up() {
        let missing = Failure { codes: vec!["ERR_INFRA_DEPENDENCIES".to_owned()], ..Failure::default() };
        let after = |status: Value| {
            [State::Waiting(""), State::Failed(&missing), State::Done].map(|state| {
                let mut cluster = json!({"status": status});
                say(&mut cluster, state, 1);
                text_at(&cluster, HEALTH).trim_start_matches("HealthStatus").to_owned()
            })
        };
        assert_eq!(after(json!({})), ["Provisioning", "Down", "Up"]);
        assert_eq!(after(json!({"extendedHealth": {"cloudProviderInfrastructure": UP}})), ["Up"; 3]);
        assert_eq!(after(json!({"lastProviderReconciliation": "2026-01-01T00:00:00Z"})), ["Up"; 3]);
    }
}
