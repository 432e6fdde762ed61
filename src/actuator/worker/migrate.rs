//! Migrate. Today gardenlet saves and removes the machine objects itself. Trowel only makes sure
//! that they bear its notes.
//!
//! Before Gardener v1.82 that was the extension's job: store the objects in the Worker, then delete
//! them without their finalizers, so that the servers live on.

use std::collections::HashSet;

use serde_json::json;
use trowel_api::{
    finalizers,
    v1::{Change, Query},
};
use trowel_gardener::{
    Version,
    machine::{self, FINALIZERS},
    worker::state::{MachineState, Stored, StoredObject},
};

use super::{
    context::{BATCH, WorkerContext},
    controller,
    flow::Flow,
    hand_over,
    objects::MachineQuery,
    phase::Phase,
    provider::WorkerHooks,
};

const REASON: &str = "the cluster is leaving this seed; its servers stay";
/// From this release on, gardenlet computes the state from the objects *after* Migrate.
const GARDENLET_MIGRATES: Version = Version(1, 82);
/// In the state: the UID of the Worker whose Migrate stored it. Go ignores the key.
const STORED_BY: &str = "trowelMigrated";
/// etcd takes 1.5 MiB for the whole Worker.
const MAX_PLAIN_BYTES: usize = 1 << 20;

pub fn migrate(cx: &mut WorkerContext<'_>, hooks: &dyn WorkerHooks) -> Flow {
    hand_over::write_notes(cx, hooks.has_cloud_resources(cx))?;
    if !cx.settings.workers.older_migrate {
        return Ok(());
    }
    if let Some(version) = cx.gardener_version()
        && version >= GARDENLET_MIGRATES
    {
        cx.warn(format!("workers.olderMigrate is ignored: Gardener v{version} would then save an empty machine state"));
        return Ok(());
    }
    cx.need(queries(cx))?;
    controller::stop(cx, Phase::Migrate, REASON)?;
    store_state(cx);
    remove_objects(cx)?;
    if let Some(secret) = &cx.objects.credentials_metadata {
        cx.change(Change::release(secret.raw, &FINALIZERS, REASON));
    }
    Ok(())
}

fn queries(cx: &WorkerContext<'_>) -> Vec<Query> {
    let objects = cx.objects;
    let mut queries = objects.queries(&[MachineQuery::Deployments, MachineQuery::Controller]);
    queries.push(objects.all(machine::API_VERSION, "MachineSet").only(&["spec"]));
    queries.push(objects.all(machine::API_VERSION, "Machine").only(&["spec", "status.node"]));
    let only_removed = [MachineQuery::Classes, MachineQuery::ClassSecrets, MachineQuery::CredentialsMetadata];
    queries.extend(objects.queries(&only_removed).into_iter().map(Query::metadata));
    queries
}

fn remove_objects(cx: &mut WorkerContext<'_>) -> Flow {
    let objects = cx.objects;
    let all = [
        objects.machines.raw(),
        objects.sets.raw(),
        objects.deployments.raw(),
        objects.classes.raw(),
        objects.class_secrets.raw(),
    ]
    .concat();
    let count = if cx.call.dry_run { all.len() } else { all.len().min(BATCH) };
    let (batch, left) = all.split_at(count);
    let with_finalizers = batch.iter().filter(|object| !finalizers(object).is_empty());
    cx.change(
        with_finalizers.map(|object| Change::patch(object, "", &json!({"metadata": {"finalizers": null}}), REASON)),
    );
    cx.delete(batch.iter().copied(), REASON);
    cx.look_again(Phase::Migrate, &format!("{} machine object(s) are still to be removed", left.len()))
}

fn store_state(cx: &mut WorkerContext<'_>) {
    let worker = &cx.call.subject;
    let live = live_state(cx);
    if live.machine_deployments.is_empty() {
        return;
    }
    // Once the removal has begun, the objects are only a part of the state, and must not replace it.
    if worker.status.state[STORED_BY] == *worker.metadata.uid
        && let Ok(stored) = MachineState::open(&worker.status.state)
        && object_names(&live).is_subset(&object_names(&stored))
    {
        return;
    }
    let mut state = json!(live);
    if state.to_string().len() > MAX_PLAIN_BYTES {
        state = live.packed();
        cx.warn("the machine state is too large to store uncompressed, so only Trowel or a Gardener of v1.82 or later can restore it".to_owned());
    }
    state[STORED_BY] = json!(worker.metadata.uid);
    cx.set_status(json!({"state": state}));
}

fn live_state(cx: &WorkerContext<'_>) -> MachineState {
    let mut state = MachineState::default();
    for live in cx.objects.deployments.iter() {
        let sets = cx.objects.sets_of(live.name());
        let machine_sets: Vec<_> = sets.into_iter().filter_map(|set| StoredObject::of(set.raw)).collect();
        if machine_sets.is_empty() {
            continue;
        }
        let own = cx.objects.machines.iter().filter(|machine| machine.metadata.deployment() == live.name());
        let machines =
            own.filter_map(|machine| StoredObject::of(machine.raw)).filter(StoredObject::has_server).collect();
        let stored = Stored { replicas: live.spec.replicas, machine_sets, machines };
        state.machine_deployments.insert(live.name().to_owned(), stored);
    }
    state
}

fn object_names(state: &MachineState) -> HashSet<&str> {
    let objects =
        state.machine_deployments.values().flat_map(|stored| stored.machine_sets.iter().chain(&stored.machines));
    objects.map(|object| object.metadata.name.as_str()).collect()
}
