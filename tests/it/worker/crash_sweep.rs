//! Kills the caller after each single change of each operation. MCM carries on meanwhile, and the
//! next caller remembers nothing.

use serde_json::json;
use trowel_api::{
    Operation::{self, Delete, Migrate, Reconcile, Restore},
    memory::Memory,
};
use trowel_gardener::worker::state::MachineState;
use trowel_sandbox::mcm;

use super::{NOTHING, migration::with_the_older_migrate};
use crate::support::nodes::{MCM, Nodes, machine_state, pool, server_group};

/// Runs the operation until it has made `limit` changes. Returns whether it was cut off.
async fn crash(nodes: &mut Nodes, operation: Operation, mut limit: usize) -> bool {
    loop {
        let reply = nodes.ask(operation).await;
        let changes = &reply.outcome.changes;
        nodes.apply(&changes[..limit.min(changes.len())]);
        nodes.play();
        nodes.continuation =
            if limit > changes.len() { reply.wait().and_then(|wait| wait.continuation.clone()) } else { None };
        if nodes.continuation.is_none() {
            return limit <= changes.len();
        }
        limit -= changes.len();
    }
}

async fn sweep(
    prepare: impl AsyncFn(&mut Nodes),
    operation: Operation,
    between: impl Fn(&mut Nodes),
    check: impl AsyncFn(&Nodes, &Memory),
) {
    let start = async || {
        let mut nodes = Nodes::simulated().await;
        nodes.pools(&[pool("cpu", server_group("affinity")), pool("old", json!({"zones": ["a"]}))]);
        prepare(&mut nodes).await;
        nodes
    };
    sweep_from(start, operation, between, check).await;
}

/// `between` acts after the crash, and `check` judges the end.
pub async fn sweep_from(
    start: impl AsyncFn() -> Nodes,
    operation: Operation,
    between: impl Fn(&mut Nodes),
    check: impl AsyncFn(&Nodes, &Memory),
) {
    for limit in 0.. {
        let mut nodes = start().await;
        let was_cut_off = crash(&mut nodes, operation, limit).await;
        between(&mut nodes);
        let before = nodes.seed.clone();
        nodes.finish(operation).await.done();
        check(&nodes, &before).await;
        if !was_cut_off {
            return assert!(limit > 5, "only {limit} changes");
        }
    }
}

async fn start(nodes: &mut Nodes) {
    nodes.reconcile().await;
}

/// Of deployments, classes, machines and server groups. What is only waiting for MCM to go counts as gone.
async fn counts(nodes: &Nodes) -> [usize; 4] {
    let count = |kind| nodes.seed.of_kind(kind).filter(|object| !trowel_api::is_deleting(object)).count();
    [count("MachineDeployment"), count("MachineClass"), count("Machine"), nodes.server_groups().await.len()]
}

#[tokio::test]
async fn creating() {
    sweep(async |_| {}, Reconcile, |_| {}, async |nodes, _| assert_eq!(counts(nodes).await, [3, 3, 4, 1])).await;
}

#[tokio::test]
async fn rolling_to_another_server_group_and_dropping_a_pool() {
    let prepare = async |nodes: &mut Nodes| {
        start(nodes).await;
        nodes.pools(&[pool("cpu", server_group("anti-affinity"))]);
    };
    let check = async |nodes: &Nodes, _: &Memory| {
        assert_eq!(counts(nodes).await, [2, 2, 2, 1]);
        assert_eq!(
            nodes.class_of("cpu-z1")["providerSpec"]["spec"]["serverGroupID"],
            nodes.server_groups().await[0]["id"]
        );
    };
    sweep(prepare, Reconcile, |_| {}, check).await;
}

#[tokio::test]
async fn hibernating() {
    let prepare = async |nodes: &mut Nodes| {
        start(nodes).await;
        nodes.hibernate(true);
    };
    let check = async |nodes: &Nodes, _: &Memory| {
        assert_eq!(counts(nodes).await, [3, 3, 0, 1]);
        assert_eq!(nodes.get("Deployment", MCM)["spec"]["replicas"], 0);
    };
    sweep(prepare, Reconcile, |_| {}, check).await;
}

#[tokio::test]
async fn deleting_ends_only_when_all_is_gone_and_creates_nothing() {
    let check = async |nodes: &Nodes, _: &Memory| {
        assert_eq!((counts(nodes).await, nodes.seed.objects().count()), ([0; 4], 3));
        assert_eq!(nodes.get("Secret", "cloudprovider")["metadata"]["finalizers"], json!([]));
    };
    sweep(start, Delete, |nodes| assert!(nodes.writes().iter().all(|write| !write.starts_with("create"))), check).await;
}

#[tokio::test]
async fn restoring_keeps_every_machine_and_revives_none_that_mcm_has_replaced() {
    let prepare = async |nodes: &mut Nodes| {
        start(nodes).await;
        nodes.move_to_another_seed();
    };
    let replace_one = |nodes: &mut Nodes| {
        if nodes.get("Deployment", MCM)["spec"]["replicas"] == 1 {
            nodes.seed.remove(&nodes.get("Machine", &nodes.names("Machine")[0]).clone());
            mcm::play(&mut nodes.seed);
        }
    };
    let check = async |nodes: &Nodes, before: &Memory| {
        let running = before.get("Deployment", MCM).unwrap()["spec"]["replicas"] == 1;
        let expected =
            if running { machine_state(before) } else { MachineState::open(&nodes.status()["state"]).unwrap() };
        let names = |state: MachineState| {
            Vec::from_iter(
                state.machine_deployments.into_values().flat_map(|it| it.machines).map(|it| it.metadata.name),
            )
        };
        assert_eq!(names(machine_state(&nodes.seed)), names(expected));
        assert_eq!(counts(nodes).await, [3, 3, 4, 1]);
    };
    sweep(prepare, Restore, replace_one, check).await;
}

#[tokio::test]
async fn the_older_migrate_never_stores_only_a_part() {
    let prepare = async |nodes: &mut Nodes| {
        start(nodes).await;
        with_the_older_migrate(nodes).await;
    };
    let check = async |nodes: &Nodes, _: &Memory| {
        let stored = MachineState::open(&nodes.status()["state"]).unwrap().machine_deployments;
        assert_eq!(
            Vec::from_iter(stored.values().map(|it| (it.machine_sets.len(), it.machines.len()))),
            [(1, 1), (1, 1), (1, 2)]
        );
        assert_eq!([nodes.names("Machine"), nodes.names("MachineClass")].concat(), NOTHING);
    };
    sweep(prepare, Migrate, |_| {}, check).await;
}
