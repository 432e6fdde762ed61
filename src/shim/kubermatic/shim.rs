//! What the Kubermatic shim's controller and its runs share: the clients, the options and the metrics.

use prometheus_client::registry::Registry;
use serde_json::Value;
use trowel_api::client::Client;
use trowel_kubermatic::Cluster;

use super::{Report, options::Options, status};
use crate::{Readiness, SeedClient, fleet::WatchedFleet, metrics::Metrics, pause::Pauses, seed};

pub struct Shim {
    pub(super) seed: SeedClient,
    pub(super) service: Client,
    pub(super) options: Options,
    pub(super) metrics: Metrics,
    /// The providers that the service offers.
    pub(super) served: Vec<String>,
    pub(super) pauses: Pauses,
    pub(super) fleet: WatchedFleet,
    pub readiness: Readiness,
}

impl Shim {
    pub fn new(seed: SeedClient, service: Client, options: Options, registry: &mut Registry) -> Self {
        let pauses = Pauses::default();
        let fleet = WatchedFleet::register(&pauses, registry);
        Self {
            seed,
            service,
            options,
            metrics: Metrics::register(registry),
            served: Vec::new(),
            pauses,
            fleet,
            readiness: Readiness::default(),
        }
    }

    pub(super) fn report(&self) -> Report {
        Report {
            namespace: self.options.namespace.clone(),
            worker_name: self.options.worker_name.clone(),
            providers: self.served.clone(),
            side_by_side: self.options.side_by_side,
        }
    }

    /// Why the operator has paused the Cluster, if so. It is read live.
    pub(super) async fn pause_of(&self, name: &str) -> Result<Option<String>, seed::Error> {
        Ok(self.seed.kubermatic_pauses(&self.options.namespace).await?.remove(name))
    }

    pub(super) fn kubermatic_version<'a>(&'a self, cluster: &'a Value, seed: &'a Value) -> &'a str {
        self.options.kubermatic_version.as_deref().unwrap_or(status::kubermatic_version(cluster, seed))
    }

    /// As with Kubermatic, `spec.pause` holds back a deletion too.
    pub(super) fn handles(&self, cluster: Cluster<'_>) -> bool {
        cluster.worker_name() == self.options.worker_name && !cluster.is_paused()
    }
}
