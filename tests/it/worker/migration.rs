//! Moving a Worker to another seed.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Migrate, Reconcile, Restore};
use trowel_gardener::worker::state::MachineState;
use trowel_sandbox::mcm;

use super::{NOTHING, PLATFORM};
use crate::support::{
    assert_contains,
    nodes::{MCM, Nodes, machine_state, pool},
    world::Replica,
};

#[tokio::test]
async fn both_shapes_of_the_state_bring_back_every_machine_before_mcm_starts() {
    for packed in [true, false] {
        let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
        nodes.edit("MachineDeployment", "cpu-z1", json!({"spec": {"replicas": 2}})).reconcile().await;
        let machines = nodes.names("Machine");
        let state = machine_state(&nodes.seed);
        assert!(nodes.advance(Migrate).await.done().outcome.changes.is_empty());

        nodes.start_on_another_seed(if packed { state.packed() } else { json!(state) });
        nodes.finish(Restore).await.done();
        assert_eq!((nodes.names("Machine"), nodes.replicas()), (machines, vec![2, 1]));
        let mut kinds: Vec<_> =
            nodes.writes().iter().map(|write| write.rsplit(' ').nth(1).unwrap().to_owned()).collect();
        kinds.dedup();
        assert_eq!(kinds, ["Secret", "MachineClass", "Machine", "MachineSet", "MachineDeployment", "Deployment"]);
    }
}

#[tokio::test]
async fn machines_that_do_not_fit_in_one_message_are_restored_in_several() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"], "minimum": 3, "maximum": 3}))]).await;
    let machines = nodes.names("Machine");
    for name in &machines {
        nodes.edit("Machine", name, json!({"spec": {"providerID": "x".repeat(4 << 20)}}));
    }
    nodes.move_to_another_seed();
    let first = nodes.ask(Restore).await;
    nodes.apply(&first.outcome.changes);
    first.waiting("1 Machine(s) are still to be restored");
    assert_eq!((nodes.names("Machine").len(), nodes.names("MachineSet").len()), (2, 0));
    nodes.advance(Restore).await;
    assert_eq!((nodes.names("Machine"), nodes.names("MachineSet").len()), (machines, 1));
}

#[tokio::test]
async fn an_mcm_that_runs_already_is_stopped_first() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    nodes.move_to_another_seed();
    nodes.edit("Deployment", MCM, json!({"spec": {"replicas": 1}, "status": {"replicas": 1}}));
    nodes.advance(Restore).await.waiting("machine-controller-manager to stop");
    assert_eq!(nodes.names("Machine"), NOTHING);
    let stopping = json!({"name": "mcm", "labels": {"role": MCM}, "deletionTimestamp": nodes.now});
    nodes.seed.insert(json!({"apiVersion": "v1", "kind": "Pod", "metadata": stopping}));
    nodes.edit("Deployment", MCM, json!({"status": null})).advance(Restore).await.waiting("to stop");
    nodes.seed.remove(&nodes.get("Pod", "mcm").clone());
    nodes.finish(Restore).await.done();
}

#[tokio::test]
async fn a_restore_in_the_middle_of_a_roll_has_a_class_for_the_old_machines() {
    let mut nodes =
        Nodes::running(&[pool("cpu", json!({"zones": ["a"]})), pool("dropped", json!({"zones": ["a"]}))]).await;
    nodes.pools(&[pool("cpu", json!({"zones": ["a"], "nodeAgentSecretName": "agent-2"}))]).advance(Reconcile).await;
    mcm::play(&mut nodes.seed);
    nodes.continuation = None;
    nodes.move_to_another_seed();

    assert_contains(
        nodes.advance(Restore).await.warnings(),
        "dropped-z1 any more, so its 2 machine(s) are not restored",
    );
    assert_eq!([nodes.names("Machine").len(), nodes.names("MachineClass").len()], [4, 2]);
    nodes.finish(Restore).await.done();
    assert_eq!([nodes.names("Machine").len(), nodes.names("MachineClass").len()], [2, 1]);
}

#[tokio::test]
async fn a_restored_template_keeps_the_annotations_whose_loss_would_roll_it() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"]}))]).await;
    let metadata = json!({"labels": {"machine-template-hash": "1"}, "annotations": {"rolled": "once"}});
    nodes.edit("MachineSet", &nodes.names("MachineSet")[0], json!({"spec": {"template": {"metadata": metadata}}}));
    nodes.move_to_another_seed();
    nodes.finish(Restore).await.done();
    let expected =
        json!({"labels": {"name": nodes.deployment("cpu-z1")["metadata"]["name"]}, "annotations": {"rolled": "once"}});
    assert_eq!(nodes.deployment("cpu-z1")["spec"]["template"]["metadata"], expected);
}

