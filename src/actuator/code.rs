//! The one mapping from an error to Gardener's error codes.

use trowel_cloud::Kind;
use trowel_gardener::Code;

/// The operator's faults have no code. Gardener then keeps retrying, and does not count them as the user's.
pub fn of(kind: Kind) -> Option<Code> {
    match kind {
        Kind::Platform => None,
        // Gone and Exists get this far only if somebody else's write overtook ours.
        Kind::Waiting | Kind::Unavailable | Kind::Gone | Kind::Exists => Some(Code::RetryableDependencies),
        Kind::RetryableConfiguration => Some(Code::RetryableConfigurationProblem),
        Kind::Depleted => Some(Code::ResourcesDepleted),
        // Each of these fails the Shoot.
        Kind::Blocked => Some(Code::Dependencies),
        Kind::Configuration => Some(Code::ConfigurationProblem),
        Kind::Unauthenticated => Some(Code::Unauthenticated),
        Kind::Unauthorized => Some(Code::Unauthorized),
        Kind::Quota => Some(Code::QuotaExceeded),
    }
}
