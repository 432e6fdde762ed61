//! What machine-controller-manager says of a server that OpenStack refused.

use crate::{Kind, Phrases};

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
    (
        Kind::Configuration,
        &[
            "invalid key_name",
            "availability zone is not available",
            "unable to find flavor",
            "unable to find image",
            "unable to find security group",
        ],
    ),
]);

#[cfg(test)]
mod tests {
    use super::*;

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
