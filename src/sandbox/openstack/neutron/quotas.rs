//! Limits on how many of each kind a project may have.

use serde_json::{Value, json};

use super::errors::{disallowed, error, invalid_attribute};
use super::kind::Kind;
use super::store::Neutron;
use crate::openstack::call::{Call, Caller};
use crate::reply::{Outcome, Reply};

const UNLIMITED: i64 = -1;

impl Neutron {
    /// `None` if there is no such path under `quotas`.
    pub(super) fn answer_quotas(&mut self, call: &Call, caller: &Caller, path: &[&str]) -> Option<Outcome> {
        Some(match (call.method(), path) {
            ("PUT", [_]) if !caller.is_admin => Err(disallowed("rule:update_quota")),
            ("PUT", [project_id]) => self.set_limits(project_id, &call.body()["quota"]),
            ("GET", [project_id, ..]) if !caller.is_admin && *project_id != caller.project_id => {
                Err(disallowed("rule:get_quota"))
            }
            ("GET", [project_id]) => Ok(per_kind(|kind| json!(self.limit(kind, project_id)))),
            ("GET", [project_id, "details"]) => Ok(per_kind(|kind| {
                let used = self.all_with(kind, "project_id", project_id).count();
                json!({"limit": self.limit(kind, project_id), "used": used, "reserved": 0})
            })),
            _ => return None,
        })
    }

    pub(super) fn check_quota(&self, kind: Kind, project_id: &str, more: usize) -> Outcome<()> {
        let wanted = self.all_with(kind, "project_id", project_id).count() + more;
        if usize::try_from(self.limit(kind, project_id)).is_ok_and(|limit| wanted > limit) {
            let message = format!("Quota exceeded for resources: ['{}'].", kind.singular());
            return Err(error(409, "OverQuota", message));
        }
        Ok(())
    }

    fn set_limits(&mut self, project_id: &str, limits: &Value) -> Outcome {
        for (name, limit) in limits.as_object().into_iter().flatten() {
            let kind = Kind::ALL.into_iter().find(|kind| kind.singular() == name);
            let (kind, limit) = (kind.zip(limit.as_i64()))
                .ok_or_else(|| invalid_attribute(name, "not a resource with an integer limit"))?;
            self.quotas.insert((project_id.into(), kind), limit);
        }
        Ok(per_kind(|kind| json!(self.limit(kind, project_id))))
    }

    fn limit(&self, kind: Kind, project_id: &str) -> i64 {
        self.quotas.get(&(project_id.into(), kind)).copied().unwrap_or(match kind {
            Kind::SubnetPool => UNLIMITED,
            Kind::Port | Kind::Rule => 10_000,
            _ => 1000,
        })
    }
}

fn per_kind(describe: impl Fn(Kind) -> Value) -> Reply {
    let quota: Value = Kind::ALL.into_iter().map(|kind| (kind.singular(), describe(kind))).collect();
    Reply::ok(json!({"quota": quota}))
}
