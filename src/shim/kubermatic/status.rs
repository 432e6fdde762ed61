//! What a Cluster's status says of its cloud: the condition, the health and the time of the last pass.

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{is_deleting, json::text_at, text::printable, v1::Failure};
use trowel_gardener::Code;

const CONDITION: &str = "/status/conditions/CloudControllerReconciledSuccessfully";
const HEALTH: &str = "/status/extendedHealth/cloudProviderInfrastructure";
pub const LAST_PASS: &str = "/status/lastProviderReconciliation";
/// In the Cluster, from the process whose version counts.
const SEED_MANAGERS_VERSION: &str = "/status/conditions/ClusterControllerReconciledSuccessfully/kubermaticVersion";
/// In the Seed.
const MASTERS_VERSION: &str = "/status/versions/kubermatic";
/// All that is read of either status.
pub const READ: [&str; 5] = [CONDITION, HEALTH, LAST_PASS, SEED_MANAGERS_VERSION, MASTERS_VERSION];

const UP: &str = "HealthStatusUp";
const IN_PROGRESS: &str = "InProgress";
pub const ERROR: &str = "ReconcilingError";
const MAX_MESSAGE: usize = 2500;

#[derive(Clone, Copy)]
pub enum State<'a> {
    Done,
    Waiting(&'a str),
    Failed {
        failure: &'a Failure,
        /// The same inputs have passed before.
        is_drift: bool,
    },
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

/// The merge patch of the status that makes it say so. It is empty if nothing would change.
pub fn saying(cluster: &Value, state: State<'_>, version: &str, now: Timestamp) -> Value {
    let said = match state {
        State::Done => ("True", None, None),
        State::Waiting(message) => ("False", Some(IN_PROGRESS), Some(message)),
        State::Failed { failure, .. } => ("False", Some(ERROR), Some(failure.message.as_str())),
    };
    let mut status = json!({});
    if let Some(new) = changed(condition(cluster), said, version, now) {
        status["conditions"] = json!({"CloudControllerReconciledSuccessfully": new});
    }
    let (before, after) = (text_at(cluster, HEALTH), health(text_at(cluster, HEALTH) == UP, state));
    if !is_deleting(cluster) && before != after {
        status["extendedHealth"] = json!({"cloudProviderInfrastructure": after});
    }
    status
}

/// The merge patch that gives a condition this status, reason and message, unless it has them.
pub fn changed(old: &Value, said: (&str, Option<&str>, Option<&str>), version: &str, now: Timestamp) -> Option<Value> {
    let ((holds, reason, message), now) = (said, format!("{now:.0}"));
    let message = message.map(|message| printable(message, MAX_MESSAGE));
    let mut new = json!({"status": holds, "kubermaticVersion": version, "reason": reason, "message": message});
    new.as_object()?.iter().find(|(key, value)| old[*key] != **value)?;
    new["lastHeartbeatTime"] = json!(now);
    if !old.is_null() && old["status"] != holds {
        new["lastTransitionTime"] = json!(now);
    }
    Some(new)
}

/// Kubermatic stops updating a control plane whose cloud is not up. So what has been up goes down only
/// if something has gone missing there: not for a mistake in the spec, nor if a pass could not find out.
fn health(was_up: bool, state: State<'_>) -> &'static str {
    let missing = [Code::Dependencies, Code::QuotaExceeded, Code::ResourcesDepleted].map(Code::as_str);
    let is_missing = |failure: &Failure| failure.codes.iter().any(|code| missing.contains(&code.as_str()));
    match state {
        State::Failed { failure, is_drift } if !was_up || (is_drift && is_missing(failure)) => "HealthStatusDown",
        State::Waiting(_) if !was_up => "HealthStatusProvisioning",
        _ => UP,
    }
}

fn condition(cluster: &Value) -> &Value {
    cluster.pointer(CONDITION).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn say(cluster: &mut Value, state: State<'_>, second: i64) -> bool {
        let status = saying(cluster, state, "v2.31.0", Timestamp::from_second(second).unwrap());
        trowel_api::patch::apply(cluster, &json!({"status": status}));
        status != json!({})
    }

    fn failure(code: Code) -> Failure {
        Failure { message: "no".to_owned(), codes: vec![code.as_str().to_owned()], ..Failure::default() }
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
    fn a_cloud_that_has_been_up_goes_down_only_if_something_is_missing() {
        let (refused, missing) = (failure(Code::Unauthenticated), failure(Code::Dependencies));
        let failed = |failure, is_drift| State::Failed { failure, is_drift };
        let states =
            [State::Waiting(""), failed(&refused, true), failed(&missing, false), failed(&missing, true), State::Done];
        let after = |was_up| states.map(|state| health(was_up, state).trim_start_matches("HealthStatus"));
        assert_eq!(after(false), ["Provisioning", "Down", "Down", "Down", "Up"]);
        assert_eq!(after(true), ["Up", "Up", "Up", "Down", "Up"]);
    }
}
