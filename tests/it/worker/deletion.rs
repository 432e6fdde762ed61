//! Deleting a Worker.

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile, Restore},
    is_deleting,
    v1::{Observed, outcome},
};
use trowel_sandbox::mcm;

use super::NOTHING;
use crate::support::{
    assert_contains,
    nodes::{MCM, Nodes, pool, server_group},
    world::Reply,
};

#[tokio::test]
async fn classes_outlast_the_machines_and_the_worker_outlasts_mcms_hold_on_the_credentials() {
    let mut nodes = Nodes::running(&[pool("cpu", server_group("affinity"))]).await;
    nodes.advance(Delete).await.waiting("Machine: 2, MachineSet: 2, MachineDeployment: 2");
    assert!(nodes.seed.of_kind("Machine").all(|machine| machine["metadata"]["labels"]["force-deletion"] == "True"));
    assert!(nodes.seed.of_kind("MachineClass").all(|class| !is_deleting(class)));
    for _ in 0..3 {
        mcm::play(&mut nodes.seed);
    }

    nodes.advance(Delete).await.waiting("class Secret: 2");
    let credentials = nodes.get("Secret", "cloudprovider").clone();
    mcm::play(&mut nodes.seed);
    nodes.seed.insert(credentials);
    nodes.advance(Delete).await.waiting("to release the Secret cloudprovider");
    assert_eq!(nodes.server_groups().await.len(), 1);

    nodes.finish(Delete).await.done();
    assert_eq!(
        (nodes.names("Secret"), nodes.server_groups().await),
        (vec!["cloudprovider".to_owned(), "user-data".to_owned()], Vec::new())
    );
}

/// A Worker is deleted, and the caller has not sent one of the lists. Taking it for empty would leave machines behind.
#[tokio::test]
async fn a_list_that_was_not_fetched_is_not_taken_for_an_empty_one() {
    let nodes = Nodes::simulated().await;
    let call = async |fetched| {
        let request = nodes.step(Delete).request(&nodes.seed.subject, Observed { fetched, ..Observed::default() });
        Reply::read(nodes.world.service.client.call(Delete, request).await.unwrap()).await
    };
    let Some(outcome::Result::Need(need)) = call(Vec::new()).await.outcome.result else { panic!("no need") };
    for left_out in 0..need.queries.len() {
        let mut fetched = need.queries.clone();
        let query = fetched.remove(left_out);
        assert!(
            matches!(call(fetched).await.outcome.result, Some(outcome::Result::Need(need)) if need.queries == [query])
        );
    }
    call(need.queries).await.done();
}

#[tokio::test]
async fn a_worker_without_machines_needs_neither_mcm_nor_credentials_and_a_forced_one_nothing() {
    let mut nodes = Nodes::simulated().await;
    nodes.advance(Reconcile).await.waiting("to take up");
    let mut forced = nodes.step(Delete).request(&nodes.seed.subject, Observed::default());
    forced.force = true;
    forced.context = None;
    assert!(
        Reply::read(nodes.world.service.client.call(Delete, forced).await.unwrap())
            .await
            .done()
            .outcome
            .changes
            .is_empty()
    );

    for (kind, name) in [("Secret", "cloudprovider"), ("Secret", "user-data"), ("Deployment", MCM)] {
        nodes.seed.remove(&nodes.get(kind, name).clone());
    }
    nodes.advance(Delete).await.waiting("it is not running");
    nodes.advance(Delete).await.done();
    assert_eq!(nodes.seed.objects().count(), 0);
}

#[tokio::test]
async fn a_new_class_waits_briefly_for_mcm_to_take_up_the_credentials() {
    let mut nodes = Nodes::simulated().await;
    let created = json!({"name": "new", "creationTimestamp": nodes.now});
    nodes
        .seed
        .insert(json!({"apiVersion": "machine.sapcloud.io/v1alpha1", "kind": "MachineClass", "metadata": created}));
    nodes.advance(Delete).await.waiting("to take up the credentials");
    nodes.pass_time(10).advance(Delete).await.done();
}

#[tokio::test]
async fn a_machine_that_cannot_be_deleted_is_reported_with_its_code() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let failed = json!([{"name": "m1", "lastOperation": {"description": "Authentication failed"}}]);
    nodes.edit("MachineDeployment", "cpu-z1", json!({"status": {"failedMachines": failed}}));
    nodes.advance(Delete).await.waiting("");
    nodes.advance(Delete).await.failed("ERR_INFRA_UNAUTHENTICATED", "m1 failed: Authentication failed");
}

#[tokio::test]
async fn a_class_that_its_machines_need_is_made_again_if_that_can_be_done() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let class = nodes.class_of("cpu-z1").clone();
    nodes.seed.remove(&class);
    let reply = nodes.pool(json!({"machineType": "gone"})).advance(Delete).await;
    assert_contains(reply.warnings(), "a MachineClass is missing, and cannot be made again: spec.pools[0].machineType");

    nodes.pool(json!({"machineType": "small"})).advance(Delete).await.waiting("");
    assert_eq!(nodes.class_of("cpu-z1")["providerSpec"], class["providerSpec"]);
}

#[tokio::test]
async fn the_machines_of_an_unfinished_restore_go_only_once_mcm_holds_them() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    nodes.move_to_another_seed();
    let changes = nodes.ask(Restore).await.outcome.changes;
    let until = changes.iter().position(|change| change.to_string().starts_with("create MachineDeployment")).unwrap();
    nodes.apply(&changes[..until]);

    nodes.advance(Delete).await.waiting("it is not running");
    assert_eq!(nodes.seed.of_kind("Machine").filter(|machine| !is_deleting(machine)).count(), 2);
    nodes.edit("Deployment", MCM, json!({"spec": {"replicas": 1}})).finish(Delete).await.done();
    assert_eq!([nodes.names("Machine"), nodes.names("MachineSet")].concat(), NOTHING);
    assert_eq!(nodes.status()["machineDeployments"], Value::Null);
}
