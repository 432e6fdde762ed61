//! A Worker's `status.providerStatus`, in the form that the Go extension reads.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trowel_api::json::{self, or_default};
use trowel_cloud::{Kind, Result};
use trowel_gardener::{
    Extension,
    worker::{DEFAULT_ARCHITECTURE, Image},
};

use crate::gardener::{API_VERSION, GoExtension};

/// The start of the pool name under which a retired server group stays in the status. No pool can have such a name.
const RETIRED: &str = "retired/";

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkerStatus {
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub(super) machine_images: Vec<Image>,
    #[serde(
        rename = "serverGroupDependencies",
        deserialize_with = "or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub(super) server_groups: Vec<Dependency>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Dependency {
    pub pool_name: String,
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
}

impl Dependency {
    pub fn is_retired(&self) -> bool {
        self.pool_name.starts_with(RETIRED)
    }

    pub fn retire(self) -> Self {
        Self { pool_name: format!("{RETIRED}{}", self.id), ..self }
    }
}

impl WorkerStatus {
    pub fn of(worker: &Extension) -> Result<Self> {
        let status: Option<Self> = json::decode("status.providerStatus", &worker.status.provider_status)
            .map_err(|error| Kind::Platform.because(error))?;
        Ok(status.unwrap_or_default())
    }

    /// Reads as many server groups as it can. No fault in the rest may block a deletion, or hide a group from it.
    pub fn readable_part(worker: &Extension) -> Self {
        Self::of(worker).unwrap_or_else(|_| {
            let entries = worker.status.provider_status["serverGroupDependencies"].as_array().into_iter().flatten();
            let server_groups = entries.filter_map(|entry| Dependency::deserialize(entry).ok()).collect();
            Self { machine_images: Vec::new(), server_groups }
        })
    }

    pub fn to_value(&self) -> Value {
        let mut value = json!(self);
        value["apiVersion"] = json!(API_VERSION);
        value["kind"] = json!("WorkerStatus");
        value
    }

    pub fn has_server_groups(&self) -> bool {
        !self.server_groups.is_empty()
    }

    /// The ID of the pool's server group.
    pub fn server_group(&self, pool: &str) -> Option<&str> {
        self.server_groups.iter().find(|group| group.pool_name == pool).map(|group| group.id.as_str())
    }

    /// Whether it has the server group with this ID, for a pool or as a retired one.
    pub(super) fn mentions(&self, id: &str) -> bool {
        self.server_groups.iter().any(|group| group.id == id)
    }

    pub(super) fn is_retired(&self, id: &str) -> bool {
        self.server_groups.iter().any(|group| group.id == id && group.is_retired())
    }

    pub(super) fn set_images<'a>(&mut self, images: impl Iterator<Item = &'a Image>, reader: GoExtension) {
        // If no image has an architecture, a release before v1.39 wrote the last status, and may have to read the next.
        let is_bare = |image: &Image| image.architecture.is_none() && image.capabilities.is_empty();
        let stays_bare =
            !reader.is_named() && !self.machine_images.is_empty() && self.machine_images.iter().all(is_bare);
        let readable = |image: Image| {
            let mut image = if reader.is_at_least(52) { image } else { image.by_architecture() };
            image.architecture.take_if(|name| !reader.is_at_least(39) || (stays_bare && name == DEFAULT_ARCHITECTURE));
            image
        };
        self.machine_images = images.cloned().map(readable).unique().collect();
    }
}
