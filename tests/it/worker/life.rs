//! Creating, scaling, rolling, hibernating and cleaning up.

use serde_json::{Value, json};
use trowel_api::Operation::Reconcile;
use trowel_sandbox::mcm;

use super::NOTHING;
use crate::support::{
    cloud::text,
    nodes::{MCM, Nodes, pool, server_group},
};

#[tokio::test]
async fn a_second_pass_writes_no_machine_object_and_no_pass_calls_the_cloud() {
    let mut nodes = Nodes::simulated().await;
    nodes.pool(json!({"minimum": 3, "priority": 7}));
    nodes.seed.remove(&nodes.get("Secret", "cloudprovider").clone());
    nodes.world.simulator().take_requests();
    assert_eq!(nodes.reconcile().await.len(), 6);
    assert_eq!((nodes.replicas(), nodes.names("Machine").len()), (vec![2, 1], 3));
    let name = |zone| format!("{}-cpu-z{zone}", nodes.world.shoot.name);
    let announced = json!([
        {"name": name(1), "minimum": 2, "maximum": 2, "priority": 7}, {"name": name(2), "minimum": 1, "maximum": 2, "priority": 7},
    ]);
    assert_eq!(nodes.status()["machineDeployments"], announced);

    // In one step, and with a later time although the clock has not moved on.
    for _ in 0..2 {
        let before = text(&nodes.status()["machineDeploymentsLastUpdateTime"]);
        let reply = nodes.ask(Reconcile).await.done();
        nodes.apply(&reply.outcome.changes);
        assert_eq!((nodes.writes().len(), reply.outcome.changes.len()), (0, 1));
        assert!(text(&nodes.status()["machineDeploymentsLastUpdateTime"]) > before);
    }
    assert!(nodes.world.simulator().take_requests().is_empty());
}

#[tokio::test]
async fn the_autoscalers_node_groups_are_announced_before_the_wait() {
    let mut nodes = Nodes::simulated().await;
    nodes.advance(Reconcile).await.waiting("machine-controller-manager to take up");
    assert_eq!(nodes.status()["machineDeployments"].as_array().unwrap().len(), 2);
}

/// The autoscaler changes the replicas too, and may do so between Trowel's read and its write.
#[tokio::test]
async fn the_autoscalers_count_is_written_only_outside_its_bounds_and_then_on_condition() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"maximum": 10}))]).await;
    nodes.edit("MachineDeployment", "cpu-z1", json!({"metadata": {"resourceVersion": "7"}, "spec": {"replicas": 4}}));
    assert_eq!(nodes.reconcile().await, NOTHING);

    let patch_of_first = async |nodes: &mut Nodes| {
        let changes = nodes.ask(Reconcile).await.outcome.changes;
        let change = json!(changes.iter().find(|change| change.to_string().ends_with("cpu-z1")).unwrap());
        (change["patch"]["merge"]["spec"]["replicas"].as_f64(), change["resourceVersion"].clone())
    };
    assert_eq!(patch_of_first(nodes.pool(json!({"labels": {"a": "b"}}))).await, (None, Value::Null));
    assert_eq!(patch_of_first(nodes.pool(json!({"maximum": 6}))).await, (Some(3.0), json!("7")));
    nodes.pool(json!({"minimum": 4, "maximum": 10})).reconcile().await;
    assert_eq!(nodes.replicas(), [4, 2]);
    nodes.pool(json!({"minimum": 1, "maximum": 1})).reconcile().await;
    assert_eq!(nodes.replicas(), [1, 0]);
    assert_eq!(nodes.reconcile().await, NOTHING);
}

#[tokio::test]
async fn a_roll_removes_nothing_until_the_new_machines_are_available() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"]})), pool("old", json!({"zones": ["a"]}))]).await;
    let before = nodes.names("Machine");
    nodes.pools(&[pool("cpu", json!({"zones": ["a"], "nodeAgentSecretName": "agent-2"}))]);
    for _ in 0..2 {
        nodes.advance(Reconcile).await.waiting("pool cpu has");
        mcm::play(&mut nodes.seed);
    }
    assert!(nodes.writes().iter().all(|write| !write.starts_with("delete")));

    nodes.advance(Reconcile).await.waiting("waiting for the deletion of");
    nodes.reconcile().await;
    mcm::play(&mut nodes.seed);
    assert_eq!(nodes.names("MachineDeployment"), ["cpu-z1"]);
    assert_eq!(
        [nodes.names("MachineClass").len(), nodes.names("MachineSet").len(), nodes.names("Secret").len()],
        [1, 1, 3]
    );
    assert!(nodes.names("Machine").len() == 2 && nodes.names("Machine").iter().all(|name| !before.contains(name)));
}

