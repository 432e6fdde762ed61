//! The fields of MCM's objects that Trowel reads.
//!
//! Every field has a default, because Go leaves zeros out and a query may return only part of an object.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::{FINALIZERS, POOL_LABEL};

pub type Labels = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectMeta {
    pub name: String,
    pub generation: i64,
    pub creation_timestamp: String,
    pub deletion_timestamp: Option<String>,
    pub labels: Labels,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    pub kind: String,
    pub name: String,
}

/// An object of which only the metadata is read, such as a Pod or a Secret.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PartialObject {
    pub metadata: ObjectMeta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MachineDeployment {
    pub metadata: ObjectMeta,
    pub spec: ReplicatedSpec,
    pub status: DeploymentStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MachineSet {
    pub metadata: ObjectMeta,
    pub spec: ReplicatedSpec,
    pub status: Replicas,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub metadata: ObjectMeta,
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineClass {
    pub metadata: ObjectMeta,
    /// The Secret with the user data. An older one holds credentials as well.
    pub secret_ref: Reference,
    /// If it is set, it overrules the credentials in the other Secret.
    pub credentials_secret_ref: Option<Reference>,
}

/// The Kubernetes Deployment that runs MCM.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ControllerDeployment {
    pub spec: Replicas,
    pub status: Replicas,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Replicas {
    #[serde(deserialize_with = "count")]
    pub replicas: u32,
}

/// The spec of a MachineDeployment or a MachineSet.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReplicatedSpec {
    #[serde(deserialize_with = "count")]
    pub replicas: u32,
    pub template: MachineTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MachineTemplate {
    pub spec: MachineSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    pub class: Reference,
    pub node_template: PartialObject,
    /// Empty until the Machine has a server.
    #[serde(rename = "providerID")]
    pub provider_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentStatus {
    pub observed_generation: i64,
    #[serde(deserialize_with = "count")]
    pub replicas: u32,
    #[serde(deserialize_with = "count")]
    pub updated_replicas: u32,
    #[serde(deserialize_with = "count")]
    pub available_replicas: u32,
    #[serde(deserialize_with = "count")]
    pub unavailable_replicas: u32,
    /// Failed machines that the user keeps for inspection.
    #[serde(deserialize_with = "count")]
    pub preserved_failed_replicas: u32,
    pub conditions: Vec<Condition>,
    pub failed_machines: Vec<FailedMachine>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MachineStatus {
    pub conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FailedMachine {
    pub name: String,
    pub last_operation: MachineOperation,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MachineOperation {
    pub r#type: String,
    pub description: String,
}

impl ObjectMeta {
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The name of its owner of this kind.
    pub fn owner(&self, kind: &str) -> Option<&str> {
        self.owner_references.iter().find(|owner| owner.kind == kind).map(|owner| owner.name.as_str())
    }

    /// The MachineDeployment of a MachineSet or a Machine. One that was just restored has only its label.
    pub fn deployment(&self) -> &str {
        let label = self.labels.get("name").map(String::as_str);
        self.owner("MachineDeployment").or(label).unwrap_or_default()
    }

    pub fn has_finalizer_of_mcm(&self) -> bool {
        self.finalizers.iter().any(|finalizer| FINALIZERS.contains(&finalizer.as_str()))
    }
}

impl MachineDeployment {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn class(&self) -> &str {
        &self.spec.template.spec.class.name
    }

    pub fn node_labels(&self) -> &Labels {
        &self.spec.template.spec.node_template.metadata.labels
    }

    /// The name of its pool, or its own name if no label gives one.
    pub fn pool(&self) -> &str {
        let labelled = [self.metadata.labels.get(POOL_LABEL), self.node_labels().get(POOL_LABEL)];
        labelled.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or(&self.metadata.name)
    }

    /// Whether its status is about its present spec.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
    }

    /// `True`, `False` or `Unknown`, or empty if it has no such condition.
    pub fn condition(&self, r#type: &str) -> &str {
        let condition = self.status.conditions.iter().find(|condition| condition.r#type == r#type);
        condition.map_or("", |condition| &condition.status)
    }

    /// Once the deployment is being deleted, only a failed deletion matters.
    pub fn failed_machines(&self) -> impl Iterator<Item = &FailedMachine> {
        let is_deleting = self.metadata.is_deleting();
        let is_deletion = |failed: &FailedMachine| matches!(failed.last_operation.r#type.as_str(), "Delete" | "");
        self.status.failed_machines.iter().filter(move |failed| !is_deleting || is_deletion(failed))
    }
}

impl MachineSet {
    pub fn class(&self) -> &str {
        &self.spec.template.spec.class.name
    }
}

impl Machine {
    /// Whether its node has been chosen for an in-place update, and is not merely a candidate.
    pub fn is_selected_for_update(&self) -> bool {
        let condition = self.status.conditions.iter().find(|condition| condition.r#type == "InPlaceUpdate");
        condition.is_some_and(|condition| condition.reason != "CandidateForUpdate")
    }
}

/// The schema allows a negative number, which must not make the whole object unreadable.
fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let number = i64::deserialize(deserializer)?;
    Ok(u32::try_from(number.max(0)).unwrap_or(u32::MAX))
}
