//! The shim for Kubermatic: the cloud controller of its seed-controller-manager.

pub(crate) mod schedule;
pub(crate) mod status;

mod controller;
mod drift;
mod excerpted;
mod operation;
mod options;
mod pause;
mod readiness;
mod report;
mod rules;
mod shadow;
mod shim;
mod subject;

use std::sync::Arc;

use controller::Controller;
pub(crate) use controller::Triggers;
pub use options::Options;
pub use report::Report;
pub(crate) use rules::policy;
pub use shim::Shim;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use trowel_api::Actuator;

use crate::{Error, lease, offered_types, queue::Key};

impl Shim {
    /// Runs until `shutdown`. If it returns an error, another shim may be leading: exit at once.
    pub async fn run(self, shutdown: CancellationToken) -> Result<(), Error> {
        let Some(offered) = shutdown.run_until_cancelled(offered_types(&self.service)).await else { return Ok(()) };
        let shim = Arc::new(Self { served: offered.cluster_types, ..self });
        let work = async {
            shim.metrics.leader.set(1);
            if shim.options.shadow {
                shutdown.run_until_cancelled(shadow::watch(&shim)).await;
                return;
            }
            let check = async |key: &Key| drift::check(&shim, &key.name).await;
            let checks =
                crate::drift::watch(&shim.seed, &shim.metrics, Actuator::Cluster, shim.options.drift_interval, check);
            // The checks end at once at shutdown, so that none writes a condition while they are being taken off.
            let unchanging = Notify::new();
            let heartbeat = shim.options.heartbeat.beat(&shim.seed, || shim.report(), &unchanging);
            let beside = shutdown.run_until_cancelled(futures::future::join(checks, heartbeat));
            tokio::join!(Controller::new(shim.clone()).run(&shutdown), beside);
        };
        tokio::select! {
            result = lease::lead(shim.options.election.as_ref(), &shim.seed, &shim.readiness, &shutdown, work) => result,
            () = readiness::follow(&shim) => Ok(()),
        }
    }
}
