//! What the Gardener shim's controllers and their runs share: the clients, the options and the metrics.

use prometheus_client::registry::Registry;
use serde_json::Value;
use trowel_api::{budget::Share, client::Client, footprint};
use trowel_gardener::{Extension, cluster_fields, excerpt};

use super::{
    options::{ControllerOptions, Options},
    periodic::PeriodicRequests,
    takeover::{Mode, Report, admission::Admission, go_pass::GoPasses, namespaces::WantedNamespaces},
};
use crate::{Readiness, SeedClient, fleet::WatchedFleet, kinds::CLUSTER, metrics::Metrics, pause::Pauses, reply, seed};

pub struct Shim {
    pub(super) seed: SeedClient,
    pub(super) service: Client,
    pub(super) options: Options,
    pub(super) metrics: Metrics,
    pub(super) admission: Admission,
    pub(super) wanted_namespaces: WantedNamespaces,
    pub(super) go_passes: GoPasses,
    pub(super) pauses: Pauses,
    pub(super) periodic_requests: PeriodicRequests,
    pub(super) fleet: WatchedFleet,
    pub readiness: Readiness,
}

impl Shim {
    pub fn new(seed: SeedClient, service: Client, options: Options, registry: &mut Registry) -> Self {
        let metrics = Metrics::register(registry);
        let pauses = Pauses::default();
        Self {
            fleet: WatchedFleet::register(&pauses, registry),
            pauses,
            admission: Admission::new(options.takeover, metrics.policy_missing.clone()),
            wanted_namespaces: WantedNamespaces::default(),
            go_passes: GoPasses::default(),
            periodic_requests: PeriodicRequests::default(),
            readiness: Readiness::default(),
            seed,
            service,
            options,
            metrics,
        }
    }

    pub(super) fn is_per_shoot(&self) -> bool {
        self.options.takeover == Mode::PerShoot
    }

    pub(super) fn report(&self) -> Report {
        let types =
            self.options.controllers.iter().map(|options| (options.actuator.kind().to_owned(), options.types.clone()));
        let policy_fault = if self.is_per_shoot() { self.admission.fault() } else { None };
        Report { takeover: self.options.takeover, types: types.collect(), policy_fault }
    }

    /// Reads the subject's Cluster and cuts it down at once, since a run holds it for as long as the cloud takes.
    pub(super) async fn cluster_of(&self, subject: &Extension) -> Result<Option<Value>, seed::Error> {
        let place = CLUSTER.at("", &subject.metadata.namespace);
        let Some(cluster) = self.seed.read_through(cluster_fields(subject), place, false).await? else {
            return Ok(None);
        };
        let cluster = excerpt(cluster, subject);
        // From here on only two copies of the excerpt are held: this one, and the one in the message to the service.
        Share::current().reservation().keep(&reply::purpose(place), 2 * footprint::of_value(&cluster));
        Ok(Some(cluster))
    }

    pub(super) fn handles(&self, options: &ControllerOptions, object: &Extension) -> bool {
        options.types.contains(&object.spec.r#type) && self.options.classes.iter().any(|class| class == object.class())
    }
}
