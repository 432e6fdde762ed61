//! Delete: first the machines, then their classes, then what they needed in the cloud.
//!
//! MCM needs a machine's class to delete its server. So no class goes while a Machine is left, and
//! a Worker without machines is deleted without a look at its pools.

use std::time::Duration;

use serde_json::Value;
use trowel_api::{finalizers, is_deleting};
use trowel_gardener::worker::{Pool, state::MachineState};

use super::{
    availability::fail_for_machines,
    class,
    class_secret::{self, Contents},
    cleanup::delete as remove,
    deployment, effect,
    objects::{Ask, class_of, count, deployment_of, is_held_by_mcm, owner},
    provider::Provider,
    step::{FALLBACK, Flow, POLL, Step},
    wanted::{self, Naming, Wanted},
};

const DELETE: &str = "delete";
const REASON: &str = "the Worker is being deleted";
/// How long MCM gets to put its finalizer on the credentials of a new class.
const ACQUIRING: Duration = Duration::from_secs(10);

pub async fn delete(step: &mut Step<'_>, provider: &mut impl Provider) -> Flow {
    let seen = step.seen;
    let mut queries =
        seen.queries(&[Ask::Deployments, Ask::Sets, Ask::Machines, Ask::Controller, Ask::CredentialsMetadata]);
    // However large the pools have made these objects, their size must not block a deletion.
    queries.push(seen.query(Ask::Classes).only(&["secretRef", "credentialsSecretRef"]));
    queries.extend(class_secret::queries_without_user_data(step));
    step.need(queries)?;
    warn_of_unrestored(step);
    step.describe(effect::of_pools(step, &[], None));
    if seen.deployments().iter().any(|live| !is_deleting(live.0)) {
        provider.check_before_deleting(step).await?;
    }
    remove_machines(step, provider).await?;
    remove_classes(step)?;
    provider.delete(step).await
}

/// MCM cannot delete the server of a Machine that it has never seen.
fn warn_of_unrestored(step: &mut Step<'_>) {
    let never_announced = step.status()["machineDeployments"].is_null();
    let Some(state) = never_announced.then(|| MachineState::open(&step.status()["state"]).ok()).flatten() else {
        return;
    };
    let servers: Vec<_> = state.provider_ids().collect();
    if !servers.is_empty() {
        step.warn(format!("the restore never finished, so check that these servers are gone: {}", servers.join(", ")));
    }
}

async fn remove_machines(step: &mut Step<'_>, provider: &mut impl Provider) -> Flow {
    let seen = step.seen;
    let (deployments, sets, machines) = (seen.deployments(), seen.find(Ask::Sets), seen.find(Ask::Machines));
    if !machines.is_empty() {
        step.need(class_secret::credentials_query(step))?;
        class_secret::refresh_credentials(step, &[]);
        if let Err(stop) = replace_missing_classes(step, provider).await {
            let Some(cause) = stop.message() else { return Err(stop) };
            step.warn(format!("a MachineClass is missing, and cannot be made again: {cause}"));
        }
        deployment::skip_draining(step, REASON);
    }
    remove(step, deployments.iter().map(|live| live.0), REASON);
    // An unfinished restore leaves objects that nothing owns. Deleting a Machine before MCM holds
    // it would leak its server.
    if deployments.is_empty() {
        remove(step, sets.iter().copied().filter(|set| machines.is_empty() || is_held_by_mcm(set)), REASON);
        let is_loose = |machine: &&Value| sets.is_empty() || owner(machine, "MachineSet").is_none();
        remove(step, machines.iter().copied().filter(is_loose).filter(|machine| is_held_by_mcm(machine)), REASON);
    }
    if !step.call.dry_run {
        fail_for_machines(
            step,
            deployments.iter().copied().filter(|live| is_deleting(live.0) && !machines.is_empty()),
        )?;
    }
    let delay = if deployments.is_empty() { POLL } else { FALLBACK };
    wait_for_none(
        step,
        &[(machines, "Machine"), (sets, "MachineSet"), (seen.find(Ask::Deployments), "MachineDeployment")],
        delay,
    )
}

