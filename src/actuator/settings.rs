//! The part of the service's settings that the actuators go by.

use std::time::Duration;

use serde::Deserialize;
use trowel_cloud::Delays;
use trowel_gardener::Version;

pub struct Settings {
    /// A longer wait is reported as a failure.
    pub wait_limit: Duration,
    pub delays: Delays,
    pub workers: WorkerSettings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map of settings")]
pub struct WorkerSettings {
    /// Overrules the version that a Cluster states.
    pub gardener_version: Option<Version>,
    /// Migrate stores and removes the machine objects itself.
    pub older_migrate: bool,
}
