//! A Worker on OpenStack: server groups come before the machines, and go after them.

use serde_json::json;
use trowel_api::v1::Query;
use trowel_cloud::{
    Pass, State,
    openstack::worker::{
        self as openstack, Pools, Spelling, WorkerStatus,
        server_group::{self, Deployed, Input},
    },
};
use trowel_gardener::worker::{Blueprint, Pool};

use super::{
    effect::Demand,
    objects::Ask,
    provider::{Provider, Quirks},
    step::{Flow, Step},
    wanted::{Naming, Wanted},
};
use crate::{Shared, call::Call, line::Line};

pub struct OpenStack<'a> {
    shared: &'a Shared,
    line: &'a Line,
    status: WorkerStatus,
}

impl<'a> OpenStack<'a> {
    /// A status that cannot be read fails the check of the pools. A deletion does without it.
    pub fn new(shared: &'a Shared, call: &Call, line: &'a Line) -> Self {
        Self { shared, line, status: WorkerStatus::of(&call.subject).unwrap_or_default() }
    }

    fn has_groups(&self, step: &Step<'_>) -> bool {
        server_group::are_used(&step.call.subject, &self.status)
    }

    async fn remove_groups(&mut self, step: &mut Step<'_>, all: bool) -> Flow {
        if !self.has_groups(step) || !(all || server_group::are_retired(&self.status)) {
            return Ok(());
        }
        let pass = Pass::new(self.line, step.call.dry_run, State::new());
        server_group::remove(&input(self.shared, step)?, &pass, &mut self.status, all).await;
        step.set_status(json!({"providerStatus": self.status.to_value()}));
        step.report(pass.finish())
    }
}

impl Provider for OpenStack<'_> {
    const QUIRKS: &'static Quirks = &Quirks {
        identity_keys: &openstack::IDENTITY_KEYS,
        endpoint_keys: &openstack::ENDPOINT_KEYS,
        class_secret_label: None,
        failures: openstack::FAILURES,
        rolling_fields: &[
            ("machineType", "/providerSpec/spec/flavorName"),
            ("machineImage.name", "/metadata/labels/operatingSystemName"),
            ("machineImage.version", "/metadata/labels/operatingSystemVersion"),
            ("volume.size", "/providerSpec/spec/rootDiskSize"),
            ("volume.type", "/providerSpec/spec/rootDiskType"),
            ("providerConfig.serverGroup", "/providerSpec/spec/serverGroupID"),
            ("providerConfig.additionalSecurityGroups", "/providerSpec/spec/securityGroups"),
            ("providerConfig.machineLabels", "/providerSpec/spec/tags"),
        ],
    };

    fn queries(&self, step: &Step<'_>, applying: bool) -> Vec<Query> {
        Vec::from_iter((applying && self.has_groups(step)).then(|| step.seen.query(Ask::Credentials)))
    }

    fn wanted<'p>(&self, step: &Step<'p>, pools: &'p [Pool], naming: Naming<'p>) -> Flow<Vec<Wanted<'p>>> {
        Ok(naming.name_all(check(step, pools)?.blueprints(&self.status)))
    }

    async fn prepare<'p>(&mut self, step: &mut Step<'_>, pools: &'p [Pool], naming: Naming<'p>) -> Flow {
        let (pools, pass) = (check(step, pools)?, Pass::new(self.line, step.call.dry_run, State::new()));
        if self.has_groups(step) {
            let deployed = |blueprints: Vec<Blueprint<'_>>| match naming.name_all(blueprints) {
                zones if zones.iter().any(|zone| zone.template.is_some() && !zone.is_held) => Deployed::TheSame,
                zones if zones.iter().any(|zone| naming.running(zone.name()).is_some()) => Deployed::Different,
                _ => Deployed::Nothing,
            };
            let input = Input { provider_ids: naming.stored.provider_ids().collect(), ..input(self.shared, step)? };
            server_group::ensure(&input, &pass, &pools, &mut self.status, deployed).await;
        }
        let status = pools.record_images(&mut self.status, step.settings.openstack.go_extension);
        step.set_status(json!({"providerStatus": status}));
        step.report(pass.finish())
    }

    async fn preflight(&self, step: &mut Step<'_>, Demand { machines, cores }: Demand) -> Flow {
        step.need([step.seen.query(Ask::Credentials)])?;
        let pass = Pass::new(self.line, true, State::new());
        let faults = match input(self.shared, step) {
            Ok(input) => {
                server_group::preflight(&input, &pass, machines, cores).await;
                Vec::new()
            }
            Err(stop) => Vec::from_iter(stop.message().map(str::to_owned)),
        };
        let record = pass.finish();
        let faults = faults.into_iter().chain(record.errors.iter().map(ToString::to_string));
        let faults = faults.map(|fault| format!("machine-controller-manager could not make the new machines: {fault}"));
        record.warnings.into_iter().chain(faults).for_each(|warning| step.warn(warning));
        Ok(())
    }

    async fn tidy(&mut self, step: &mut Step<'_>) -> Flow {
        self.remove_groups(step, false).await
    }

    async fn delete(&mut self, step: &mut Step<'_>) -> Flow {
        self.remove_groups(step, true).await
    }
}

fn check<'p>(step: &Step<'p>, pools: &'p [Pool]) -> Flow<Pools<'p>> {
    let spelling = Spelling::choose(step.settings.openstack.go_extension, &step.seen.find(Ask::Classes));
    Ok(Pools::check(&step.call.subject, step.cluster(), pools, spelling)?)
}

fn input<'s>(shared: &'s Shared, step: &Step<'s>) -> Flow<Input<'s>> {
    let (worker, cluster, credentials) = (&step.call.subject, step.cluster(), step.credentials()?);
    Ok(Input { cloud: &shared.openstack, worker, cluster, credentials, provider_ids: Vec::new() })
}
