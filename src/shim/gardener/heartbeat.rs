//! The Lease by which gardenlet tells that an extension is alive.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime};
use serde_json::json;

use crate::{SeedClient, kinds::LEASE, seed};

const NAME: &str = "gardener-extension-heartbeat";

pub struct Heartbeat {
    pub namespace: String,
    pub interval: Duration,
}

impl Heartbeat {
    /// Never returns.
    pub(super) async fn beat(&self, seed: &SeedClient) {
        let seed = &seed.with_own_limit();
        loop {
            if let Err(error) = self.renew(seed).await {
                tracing::warn!("no heartbeat: {error}");
            }
            tokio::time::sleep(self.interval).await;
        }
    }

    async fn renew(&self, seed: &SeedClient) -> Result<(), seed::Error> {
        let spec = LeaseSpec {
            holder_identity: Some("trowel".to_owned()),
            lease_duration_seconds: Some(self.interval.as_secs().try_into().unwrap_or(i32::MAX)),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let place = LEASE.at(&self.namespace, NAME);
        let lease = json!({"metadata": {"name": NAME}, "spec": spec});
        match seed.patch(place, "", &lease).await.map(drop) {
            Err(error) if error.is_conflict() => seed.create(place, lease).await,
            result => result,
        }
    }
}
