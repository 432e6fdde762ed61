//! Delete: first the machines, then their classes, then what they needed in the cloud.
//!
//! MCM needs a machine's class to delete its server. So no class goes while a Machine is left, and
//! a Worker without machines is deleted without a look at its pools.

use std::time::Duration;

use serde_json::Value;
use trowel_gardener::worker::{Pool, state::MachineState};

use super::{
    availability::fail_for_machines,
    class,
    class_secret::{self, Contents},
    context::{FALLBACK, POLL, WorkerContext},
    deployment, effect,
    flow::Flow,
    naming::Naming,
    objects::{LiveSet, MachineQuery},
    phase::Phase,
    pools,
    provider::WorkerHooks,
    wanted::Wanted,
};

const REASON: &str = "the Worker is being deleted";
/// How long MCM gets to put its finalizer on the credentials of a new class.
const FINALIZER_DELAY: Duration = Duration::from_secs(10);

pub async fn delete(cx: &mut WorkerContext<'_>, hooks: &mut dyn WorkerHooks) -> Flow {
    let objects = cx.objects;
    let mut queries = objects.queries(&[
        MachineQuery::Deployments,
        MachineQuery::Sets,
        MachineQuery::Machines,
        MachineQuery::Controller,
        MachineQuery::CredentialsMetadata,
    ]);
    // However large the pools have made these objects, their size must not block a deletion.
    queries.push(objects.query(MachineQuery::Classes).only(&["secretRef", "credentialsSecretRef"]));
    queries.extend(class_secret::queries_without_user_data(cx));
    cx.need(queries)?;

    warn_of_unrestored(cx);
    cx.describe(effect::of_pools(cx, &[], None));
    if objects.deployments.iter().any(|live| !live.metadata.is_deleting()) {
        hooks.check_before_deleting(cx).await?;
    }
    if !objects.machines.is_empty() {
        prepare_machines(cx, hooks).await?;
    }
    remove_machines(cx)?;
    remove_classes(cx)?;
    hooks.delete(cx).await
}

/// MCM cannot delete the server of a Machine that it has never seen.
fn warn_of_unrestored(cx: &mut WorkerContext<'_>) {
    let has_been_reconciled = !cx.status()["machineDeployments"].is_null();
    if has_been_reconciled {
        return;
    }
    let Ok(state) = MachineState::open(&cx.status()["state"]) else { return };
    let servers: Vec<_> = state.provider_ids().collect();
    if !servers.is_empty() {
        cx.warn(format!("the restore never finished, so check that these servers are gone: {}", servers.join(", ")));
    }
}

/// Gives MCM all that it needs to delete the servers: a class and working credentials, and leave to skip draining.
async fn prepare_machines(cx: &mut WorkerContext<'_>, hooks: &mut dyn WorkerHooks) -> Flow {
    cx.need(class_secret::credentials_query(cx))?;
    class_secret::refresh_credentials(cx, &[]);
    if let Err(stop) = replace_missing_classes(cx, hooks).await {
        let Some(cause) = stop.failure_message() else { return Err(stop) };
        cx.warn(format!("a MachineClass is missing, and cannot be made again: {cause}"));
    }
    deployment::skip_draining(cx, REASON);
    Ok(())
}

fn remove_machines(cx: &mut WorkerContext<'_>) -> Flow {
    let objects = cx.objects;
    cx.delete(objects.deployments.raw(), REASON);
    if objects.deployments.is_empty() {
        remove_ownerless(cx);
    }
    if !cx.call.dry_run && !objects.machines.is_empty() {
        fail_for_machines(cx, objects.deployments.iter().filter(|live| live.metadata.is_deleting()))?;
    }
    let left = [
        ("Machine", objects.machines.raw()),
        ("MachineSet", objects.sets.raw()),
        ("MachineDeployment", objects.deployments.raw()),
    ];
    wait_for_none(cx, &left, if objects.deployments.is_empty() { POLL } else { FALLBACK })
}

/// An unfinished restore leaves sets and machines that nothing owns. Deleting a Machine before it has MCM's finalizer
/// would leak its server.
fn remove_ownerless(cx: &mut WorkerContext<'_>) {
    let objects = cx.objects;
    let sets = objects.sets.iter().filter(|set| objects.machines.is_empty() || set.metadata.has_finalizer_of_mcm());
    cx.delete(sets.map(|set| set.raw), REASON);
    let machines = objects.machines.iter().filter(|machine| {
        let is_ownerless = objects.sets.is_empty() || machine.metadata.owner("MachineSet").is_none();
        is_ownerless && machine.metadata.has_finalizer_of_mcm()
    });
    cx.delete(machines.map(|machine| machine.raw), REASON);
}

