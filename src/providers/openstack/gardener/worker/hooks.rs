//! The actuator's hooks for a Worker on OpenStack. Server groups are made before the machines, and deleted after them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use trowel_actuator::{
    GardenerCall,
    worker::{
        Demand, Flow, Kept, Lost, MachineQuery, Naming, POLL, Quirks, Stage, Wanted, WorkerContext, WorkerHooks,
        WorkerProvider,
        notes::{self, Notes},
        outside,
    },
};
use trowel_api::{Operation, PENDING_CREATE_PREFIX, v1::Query};
use trowel_cloud::Pass;
use trowel_gardener::{
    API_VERSION,
    worker::{Blueprint, Pool},
};

use super::{
    class::DriverFields,
    loss::{Loss, group_of},
    machine_error::FAILURES,
    pools::Pools,
    server_group::{self, Deployed, Findings, Input, RunningPool},
    status::WorkerStatus,
};
use crate::{
    client::OpenStack,
    gardener::{GoExtension, infrastructure::state},
};

const QUIRKS: Quirks = Quirks {
    identity_keys: &[
        "domainName",
        "tenantName",
        "username",
        "password",
        "applicationCredentialID",
        "applicationCredentialName",
        "applicationCredentialSecret",
    ],
    endpoint_keys: &["authURL", "caCert", "insecure"],
    class_secret_label: None,
    failures: FAILURES,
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
    spread_rolling_fields: &[],
};

pub struct Workers {
    pub cloud: Arc<OpenStack>,
    pub go_extension: GoExtension,
}

struct Hooks<'a> {
    cloud: &'a OpenStack,
    go_extension: GoExtension,
    status: WorkerStatus,
    findings: Findings,
}

impl WorkerProvider for Workers {
    fn quirks(&self) -> &'static Quirks {
        &QUIRKS
    }

    fn start<'a>(&'a self, call: &GardenerCall) -> Box<dyn WorkerHooks + 'a> {
        // A status that cannot be read fails the check of the pools. A deletion does without it.
        let status = WorkerStatus::readable_part(&call.subject);
        Box::new(Hooks { cloud: &self.cloud, go_extension: self.go_extension, status, findings: Findings::default() })
    }
}

