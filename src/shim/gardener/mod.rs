//! The shim for Gardener: everything that gardenlet expects of an Infrastructure and Worker extension.

mod controller;
mod heartbeat;
mod machines;
mod operation;
mod rules;
mod status;
mod trigger;

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use controller::{Controller, Metrics};
pub use heartbeat::Heartbeat;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;
use trowel_api::{Actuator, client::Client, step, v1::ListProvidersResponse};
use trowel_gardener::Extension;

use crate::{Election, Error, Seed};

/// One kind of object to handle.
#[derive(Clone)]
pub struct Duty {
    pub actuator: Actuator,
    /// The values of `spec.type` to handle. Empty: all that the service offers.
    pub types: Vec<String>,
    pub concurrency: NonZeroUsize,
}

pub struct Options {
    pub duties: Vec<Duty>,
    pub classes: Vec<String>,
    /// Also reconcile at start-up and whenever the spec changes.
    pub ignore_operation_annotation: bool,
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
        for duty in self.options.duties.iter_mut().filter(|duty| duty.types.is_empty()) {
            let Some(offered) = shutdown.run_until_cancelled(offered_types(&self.service)).await else { return Ok(()) };
            duty.types = match duty.actuator {
                Actuator::Infrastructure => offered.infrastructure_types,
                Actuator::Worker => offered.worker_types,
            };
        }
        let shim = Arc::new(self);
        let work = async {
            let controllers =
                shim.options.duties.iter().map(|duty| Controller::new(shim.clone(), duty.clone()).run(&shutdown));
            tokio::select! {
                _ = futures::future::join_all(controllers) => {}
                () = shim.options.heartbeat.beat(&shim.seed) => {}
            }
        };
        match &shim.options.election {
            Some(election) => election.lead(&shim.seed, &shutdown, work).await?,
            None => work.await,
        }
        Ok(())
    }

    fn handles(&self, duty: &Duty, object: &Extension) -> bool {
        duty.types.contains(&object.spec.r#type) && self.options.classes.iter().any(|c| c == object.class())
    }
}

async fn offered_types(service: &Client) -> ListProvidersResponse {
    loop {
        match service.providers().await {
            Ok(providers) => return providers,
            Err(status) => tracing::warn!("waiting to learn the provider types: {}", step::describe(&status)),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
