//! The project and the partition that a client works in.

use serde::Deserialize;

/// Where a cluster lives. A deletion reads no more than this.
#[derive(Deserialize)]
pub struct Home {
    #[serde(rename = "projectID")]
    pub project: String,
    #[serde(rename = "partitionID")]
    pub partition: String,
    /// The path of the InfrastructureConfig, for errors.
    #[serde(skip)]
    pub field: &'static str,
}