impl Hooks<'_> {
    fn check<'p>(&self, cx: &WorkerContext<'p>, pools: &'p [Pool]) -> Flow<Pools<'p>> {
        let driver = DriverFields::choose(self.go_extension, &cx.objects.classes.raw(), &cx.call.subject);
        Ok(Pools::check(&cx.call.subject, cx.cluster(), pools, driver)?)
    }

    fn has_groups(&self, cx: &WorkerContext<'_>) -> bool {
        // A pool may have dropped a group whose create can still be carried out.
        let mut annotations = cx.call.subject.metadata.annotations.keys();
        server_group::are_used(&cx.call.subject, &self.status)
            || annotations.any(|key| key.starts_with(PENDING_CREATE_PREFIX))
            || cx.objects.classes.iter().any(|class| group_of(class.raw).is_some())
    }

    /// The status does not survive a migration, and may have been the only record of a group that no pool wants any
    /// more. So a shim's Restore and Delete always look, as the Go extension does in every pass.
    fn must_look_for_groups(&self, cx: &WorkerContext<'_>) -> bool {
        let may_be_unrecorded = cx.call.operation == Operation::Restore || cx.call.subject.is_deleting();
        self.has_groups(cx) || (may_be_unrecorded && cx.call.has_run_id)
    }

    async fn check_project(&self, cx: &mut WorkerContext<'_>) -> Flow {
        cx.need(infrastructure_query(cx))?;
        if !server_group::can_check_project(&cx.call.subject, noted_project(cx).as_deref()) {
            return Ok(());
        }
        let pass = cx.pass();
        server_group::check_project(&input(self.cloud, cx)?, &pass).await;
        cx.report(pass.finish())
    }

    fn loss(&self, pools: &Pools<'_>, blueprint: &Blueprint<'_>, naming: Naming<'_>) -> Option<Loss> {
        if self.findings.postponed.contains(&blueprint.pool.name) {
            return Some(Loss::of_unknown_group());
        }
        self.status.server_group(&blueprint.pool.name)?;
        pools.loss(&blueprint.pool.name, &naming.running_class(&blueprint.name)?, &self.status)
    }

    /// Adds what a zone's class and deployment must say about its server group.
    fn note_group(&self, cx: &WorkerContext<'_>, zone: &mut Wanted<'_>, naming: Naming<'_>, loss: Option<Loss>) {
        // If the name is simply that of the present group, the machines were made in it.
        let machines_stay =
            zone.is_in_place() || zone.is_held || matches!(zone.kept, Some(Kept::AsNoted | Kept::LostResource));
        let loss = if machines_stay { loss } else { None };
        if let Some(loss) = &loss
            && zone.template.is_some()
        {
            zone.repair = loss.repair.clone();
        }
        let group = self.status.server_group(&zone.blueprint.pool.name);
        // If the class names a retired group, the pool has asked for another group or for none. It will roll once it
        // is released whichever group the class names, so a retired group that is lost can be replaced in it.
        let has_lost_retired_group = || {
            let class = naming.running_class(zone.name());
            class.is_some_and(|class| group_of(&class).is_some_and(|id| self.findings.gone.contains(id)))
        };
        if zone.is_held && loss.is_none() && has_lost_retired_group() {
            zone.repair = json!({"providerSpec": {"spec": {"serverGroupID": group}}});
        }
        let Some(group) = group else { return };
        let mut note = outside::earlier_note(zone, naming, group);
        if note.is_none() && loss.is_some() {
            note = Some(outside::note(cx, zone, naming, group, &self.findings.members));
        }
        if let Some(note) = note {
            zone.notes.insert(notes::OUTSIDE_GROUP, note);
        }
        if let Some(project) = &self.findings.project {
            zone.notes.insert(notes::PROJECT, project.clone());
        }
    }

    async fn ensure_groups<'p>(
        &mut self,
        cx: &WorkerContext<'p>,
        pass: &Pass<'_>,
        pools: &Pools<'p>,
        naming: Naming<'p>,
    ) -> Flow {
        let mut running = BTreeMap::<String, RunningPool>::new();
        let whatever_the_group = |_: &Blueprint<'_>| Lost { hashed: Vec::new(), is_id_unknown: true };
        for zone in naming.name_all_after_loss(pools.blueprints(&self.status), whatever_the_group) {
            if naming.running(zone.name()).is_some() {
                let pool = running.entry(zone.blueprint.pool.name.clone()).or_default();
                pool.classes.extend(naming.running_class(zone.name()));
                pool.awaits_restore |= cx.objects.deployments.named(zone.name()).is_none() && zone.template.is_some();
            }
        }
        let deployed = |blueprints: Vec<Blueprint<'p>>| {
            let zones = naming.name_all(blueprints);
            if zones.iter().any(|zone| zone.template.is_some() && !zone.is_held) {
                Deployed::TheSame
            } else if zones.iter().any(|zone| naming.running(zone.name()).is_some()) {
                Deployed::Different
            } else {
                Deployed::Nothing
            }
        };
        let mut input = input(self.cloud, cx)?;
        input.is_restore = cx.call.operation == Operation::Restore;
        input.provider_ids = naming.stored.provider_ids().collect();
        let mut stored_sets = naming.stored.machine_deployments.values().filter_map(|stored| stored.newest_set());
        let stored_project = stored_sets.find_map(|set| Notes::of_stored(set).get(notes::PROJECT));
        input.noted_project = input.noted_project.or(stored_project.map(str::to_owned));
        self.findings = server_group::ensure(&input, pass, pools, &running, &mut self.status, deployed).await;
        Ok(())
    }
}