fn remove_classes(step: &mut Step<'_>) -> Flow {
    let seen = step.seen;
    let (classes, secrets) = (seen.find(Ask::Classes), seen.find(Ask::ClassSecrets));
    let is_held = seen.find(Ask::CredentialsMetadata).pop().map(is_held_by_mcm);
    // A finalizer that MCM added after our last look would stay for ever, since MCM is removed next.
    let is_new = |class: &&Value| !is_deleting(class) && step.is_younger_than(class, ACQUIRING);
    if is_held == Some(false) && seen.controller_runs() && classes.iter().any(is_new) {
        step.wait(DELETE, "waiting for machine-controller-manager to take up the credentials", POLL)?;
    }
    remove(step, classes.iter().copied(), REASON);
    remove(step, secrets.iter().copied(), REASON);
    step.look_again(DELETE, "the machine classes are deleted")?;

    let held_secrets = secrets.into_iter().filter(|secret| !finalizers(secret).is_empty()).collect();
    wait_for_none(step, &[(classes, "MachineClass"), (held_secrets, "class Secret")], POLL)?;
    if is_held == Some(true) {
        let name = step.call.subject.secret().1;
        step.wait_for_removal(
            DELETE,
            &format!("waiting for machine-controller-manager to release the Secret {name}{}", idle(step)),
            POLL,
            seen.find(Ask::CredentialsMetadata),
        )?;
    }
    Ok(())
}

async fn replace_missing_classes(step: &mut Step<'_>, provider: &mut impl Provider) -> Flow {
    let seen = step.seen;
    let mut sets = seen.find(Ask::Sets);
    sets.retain(|set| seen.named(Ask::Classes, class_of(set)).is_none() && count(set, "/status/replicas") > 0);
    if sets.is_empty() {
        return Ok(());
    }
    let pools = wanted::pools(&step.call.subject.spec.pools, step.cluster())?;
    let stored = MachineState::default();
    let naming = Naming::new(step, &stored);
    // To delete a server, any class of its zone will do.
    let is_for = |zone: &Wanted<'_>, set: &Value| zone.name() == deployment_of(set);
    let mut zones = provider.wanted(step, &pools, naming)?;
    zones.retain(|zone| sets.iter().any(|set| is_for(zone, set)));
    let is_needed = |pool: &Pool| zones.iter().any(|zone| zone.blueprint.pool.name == pool.name);
    let mut queries = class_secret::user_data_queries(step, pools.iter().filter(|pool| is_needed(pool)));
    queries.push(seen.query(Ask::Classes));
    step.need(queries)?;
    let contents = Contents::read(step, &pools, is_needed)?;
    provider.look_up(step).await?;
    let wanted = provider.wanted(step, &pools, naming)?;
    let class_for = |set| Some((class_of(set), wanted.iter().find(|zone| is_for(zone, set))?));
    let classes: Vec<_> = sets.into_iter().filter_map(class_for).collect();
    class::write(step, DELETE, &classes, &contents)
}

fn wait_for_none(step: &Step<'_>, kinds: &[(Vec<&Value>, &str)], delay: Duration) -> Flow {
    let left: Vec<_> =
        kinds.iter().filter(|(all, _)| !all.is_empty()).map(|(all, kind)| format!("{kind}: {}", all.len())).collect();
    if left.is_empty() {
        return Ok(());
    }
    step.wait_for_removal(
        DELETE,
        &format!("waiting for machine-controller-manager to delete what is left ({}){}", left.join(", "), idle(step)),
        delay,
        kinds.iter().flat_map(|(all, _)| all.iter().copied()),
    )
}

fn idle(step: &Step<'_>) -> &'static str {
    if step.seen.controller_runs() { "" } else { "; it is not running" }
}
