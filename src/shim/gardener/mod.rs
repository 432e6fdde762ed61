//! The shim for Gardener: everything that gardenlet expects of an Infrastructure and Worker extension.

mod clusters;
mod conditions;
mod controller;
mod drift;
mod heartbeat;
mod machines;
mod operation;
mod rules;
mod stale_drift;
mod status;
mod subject;
mod trigger;

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use controller::Controller;
use futures::future::{join, join_all};
pub use heartbeat::Heartbeat;
use prometheus_client::registry::Registry;
pub(crate) use rules::policy;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use trowel_api::{Actuator, budget::Share, client::Client, footprint};
use trowel_gardener::{Extension, cluster_fields, excerpt};

use crate::{
    Election, Error, RetryTimings, SeedClient, kinds::CLUSTER, lease, metrics::Metrics, offered_types, queue::Key,
    reply, seed,
};

/// One kind of object to handle.
#[derive(Clone)]
pub struct ControllerOptions {
    pub actuator: Actuator,
    /// The values of `spec.type` to handle. Empty: all that the service offers.
    pub types: Vec<String>,
    pub concurrency: NonZeroUsize,
}

pub struct Options {
    pub duties: Vec<ControllerOptions>,
    pub classes: Vec<String>,
    /// Also reconcile at start-up and whenever the spec changes.
    pub ignore_operation_annotation: bool,
    pub timings: RetryTimings,
    /// `None`: drift is not looked for.
    pub drift_interval: Option<Duration>,
    pub election: Option<Election>,
    pub heartbeat: Heartbeat,
}

pub struct Shim {
    seed: SeedClient,
    service: Client,
    options: Options,
    metrics: Metrics,
}

impl Shim {
    pub fn new(seed: SeedClient, service: Client, options: Options, metrics: &mut Registry) -> Self {
        Self { seed, service, options, metrics: Metrics::register(metrics) }
    }

    /// Runs until `shutdown`. If it returns an error, another shim may be leading: exit at once.
    pub async fn run(mut self, shutdown: CancellationToken) -> Result<(), Error> {
        for duty in self.options.duties.iter_mut().filter(|duty| duty.types.is_empty()) {
            let Some(offered) = shutdown.run_until_cancelled(offered_types(&self.service)).await else { return Ok(()) };
            duty.types = match duty.actuator {
                Actuator::Worker => offered.worker_types,
                _ => offered.infrastructure_types,
            };
        }
        let shim = Arc::new(self);
        let work = async {
            shim.metrics.leader.set(1);
            let mut controllers = Vec::new();
            let mut cluster_listeners = Vec::new();
            for duty in &shim.options.duties {
                let (listener, cluster_changes) = mpsc::unbounded_channel();
                cluster_listeners.push(listener);
                controllers.push(Controller::new(shim.clone(), duty.clone()).run(cluster_changes, &shutdown));
            }
            let drift = shim.options.duties.iter().map(|duty| {
                let check = async |key: &Key| drift::check(&shim, duty, key).await;
                crate::drift::watch((&shim.seed, &shim.metrics), duty.actuator, shim.options.drift_interval, check)
            });
            // The checks end at once at shutdown, so that none writes a condition while they are being taken off.
            let checks = shutdown.run_until_cancelled(join_all(drift));
            tokio::select! {
                _ = join(checks, join_all(controllers)) => {}
                () = clusters::announce(&shim.seed, &cluster_listeners) => {}
                () = shim.options.heartbeat.beat(&shim.seed) => {}
            }
        };
        lease::lead(shim.options.election.as_ref(), &shim.seed, &shutdown, work).await
    }

    /// Cut down at once, since a run holds it for as long as the cloud takes.
    async fn cluster_of(&self, subject: &Extension) -> Result<Option<Value>, seed::Error> {
        let place = CLUSTER.at("", &subject.metadata.namespace);
        let Some(cluster) = self.seed.read_through(cluster_fields(subject), place, false).await? else {
            return Ok(None);
        };
        let cluster = excerpt(cluster, subject);
        // Less is held from here on: the excerpt, and the message with it.
        Share::current().reservation().keep(&reply::purpose(place), 2 * footprint::of_value(&cluster));
        Ok(Some(cluster))
    }

    fn handles(&self, duty: &ControllerOptions, object: &Extension) -> bool {
        duty.types.contains(&object.spec.r#type) && self.options.classes.iter().any(|c| c == object.class())
    }
}
