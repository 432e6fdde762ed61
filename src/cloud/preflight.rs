//! What a dry run can foresee of the cloud's refusals. All of it is advice: a real run asks nothing
//! of the kind, and lets the cloud decide.

use trowel_api::v1::{CloudChange, cloud_change::Action};

use crate::{Pass, Result};

/// How many of a kind the plan creates.
pub fn created(plan: &[CloudChange], kind: &str) -> u64 {
    plan.iter().filter(|change| change.kind == kind && change.action() == Action::Create).count() as u64
}

impl Pass<'_> {
    /// A check that cannot be made says so, and stops nothing.
    pub fn foresee<T>(&self, what: &str, answer: Result<T>) -> Option<T> {
        answer.map_err(|error| self.warn(format!("could not check {what}: {error}"))).ok()
    }

    /// A negative limit is none.
    pub fn check_quota(&self, what: &str, needed: u64, used: u64, limit: Option<i64>) {
        if let Some(limit) = limit.and_then(|limit| u64::try_from(limit).ok())
            && needed > limit.saturating_sub(used)
        {
            self.warn(format!("the quota for {what} is too small: {needed} more needed, and {used} of {limit} in use"));
        }
    }

    pub fn check_rights(&self, lacking: &[String]) {
        if !lacking.is_empty() {
            self.warn(format!("the credentials seem to lack rights that these changes need: {}", lacking.join(", ")));
        }
    }
}
