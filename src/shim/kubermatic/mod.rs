//! The shim for Kubermatic: the cloud controller of its seed-controller-manager.

mod controller;
mod drift;
mod excerpted;
mod operation;
mod options;
mod rules;
mod schedule;
mod shadow;
mod shim;
mod status;
mod subject;

use std::sync::Arc;

use controller::Controller;
pub use options::Options;
pub(crate) use rules::policy;
pub use shim::Shim;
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
            tokio::join!(Controller::new(shim.clone()).run(&shutdown), shutdown.run_until_cancelled(checks));
        };
        lease::lead(shim.options.election.as_ref(), &shim.seed, &shutdown, work).await
    }
}
