//! When the wait for machines ends, and how it fails.

use serde_json::{Value, json};
use trowel_api::{
    Operation::Reconcile,
    v1::{Observed, outcome},
};
use trowel_sandbox::mcm;

use crate::support::{
    assert_contains,
    cloud::text,
    nodes::{MCM, Nodes, pool},
    world::Reply,
};

fn failed(machines: &[(&str, &str)]) -> Value {
    let entries =
        machines.iter().map(|(name, description)| json!({"name": name, "lastOperation": {"description": description}}));
    json!({"status": {"failedMachines": Value::from_iter(entries)}})
}

#[track_caller]
fn failed_without_code(reply: Reply, saying: &str) {
    let Some(outcome::Result::Failure(failure)) = reply.outcome.result else { panic!("{:?}", reply.outcome.result) };
    assert_contains(failure.message, saying);
    assert!(failure.codes.is_empty());
}

#[tokio::test]
async fn each_obstacle_is_named_with_its_pool_and_counts() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({})), pool("fine", json!({}))]).await;
    let healthy = nodes.seed.clone();
    let name = nodes.world.shoot.name.clone();
    let conditions = |r#type, status| json!({"conditions": [{"type": r#type, "status": status}, {"type": "Available", "status": "True"}]});
    let cases = [
        (json!({"observedGeneration": 0}), "machine-controller-manager to take up"),
        (json!({"availableReplicas": 0}), "pool cpu has 2 updated and 1 available of 2, and waits for 1 machine(s) of"),
        (json!({"unavailableReplicas": 1}), "to join"),
        (json!({"replicas": 3}), "2 old machine(s) of"),
        (conditions("Available", "False"), "the condition Available"),
        (conditions("Progressing", "False"), "the condition Progressing"),
        (conditions("ReplicaFailure", "True"), "the condition ReplicaFailure"),
        (conditions("Frozen", "True"), "the condition Frozen"),
    ];
    for (status, message) in cases {
        nodes.seed = healthy.clone();
        let wait = nodes
            .edit("MachineDeployment", "cpu-z2", json!({"status": status}))
            .advance(Reconcile)
            .await
            .waiting(message);
        assert!(wait.message.contains(&format!("{name}-cpu-z2")) && !wait.message.contains("fine"), "{}", wait.message);
    }
    nodes.seed = healthy;
    let preserved = json!({"availableReplicas": 0, "unavailableReplicas": 1, "preservedFailedReplicas": 1});
    nodes.edit("MachineDeployment", "cpu-z2", json!({"status": preserved})).advance(Reconcile).await.done();
}

#[tokio::test]
async fn failed_machines_are_reported_at_once_with_their_code() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let quota = "Quota exceeded for cores";
    nodes.edit("MachineDeployment", "cpu-z1", failed(&[("m1", quota), ("m2", quota), ("m3", "it never joined")]));
    for hibernating in [false, true] {
        nodes.hibernate(hibernating).advance(Reconcile).await;
        mcm::play(&mut nodes.seed);
        let message = "machine(s) m1, m2 failed: Quota exceeded for cores. machine(s) m3 failed: it never joined";
        nodes.advance(Reconcile).await.failed("ERR_INFRA_QUOTA_EXCEEDED", message);
    }
}

#[tokio::test]
async fn a_failure_from_before_a_correction_does_not_fail_the_shoot_again() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    nodes.edit("MachineDeployment", "cpu-z1", failed(&[("m1", "Quota exceeded")]));
    nodes.pool(json!({"nodeAgentSecretName": "smaller"})).advance(Reconcile).await.waiting("to take up");
}

#[tokio::test]
async fn a_slow_rollout_is_no_failure_until_it_stops_moving() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    for old in [9, 8, 7] {
        nodes.edit("MachineDeployment", "cpu-z1", json!({"status": {"replicas": old + 1}}));
        nodes.advance(Reconcile).await.waiting("to be replaced");
        nodes.pass_time(299).advance(Reconcile).await.waiting("to be replaced");
    }
    failed_without_code(nodes.pass_time(1).advance(Reconcile).await, "no progress after 300 s: pool cpu has");
}

#[tokio::test]
async fn a_waiting_worker_is_seldom_looked_at_but_never_later_than_its_limit() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    nodes.edit("MachineDeployment", "cpu-z1", json!({"status": {"replicas": 9}}));
    for (passed, delay) in [(0, 150), (280, 20)] {
        let wait = nodes.pass_time(passed).advance(Reconcile).await.waiting("to be replaced");
        assert_eq!(trowel_api::time::delay(wait.delay).as_secs(), delay);
    }
}

