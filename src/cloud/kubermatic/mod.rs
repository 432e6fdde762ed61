//! What the work for a Kubermatic Cluster has in common, whatever the cloud.
//!
//! A pass first looks, then claims what is missing, and creates only once the Cluster holds the
//! claim. What it has not claimed is the user's, and is only read.

mod credentials;
pub(crate) mod ingress;
mod known_missing;
mod ledger;
pub(crate) mod location;
mod node_ports;
mod rule_note;
mod sandbox;

pub use credentials::Credentials;
pub use known_missing::KNOWN_MISSING;
pub use ledger::Ledger;
pub(crate) use node_ports::NodePortRules;
use rule_note::RuleNote;
use trowel_api::json::FieldError;
use trowel_kubermatic::{Cloud, Cluster, Datacenter, Networking, annotation::ADOPTED_RULES};

use crate::{Error, Kind, Pass, pass::Step};

/// What any cloud's pass over a Cluster starts from.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub pass: &'a Pass<'a>,
    /// As it was sent. The ledger has what has been learned since.
    pub cluster: Cluster<'a>,
    pub datacenter: Datacenter<'a>,
    pub credentials: Credentials<'a>,
    pub ca_bundle: Option<&'a str>,
    pub ledger: &'a Ledger<'a>,
}

impl Input<'_> {
    pub(crate) fn networking(&self, cloud: Cloud) -> Step<Networking> {
        self.pass.check(RuleNote::parse(self.cluster.annotation(ADOPTED_RULES)))?;
        self.pass.check(Networking::of(self.cluster, self.datacenter, cloud).map_err(blame))
    }

    /// The name in a field of the spec, or else the default.
    pub(crate) fn name_in(&self, field: &str) -> String {
        Some(self.ledger.field(field)).filter(|name| !name.is_empty()).unwrap_or(self.cluster.default_name())
    }

    /// A manifest need not hold the finalizers that an earlier run returned. A Cluster that
    /// Kubernetes is deleting does, and can get no more.
    pub(crate) fn is_manifest(&self) -> bool {
        !trowel_api::is_deleting(self.cluster.0)
    }

    /// Stops the pass unless the Cluster holds every claim.
    pub(crate) fn write_ahead(&self) -> Step<()> {
        match self.ledger.is_ahead() && !self.pass.is_dry_run() {
            true => Err(self.pass.stop(Kind::Waiting.because("recording what is about to be created"))),
            false => Ok(()),
        }
    }

    /// Runs a numbered migration if a lower revision is stated, and records it if it succeeds.
    pub(crate) async fn migration(&self, revision: u64, work: impl Future<Output = Step<()>>) -> Step<()> {
        if self.pass.check(self.cluster.revision())? < revision {
            work.await?;
            self.ledger.raise(revision);
        }
        Ok(())
    }
}

/// A cluster's owner cannot mend the Seed.
pub fn blame(error: FieldError) -> Error {
    let kind = if Datacenter::has_field(&error.field) { Kind::Platform } else { Kind::Configuration };
    kind.because(error)
}

/// What the user has named is never made in its place: the name may be a mistake.
pub(crate) fn missing(cloud: Cloud, field: &str) -> Error {
    Kind::Blocked.because(format!("spec.cloud.{}.{field} names it, but it does not exist", cloud.key())).absent()
}

/// A new one would be left with no place for its ID.
pub(crate) fn irreplaceable(cloud: Cloud, field: &str) -> Error {
    missing(cloud, field).advice(
        "Kubermatic's webhook refuses any other ID there, so none is made until the field has been emptied without it",
    )
}
