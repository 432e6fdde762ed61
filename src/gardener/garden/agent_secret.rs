//! The `nodeAgentSecretName` that gardenlet would give a pool. A new one rolls the pool.
//!
//! gardenlet's way of making the name has changed over its releases. So ours is trusted only where it gives the name
//! that the pool has now.

use serde_json::Value;
use trowel_api::{
    json::{self, FieldError},
    v1::Difference,
};

use super::Remarks;
use crate::{
    Cluster,
    worker::{Pool, hash::Hashes},
};

/// A change to one of these has given a pool a new name in every release.
const ALWAYS_HASHED: [&str; 6] =
    ["kubernetesVersion", "machineType", "machineImage.name", "machineImage.version", "volume.size", "volume.type"];

/// One pool of the Worker, before and after the edit, each with its Cluster.
pub struct Change<'a> {
    pub before: Option<&'a Value>,
    pub old: Cluster<'a>,
    pub after: &'a Value,
    pub new: Cluster<'a>,
    pub is_shoot_edited: bool,
}

impl Change<'_> {
    /// `None` if the pool keeps the name that it has, or its lack of one.
    pub fn name(&self, remarks: &mut Remarks) -> Result<Option<String>, FieldError> {
        let after: Pool = json::decode("", self.after)?;
        let new = Hashes::of(&after, self.new).ok_or_else(|| FieldError::new("kubernetes.version", "is required"))?;
        let Some(before) = self.before else { return Ok(Some(new.agent_secret_name())) };
        let before: Option<Pool> = json::decode("", before).ok();
        let Some((before, old)) = before.as_ref().and_then(|before| Some((before, Hashes::of(before, self.old)?)))
        else {
            remarks.doubt(&after.name, "its entry in the live Worker cannot be read");
            return Ok(None);
        };

        let inputs = old.inputs().into_iter().zip(new.inputs());
        let causes = Vec::from_iter(
            inputs.filter_map(|((field, before), (_, after))| Difference::between(field, before, after)),
        );
        let always_rolls = causes.iter().any(|cause| ALWAYS_HASHED.contains(&cause.field.as_str()));
        let has_causes = !causes.is_empty();
        remarks.causes.insert(after.name.clone(), causes);
        if after.is_in_place() {
            return Ok(None);
        }
        let Some(running) = &before.node_agent_secret_name else {
            if has_causes {
                remarks.doubt(
                    &after.name,
                    "it has the oldest pool hash, and only gardenlet knows whether this edit ends that",
                );
            }
            return Ok(None);
        };
        let name = new.agent_secret_name();
        if *running == old.agent_secret_name() || *running == name || always_rolls {
            return Ok(Some(name));
        }
        if self.is_shoot_edited {
            let reason = "its nodeAgentSecretName does not follow from the Shoot in the Cluster; a reconcile may be under way, or this gardenlet may hash other fields";
            remarks.doubt(&after.name, reason);
        }
        Ok(None)
    }
}
