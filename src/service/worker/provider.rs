//! All that the generic steps need from a provider. Today that is OpenStack.

use trowel_api::v1::Secret;
use trowel_cloud::{
    Kind, Pass, State,
    openstack::worker::{
        self as openstack, Pools, Spelling, WorkerStatus,
        server_group::{self, Deployed, Input},
    },
};
use trowel_gardener::{
    Code,
    worker::{Blueprint, Pool},
};

use super::{
    objects::Ask,
    step::{Flow, Step},
    wanted::{Naming, Wanted},
};
use crate::{Shared, call::Call, calls::Line};

pub use openstack::{ENDPOINT_KEYS, IDENTITY_KEYS};

pub struct Provider<'a> {
    shared: &'a Shared,
    line: &'a Line,
    status: WorkerStatus,
}

/// The pools, once the provider has found nothing wrong with them.
pub struct Checked<'a>(Pools<'a>);

impl<'a> Provider<'a> {
    /// A status that cannot be read fails [`Self::check`]. A deletion does without it.
    pub fn new(shared: &'a Shared, call: &Call, line: &'a Line) -> Self {
        Self { shared, line, status: WorkerStatus::of(&call.subject).unwrap_or_default() }
    }

    pub fn check<'p>(&self, step: &Step<'p>, pools: &'p [Pool]) -> Flow<Checked<'p>> {
        let spelling = Spelling::choose(self.shared.settings.openstack.go_extension, &step.seen.find(Ask::Classes));
        Ok(Checked(Pools::check(&step.call.subject, step.cluster(), pools, spelling)?))
    }

    pub fn wanted<'p>(&self, pools: &Checked<'p>, naming: Naming<'p>) -> Vec<Wanted<'p>> {
        naming.name_all(pools.0.blueprints(&self.status))
    }

    /// What [`Self::prepare`] and [`Self::tidy`] may need.
    pub fn asks(&self, step: &Step<'_>) -> Option<Ask> {
        server_group::are_used(&step.call.subject, &self.status).then_some(Ask::Credentials)
    }

    /// Makes what the pools need in the cloud, and stores the provider's status.
    pub async fn prepare<'p>(&mut self, step: &mut Step<'_>, pools: &Checked<'p>, naming: Naming<'p>) -> Flow {
        let pass = Pass::new(self.line, step.call.dry_run, State::new());
        if self.asks(step).is_some() {
            let deployed = |blueprints: Vec<Blueprint<'p>>| match naming.name_all(blueprints) {
                zones if zones.iter().any(|zone| zone.template.is_some()) => Deployed::TheSame,
                zones if zones.iter().any(|zone| naming.running(zone.name()).is_some()) => Deployed::Different,
                _ => Deployed::Nothing,
            };
            let input = Input { provider_ids: naming.stored.provider_ids().collect(), ..self.input(step)? };
            server_group::ensure(&input, &pass, &pools.0, &mut self.status, deployed).await;
        }
        let status = pools.0.record_images(&mut self.status, self.shared.settings.openstack.go_extension);
        step.set_status(serde_json::json!({"providerStatus": status}));
        step.report(pass.finish())
    }

    /// Removes from the cloud what no pool needs any more or, with `all`, everything.
    pub async fn tidy(&mut self, step: &mut Step<'_>, all: bool) -> Flow {
        if self.asks(step).is_none() || !(all || server_group::are_retired(&self.status)) {
            return Ok(());
        }
        let pass = Pass::new(self.line, step.call.dry_run, State::new());
        server_group::remove(&self.input(step)?, &pass, &mut self.status, all).await;
        step.set_status(serde_json::json!({"providerStatus": self.status.to_value()}));
        step.report(pass.finish())
    }

    fn input<'s>(&self, step: &Step<'s>) -> Flow<Input<'s>>
    where
        'a: 's,
    {
        Ok(Input {
            cloud: &self.shared.openstack,
            worker: &step.call.subject,
            cluster: step.cluster(),
            credentials: credentials(step)?,
            provider_ids: Vec::new(),
        })
    }
}

pub fn credentials<'s>(step: &Step<'s>) -> Flow<&'s Secret> {
    step.need([step.seen.query(Ask::Credentials)])?;
    let (namespace, name) = step.call.subject.secret();
    let missing = || Kind::Configuration.because(format!("spec.secretRef: there is no Secret {namespace}/{name}"));
    Ok(step.seen.credentials().ok_or_else(missing)?)
}

/// The error code for a failed machine's description.
pub fn code(step: &Step<'_>, description: &str) -> Option<Code> {
    openstack::classify(description, step.seen.namespace).map(Kind::code)
}
