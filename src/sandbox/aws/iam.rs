//! One account's IAM.

mod entity;
mod errors;
mod profiles;
mod roles;
mod state;
mod users;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::call::Call;
use super::keys::{Holder, Key};
use super::policy::{self, Policy};
use super::wire::Outcome;
pub use state::Iam;
use state::Policies;

impl Iam {
    pub fn act(&mut self, call: &Call, keys: &mut BTreeMap<String, Key>) -> Outcome {
        self.young.settle(call);
        let outcome = self.perform(call, keys);
        self.young.settle(call);
        outcome
    }

    fn perform(&mut self, call: &Call, keys: &mut BTreeMap<String, Key>) -> Outcome {
        let done = |()| Value::Null;
        match call.action {
            "CreateRole" => self.create_role(call),
            "GetRole" => self.get_role(call),
            "ListRoles" => self.list_roles(call),
            "UpdateAssumeRolePolicy" => self.update_trust(call).map(done),
            "DeleteRole" => self.delete_role(call).map(done),
            "TagRole" => self.role(call)?.entity.tag(call).map(done),
            "UntagRole" => Ok(self.role(call)?.entity.untag(call)),
            "PutRolePolicy" => self.role(call)?.put_policy(call).map(done),
            "GetRolePolicy" => self.role(call)?.get_policy(call),
            "ListRolePolicies" => self.role(call)?.list_policies(call),
            "DeleteRolePolicy" => self.role(call)?.delete_policy(call).map(done),
            "CreatePolicy" => self.create_policy(call),
            "AttachRolePolicy" => self.attach_policy(call).map(done),
            "ListAttachedRolePolicies" => self.role(call)?.list_attached(call),
            "DetachRolePolicy" => self.role(call)?.detach_policy(call).map(done),
            "CreateInstanceProfile" => self.create_profile(call),
            "GetInstanceProfile" => self.get_profile(call),
            "ListInstanceProfiles" => self.list_profiles(call, None),
            "ListInstanceProfilesForRole" => {
                let role = self.role(call)?.entity.key();
                self.list_profiles(call, Some(role))
            }
            "DeleteInstanceProfile" => self.delete_profile(call).map(done),
            "TagInstanceProfile" => self.profile(call)?.entity.tag(call).map(done),
            "AddRoleToInstanceProfile" => self.add_role(call).map(done),
            "RemoveRoleFromInstanceProfile" => self.remove_role(call).map(done),
            "CreateUser" => self.create_user(call),
            "PutUserPolicy" => self.put_user_policy(call).map(done),
            "CreateAccessKey" => self.create_access_key(call, keys),
            "GetAccountSummary" => Ok(self.account_summary(call)),
            "SimulatePrincipalPolicy" => self.simulate(call),
            _ => Err(call.unknown_action()),
        }
    }

    fn account_summary(&self, call: &Call) -> Value {
        let roles = self.roles.len();
        let profiles = self.profiles.len();
        let quota = call.options.iam_quota.unwrap_or(1000);
        let counts =
            [("Roles", roles), ("RolesQuota", quota), ("InstanceProfiles", profiles), ("InstanceProfilesQuota", quota)];
        json!({"SummaryMap": counts.map(|(key, value)| json!({"key": key, "value": value}))})
    }

    fn simulate(&self, call: &Call) -> Outcome {
        let arn = call.form.required("PolicySourceArn")?;
        let name = arn.rsplit('/').next().unwrap_or_default();
        let policies = if arn.contains(":user/") { self.of_user(name) } else { self.of_role(name) };
        let resource = call.form.texts("ResourceArns.member").first().copied().unwrap_or("*");
        let evaluate = |action: &str| {
            let decision = if policy::permits(&policies, action, Some(resource)) { "allowed" } else { "implicitDeny" };
            (
                action.to_owned(),
                json!({"EvalActionName": action, "EvalResourceName": resource, "EvalDecision": decision}),
            )
        };
        call.page("EvaluationResults", call.form.texts("ActionNames.member").into_iter().map(evaluate))
    }

    fn of_user(&self, name: &str) -> Vec<&Policy> {
        self.users.get(&name.to_lowercase()).into_iter().flat_map(Policies::values).collect()
    }

    fn of_role(&self, name: &str) -> Vec<&Policy> {
        let Some(role) = self.roles.get(&name.to_lowercase()) else { return Vec::new() };
        role.inline.values().chain(role.attached.iter().filter_map(|arn| self.managed.get(arn))).collect()
    }

    /// The ARN that the role of this name has, or that the request would give it.
    pub fn role_arn(&self, call: &Call, name: &str) -> String {
        let role = self.roles.get(&name.to_lowercase());
        role.map_or_else(|| future_arn(call, "role", name), |role| role.entity.arn.clone())
    }

    pub fn profile_arn(&self, call: &Call, name: &str) -> String {
        let profile = self.profiles.get(&name.to_lowercase());
        profile.map_or_else(|| future_arn(call, "instance-profile", name), |profile| profile.entity.arn.clone())
    }

    pub fn policies_of(&self, holder: &Holder) -> Vec<&Policy> {
        match holder {
            Holder::User(name) => self.of_user(name),
            Holder::Session { role, .. } => self.of_role(role),
        }
    }
}

fn future_arn(call: &Call, kind: &str, name: &str) -> String {
    call.own_arn(&format!("{kind}{}{name}", call.form.get("Path").unwrap_or("/")))
}
