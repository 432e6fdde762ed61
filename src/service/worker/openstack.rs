//! A Worker on OpenStack: server groups come before the machines, and go after them.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use trowel_api::{Operation, PENDING_CREATE_PREFIX, v1::Query};
use trowel_cloud::{
    Pass, State,
    openstack::{
        infrastructure::state,
        worker::{
            self as openstack, Loss, Pools, Spelling, WorkerStatus,
            server_group::{self, Deployed, Findings, Input, RunningPool},
        },
    },
};
use trowel_gardener::{
    API_VERSION,
    worker::{Blueprint, Pool},
};

use super::{
    effect::Demand,
    notes::{self, Notes},
    objects::Ask,
    outside,
    provider::{Provider, Quirks},
    step::{Flow, POLL, Step},
    wanted::{Kept, Lost, Naming, Wanted},
};
use crate::{Shared, call::Call, line::Line};

pub struct OpenStack<'a> {
    shared: &'a Shared,
    line: &'a Line,
    status: WorkerStatus,
    findings: Findings,
}

impl<'a> OpenStack<'a> {
    /// A status that cannot be read fails the check of the pools. A deletion does without it.
    pub fn new(shared: &'a Shared, call: &Call, line: &'a Line) -> Self {
        Self { shared, line, status: WorkerStatus::readable_part(&call.subject), findings: Findings::default() }
    }

    fn has_groups(&self, step: &Step<'_>) -> bool {
        // A pool may have dropped a group whose create can still be carried out.
        let mut annotations = step.call.subject.metadata.annotations.keys();
        server_group::are_used(&step.call.subject, &self.status)
            || annotations.any(|key| key.starts_with(PENDING_CREATE_PREFIX))
            || step.seen.find(Ask::Classes).into_iter().any(|class| openstack::group_of(class).is_some())
    }

    /// The status does not survive a migration, and may have been the only record of a group that no pool wants any
    /// more. So a shim's Restore and Delete always look, as the Go extension does in every pass.
    fn must_look_for_groups(&self, step: &Step<'_>) -> bool {
        let may_be_unrecorded = step.call.operation == Operation::Restore || step.call.subject.is_deleting();
        self.has_groups(step) || (may_be_unrecorded && step.call.has_run_id)
    }

    async fn check_project(&self, step: &mut Step<'_>) -> Flow {
        step.need(infrastructure_query(step))?;
        if !server_group::can_check_project(&step.call.subject, noted_project(step).as_deref()) {
            return Ok(());
        }
        let pass = self.pass(step);
        server_group::check_project(&input(self.shared, step)?, &pass).await;
        step.report(pass.finish())
    }

