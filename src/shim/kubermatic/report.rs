//! What the Kubermatic shim says about itself in its heartbeat.

use serde::{Deserialize, Serialize};

use crate::heartbeat;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Kubermatic's namespace, which has the pauses.
    pub namespace: String,
    pub worker_name: String,
    /// The providers that it serves.
    pub providers: Vec<String>,
    pub side_by_side: bool,
}

impl heartbeat::Report for Report {
    const PLATFORM: &str = "kubermatic";
}
