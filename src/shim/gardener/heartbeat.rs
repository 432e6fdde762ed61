//! The Lease by which gardenlet tells that an extension is alive. The command line finds the shim by it too.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::api::ListParams;
use serde_json::{Value, json};
use tokio::sync::Notify;
use trowel_api::{json::text_at, names};

use super::takeover::Report;
use crate::{SeedClient, kinds::LEASE, seed};

const NAME: &str = "gardener-extension-heartbeat";
/// On the Lease: the shim's [`Report`], in JSON.
const REPORT: &str = "trowel/shim";

pub struct Heartbeat {
    pub namespace: String,
    pub interval: Duration,
}

/// A shim that runs, or once ran, as its Lease shows it.
pub struct KnownShim {
    pub namespace: String,
    pub report: Report,
    pub renewed: Timestamp,
    pub interval: Duration,
}

impl Heartbeat {
    /// Renews the Lease once in each interval, and at once when the report has `changed`. Never returns.
    pub(super) async fn beat(&self, seed: &SeedClient, report: impl Fn() -> Report, changed: &Notify) {
        let seed = &seed.with_own_limit();
        loop {
            if let Err(error) = self.renew(seed, &report()).await {
                tracing::warn!("no heartbeat: {error}");
            }
            let _ = tokio::time::timeout(self.interval, changed.notified()).await;
        }
    }

    async fn renew(&self, seed: &SeedClient, report: &Report) -> Result<(), seed::Error> {
        let spec = LeaseSpec {
            holder_identity: Some("trowel".to_owned()),
            lease_duration_seconds: Some(self.interval.as_secs().try_into().unwrap_or(i32::MAX)),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let place = LEASE.at(&self.namespace, NAME);
        let metadata = json!({"name": NAME, "annotations": {REPORT: json!(report).to_string()}});
        let lease = json!({"metadata": metadata, "spec": spec});
        match seed.patch(place, "", &lease).await.map(drop) {
            Err(error) if error.is_conflict() => seed.create(place, lease).await,
            result => result,
        }
    }
}

impl KnownShim {
    /// Looks in every namespace. The Go extensions' Leases have the same name, but no report.
    pub async fn find_all(seed: &SeedClient) -> Result<Vec<Self>, seed::Error> {
        let mut shims = Vec::new();
        let named = ListParams::default().fields(&format!("metadata.name={NAME}"));
        seed.list(LEASE.at("", ""), named, false, |lease| shims.extend(Self::of(lease))).await?;
        Ok(shims)
    }

    fn of(lease: &Value) -> Option<Self> {
        Some(Self {
            namespace: names(lease).0.to_owned(),
            report: serde_json::from_str(lease["metadata"]["annotations"][REPORT].as_str()?).ok()?,
            renewed: text_at(lease, "/spec/renewTime").parse().ok()?,
            interval: Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64()?),
        })
    }
}
