//! What machine-controller-manager says of an instance that AWS refused. Its text holds AWS's error code.

use trowel_actuator::worker::Phrases;
use trowel_cloud::Kind;

pub const FAILURES: Phrases = Phrases(&[
    // It comes with the status 500, so it must be before the next row.
    (Kind::Depleted, &["insufficientinstancecapacity", "insufficienthostcapacity", "insufficientcapacity"]),
    (
        Kind::Unavailable,
        &[
            "requestlimitexceeded",
            "throttling",
            "too many requests",
            "internal server error",
            "internalerror",
            "statuscode: 5",
        ],
    ),
    (Kind::Quota, &["limitexceeded", "quota", "maxspotinstancecountexceeded"]),
    (Kind::Unauthenticated, &["authfailure", "invalidaccesskeyid", "invalidsecretaccesskey", "[unauthenticated]"]),
    (
        Kind::Unauthorized,
        &["unauthorized", "accessdenied", "invalidclienttokenid", "signaturedoesnotmatch", "[permissiondenied]"],
    ),
    (
        Kind::Blocked,
        &["pendingverification", "optinrequired", "insufficientfreeaddressesinsubnet", "dependencyviolation"],
    ),
    (
        Kind::RetryableConfiguration,
        &[
            "requires zero voluntary evictions",
            "the requested configuration is currently not supported",
            // EC2 says this of a profile that IAM has only just made, too.
            "invalid iam instance profile",
        ],
    ),
    // The CloudProfile offers these, or the Infrastructure makes them. The Shoot's owner can fix neither.
    (Kind::Platform, &["invalidamiid", "invalidkeypair", "invalidgroup.notfound"]),
    (
        Kind::Configuration,
        &[
            "not supported in your requested availability zone",
            "invalidparameter",
            "invalidsubnet",
            "invalid value",
            ".notfound",
        ],
    ),
]);
