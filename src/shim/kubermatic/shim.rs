//! What the Kubermatic shim's controller and its runs share: the clients, the options and the metrics.

use prometheus_client::registry::Registry;
use serde_json::Value;
use trowel_api::client::Client;
use trowel_kubermatic::Cluster;

use super::{options::Options, status};
use crate::{SeedClient, metrics::Metrics};

pub struct Shim {
    pub(super) seed: SeedClient,
    pub(super) service: Client,
    pub(super) options: Options,
    pub(super) metrics: Metrics,
    /// The providers that the service offers.
    pub(super) served: Vec<String>,
}

impl Shim {
    pub fn new(seed: SeedClient, service: Client, options: Options, metrics: &mut Registry) -> Self {
        Self { seed, service, options, metrics: Metrics::register(metrics), served: Vec::new() }
    }

    pub(super) fn kubermatic_version<'a>(&'a self, cluster: &'a Value, seed: &'a Value) -> &'a str {
        self.options.kubermatic_version.as_deref().unwrap_or(status::kubermatic_version(cluster, seed))
    }

    /// As with Kubermatic, a pause holds back a deletion too.
    pub(super) fn handles(&self, cluster: Cluster<'_>) -> bool {
        cluster.worker_name() == self.options.worker_name && !cluster.is_paused()
    }
}
