//! The shim for Kubermatic: the cloud controller of its seed-controller-manager.

mod controller;
mod drift;
mod excerpted;
mod operation;
mod rules;
mod schedule;
mod status;
mod subject;

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use controller::Controller;
use prometheus_client::registry::Registry;
pub(crate) use rules::policy;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use trowel_api::{Actuator, client::Client};
use trowel_kubermatic::{Cluster, Interval};

use crate::{Election, Error, RetryTimings, SeedClient, lease, metrics::Metrics, offered_types, queue::Key};

pub struct Options {
    /// Of the Seed and the CA bundle. Secrets there are watched.
    pub namespace: String,
    pub seed_name: String,
    pub worker_name: String,
    pub concurrency: NonZeroUsize,
    /// For the condition. `None`: the one that Kubermatic's own controllers state.
    pub kubermatic_version: Option<String>,
    /// Kubermatic's controller runs too, and keeps creation, deletion, the condition and the health.
    pub side_by_side: bool,
    /// Where a datacenter has none or, side by side, a negative one.
    pub interval: Interval,
    pub timings: RetryTimings,
    /// `None`: drift is not looked for.
    pub drift_interval: Option<Duration>,
    pub election: Option<Election>,
}

pub struct Shim {
    seed: SeedClient,
    service: Client,
    options: Options,
    metrics: Metrics,
    /// The providers that the service offers.
    served: Vec<String>,
}

impl Shim {
    pub fn new(seed: SeedClient, service: Client, options: Options, metrics: &mut Registry) -> Self {
        Self { seed, service, options, metrics: Metrics::register(metrics), served: Vec::new() }
    }

    /// Runs until `shutdown`. If it returns an error, another shim may be leading: exit at once.
    pub async fn run(self, shutdown: CancellationToken) -> Result<(), Error> {
        let Some(offered) = shutdown.run_until_cancelled(offered_types(&self.service)).await else { return Ok(()) };
        let shim = Arc::new(Self { served: offered.cluster_types, ..self });
        let work = async {
            shim.metrics.leader.set(1);
            let check = async |key: &Key| drift::check(&shim, &key.1).await;
            let checks =
                crate::drift::watch((&shim.seed, &shim.metrics), Actuator::Cluster, shim.options.drift_interval, check);
            // The checks end at once at shutdown, so that none writes a condition while they are being taken off.
            tokio::join!(Controller::new(shim.clone()).run(&shutdown), shutdown.run_until_cancelled(checks));
        };
        lease::lead(shim.options.election.as_ref(), &shim.seed, &shutdown, work).await
    }

    fn kubermatic_version<'a>(&'a self, cluster: &'a Value, seed: &'a Value) -> &'a str {
        self.options.kubermatic_version.as_deref().unwrap_or(status::kubermatic_version(cluster, seed))
    }

    /// As with Kubermatic, a pause holds back a deletion too.
    fn handles(&self, cluster: Cluster<'_>) -> bool {
        cluster.worker_name() == self.options.worker_name && !cluster.is_paused()
    }
}
