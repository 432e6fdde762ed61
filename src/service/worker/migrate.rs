//! Migrate. Today gardenlet saves and removes the machine objects itself. Trowel only makes sure
//! that they bear its notes.
//!
//! Before Gardener v1.82 that was the extension's job: store the objects in the Worker, then delete
//! them without their finalizers, so that the servers live on.

use std::collections::HashSet;

use serde_json::{Value, json};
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
    cleanup::delete,
    controller, notes,
    objects::{Ask, deployment_of, name},
    provider::Provider,
    step::{BATCH, Flow, Step},
};

const MIGRATE: &str = "migrate";
const REASON: &str = "the cluster is leaving this seed; its servers stay";
/// From this release on, gardenlet computes the state from the objects *after* Migrate.
const GARDENLET_MIGRATES: Version = Version(1, 82);
/// In the state: the UID of the Worker whose Migrate stored it. Go ignores the key.
const STORED_BY: &str = "trowelMigrated";
/// etcd takes 1.5 MiB for the whole Worker.
const MAX_PLAIN_BYTES: usize = 1 << 20;

pub fn migrate(step: &mut Step<'_>, provider: &impl Provider) -> Flow {
    notes::hand_over(step, MIGRATE, provider.has_cloud_resources(step))?;
    if !step.settings.workers.older_migrate {
        return Ok(());
    }
    if let Some(version) = step.gardener_version().filter(|version| *version >= GARDENLET_MIGRATES) {
        step.warn(format!(
            "workers.olderMigrate is ignored: Gardener v{version} would then save an empty machine state"
        ));
        return Ok(());
    }
    let seen = step.seen;
    let whole = [
        seen.all(machine::API_VERSION, "MachineSet").only(&["spec"]),
        seen.all(machine::API_VERSION, "Machine").only(&["spec", "status.node"]),
    ];
    let bare =
        seen.queries(&[Ask::Classes, Ask::ClassSecrets, Ask::CredentialsMetadata]).into_iter().map(Query::metadata);
    step.need(seen.queries(&[Ask::Deployments, Ask::Controller]).into_iter().chain(whole).chain(bare))?;

    controller::stop(step, MIGRATE, REASON)?;
    store_state(step);
    let kinds = [Ask::Machines, Ask::Sets, Ask::Deployments, Ask::Classes, Ask::ClassSecrets];
    let left: Vec<_> = kinds.into_iter().flat_map(|ask| seen.find(ask)).collect();
    let batch = &left[..if step.call.dry_run { left.len() } else { left.len().min(BATCH) }];
    let held = batch.iter().filter(|object| !finalizers(object).is_empty());
    step.change(held.map(|object| Change::patch(object, "", &json!({"metadata": {"finalizers": null}}), REASON)));
    delete(step, batch.iter().copied(), REASON);
    step.look_again(MIGRATE, &format!("{} machine object(s) are still to be removed", left.len() - batch.len()))?;

    step.change(
        seen.find(Ask::CredentialsMetadata).pop().and_then(|secret| Change::release(secret, &FINALIZERS, REASON)),
    );
    Ok(())
}

/// Once the removal has begun the objects are only a part of the state, and must not replace it.
fn store_state(step: &mut Step<'_>) {
    let (worker, live) = (&step.call.subject, live_state(step));
    let ours = MachineState::open(&worker.status.state)
        .ok()
        .filter(|_| worker.status.state[STORED_BY] == *worker.metadata.uid);
    if live.machine_deployments.is_empty()
        || ours.is_some_and(|stored| object_names(&live).is_subset(&object_names(&stored)))
    {
        return;
    }
    let mut state = json!(live);
    if state.to_string().len() > MAX_PLAIN_BYTES {
        state = live.packed();
        step.warn("the machine state is too large to store uncompressed, so only Trowel or a Gardener of v1.82 or later can restore it".to_owned());
    }
    state[STORED_BY] = json!(worker.metadata.uid);
    step.set_status(json!({"state": state}));
}

fn live_state(step: &Step<'_>) -> MachineState {
    let (sets, machines) = (step.seen.find(Ask::Sets), step.seen.find(Ask::Machines));
    let entries = step.seen.deployments().into_iter().map(|live| {
        let own = |objects: &[&Value]| -> Vec<_> {
            objects
                .iter()
                .filter(|object| deployment_of(object) == name(live.0))
                .filter_map(|object| StoredObject::of(object))
                .collect()
        };
        let machines = own(&machines).into_iter().filter(StoredObject::has_server).collect();
        (live.name().to_owned(), Stored { replicas: live.replicas(), machine_sets: own(&sets), machines })
    });
    MachineState { machine_deployments: entries.filter(|(_, stored)| !stored.machine_sets.is_empty()).collect() }
}

fn object_names(state: &MachineState) -> HashSet<&str> {
    let objects =
        state.machine_deployments.values().flat_map(|stored| stored.machine_sets.iter().chain(&stored.machines));
    objects.map(|object| object.metadata.name.as_str()).collect()
}
