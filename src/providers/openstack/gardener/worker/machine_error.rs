//! What machine-controller-manager says of a server that OpenStack refused.

use trowel_actuator::worker::Phrases;
use trowel_cloud::Kind;

pub const FAILURES: Phrases = Phrases(&[
    (
        Kind::Unavailable,
        &["but got 5", "but got 429", "internal server error", "service unavailable", "too many requests"],
    ),
    (
        Kind::Quota,
        &[
            "quota exceeded",
            "exceeded quota",
            "overquota",
            "exceedsavailablequota",
            "volumelimitexceeded",
            "maximum number of ports",
            "maximum number of volumes",
        ],
    ),
    (
        Kind::Unauthenticated,
        &["but got 401", "authentication failed", "could not find application credential", "[unauthenticated]"],
    ),
    (Kind::Unauthorized, &["policynotauthorized", "policy doesn't allow", "not authorized", "[permissiondenied]"]),
    (
        Kind::Depleted,
        &[
            "[resourceexhausted]",
            "no valid host",
            "not enough hosts",
            "maximum number of retries",
            "no more ip addresses",
        ],
    ),
    (Kind::Blocked, &["ports still in use"]),
    (Kind::RetryableConfiguration, &["requires zero voluntary evictions"]),
    // The CloudProfile offers these, or the Infrastructure makes them. The Shoot's owner can fix neither.
    (
        Kind::Platform,
        &["invalid key_name", "availability zone is not available", "unable to find flavor", "unable to find image"],
    ),
    (Kind::Configuration, &["unable to find security group"]),
]);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_is_blamed_only_for_what_the_owner_can_fix() {
        let code = |description| {
            FAILURES.classify(description, "shoot--a").and_then(trowel_actuator::code::of).map(|code| code.as_str())
        };
        assert_eq!(code("Unable to find image with name linux"), None);
        assert_eq!(code("Unable to find flavor with name small"), None);
        assert_eq!(code("Unable to find security group with name extra"), Some("ERR_CONFIGURATION_PROBLEM"));
        assert_eq!(code("requires zero voluntary evictions"), Some("ERR_RETRYABLE_CONFIGURATION_PROBLEM"));
    }

    #[test]
    fn neither_a_name_nor_a_url_nor_a_passing_fault_fails_the_shoot() {
        let kind = |description| FAILURES.classify(description, "shoot--overquota--a");
        assert_eq!(kind("Machine shoot--overquota--a-cpu-z1 failed to join the cluster in 20m0s"), None);
        assert_eq!(kind("accessing [GET https://nova.example/PolicyNotAuthorized], timed out"), None);
        assert_eq!(kind("Exceeded maximum number of retries. Exhausted all hosts"), Some(Kind::Depleted));
        assert_eq!(kind("but got 503 instead: cannot tell if Quota exceeded"), Some(Kind::Unavailable));
        assert_eq!(kind("code = [ResourceExhausted] message = [Quota exceeded for cores]"), Some(Kind::Quota));
    }
}
