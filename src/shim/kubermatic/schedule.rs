//! When a Cluster is due for a full pass. All that decides it is stored, so a restart brings no pass
//! forward and puts none off.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{is_deleting, json::text_at, text::sha256};
use trowel_kubermatic::{CURRENT_REVISION, Cluster, Datacenter, DatacenterKind, Interval, annotation::SKIP_ROUTER};

use super::status::LAST_PASS;

/// The annotation that holds the [`digest`] of the last pass that succeeded.
pub const INPUTS: &str = "trowel/cloud-inputs";

/// The shortest interval, since the stored time is cut to the second.
const SHORTEST: Duration = Duration::from_secs(2);
/// A longer interval is looked at again after this. The queue's timers do not reach beyond two years.
pub const LONGEST_TIMER: Duration = Duration::from_secs(24 * 3600);

/// Hashes the given keys. The Secret's UID salts it, since whoever sees the Cluster may not see the Secret.
pub fn credentials_digest(secret: &Value, keys: &[String]) -> String {
    sha256(&json!([secret["metadata"]["uid"], Vec::from_iter(keys.iter().map(|key| &secret["data"][key]))]).to_string())
}

/// Hashes all the inputs of a pass.
pub fn digest(cluster: Cluster<'_>, seed_excerpt: &Value, credentials: &str) -> String {
    let inputs = json!([cluster.0["spec"], cluster.annotation(SKIP_ROUTER), seed_excerpt["spec"], credentials]);
    sha256(&inputs.to_string())[..16].to_owned()
}

/// Whether a shim that runs side by side with Kubermatic's controller works on this Cluster. A negative interval ends
/// only Kubermatic's periodic passes. It still makes the first, and cleans up.
pub fn is_left_to_us(cluster: Cluster<'_>, seed: &Value, provider: DatacenterKind) -> bool {
    let interval = Datacenter::of(cluster, seed).and_then(Datacenter::interval);
    interval == Ok(Some(Interval::Never))
        && provider.cloud().is_some()
        && !text_at(cluster.0, LAST_PASS).is_empty()
        && !is_deleting(cluster.0)
}

/// How long until the next pass, if there is to be one.
pub fn next_pass(
    cluster: Cluster<'_>,
    provider: DatacenterKind,
    has_changed: bool,
    every: Interval,
    now: Timestamp,
) -> Option<Duration> {
    if (has_changed && provider.cloud().is_some())
        || !cluster.revision().is_ok_and(|revision| revision >= CURRENT_REVISION)
    {
        return Some(Duration::ZERO);
    }
    match (text_at(cluster.0, LAST_PASS).parse::<Timestamp>(), every) {
        _ if !provider.has_passes() => None,
        (Err(_), _) => Some(Duration::ZERO),
        (_, Interval::Never) => None,
        (Ok(last), Interval::Every(every)) => {
            // The last pass may lie in the future, if another machine's clock was ahead.
            let elapsed = Duration::try_from(now.duration_since(last)).unwrap_or_default();
            Some(every.max(SHORTEST).saturating_sub(elapsed).min(LONGEST_TIMER))
        }
    }
}

#[cfg(test)]
mod tests {
    use trowel_kubermatic::{Cloud, REVISION_ANNOTATION};

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn next(provider: DatacenterKind, every: Interval, change: Value) -> Option<Duration> {
        let status = json!({"lastProviderReconciliation": "2026-01-01T00:00:00Z"});
        let mut object = json!({"metadata": {"annotations": {INPUTS: "same"}}, "status": status});
        trowel_api::patch::apply(&mut object, &change);
        next_pass(
            Cluster(&object),
            provider,
            Cluster(&object).annotation(INPUTS) != "same",
            every,
            "2026-01-01T01:00:00Z".parse().unwrap(),
        )
    }

    #[test]
    fn a_pass_is_due_with_the_interval_or_with_a_change() {
        let aws = DatacenterKind::Cloud(Cloud::Aws);
        let now = Some(Duration::ZERO);
        let after = |hours: u32| next(aws, Interval::Every(hours * HOUR), json!({}));
        assert_eq!([after(6), after(1), after(100_000)], [Some(5 * HOUR), now, Some(24 * HOUR)]);
        assert_eq!(next(aws, Interval::Never, json!({})), None);
        for change in [
            json!({"metadata": {"annotations": {INPUTS: "other"}}}),
            json!({"metadata": {"annotations": {REVISION_ANNOTATION: "1"}}}),
            json!({"metadata": {"annotations": {REVISION_ANNOTATION: "one"}}}),
            json!({"status": null}),
        ] {
            assert_eq!(next(aws, Interval::Never, change), now);
        }
    }

    #[test]
    fn a_provider_with_no_cloud_work_keeps_a_timestamp_only_if_kubermatic_does() {
        let fresh =
            |key| next(DatacenterKind::Cloudless(key), Interval::default(), json!({"metadata": null, "status": null}));
        assert_eq!([fresh("hetzner"), fresh("edge")], [None, Some(Duration::ZERO)]);
    }
}