#[async_trait]
impl WorkerHooks for Hooks<'_> {
    fn queries(&self, cx: &WorkerContext<'_>, stage: Stage) -> Vec<Query> {
        let mut queries = Vec::new();
        if stage.writes_objects() && self.must_look_for_groups(cx) {
            queries.push(cx.objects.query(MachineQuery::Credentials));
            if !self.status.has_server_groups() {
                queries.extend(infrastructure_query(cx));
            }
        }
        if outside::are_noted(cx) {
            queries.push(outside::query(cx));
        }
        queries
    }

    fn wanted<'p>(&self, cx: &WorkerContext<'p>, pools: &'p [Pool], naming: Naming<'p>) -> Flow<Vec<Wanted<'p>>> {
        let pools = self.check(cx, pools)?;
        let lost = |blueprint: &Blueprint<'_>| Lost {
            hashed: self.loss(&pools, blueprint, naming).map(|loss| loss.hashed).unwrap_or_default(),
            is_id_unknown: self.findings.postponed.contains(&blueprint.pool.name),
        };
        let mut wanted = naming.name_all_after_loss(pools.blueprints(&self.status), lost);
        for zone in &mut wanted {
            let loss = self.loss(&pools, &zone.blueprint, naming);
            self.note_group(cx, zone, naming, loss);
        }
        Ok(wanted)
    }

    async fn prepare<'p>(&mut self, cx: &mut WorkerContext<'_>, pools: &'p [Pool], naming: Naming<'p>) -> Flow {
        let checked = self.check(cx, pools)?;
        let pass = cx.pass();
        if self.must_look_for_groups(cx) {
            self.ensure_groups(cx, &pass, &checked, naming).await?;
        } else if cx.call.has_run_id && self.wanted(cx, pools, naming)?.iter().any(|zone| starts_a_roll(cx, zone)) {
            self.check_project(cx).await?;
        }
        let status = checked.record_images(&mut self.status, self.go_extension);
        cx.set_status(json!({"providerStatus": status}));
        let record = pass.finish();
        let has_written = !record.changes.is_empty() && !cx.call.dry_run;
        cx.report(record)?;
        // No later phase would notice a group that appears for a pool which no longer wants it.
        let doubts = cx.handle.pending_creates().doubts();
        if !doubts.is_empty() && !cx.call.dry_run {
            return Err(cx.again(cx.phase(), &doubts.join(". "), POLL));
        }

        let has_lost_one = self.has_groups(cx)
            && self.wanted(cx, pools, naming)?.iter().any(|zone| zone.notes.contains_key(notes::OUTSIDE_GROUP));
        if !has_lost_one || cx.has_seen([outside::query(cx)]) {
            return Ok(());
        }
        // Asking for the Machines at once would drop this call's changes, and with them the new group's ID.
        if has_written {
            return Err(cx.again(cx.phase(), "a lost server group has been made again", Duration::ZERO));
        }
        cx.need([outside::query(cx)])
    }

    async fn preflight(&self, cx: &mut WorkerContext<'_>, demand: Demand) -> Flow {
        cx.need([cx.objects.query(MachineQuery::Credentials)])?;
        let pass = cx.pass();
        let faults = match input(self.cloud, cx) {
            Ok(input) => {
                server_group::preflight(&input, &pass, demand).await;
                Vec::new()
            }
            Err(stop) => Vec::from_iter(stop.failure_message().map(str::to_owned)),
        };
        let record = pass.finish();
        cx.add_quotas(record.quotas);
        let faults = faults.into_iter().chain(record.errors.iter().map(ToString::to_string));
        let faults = faults.map(|fault| format!("machine-controller-manager could not make the new machines: {fault}"));
        for warning in record.warnings.into_iter().chain(faults) {
            cx.warn(warning);
        }
        Ok(())
    }

    async fn tidy(&mut self, cx: &mut WorkerContext<'_>, old_classes: &[&Value]) -> Flow {
        if !server_group::can_be_tidied(&self.status, old_classes) {
            return Ok(());
        }
        let pass = cx.pass();
        server_group::tidy(&input(self.cloud, cx)?, &pass, &mut self.status, old_classes).await;
        cx.set_status(json!({"providerStatus": self.status.to_value()}));
        cx.report(pass.finish())
    }

    async fn check_before_deleting(&self, cx: &mut WorkerContext<'_>) -> Flow {
        if !self.has_groups(cx) && cx.objects.machines.is_empty() {
            return Ok(());
        }
        self.check_project(cx).await
    }

    fn has_cloud_resources(&self, cx: &WorkerContext<'_>) -> bool {
        self.has_groups(cx)
    }

    async fn delete(&mut self, cx: &mut WorkerContext<'_>) -> Flow {
        if !self.must_look_for_groups(cx) {
            return Ok(());
        }
        cx.need(infrastructure_query(cx).into_iter().chain([cx.objects.query(MachineQuery::Credentials)]))?;
        let pass = cx.pass();
        server_group::remove_all(&input(self.cloud, cx)?, &pass, &mut self.status).await;
        cx.set_status(json!({"providerStatus": self.status.to_value()}));
        cx.report(pass.finish())
    }
}

fn starts_a_roll(cx: &WorkerContext<'_>, zone: &Wanted<'_>) -> bool {
    cx.objects.deployments.named(zone.name()).is_some_and(|live| live.class() != zone.class_name)
}

fn input<'a>(cloud: &'a OpenStack, cx: &WorkerContext<'a>) -> Flow<Input<'a>> {
    Ok(Input {
        cloud,
        worker: &cx.call.subject,
        cluster: cx.cluster(),
        credentials: cx.credentials()?,
        is_restore: false,
        provider_ids: Vec::new(),
        noted_project: noted_project(cx),
    })
}

/// The project that an earlier pass over this Worker, or over its Infrastructure, has worked in.
fn noted_project(cx: &WorkerContext<'_>) -> Option<String> {
    let on_deployment = cx.objects.deployments.iter().find_map(|live| Notes::of(&live.metadata).get(notes::PROJECT));
    let in_infrastructure = || state::project_of(cx.call.observed.find(&infrastructure_query(cx)?).pop()?);
    on_deployment.map(str::to_owned).or_else(in_infrastructure)
}

fn infrastructure_query(cx: &WorkerContext<'_>) -> Option<Query> {
    let query = cx.objects.all(API_VERSION, "Infrastructure").named(&cx.call.subject.metadata.name);
    cx.call.has_run_id.then(|| query.only(&["status.state"]))
}
