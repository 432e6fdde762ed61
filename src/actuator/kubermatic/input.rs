//! What a cloud's pass over a Cluster starts from, and the errors that all clouds share.

use trowel_api::json::FieldError;
use trowel_cloud::{Error, Kind, Pass, StepResult};
use trowel_kubermatic::{Cloud, Cluster, Datacenter, Networking, annotation::ADOPTED_RULES};

use super::{credentials::Credentials, draft::ClusterDraft, rule_note::RuleNote};

/// What any cloud's pass over a Cluster starts from.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub pass: &'a Pass<'a>,
    /// The Cluster as it was sent. `draft` has what has been learned since.
    pub cluster: Cluster<'a>,
    pub datacenter: Datacenter<'a>,
    pub credentials: Credentials<'a>,
    pub ca_bundle: Option<&'a str>,
    pub draft: &'a ClusterDraft<'a>,
}

impl Input<'_> {
    pub fn networking(&self, cloud: Cloud) -> StepResult<Networking> {
        self.pass.check(RuleNote::parse(self.cluster.annotation(ADOPTED_RULES)))?;
        self.pass.check(Networking::of(self.cluster, self.datacenter, cloud).map_err(blame))
    }

    /// The name in a field of the spec, or else the default.
    pub fn name_in(&self, field: &str) -> String {
        let name = self.draft.field(field);
        if name.is_empty() { self.cluster.default_name() } else { name }
    }

    /// Whether the Cluster may be a manifest from a file, which need not hold the finalizers that an earlier run
    /// returned. A Cluster that Kubernetes is deleting does hold them, and can get no more.
    pub fn is_manifest(&self) -> bool {
        !trowel_api::is_deleting(self.cluster.0)
    }

    /// Stops the pass until the caller has stored every claim, so that nothing is created without its finalizer.
    pub fn write_ahead(&self) -> StepResult<()> {
        if self.draft.is_ahead() && !self.pass.is_dry_run() {
            return Err(self.pass.stop(Kind::Waiting.because("recording what is about to be created")));
        }
        Ok(())
    }

    /// Runs a numbered migration if a lower revision is stated, and records it if it succeeds.
    pub async fn migration(&self, revision: u64, work: impl Future<Output = StepResult<()>>) -> StepResult<()> {
        if self.pass.check(self.cluster.revision())? < revision {
            work.await?;
            self.draft.raise(revision);
        }
        Ok(())
    }
}

/// Turns a wrong field into an error. A field of the Seed is the operator's fault, since a cluster's owner cannot mend
/// it.
pub fn blame(error: FieldError) -> Error {
    let kind = if Datacenter::has_field(&error.field) { Kind::Platform } else { Kind::Configuration };
    kind.in_field(&error.field, error.cause)
}

/// The error for a resource that the user has named and that does not exist. It is never created in its place, because
/// the name may be a mistake.
pub fn missing(cloud: Cloud, field: &str) -> Error {
    let field = format!("spec.cloud.{}.{field}", cloud.key());
    Kind::Blocked.because(format!("{field} names it, but it does not exist")).about(&field).absent()
}

/// Like [`missing`], for a resource that cannot be replaced because the ID of a new one could not be stored.
pub fn irreplaceable(cloud: Cloud, field: &str) -> Error {
    missing(cloud, field).advice(
        "Kubermatic's webhook refuses any other ID there, so none is made until the field has been emptied without it",
    )
}
