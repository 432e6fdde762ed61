//! The shim for Gardener: everything that gardenlet expects of an Infrastructure and Worker extension.

pub mod takeover;

pub(crate) mod conditions;

mod clusters;
mod controller;
mod drift;
mod machines;
mod operation;
mod options;
mod ownership;
mod pause;
mod periodic;
mod readiness;
mod rules;
mod shadow;
mod shim;
mod stale_drift;
mod status;
mod subject;
mod trigger;
mod verify;

use std::sync::Arc;

use controller::Controller;
use futures::future::{join, join_all};
pub use options::{ControllerOptions, Options};
pub(crate) use rules::policy;
pub use shim::Shim;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_util::sync::CancellationToken;
pub(crate) use trigger::Triggers;
use trowel_api::Actuator;

use crate::{Error, lease, offered_types, queue::Key};

/// gardenlet looks for the heartbeat under this name.
pub const HEARTBEAT: &str = "gardener-extension-heartbeat";

impl Shim {
    /// Runs until `shutdown`. If it returns an error, another shim may be leading: exit at once.
    pub async fn run(mut self, shutdown: CancellationToken) -> Result<(), Error> {
        for options in self.options.controllers.iter_mut().filter(|options| options.types.is_empty()) {
            let Some(offered) = shutdown.run_until_cancelled(offered_types(&self.service)).await else { return Ok(()) };
            options.types = match options.actuator {
                Actuator::Worker => offered.worker_types,
                _ => offered.infrastructure_types,
            };
        }
        let shim = Arc::new(self);
        let election = shim.options.election.as_ref();
        tokio::select! {
            result = lease::lead(election, &shim.seed, &shim.readiness, &shutdown, lead(&shim, &shutdown)) => result,
            () = readiness::follow(&shim) => Ok(()),
        }
    }
}

/// All that the leader does. It returns once the controllers have wound down.
async fn lead(shim: &Arc<Shim>, shutdown: &CancellationToken) {
    shim.metrics.leader.set(1);
    let mut controllers = Vec::new();
    let mut cluster_listeners = Vec::new();
    let mut label_listeners = Vec::new();
    for options in &shim.options.controllers {
        let (cluster_listener, cluster_changes) = mpsc::unbounded_channel();
        let (label_listener, label_changes) = mpsc::unbounded_channel();
        cluster_listeners.push(cluster_listener);
        label_listeners.push(label_listener);
        controllers.push(Controller::new(shim.clone(), options.clone()).run(cluster_changes, label_changes, shutdown));
    }
    let drift = shim.options.controllers.iter().map(|options| {
        let check = async |key: &Key| drift::check(shim, options, key).await;
        crate::drift::watch(&shim.seed, &shim.metrics, options.actuator, shim.options.drift_interval, check)
    });
    // The checks end at once at shutdown, so that none writes a condition while they are being taken off.
    let checks = shutdown.run_until_cancelled(join_all(drift));
    tokio::select! {
        _ = join(checks, join_all(controllers)) => {}
        () = clusters::announce(shim, &cluster_listeners) => {}
        () = shim.options.heartbeat.beat(&shim.seed, || shim.report(), &shim.admission.changed) => {}
        () = beside_the_go_extension(shim, &label_listeners), if shim.is_per_shoot() => {}
    }
}

/// What only the mode `per-shoot` needs. Never returns.
async fn beside_the_go_extension(shim: &Shim, label_listeners: &[UnboundedSender<String>]) {
    let shadowed = if shim.options.shadow { shim.options.controllers.as_slice() } else { &[] };
    tokio::join!(
        shim.wanted_namespaces.watch(&shim.seed, label_listeners),
        shim.admission.watch(&shim.seed, shim.options.heartbeat.interval),
        join_all(shadowed.iter().map(|options| shadow::watch(shim, options))),
    );
}