#[tokio::test]
async fn settings_come_and_go_without_a_roll_and_what_others_wrote_stays() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let theirs = json!({"example.com/by": "hand"});
    let metadata = json!({"labels": theirs, "annotations": theirs});
    nodes.edit(
        "MachineDeployment",
        "cpu-z1",
        json!({"metadata": metadata, "spec": {"paused": true, "template": {"metadata": metadata}}}),
    );
    let before = nodes.deployment("cpu-z1").clone();
    let machines = nodes.names("Machine");

    let settings = json!({
        "clusterAutoscaler": {"scaleDownUnneededTime": "90m", "scaleDownUtilizationThreshold": "0.5"},
        "machineControllerManager": {"machineDrainTimeout": "2h", "nodeConditions": ["A", "B"], "autoPreserveFailedMachineMax": 1},
        "taints": [{"key": "k", "effect": "NoSchedule"}], "annotations": {"n": "v"},
    });
    nodes.pool(settings).reconcile().await;
    let after = nodes.deployment("cpu-z1");
    let annotations = json!({
        "example.com/by": "hand", "autoscaler.gardener.cloud/scale-down-unneeded-time": "1h30m0s",
        "autoscaler.gardener.cloud/scale-down-utilization-threshold": "0.5",
    });
    assert_eq!(after["metadata"]["annotations"], annotations);
    let spec = &after["spec"];
    let machine = &spec["template"]["spec"];
    assert_eq!(
        json!([machine["drainTimeout"], machine["nodeConditions"], spec["autoPreserveFailedMachineMax"]]),
        json!(["2h0m0s", "A,B", 1])
    );
    assert_eq!(spec["template"]["metadata"], before["spec"]["template"]["metadata"]);

    nodes.pools(&[pool("cpu", json!({}))]).reconcile().await;
    let after = nodes.deployment("cpu-z1");
    assert_eq!(
        (&after["spec"], &after["metadata"]["annotations"], nodes.names("Machine")),
        (&before["spec"], &theirs, machines)
    );
}

#[tokio::test]
async fn hibernation_stops_mcm_only_after_the_last_machine_and_waking_starts_at_the_minimum() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    nodes.edit("MachineDeployment", "cpu-z1", json!({"spec": {"replicas": 2}})).reconcile().await;
    nodes.hibernate(true).advance(Reconcile).await.waiting("waiting for 3 machine(s) to be deleted");
    assert!(nodes.seed.of_kind("Machine").all(|machine| machine["metadata"]["labels"]["force-deletion"] == "True"));
    assert_eq!(nodes.replicas(), [0, 0]);

    // Counted out, but its server still exists.
    for zone in ["cpu-z1", "cpu-z2"] {
        nodes.edit("MachineDeployment", zone, json!({"status": {"replicas": 0}}));
    }
    nodes.advance(Reconcile).await.waiting("hibernating");
    nodes.writes();
    assert_eq!(nodes.reconcile().await, [format!("patch the scale of Deployment {MCM}")]);
    assert_eq!(nodes.get("Deployment", MCM)["spec"]["replicas"], 0);

    // With MCM stopped, nothing that it would do is waited for.
    nodes.pools(&[pool("other", json!({}))]).advance(Reconcile).await.done();
    nodes.hibernate(false).edit("Deployment", MCM, json!({"spec": {"replicas": 1}})).reconcile().await;
    assert_eq!(
        (nodes.names("MachineDeployment"), nodes.replicas()),
        (vec!["other-z1".to_owned(), "other-z2".to_owned()], vec![1, 1])
    );
}

#[tokio::test]
async fn a_deployment_that_vanishes_during_the_wait_is_written_again() {
    let mut nodes = Nodes::simulated().await;
    nodes.advance(Reconcile).await.waiting("pool cpu");
    nodes.seed.remove(&nodes.deployment("cpu-z2").clone());
    nodes.writes();
    assert_eq!(nodes.reconcile().await, ["create MachineDeployment cpu-z2"]);
}

#[tokio::test]
async fn a_dry_run_lists_every_phase_and_touches_nothing() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"]})), pool("old", json!({"zones": ["a"]}))]).await;
    nodes.pools(&[pool("cpu", server_group("affinity"))]).dry_run = true;
    let reply = nodes.ask(Reconcile).await.done();
    assert_eq!(
        (reply.cloud_changes(), nodes.server_groups().await.len()),
        (vec!["created server group".to_owned()], 0)
    );
    let changes: Vec<_> = reply.outcome.changes.iter().map(|change| format!("{change}: {}", change.reason)).collect();
    let count =
        |start: &str, part: &str| changes.iter().filter(|line| line.starts_with(start) && line.contains(part)).count();
    let counts = [
        count("create MachineClass", "(known after apply)"),
        count("patch MachineDeployment", "replace its nodes"),
        count("delete MachineDeployment", "old-z1"),
        count("delete MachineClass", ""),
    ];
    assert_eq!(counts, [2, 1, 1, 2], "{changes:#?}");
}

#[tokio::test]
async fn a_cluster_that_changes_during_the_last_wait_sends_the_work_back_to_its_start() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({})), pool("old", json!({}))]).await;
    nodes.pools(&[pool("cpu", json!({}))]).advance(Reconcile).await.waiting("the deletion of");
    nodes.hibernate(true).reconcile().await;
    assert_eq!((nodes.replicas(), nodes.names("Machine").len()), (vec![0, 0], 0));
}

#[tokio::test]
async fn removing_a_pool_that_could_not_be_created_is_no_failure() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({})), pool("old", json!({}))]).await;
    let failed = json!([{"name": "m", "lastOperation": {"type": "Create", "description": "Quota exceeded"}}]);
    nodes.edit("MachineDeployment", "old-z1", json!({"status": {"failedMachines": failed}}));
    nodes.pools(&[pool("cpu", json!({}))]).reconcile().await;
    assert_eq!(nodes.names("MachineDeployment"), ["cpu-z1", "cpu-z2"]);
}
