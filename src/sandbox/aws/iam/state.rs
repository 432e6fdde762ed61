//! What IAM stores for one account.

use std::collections::{BTreeMap, BTreeSet};

use super::entity::Entity;
use crate::aws::lag::Young;
use crate::aws::policy::Policy;

pub type Policies = BTreeMap<String, Policy>;

/// Users, roles and profiles are stored by lower-case name, because IAM's names ignore case.
#[derive(Clone, Default)]
pub struct Iam {
    pub(super) users: BTreeMap<String, Policies>,
    pub(super) roles: BTreeMap<String, Role>,
    pub(super) profiles: BTreeMap<String, Profile>,
    /// The managed policies, by ARN.
    pub(super) managed: Policies,
    /// The IDs of new roles and profiles.
    pub(super) young: Young,
}

#[derive(Clone)]
pub struct Role {
    pub entity: Entity,
    pub trust: Policy,
    pub inline: Policies,
    /// The ARNs of managed policies.
    pub attached: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Profile {
    pub entity: Entity,
    /// The role's lower-case name.
    pub role: Option<String>,
}
