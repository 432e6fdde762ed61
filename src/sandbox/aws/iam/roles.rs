//! Roles, with their inline and managed policies.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::entity::Entity;
use super::errors::{delete_conflict, no_such, over_quota, taken};
use super::state::{Iam, Policies, Role};
use crate::aws::call::Call;
use crate::aws::policy::Policy;
use crate::aws::wire::{Outcome, percent_encode};
use crate::json::overlay;

/// The limit on the size of all of a role's inline policies together.
const INLINE_SIZE: usize = 10_240;

impl Iam {
    pub fn role_by_arn(&self, arn: &str) -> Option<&Role> {
        self.roles.values().find(|role| role.entity.arn == arn)
    }

    pub(super) fn role(&mut self, call: &Call) -> Outcome<&mut Role> {
        let name = role_name(call)?;
        let role = self.roles.get_mut(&name.to_lowercase());
        role.filter(|role| !self.young.hides(&role.entity.id)).ok_or_else(|| no_such("role", name))
    }

    pub(super) fn list_roles(&self, call: &Call) -> Outcome {
        let visible = self.roles.iter().filter(|(_, role)| !self.young.hides(&role.entity.id));
        call.page("Roles", visible.map(|(key, role)| (key.clone(), role.summary())))
    }

    pub(super) fn update_trust(&mut self, call: &Call) -> Outcome<()> {
        self.role(call)?.trust = Policy::trust(call, "PolicyDocument")?;
        Ok(())
    }

    pub(super) fn create_role(&mut self, call: &Call) -> Outcome {
        let entity = Entity::new(call, "role", "AROA", role_name(call)?)?;
        let trust = Policy::trust(call, "AssumeRolePolicyDocument")?;
        if self.roles.contains_key(&entity.key()) {
            return Err(taken("Role", &entity.name));
        }
        self.young.add(&entity.id);
        let role = Role { entity, trust, inline: Policies::new(), attached: BTreeSet::new() };
        let shown = role.entity.with_tags(role.summary());
        self.roles.insert(role.entity.key(), role);
        Ok(json!({"Role": shown}))
    }

    pub(super) fn get_role(&mut self, call: &Call) -> Outcome {
        self.role(call).map(|role| json!({"Role": role.entity.with_tags(role.summary())}))
    }

    pub(super) fn delete_role(&mut self, call: &Call) -> Outcome<()> {
        let role = self.role(call)?;
        if !role.inline.is_empty() {
            return Err(delete_conflict("delete policies"));
        }
        if !role.attached.is_empty() {
            return Err(delete_conflict("detach all policies"));
        }
        let key = role.entity.key();
        if self.profiles.values().any(|profile| profile.role.as_ref() == Some(&key)) {
            return Err(delete_conflict("remove roles from instance profile"));
        }
        self.roles.remove(&key);
        Ok(())
    }

    pub(super) fn create_policy(&mut self, call: &Call) -> Outcome {
        let entity = Entity::new(call, "policy", "ANPA", policy_name(call)?)?;
        let policy = Policy::permissions(call)?;
        if self.managed.contains_key(&entity.arn) {
            return Err(taken("Policy", &entity.name));
        }
        self.managed.insert(entity.arn.clone(), policy);
        Ok(json!({"Policy": entity.summary("Policy")}))
    }

    pub(super) fn attach_policy(&mut self, call: &Call) -> Outcome<()> {
        let arn = policy_arn(call)?;
        // AWS's own policies are too many to list here. Any can be attached, and none allows anything.
        if !self.managed.contains_key(arn) && !arn.starts_with(&call.arn("iam", "aws", "policy/")) {
            return Err(no_such("policy", arn));
        }
        self.role(call)?.attached.insert(arn.into());
        Ok(())
    }
}

impl Role {
    pub(super) fn summary(&self) -> Value {
        let fields = json!({"AssumeRolePolicyDocument": percent_encode(&self.trust.text), "MaxSessionDuration": 3600});
        overlay(self.entity.summary("Role"), &fields)
    }

    pub(super) fn put_policy(&mut self, call: &Call) -> Outcome<()> {
        let name = policy_name(call)?;
        let policy = Policy::permissions(call)?;
        let others: usize =
            self.inline.iter().filter(|(other, _)| *other != name).map(|(_, policy)| policy.size()).sum();
        if others + policy.size() > INLINE_SIZE {
            return Err(over_quota(&format!("the size of a role's policies: {INLINE_SIZE}")));
        }
        self.inline.insert(name.into(), policy);
        Ok(())
    }

    pub(super) fn get_policy(&self, call: &Call) -> Outcome {
        let name = policy_name(call)?;
        let policy = self.inline.get(name).ok_or_else(|| no_such("role policy", name))?;
        Ok(json!({"RoleName": self.entity.name, "PolicyName": name, "PolicyDocument": percent_encode(&policy.text)}))
    }

    pub(super) fn list_policies(&self, call: &Call) -> Outcome {
        call.page("PolicyNames", self.inline.keys().map(|name| (name.clone(), json!(name))))
    }

    pub(super) fn delete_policy(&mut self, call: &Call) -> Outcome<()> {
        let name = policy_name(call)?;
        self.inline.remove(name).map(drop).ok_or_else(|| no_such("role policy", name))
    }

    pub(super) fn list_attached(&self, call: &Call) -> Outcome {
        let entry = |arn: &String| (arn.clone(), json!({"PolicyArn": arn, "PolicyName": arn.rsplit('/').next()}));
        call.page("AttachedPolicies", self.attached.iter().map(entry))
    }

    pub(super) fn detach_policy(&mut self, call: &Call) -> Outcome<()> {
        let arn = policy_arn(call)?;
        self.attached.take(arn).map(drop).ok_or_else(|| no_such("policy", arn))
    }
}

fn role_name<'a>(call: &Call<'a>) -> Outcome<&'a str> {
    call.form.name("RoleName", 1..=64)
}

pub(super) fn policy_name<'a>(call: &Call<'a>) -> Outcome<&'a str> {
    call.form.name("PolicyName", 1..=128)
}

fn policy_arn<'a>(call: &Call<'a>) -> Outcome<&'a str> {
    call.form.sized("PolicyArn", 20..=2048)
}
