//! A Worker's `status.providerStatus`, in the form that the Go extension reads.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trowel_api::json;
use trowel_gardener::{Extension, or_default};

use super::image::Image;
use crate::{
    Kind, Result,
    openstack::{API_VERSION, GoExtension},
};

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
    pub name: String,
}

impl WorkerStatus {
    pub fn of(worker: &Extension) -> Result<Self> {
        let status: Option<Self> = json::decode("status.providerStatus", &worker.status.provider_status)
            .map_err(|error| Kind::Platform.because(error))?;
        Ok(status.unwrap_or_default())
    }

    pub fn to_value(&self) -> Value {
        let mut value = json!(self);
        (value["apiVersion"], value["kind"]) = (json!(API_VERSION), json!("WorkerStatus"));
        value
    }

    /// Its ID.
    pub(super) fn server_group(&self, pool: &str) -> Option<&str> {
        self.server_groups.iter().find(|group| group.pool_name == pool).map(|group| group.id.as_str())
    }

    pub(super) fn set_images<'a>(&mut self, images: impl Iterator<Item = &'a Image>, reader: GoExtension) {
        let readable = |image: Image| {
            let mut image = if reader.is_at_least(52) { image } else { image.by_architecture() };
            image.architecture.take_if(|_| !reader.is_at_least(39));
            image
        };
        self.machine_images = images.cloned().map(readable).unique().collect();
    }
}
