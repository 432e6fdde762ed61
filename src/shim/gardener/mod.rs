//! The shim for Gardener: everything that gardenlet expects of an Infrastructure extension.

mod controller;
mod heartbeat;
mod operation;
mod rules;
mod status;
mod trigger;

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use controller::{Controller, Metrics};
pub use heartbeat::Heartbeat;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;
use trowel_api::{client::Client, step};
use trowel_gardener::Extension;

use crate::{Election, Error, Seed};

pub struct Options {
    /// The values of `spec.type` to handle. Empty: all that the service offers.
    pub types: Vec<String>,
    pub classes: Vec<String>,
    /// Also reconcile at start-up and whenever the spec changes.
    pub ignore_operation_annotation: bool,
    pub concurrency: NonZeroUsize,
    /// How long a cloud write by a call that we have lost touch with may take to show.
    pub settle_time: Duration,
    /// How long trouble between the shim, the service and the API server stays out of `lastError`.
    pub quiet_time: Duration,
    pub election: Option<Election>,
    pub heartbeat: Heartbeat,
}

pub struct Shim {
    seed: Seed,
    service: Client,
    options: Options,
    metrics: Metrics,
}

impl Shim {
    pub fn new(seed: Seed, service: Client, options: Options, metrics: &mut Registry) -> Self {
        Self { seed, service, options, metrics: Metrics::register(metrics) }
    }

    /// Runs until `shutdown`. If it returns an error, another shim may be leading: exit at once.
    pub async fn run(mut self, shutdown: CancellationToken) -> Result<(), Error> {
        if self.options.types.is_empty() {
            let Some(types) = shutdown.run_until_cancelled(offered_types(&self.service)).await else { return Ok(()) };
            self.options.types = types;
        }
        let shim = Arc::new(self);
        let work = async {
            tracing::info!(types = ?shim.options.types, "watching Infrastructures");
            tokio::select! {
                () = Controller::new(shim.clone()).run(&shutdown) => {}
                () = shim.options.heartbeat.beat(&shim.seed) => {}
            }
        };
        match &shim.options.election {
            Some(election) => election.lead(&shim.seed, &shutdown, work).await?,
            None => work.await,
        }
        Ok(())
    }

    fn handles(&self, object: &Extension) -> bool {
        self.options.types.contains(&object.spec.r#type) && self.options.classes.iter().any(|c| c == object.class())
    }
}

async fn offered_types(service: &Client) -> Vec<String> {
    loop {
        match service.providers().await {
            Ok(providers) => return providers.infrastructure_types,
            Err(status) => tracing::warn!("waiting to learn the provider types: {}", step::describe(&status)),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
