//! The Lease by which gardenlet tells that an extension is alive.

use std::time::Duration;

use serde_json::json;

use crate::{Seed, kinds::LEASE, lease::micro_time, seed};

const NAME: &str = "gardener-extension-heartbeat";

pub struct Heartbeat {
    pub namespace: String,
    pub interval: Duration,
}

impl Heartbeat {
    /// Never returns.
    pub(super) async fn beat(&self, seed: &Seed) {
        let seed = &seed.express();
        loop {
            if let Err(error) = self.renew(seed).await {
                tracing::warn!("no heartbeat: {error}");
            }
            tokio::time::sleep(self.interval).await;
        }
    }

    async fn renew(&self, seed: &Seed) -> Result<(), seed::Error> {
        let spec = json!({"holderIdentity": "trowel", "leaseDurationSeconds": self.interval.as_secs(), "renewTime": micro_time()});
        let (place, lease) = (LEASE.at(&self.namespace, NAME), json!({"metadata": {"name": NAME}, "spec": spec}));
        match seed.patch(place, "", &lease).await.map(drop) {
            Err(error) if error.is_conflict() => seed.create(place, lease).await,
            result => result,
        }
        .map(drop)
    }
}
