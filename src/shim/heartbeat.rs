//! The Lease by which the command line finds a shim. On Gardener, gardenlet tells by it that an extension is alive.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::api::ListParams;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::Notify;
use trowel_api::{VERSION, json::text_at, names};

use crate::{SeedClient, kinds::LEASE, seed};

/// As a label it names the platform, and as an annotation it holds the shim's report in JSON.
const SHIM: &str = "trowel/shim";
const VERSION_ANNOTATION: &str = "trowel/version";
/// gardenlet also takes an extension for dead after this long.
const STALE_AFTER: Duration = Duration::from_secs(120);

pub struct Heartbeat {
    pub namespace: String,
    pub name: String,
    pub interval: Duration,
}

/// What one platform's shim says about itself.
pub trait Report: Serialize + DeserializeOwned {
    const PLATFORM: &str;
}

/// A shim that runs, or once ran, as its Lease shows it.
pub struct KnownShim<R> {
    pub namespace: String,
    pub version: String,
    pub report: R,
    pub renewed: Timestamp,
    pub interval: Duration,
}

impl Heartbeat {
    /// Renews the Lease once in each interval, and at once when the report has `changed`. Never returns.
    pub(crate) async fn beat<R: Report>(&self, seed: &SeedClient, report: impl Fn() -> R, changed: &Notify) {
        let seed = &seed.with_own_limit();
        loop {
            if let Err(error) = self.renew(seed, report()).await {
                tracing::warn!("no heartbeat: {error}");
            }
            let _ = tokio::time::timeout(self.interval, changed.notified()).await;
        }
    }

    async fn renew<R: Report>(&self, seed: &SeedClient, report: R) -> Result<(), seed::Error> {
        let spec = LeaseSpec {
            holder_identity: Some("trowel".to_owned()),
            lease_duration_seconds: Some(self.interval.as_secs().try_into().unwrap_or(i32::MAX)),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let place = LEASE.at(&self.namespace, &self.name);
        let annotations = json!({SHIM: json!(report).to_string(), VERSION_ANNOTATION: VERSION});
        let metadata = json!({"name": self.name, "labels": {SHIM: R::PLATFORM}, "annotations": annotations});
        let lease = json!({"metadata": metadata, "spec": spec});
        match seed.patch(place, "", &lease).await.map(drop) {
            Err(error) if error.is_conflict() => seed.create(place, lease).await,
            result => result,
        }
    }
}

impl<R: Report> KnownShim<R> {
    /// Looks in every namespace.
    pub async fn find_all(seed: &SeedClient) -> Result<Vec<Self>, seed::Error> {
        let mut shims = Vec::new();
        let labelled = ListParams::default().labels(&format!("{SHIM}={}", R::PLATFORM));
        seed.list(LEASE.at("", ""), labelled, false, |lease| shims.extend(Self::of(lease))).await?;
        Ok(shims)
    }

    pub fn is_alive(&self) -> bool {
        let age = Duration::try_from(Timestamp::now().duration_since(self.renewed)).unwrap_or_default();
        age < STALE_AFTER.max(2 * self.interval)
    }

    fn of(lease: &Value) -> Option<Self> {
        let annotations = &lease["metadata"]["annotations"];
        Some(Self {
            namespace: names(lease).0.to_owned(),
            version: annotations[VERSION_ANNOTATION].as_str().unwrap_or_default().to_owned(),
            report: serde_json::from_str(annotations[SHIM].as_str()?).ok()?,
            renewed: text_at(lease, "/spec/renewTime").parse().ok()?,
            interval: Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64()?),
        })
    }
}
