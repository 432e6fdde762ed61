//! From an edited Shoot or CloudProfile to the objects that gardenlet would write for it.
//!
//! ```text
//! Shoot ─ admission ─ operation annotation ─ maintenance ─┬─ Cluster
//!                                                         ├─ Infrastructure
//! CloudProfile ───────────────────────────────────────────┴─ Worker
//! ```
//!
//! It starts from what gardenlet has written before. Whatever the seed does not show becomes a [`Doubt`].

mod admission;
mod agent_secret;
mod offers;
mod operations;
mod pools;
mod updates;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{
    json::{FieldError, text_at},
    patch,
    v1::Difference,
};

use crate::Cluster;
pub use admission::RESERVED;

pub const API_VERSION: &str = "core.gardener.cloud/v1beta1";

/// One Shoot's objects in the seed. The last two are `Null` if there is none.
#[derive(Clone)]
pub struct SeedObjects {
    pub cluster: Value,
    pub infrastructure: Value,
    pub worker: Value,
}

/// What is sent to the garden's API server. `None` stands for no change.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub shoot: Option<&'a Value>,
    pub cloud_profile: Option<&'a Value>,
    pub now: Timestamp,
}

/// What the derived objects cannot say.
#[derive(Default)]
pub struct Remarks {
    /// By pool: the Shoot's fields that call for new or updated nodes.
    pub causes: BTreeMap<String, Vec<Difference>>,
    /// The pools that gardenlet itself rolls, with no change to the Worker.
    pub rollouts: Vec<String>,
    pub doubts: Vec<Doubt>,
    pub notes: Vec<String>,
}

/// A reason why a pool may roll although the derived Worker does not show it.
pub struct Doubt {
    /// `None` for every pool.
    pub pool: Option<String>,
    pub reason: String,
}

impl Remarks {
    pub fn doubt(&mut self, pool: &str, reason: impl Into<String>) {
        self.doubts.push(Doubt { pool: Some(pool.to_owned()), reason: reason.into() });
    }

    pub fn doubt_all(&mut self, reason: impl Into<String>) {
        self.doubts.push(Doubt { pool: None, reason: reason.into() });
    }
}

/// Fails for a Shoot that the API server would refuse, as far as that is checked here. The error names its field.
pub fn derive(live: &SeedObjects, edit: Edit<'_>) -> Result<(SeedObjects, Remarks), FieldError> {
    let old = Cluster(&live.cluster);
    let mut remarks = Remarks::default();
    let mut derived = live.clone();
    if !live.cluster["spec"].is_object() || !old.shoot()["spec"].is_object() {
        return Err(FieldError::new("Cluster spec.shoot", "is required"));
    }
    if let Some(profile) = edit.cloud_profile {
        derived.cluster["spec"]["cloudProfile"] = profile.clone();
    }
    let profile = Cluster(&derived.cluster).profile().clone();
    let mut shoot = match edit.shoot {
        Some(submitted) => admission::admit(submitted, old.shoot(), &profile, edit.now, &mut remarks)?,
        None if workers(old.shoot()).is_empty() => {
            remarks.doubt_all("the Cluster's Shoot lists no workers");
            return Ok((derived, remarks));
        }
        None => old.shoot().clone(),
    };
    if edit.shoot.is_some() {
        operations::start(&mut shoot, edit.now, &mut remarks)?;
    }
    updates::foresee(&mut shoot, &profile, old, edit, &mut remarks);
    derived.cluster["spec"]["shoot"] = shoot;

    let cluster = Cluster(&derived.cluster);
    if edit.shoot.is_some() {
        let config = &cluster.provider()["infrastructureConfig"];
        set_in_spec(&mut derived.infrastructure, "providerConfig", config.clone());
    }
    if live.worker.is_object() {
        let pools = pools::derive(&live.worker, old, cluster, edit.shoot.is_some(), &mut remarks)?;
        set_in_spec(&mut derived.worker, "pools", pools.into());
    } else if !workers(cluster.shoot()).is_empty() {
        remarks.doubt_all("gardenlet has not written the Worker yet");
    }
    match (has_ssh_access(old.shoot()), has_ssh_access(cluster.shoot())) {
        (true, false) => {
            set_in_spec(&mut derived.infrastructure, "sshPublicKey", Value::Null);
            set_in_spec(&mut derived.worker, "sshPublicKey", Value::Null);
        }
        (false, true) => remarks.notes.push(operations::NEW_SSH_KEY.to_owned()),
        _ => {}
    }
    Ok((derived, remarks))
}

/// The name of the CloudProfile or NamespacedCloudProfile that a Shoot refers to.
pub fn profile_name(shoot: &Value) -> &str {
    shoot["spec"]["cloudProfile"]["name"].as_str().unwrap_or(text_at(shoot, "/spec/cloudProfileName"))
}

pub fn workers(shoot: &Value) -> &[Value] {
    items(&shoot["spec"]["provider"]["workers"])
}

fn workers_mut(shoot: &mut Value) -> &mut [Value] {
    shoot.pointer_mut("/spec/provider/workers").and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The entry of a list that has this `name`.
pub fn named<'a>(list: &'a [Value], name: &Value) -> Option<&'a Value> {
    list.iter().find(|entry| entry["name"] == *name)
}

fn has_ssh_access(shoot: &Value) -> bool {
    let access = &shoot["spec"]["provider"]["workersSettings"]["sshAccess"];
    access.is_null() || access["enabled"] == true
}

/// As the API server does, it counts a change in the object's generation.
fn set_in_spec(object: &mut Value, field: &str, value: Value) {
    if !object["spec"].is_object() || object["spec"][field] == value {
        return;
    }
    let generation = object["metadata"]["generation"].as_u64().unwrap_or(0).saturating_add(1);
    patch::apply(object, &json!({"metadata": {"generation": generation}, "spec": {field: null}}));
    if !value.is_null() {
        object["spec"][field] = value;
    }
}
