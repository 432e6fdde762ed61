//! The service's configuration file, less the providers' sections. Every field is optional.

use std::{num::NonZeroUsize, time::Duration};

use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, de::Error};
use trowel_actuator::WorkerSettings;
use trowel_api::{budget::BudgetSize, json::or_default};
use trowel_cloud::Delays;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map of settings")]
pub struct Settings {
    /// More calls at once are refused.
    pub max_calls: NonZeroUsize,
    /// The most resident memory that the process takes. Calls for which there is no room wait their turn.
    pub memory_budget: BudgetSize,
    /// After this a call starts no more cloud writes, and asks to be called again.
    #[serde(deserialize_with = "duration")]
    pub call_budget: Duration,
    /// A longer wait is reported as a failure.
    #[serde(deserialize_with = "duration")]
    pub wait_limit: Duration,
    #[serde(deserialize_with = "duration")]
    pub cloud_request_timeout: Duration,
    /// How long after Trowel has lost sight of a create the cloud may still carry it out.
    #[serde(deserialize_with = "duration")]
    pub late_write_limit: Duration,
    /// How long the cloud's reads may miss a resource that exists.
    #[serde(deserialize_with = "duration")]
    pub stale_read_limit: Duration,
    /// How many requests may be under way at one endpoint: with one credential, and with all.
    pub max_requests_per_credential: NonZeroUsize,
    pub max_requests_per_endpoint: NonZeroUsize,
    /// How many requests all dry runs together may have under way at one endpoint.
    pub max_dry_run_requests: NonZeroUsize,
    /// How many logins are kept for each cloud. Beyond that, the least recently used one is forgotten.
    pub max_tokens: NonZeroUsize,
    #[serde(deserialize_with = "or_default")]
    pub workers: WorkerSettings,
}

impl Settings {
    pub(crate) fn for_actuators(&self) -> trowel_actuator::Settings {
        let delays = Delays {
            late_write: self.late_write_limit,
            stale_read: self.stale_read_limit,
            longest_call: self.call_budget + self.cloud_request_timeout,
        };
        trowel_actuator::Settings { wait_limit: self.wait_limit, delays, workers: self.workers.clone() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_calls: NonZeroUsize::new(1024).expect("not zero"),
            memory_budget: BudgetSize::default(),
            call_budget: Duration::from_secs(600),
            // gardenlet gives up after ten minutes, and should have heard why by then.
            wait_limit: Duration::from_secs(300),
            cloud_request_timeout: Duration::from_secs(60),
            late_write_limit: Duration::from_secs(180),
            stale_read_limit: Duration::from_secs(15),
            max_requests_per_credential: NonZeroUsize::new(64).expect("not zero"),
            max_requests_per_endpoint: NonZeroUsize::new(256).expect("not zero"),
            max_dry_run_requests: NonZeroUsize::new(32).expect("not zero"),
            max_tokens: NonZeroUsize::new(4096).expect("not zero"),
            workers: WorkerSettings::default(),
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let parsed = String::deserialize(deserializer).ok().and_then(|text| text.parse::<SignedDuration>().ok());
    let sane = parsed.filter(|duration| duration.is_positive() && duration.as_hours() <= 24);
    sane.map(SignedDuration::unsigned_abs)
        .ok_or_else(|| D::Error::custom("must be a duration such as 30s or 5m, up to 24h"))
}