    fn pass(&self, step: &Step<'_>) -> Pass<'a> {
        Pass::new(self.line, step.call.dry_run, State::new())
    }

    fn loss(&self, pools: &Pools<'_>, blueprint: &Blueprint<'_>, naming: Naming<'_>) -> Option<Loss> {
        if self.findings.postponed.contains(&blueprint.pool.name) {
            return Some(Loss::of_unknown_group());
        }
        self.status.server_group(&blueprint.pool.name)?;
        pools.loss(&blueprint.pool.name, &naming.running_class(&blueprint.name)?, &self.status)
    }

    /// Adds what a zone's class and deployment must say about its server group.
    fn note_group(&self, step: &Step<'_>, zone: &mut Wanted<'_>, naming: Naming<'_>, loss: Option<Loss>) {
        // If the name is simply that of the present group, the machines were made in it.
        let machines_stay =
            zone.is_in_place() || zone.is_held || matches!(zone.kept, Some(Kept::AsNoted | Kept::LostResource));
        let loss = loss.filter(|_| machines_stay);
        if let Some(loss) = loss.as_ref().filter(|_| zone.template.is_some()) {
            zone.repair = loss.repair.clone();
        }
        let group = self.status.server_group(&zone.blueprint.pool.name);
        // The pool has asked for another group or for none, so it rolls on its release whichever the class names.
        let has_lost_retired_group = || {
            let class = naming.running_class(zone.name());
            class.is_some_and(|class| openstack::group_of(&class).is_some_and(|id| self.findings.gone.contains(id)))
        };
        if zone.is_held && loss.is_none() && has_lost_retired_group() {
            zone.repair = json!({"providerSpec": {"spec": {"serverGroupID": group}}});
        }
        let Some(group) = group else { return };
        let new_note = || loss.map(|_| outside::note(step, zone, naming, group, &self.findings.members));
        let outside = outside::earlier_note(zone, naming, group).or_else(new_note);
        zone.notes.extend(outside.map(|note| (notes::OUTSIDE_GROUP, note)));
        zone.notes.extend(self.findings.project.clone().map(|project| (notes::PROJECT, project)));
    }

    async fn ensure_groups<'p>(
        &mut self,
        step: &Step<'p>,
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
                pool.awaits_restore |= step.seen.deployment(zone.name()).is_none() && zone.template.is_some();
            }
        }
        let deployed = |blueprints: Vec<Blueprint<'p>>| match naming.name_all(blueprints) {
            zones if zones.iter().any(|zone| zone.template.is_some() && !zone.is_held) => Deployed::TheSame,
            zones if zones.iter().any(|zone| naming.running(zone.name()).is_some()) => Deployed::Different,
            _ => Deployed::Nothing,
        };
        let mut input = input(self.shared, step)?;
        input.is_restore = step.call.operation == Operation::Restore;
        input.provider_ids = naming.stored.provider_ids().collect();
        let mut stored_sets = naming.stored.machine_deployments.values().filter_map(|stored| stored.newest_set());
        let stored_project = stored_sets.find_map(|set| Notes::Stored(set).get(notes::PROJECT));
        input.noted_project = input.noted_project.or(stored_project.map(str::to_owned));
        self.findings = server_group::ensure(&input, pass, pools, &running, &mut self.status, deployed).await;
        Ok(())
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
        let mut queries = Vec::new();
        if applying && self.must_look_for_groups(step) {
            queries.push(step.seen.query(Ask::Credentials));
            if !self.status.has_server_groups() {
                queries.extend(infrastructure_query(step));
            }
        }
        if outside::are_noted(step) {
            queries.push(outside::query(step));
        }
        queries
    }

    fn wanted<'p>(&self, step: &Step<'p>, pools: &'p [Pool], naming: Naming<'p>) -> Flow<Vec<Wanted<'p>>> {
        let pools = check(step, pools)?;
        let lost = |blueprint: &Blueprint<'_>| Lost {
            hashed: self.loss(&pools, blueprint, naming).map(|loss| loss.hashed).unwrap_or_default(),
            is_id_unknown: self.findings.postponed.contains(&blueprint.pool.name),
        };
        let mut wanted = naming.name_all_after_loss(pools.blueprints(&self.status), lost);
        for zone in &mut wanted {
            let loss = self.loss(&pools, &zone.blueprint, naming);
            self.note_group(step, zone, naming, loss);
        }
        Ok(wanted)
    }

    async fn prepare<'p>(&mut self, step: &mut Step<'_>, pools: &'p [Pool], naming: Naming<'p>) -> Flow {
        let checked = check(step, pools)?;
        let pass = self.pass(step);
        if self.must_look_for_groups(step) {
            self.ensure_groups(step, &pass, &checked, naming).await?;
        } else if step.call.has_run_id && self.wanted(step, pools, naming)?.iter().any(|zone| starts_a_roll(step, zone))
        {
            self.check_project(step).await?;
        }
        let status = checked.record_images(&mut self.status, step.settings.openstack.go_extension);
        step.set_status(json!({"providerStatus": status}));
        let record = pass.finish();
        let has_written = !record.changes.is_empty() && !step.call.dry_run;
        step.report(record)?;
        // No later phase would notice a group that appears for a pool which no longer wants it.
        let doubts = self.line.pending_creates.doubts();
        if !doubts.is_empty() && !step.call.dry_run {
            return Err(step.again(step.phase(), &doubts.join(". "), POLL));
        }

        let has_lost_one = self.has_groups(step)
            && self.wanted(step, pools, naming)?.iter().any(|zone| zone.notes.contains_key(notes::OUTSIDE_GROUP));
        if !has_lost_one || step.has_seen([outside::query(step)]) {
            return Ok(());
        }
        // Asking for the Machines at once would drop this call's changes, and with them the new group's ID.
        if has_written {
            return Err(step.again(step.phase(), "a lost server group has been made again", Duration::ZERO));
        }
        step.need([outside::query(step)])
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

    async fn tidy(&mut self, step: &mut Step<'_>, old_classes: &[&Value]) -> Flow {
        if !server_group::can_be_tidied(&self.status, old_classes) {
            return Ok(());
        }
        let pass = self.pass(step);
        server_group::tidy(&input(self.shared, step)?, &pass, &mut self.status, old_classes).await;
        step.set_status(json!({"providerStatus": self.status.to_value()}));
        step.report(pass.finish())
    }

    async fn check_before_deleting(&self, step: &mut Step<'_>) -> Flow {
        if !self.has_groups(step) && step.seen.find(Ask::Machines).is_empty() {
            return Ok(());
        }
        self.check_project(step).await
    }

    fn has_cloud_resources(&self, step: &Step<'_>) -> bool {
        self.has_groups(step)
    }

    async fn delete(&mut self, step: &mut Step<'_>) -> Flow {
        if !self.must_look_for_groups(step) {
            return Ok(());
        }
        step.need(infrastructure_query(step).into_iter().chain([step.seen.query(Ask::Credentials)]))?;
        let pass = self.pass(step);
        server_group::remove_all(&input(self.shared, step)?, &pass, &mut self.status).await;
        step.set_status(json!({"providerStatus": self.status.to_value()}));
        step.report(pass.finish())
    }
}