fn remove_classes(cx: &mut WorkerContext<'_>) -> Flow {
    let objects = cx.objects;
    let credentials = objects.credentials_metadata.as_ref();
    // A finalizer that MCM added after our last look would stay for ever, since MCM is removed next.
    let has_new_class = objects
        .classes
        .iter()
        .any(|class| !class.metadata.is_deleting() && cx.is_younger_than(&class.metadata, FINALIZER_DELAY));
    let lacks_finalizer = credentials.is_some_and(|secret| !secret.metadata.has_finalizer_of_mcm());
    if has_new_class && lacks_finalizer && objects.controller_runs() {
        cx.wait(Phase::Delete, "waiting for machine-controller-manager to take up the credentials", POLL)?;
    }
    cx.delete(objects.classes.raw(), REASON);
    cx.delete(objects.class_secrets.raw(), REASON);
    cx.look_again(Phase::Delete, "the machine classes are deleted")?;

    let held_secrets = objects.class_secrets.iter().filter(|secret| !secret.metadata.finalizers.is_empty());
    let held_secrets = held_secrets.map(|secret| secret.raw).collect();
    wait_for_none(cx, &[("MachineClass", objects.classes.raw()), ("class Secret", held_secrets)], POLL)?;
    if let Some(secret) = credentials
        && secret.metadata.has_finalizer_of_mcm()
    {
        let name = &secret.metadata.name;
        let message = format!("waiting for machine-controller-manager to release the Secret {name}{}", if_stopped(cx));
        cx.wait_for_removal(Phase::Delete, &message, POLL, [secret.raw])?;
    }
    Ok(())
}

async fn replace_missing_classes(cx: &mut WorkerContext<'_>, hooks: &mut dyn WorkerHooks) -> Flow {
    let objects = cx.objects;
    let mut sets: Vec<_> = objects.sets.iter().collect();
    sets.retain(|set| objects.classes.named(set.class()).is_none() && set.status.replicas > 0);
    if sets.is_empty() {
        return Ok(());
    }
    let pools = pools::read(&cx.call.subject.spec.pools, cx.cluster())?;
    let nothing_stored = MachineState::default();
    let naming = Naming::new(cx, &nothing_stored);
    // To delete a server, any class of its zone will do.
    let is_for = |zone: &Wanted<'_>, set: &LiveSet<'_>| zone.name() == set.metadata.deployment();
    let mut zones = hooks.wanted(cx, &pools, naming)?;
    zones.retain(|zone| sets.iter().any(|set| is_for(zone, set)));

    let is_needed = |pool: &Pool| zones.iter().any(|zone| zone.blueprint.pool.name == pool.name);
    let mut queries = class_secret::user_data_queries(cx, pools.iter().filter(|pool| is_needed(pool)));
    queries.push(objects.query(MachineQuery::Classes));
    cx.need(queries)?;
    let contents = Contents::read(cx, &pools, is_needed)?;
    hooks.look_up(cx).await?;

    let wanted = hooks.wanted(cx, &pools, naming)?;
    let mut classes = Vec::new();
    for set in sets {
        if let Some(zone) = wanted.iter().find(|zone| is_for(zone, set)) {
            classes.push((set.class(), zone));
        }
    }
    class::write(cx, Phase::Delete, &classes, &contents)
}

/// Goes on only once there is no object left of any of these kinds.
fn wait_for_none(cx: &WorkerContext<'_>, kinds: &[(&str, Vec<&Value>)], delay: Duration) -> Flow {
    let counts: Vec<_> = kinds
        .iter()
        .filter(|(_, left)| !left.is_empty())
        .map(|(kind, left)| format!("{kind}: {}", left.len()))
        .collect();
    if counts.is_empty() {
        return Ok(());
    }
    let message = format!(
        "waiting for machine-controller-manager to delete what is left ({}){}",
        counts.join(", "),
        if_stopped(cx)
    );
    cx.wait_for_removal(Phase::Delete, &message, delay, kinds.iter().flat_map(|(_, left)| left.iter().copied()))
}

/// What a message about waiting for MCM ends with.
fn if_stopped(cx: &WorkerContext<'_>) -> &'static str {
    if cx.objects.controller_runs() { "" } else { "; it is not running" }
}
