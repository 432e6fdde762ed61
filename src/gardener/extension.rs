//! What all extension objects share, and how the next operation follows from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trowel_api::json::or_default;

pub const API_VERSION: &str = "extensions.gardener.cloud/v1alpha1";
pub const OPERATION_ANNOTATION: &str = "gardener.cloud/operation";
/// gardenlet's stamp on each request. It is only ever read.
pub const TIMESTAMP_ANNOTATION: &str = "gardener.cloud/timestamp";

/// An Infrastructure, a Worker, or any other object with Gardener's default spec and status.
#[derive(Clone, Debug, Deserialize)]
pub struct Extension {
    pub metadata: Metadata,
    pub spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    pub status: Status,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    #[serde(default)]
    pub uid: String,
    #[serde(default)]
    pub generation: i64,
    #[serde(default, deserialize_with = "or_default")]
    pub annotations: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default")]
    pub finalizers: Vec<String>,
    pub deletion_timestamp: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub r#type: String,
    pub class: Option<String>,
    pub region: String,
    pub secret_ref: SecretRef,
    #[serde(default)]
    pub provider_config: Value,
    /// In base64.
    pub ssh_public_key: Option<String>,
    /// A Worker's. They are decoded later, so that a mistake in one is its own Worker's failure.
    #[serde(default)]
    pub pools: Value,
    #[serde(default)]
    pub infrastructure_provider_status: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SecretRef {
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub last_operation: Option<LastOperation>,
    pub last_error: Option<LastError>,
    pub state: Value,
    pub provider_status: Value,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LastOperation {
    pub r#type: OperationType,
    pub state: State,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LastError {
    #[serde(default, deserialize_with = "or_default")]
    pub codes: Vec<String>,
    #[serde(default)]
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum OperationType {
    Create,
    Delete,
    Migrate,
    Restore,
    /// Also any type that Gardener may add: none of the rules here would single it out.
    #[serde(other)]
    Reconcile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum State {
    Processing,
    Succeeded,
    /// Also `Failed`, `Pending` and `Aborted`, which an extension never writes.
    #[serde(other)]
    Error,
}

/// The values of [`OPERATION_ANNOTATION`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requested {
    Reconcile,
    Restore,
    Migrate,
    WaitForState,
}

impl Extension {
    pub fn class(&self) -> &str {
        self.spec.class.as_deref().unwrap_or("shoot")
    }

    /// The namespace and name of the credentials Secret.
    pub fn secret(&self) -> (&str, &str) {
        let SecretRef { name, namespace } = &self.spec.secret_ref;
        (if namespace.is_empty() { &self.metadata.namespace } else { namespace }, name)
    }

    pub fn requested(&self) -> Option<Requested> {
        match self.metadata.annotations.get(OPERATION_ANNOTATION)?.as_str() {
            "reconcile" => Some(Requested::Reconcile),
            "restore" => Some(Requested::Restore),
            "migrate" => Some(Requested::Migrate),
            "wait-for-state" => Some(Requested::WaitForState),
            _ => None,
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn last_state(&self) -> Option<State> {
        self.status.last_operation.as_ref().map(|last| last.state)
    }

    /// Whether something is asked for or unfinished. A changed spec alone is neither.
    pub fn has_work(&self) -> bool {
        self.requested().is_some() || self.is_deleting() || self.last_state() != Some(State::Succeeded)
    }

    /// The operation to run now, or `None` if the object must be left alone.
    pub fn next_operation(&self) -> Option<OperationType> {
        use OperationType::{Create, Delete, Migrate, Reconcile, Restore};

        let last = self.status.last_operation.as_ref().map(|last| (last.r#type, last.state));
        let next = match (self.requested(), last) {
            (Some(Requested::WaitForState), _) => return None,
            (Some(Requested::Migrate), _) => Migrate,
            _ if self.is_deleting() => Delete,
            (Some(Requested::Restore), _) => Restore,
            (_, None) => Create,
            (_, Some((unfinished @ (Create | Migrate | Restore), state))) if state != State::Succeeded => unfinished,
            _ => Reconcile,
        };
        // The cloud resources now belong to another seed. gardenlet goes on to delete this object.
        if self.is_migrated() && !matches!(next, Migrate | Restore) {
            return None;
        }
        Some(next)
    }

    pub fn is_migrated(&self) -> bool {
        let last = self.status.last_operation.as_ref();
        last.is_some_and(|last| (last.r#type, last.state) == (OperationType::Migrate, State::Succeeded))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{OperationType::*, *};

    fn next(annotation: &str, deleting: bool, last: &str) -> Option<OperationType> {
        let last = last.split_once('/').map(|(kind, state)| json!({"type": kind, "state": state}));
        let object = json!({
            "metadata": {
                "name": "a", "namespace": "b", "annotations": {OPERATION_ANNOTATION: annotation},
                "deletionTimestamp": deleting.then_some("2026-01-01T00:00:00Z"),
            },
            "spec": {"type": "t", "region": "r", "secretRef": {}},
            "status": {"lastOperation": last},
        });
        Extension::deserialize(object).unwrap().next_operation()
    }

    #[test]
    fn the_operation_follows_gardeners_order_of_precedence() {
        assert_eq!(next("wait-for-state", true, ""), None);
        assert_eq!(next("migrate", true, "Reconcile/Succeeded"), Some(Migrate));
        assert_eq!(next("restore", true, "Restore/Error"), Some(Delete));
        assert_eq!(next("restore", false, ""), Some(Restore));
        assert_eq!(next("reconcile", false, ""), Some(Create));
        assert_eq!(next("reconcile", false, "Create/Error"), Some(Create));
        assert_eq!(next("", false, "Restore/Processing"), Some(Restore));
        assert_eq!(next("", false, "Migrate/Aborted"), Some(Migrate));
        assert_eq!(next("reconcile", false, "Create/Succeeded"), Some(Reconcile));
        assert_eq!(next("reconcile", false, "Restore/Succeeded"), Some(Reconcile));
    }

    #[test]
    fn a_migrated_object_is_neither_deleted_nor_reconciled() {
        assert_eq!(next("", true, "Migrate/Succeeded"), None);
        assert_eq!(next("reconcile", false, "Migrate/Succeeded"), None);
        assert_eq!(next("restore", false, "Migrate/Succeeded"), Some(Restore));
        assert_eq!(next("migrate", false, "Migrate/Succeeded"), Some(Migrate));
    }
}
