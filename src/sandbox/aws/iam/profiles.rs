//! Instance profiles. The API shows a list of roles, but a profile holds at most one.

use serde_json::{Value, json};

use super::entity::Entity;
use super::errors::{delete_conflict, no_such, over_quota, taken};
use super::state::{Iam, Profile, Role};
use crate::aws::call::Call;
use crate::aws::wire::Outcome;
use crate::json::overlay;

impl Iam {
    pub(super) fn profile(&mut self, call: &Call) -> Outcome<&mut Profile> {
        let name = profile_name(call)?;
        let profile = self.profiles.get_mut(&name.to_lowercase());
        profile.filter(|profile| !self.young.hides(&profile.entity.id)).ok_or_else(|| no_such("instance profile", name))
    }

    pub(super) fn create_profile(&mut self, call: &Call) -> Outcome {
        let entity = Entity::new(call, "instance-profile", "AIPA", profile_name(call)?)?;
        if self.profiles.contains_key(&entity.key()) {
            return Err(taken("Instance Profile", &entity.name));
        }
        self.young.add(&entity.id);
        let profile = Profile { entity, role: None };
        let shown = profile.entity.with_tags(self.summary(&profile));
        self.profiles.insert(profile.entity.key(), profile);
        Ok(json!({"InstanceProfile": shown}))
    }

    pub(super) fn get_profile(&mut self, call: &Call) -> Outcome {
        let profile = &self.profile(call)?.clone();
        Ok(json!({"InstanceProfile": profile.entity.with_tags(self.summary(profile))}))
    }

    /// Lists all profiles, or only those that hold `role`.
    pub(super) fn list_profiles(&self, call: &Call, role: Option<String>) -> Outcome {
        let found = self.profiles.iter().filter(|(_, profile)| role.is_none() || profile.role == role);
        let found = found.filter(|(_, profile)| !self.young.hides(&profile.entity.id));
        call.page("InstanceProfiles", found.map(|(key, profile)| (key.clone(), self.summary(profile))))
    }

    pub(super) fn delete_profile(&mut self, call: &Call) -> Outcome<()> {
        let profile = self.profile(call)?;
        if profile.role.is_some() {
            return Err(delete_conflict("remove roles from instance profile"));
        }
        let key = profile.entity.key();
        self.profiles.remove(&key);
        Ok(())
    }

    pub(super) fn add_role(&mut self, call: &Call) -> Outcome<()> {
        let role = self.role(call)?.entity.key();
        let profile = self.profile(call)?;
        if profile.role.is_some() {
            return Err(over_quota("InstanceSessionsPerInstanceProfile: 1"));
        }
        profile.role = Some(role);
        Ok(())
    }

    pub(super) fn remove_role(&mut self, call: &Call) -> Outcome<()> {
        let role = self.role(call)?.entity.key();
        let removed = self.profile(call)?.role.take_if(|held| *held == role);
        removed.map(drop).ok_or_else(|| no_such("role in the instance profile", &role))
    }

    fn summary(&self, profile: &Profile) -> Value {
        let roles: Vec<_> = profile.role.iter().filter_map(|key| self.roles.get(key)).map(Role::summary).collect();
        overlay(profile.entity.summary("InstanceProfile"), &json!({"Roles": roles}))
    }
}

fn profile_name<'a>(call: &Call<'a>) -> Outcome<&'a str> {
    call.form.name("InstanceProfileName", 1..=128)
}
