//! Warnings from a dry run about what the cloud would refuse. They are only advice: a real run makes none of these
//! checks, and lets the cloud decide.

use trowel_api::v1::{CloudChange, Quota, cloud_change::Action};

use crate::{Pass, Result};

/// How many of a kind the plan creates.
pub fn created(plan: &[CloudChange], kind: &str) -> u64 {
    plan.iter().filter(|change| change.kind == kind && change.action() == Action::Create).count() as u64
}

impl Pass<'_> {
    /// Unwraps the answer to an optional check. If the check could not be made, it warns and stops nothing.
    pub fn foresee<T>(&self, what: &str, answer: Result<T>) -> Option<T> {
        match answer {
            Ok(answer) => Some(answer),
            Err(error) => {
                self.warn(format!("could not check {what}: {error}"));
                None
            }
        }
    }

    /// Warns if the quota has no room for what is needed. A missing or negative limit means that there is none.
    pub fn check_quota(&self, what: &str, needed: u64, used: u64, limit: Option<i64>) {
        let limit = limit.and_then(|limit| u64::try_from(limit).ok());
        let capped = |number: u64| u32::try_from(number).unwrap_or(u32::MAX);
        self.add_quota(Quota {
            what: what.to_owned(),
            needed: capped(needed),
            used: capped(used),
            limit: limit.map(capped),
        });
        if let Some(limit) = limit
            && needed > limit.saturating_sub(used)
        {
            self.warn(format!("the quota for {what} is too small: {needed} more needed, and {used} of {limit} in use"));
        }
    }

    /// Warns if the credentials lack any rights.
    pub fn check_rights(&self, lacking: &[String]) {
        if !lacking.is_empty() {
            self.warn(format!("the credentials seem to lack rights that these changes need: {}", lacking.join(", ")));
        }
    }
}