#[tokio::test]
async fn a_hibernated_shoot_is_restored_without_starting_mcm() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    nodes.hibernate(true).reconcile().await;
    nodes.shoot(json!({"status": {"hibernated": true}})).move_to_another_seed();
    nodes.advance(Restore).await.done();
    assert_eq!(nodes.replicas(), [0, 0]);
    assert!(nodes.writes().iter().all(|write| !write.contains("scale")));
}

#[tokio::test]
async fn an_empty_state_means_no_machines_only_where_gardener_is_known_to_fill_it() {
    let cases = [
        (json!("v1.133.2"), None, Some("Gardener v1.133 keeps")),
        (json!(null), None, Some("set workers.gardenerVersion")),
        (json!(null), Some("v1.134"), None),
        (json!("v1.134.0"), None, None),
    ];
    for (stated, configured, refusal) in cases {
        let mut nodes = Nodes::simulated().await;
        nodes.world.service = Replica::start(json!({"workers": {"gardenerVersion": configured}})).await;
        nodes.shoot(json!({"status": {"gardener": {"version": stated}}})).start_on_another_seed(Value::Null);
        let reply = nodes.finish(Restore).await;
        assert_eq!(nodes.writes().is_empty(), refusal.is_some());
        match refusal {
            Some(message) => drop(reply.failed(PLATFORM, message)),
            None => drop(reply.done()),
        }
    }
}

pub async fn with_the_older_migrate(nodes: &mut Nodes) {
    nodes.world.service = Replica::start(json!({"workers": {"olderMigrate": true}})).await;
    nodes.shoot(json!({"status": {"gardener": {"version": "v1.81.6"}}}));
}

#[tokio::test]
async fn the_older_migrate_stores_the_machines_and_then_removes_them_without_their_servers() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    with_the_older_migrate(&mut nodes).await;
    let mut finalizers = nodes.get("Secret", "cloudprovider")["metadata"]["finalizers"].clone();
    finalizers.as_array_mut().unwrap().push(json!("example.com/other"));
    nodes.edit("Secret", "cloudprovider", json!({"metadata": {"finalizers": finalizers}}));
    let machines = nodes.names("Machine");
    let before = machine_state(&nodes.seed);

    nodes.finish(Migrate).await.done();
    assert_eq!(nodes.writes()[0], format!("patch the scale of Deployment {MCM}"));
    assert_eq!(nodes.seed.objects().count(), 3);
    assert_eq!(nodes.get("Secret", "cloudprovider")["metadata"]["finalizers"], json!(["example.com/other"]));
    let state = nodes.status()["state"].clone();
    assert!(state["machineDeployments"].is_object());
    assert_eq!(MachineState::open(&state).unwrap(), before);

    nodes.start_on_another_seed(state);
    nodes.finish(Restore).await.done();
    assert_eq!(nodes.names("Machine"), machines);
}

#[tokio::test]
async fn the_older_migrate_is_never_run_under_a_gardener_that_would_lose_the_machines() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    with_the_older_migrate(&mut nodes).await;
    let reply = nodes.shoot(json!({"status": {"gardener": {"version": "v1.82.0"}}})).advance(Migrate).await.done();
    assert_contains(reply.warnings(), "workers.olderMigrate is ignored");
    assert_eq!(nodes.writes(), NOTHING);
}

#[tokio::test]
async fn a_pending_manual_update_is_still_pending_after_a_restore() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"updateStrategy": "ManualInPlaceUpdate"}))]).await;
    nodes.pool(json!({"machineImage": {"version": "2.0"}})).reconcile().await;
    nodes.move_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!(nodes.status()["inPlaceUpdates"], Value::Null);
}

#[tokio::test]
async fn a_state_that_fits_no_pool_is_refused_and_a_deletion_names_its_servers() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    nodes.move_to_another_seed();
    nodes.pools(&[pool("other", json!({}))]).advance(Restore).await.failed(PLATFORM, "none for any of the pools");
    assert_eq!(nodes.writes(), NOTHING);
    assert_contains(nodes.advance(Delete).await.done().warnings(), "check that these servers are gone: simulated:///");
}