#[tokio::test]
async fn mcm_is_restarted_only_once_it_has_had_two_minutes_for_a_machine_set() {
    for (young, restarted) in [("", true), ("Pod", false), ("MachineClass", false), ("MachineDeployment", false)] {
        let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"]}))]).await;
        nodes
            .seed
            .insert(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "mcm", "labels": {"role": MCM}}}));
        nodes.pool(json!({"nodeAgentSecretName": "agent-2"})).advance(Reconcile).await.waiting("to take up");
        nodes.pass_time(119).advance(Reconcile).await.waiting("to take up");
        let created = json!({"metadata": {"creationTimestamp": nodes.now}});
        for name in nodes.names(young) {
            nodes.edit(young, &name, created.clone());
        }
        let reply = nodes.pass_time(1).advance(Reconcile).await;
        assert_eq!(nodes.names("Pod").is_empty(), restarted, "{young}");
        if restarted {
            failed_without_code(reply, "machine-controller-manager is stuck");
        } else {
            reply.waiting("to take up");
        }
    }
}

fn recorded(nodes: &Nodes) -> Value {
    nodes.status()["inPlaceUpdates"]["workerPoolToHashMap"].clone()
}

#[tokio::test]
async fn an_automatic_in_place_update_is_recorded_when_it_is_through() {
    let mut nodes =
        Nodes::running(&[pool("cpu", json!({"updateStrategy": "AutoInPlaceUpdate"})), pool("rolling", json!({}))])
            .await;
    let spec = &nodes.deployment("cpu-z1")["spec"];
    assert_eq!(
        spec["strategy"],
        json!({"type": "InPlaceUpdate", "inPlaceUpdate": {"orchestrationType": "Auto", "maxSurge": 1, "maxUnavailable": 0}})
    );
    assert_eq!(spec["template"]["metadata"]["labels"]["worker.gardener.cloud/name"], "test");
    let first = recorded(&nodes);
    assert_eq!((first.as_object().unwrap().len(), text(&first["cpu"]).len()), (1, 16));

    nodes.pool(json!({"machineImage": {"version": "2.0"}})).advance(Reconcile).await.waiting("pool cpu");
    assert_eq!(recorded(&nodes), first);
    nodes.reconcile().await;
    assert_ne!(recorded(&nodes), first);
    nodes.pools(&[pool("rolling", json!({}))]).reconcile().await;
    assert_eq!(recorded(&nodes), Value::Null);
}

#[tokio::test]
async fn a_manual_update_is_left_to_the_user_and_recorded_after_the_last_node() {
    let mut nodes =
        Nodes::running(&[pool("cpu", json!({"updateStrategy": "ManualInPlaceUpdate", "zones": ["a"]}))]).await;
    let first = recorded(&nodes);
    let machines = nodes.names("Machine");
    nodes.pool(json!({"machineImage": {"version": "2.0"}})).reconcile().await;
    assert_eq!(
        (recorded(&nodes), nodes.names("Machine"), nodes.names("MachineClass").len()),
        (first.clone(), machines.clone(), 2)
    );
    assert!(nodes.seed.of_kind("MachineClass").all(|class| !trowel_api::is_deleting(class)));

    let selected = |reason| json!({"status": {"conditions": [{"type": "InPlaceUpdate", "reason": reason}]}});
    nodes.edit("Machine", &machines[0], selected("CandidateForUpdate")).advance(Reconcile).await.done();
    nodes
        .edit("Machine", &machines[0], selected("SelectedForUpdate"))
        .advance(Reconcile)
        .await
        .waiting("1 old machine(s)");

    for (machine, is_last) in machines.iter().zip([false, true]) {
        nodes.seed.remove(&nodes.get("Machine", machine).clone());
        mcm::play(&mut nodes.seed);
        let objects =
            nodes.seed.objects().filter(|it| it["kind"] != "Secret").map(trowel_api::json::to_struct).collect();
        let mut request = nodes
            .step(Reconcile)
            .request(&nodes.seed.subject, Observed { objects, complete: true, ..Observed::default() });
        request.status_only = true;
        let reply = Reply::read(nodes.world.service.client.call(Reconcile, request).await.unwrap()).await.done();
        nodes.apply(&reply.outcome.changes);
        assert_eq!((reply.outcome.changes.len(), recorded(&nodes) != first), (usize::from(is_last), is_last));
    }
}