fn starts_a_roll(step: &Step<'_>, zone: &Wanted<'_>) -> bool {
    step.seen.deployment(zone.name()).is_some_and(|live| live.class() != zone.class_name)
}

fn check<'p>(step: &Step<'p>, pools: &'p [Pool]) -> Flow<Pools<'p>> {
    let spelling =
        Spelling::choose(step.settings.openstack.go_extension, &step.seen.find(Ask::Classes), &step.call.subject);
    Ok(Pools::check(&step.call.subject, step.cluster(), pools, spelling)?)
}

fn input<'s>(shared: &'s Shared, step: &Step<'s>) -> Flow<Input<'s>> {
    let (worker, cluster, credentials) = (&step.call.subject, step.cluster(), step.credentials()?);
    let noted_project = noted_project(step);
    Ok(Input {
        cloud: &shared.openstack,
        worker,
        cluster,
        credentials,
        is_restore: false,
        provider_ids: Vec::new(),
        noted_project,
    })
}

/// The project that an earlier pass has worked in, over this Worker or over its Infrastructure.
fn noted_project(step: &Step<'_>) -> Option<String> {
    let on_deployment = step.seen.deployments().into_iter().find_map(|live| Notes::Live(live.0).get(notes::PROJECT));
    let in_infrastructure = || state::project_of(step.call.observed.find(&infrastructure_query(step)?).pop()?);
    on_deployment.map(str::to_owned).or_else(in_infrastructure)
}

fn infrastructure_query(step: &Step<'_>) -> Option<Query> {
    let query = step.seen.all(API_VERSION, "Infrastructure").named(&step.call.subject.metadata.name);
    step.call.has_run_id.then(|| query.only(&["status.state"]))
}
