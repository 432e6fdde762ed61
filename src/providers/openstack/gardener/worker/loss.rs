//! A server group that was lost and made again. Its ID is in the pool hash, but the pool has not changed.
//!
//! The class keeps its name, gets the new group, and notes the former ones in the same write.

use serde_json::{Value, json};
use trowel_gardener::worker::hash::Additions;

use super::{pools::Pools, status::WorkerStatus};

/// An annotation on a MachineClass. It has the IDs of the lost groups that the class has named, separated by commas.
const FORMER_GROUPS: &str = "trowel/former-server-groups";
/// Stands in for an ID when a restore has found no group, and no class is left that names it.
const UNKNOWN_GROUP: &str = "unknown";

pub struct Loss {
    /// The provider's part of the pool hash, with each of the former groups.
    pub hashed: Vec<Additions>,
    /// A merge patch that gives the running class the pool's present group.
    pub repair: Value,
}

impl Pools<'_> {
    /// Returns `None` unless the group of a pool's running class has been replaced because it was lost.
    pub fn loss(&self, pool: &str, class: &Value, status: &WorkerStatus) -> Option<Loss> {
        let present = status.server_group(pool)?;
        let mut former: Vec<&str> = former_groups(class).collect();
        match group_of(class) {
            Some(id) if id == present => {}
            // It is retired, so the pool has asked for another.
            Some(id) if status.mentions(id) => return None,
            Some(id) => former.push(id),
            None => {}
        }
        if former.is_empty() {
            return None;
        }
        let config = &self.pools.iter().find(|checked| checked.pool.name == pool)?.config;
        let hashed_with = |id: &str| config.hashed(if id == UNKNOWN_GROUP { None } else { Some(id) });
        let hashed = former.iter().map(|id| hashed_with(id)).collect();
        let repair = json!({
            "metadata": {"annotations": {FORMER_GROUPS: former.join(",")}},
            "providerSpec": {"spec": {"serverGroupID": present}},
        });
        Some(Loss { hashed, repair })
    }
}

impl Loss {
    /// The loss of a pool that is restored without a group, and gets one right afterwards.
    pub fn of_unknown_group() -> Self {
        Self { hashed: Vec::new(), repair: json!({"metadata": {"annotations": {FORMER_GROUPS: UNKNOWN_GROUP}}}) }
    }
}

/// The ID of the server group that a MachineClass names.
pub fn group_of(class: &Value) -> Option<&str> {
    class["providerSpec"]["spec"]["serverGroupID"].as_str().filter(|id| !id.is_empty())
}

/// Whether a class was restored without the group that its machines were in.
pub fn lacks_its_group(class: &Value) -> bool {
    group_of(class).is_none() && former_groups(class).next().is_some()
}

fn former_groups(class: &Value) -> impl Iterator<Item = &str> {
    let noted = class["metadata"]["annotations"][FORMER_GROUPS].as_str().unwrap_or_default();
    noted.split(',').filter(|id| !id.is_empty())
}
