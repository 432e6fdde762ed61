//! A Worker's `status.providerStatus`, in the form that the Go extension reads.

use serde::Deserialize;
use serde_json::{Value, json};
use trowel_api::{json, patch};
use trowel_cloud::{Error, Result};
use trowel_gardener::{Extension, worker::Image};

use crate::gardener::API_VERSION;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a WorkerStatus")]
pub struct WorkerStatus {
    /// The images in use. A pool goes on booting its own after the CloudProfile has dropped it.
    pub machine_images: Vec<Image>,
}

impl WorkerStatus {
    pub fn of(worker: &Extension) -> Result<Self> {
        let status =
            json::decode_skipping_nulls::<Option<Self>>("status.providerStatus", &worker.status.provider_status);
        Ok(status.map_err(Error::platform)?.unwrap_or_default())
    }

    pub fn to_value(&self) -> Value {
        patch::pruned(&json!({"apiVersion": API_VERSION, "kind": "WorkerStatus", "machineImages": self.machine_images}))
    }
}
