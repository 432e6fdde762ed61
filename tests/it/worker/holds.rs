//! A hold keeps every node, whatever is misspelt, removed or moved, and says what it cannot do.

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Migrate, Reconcile, Restore},
    call_loop::End,
    names,
    v1::{Secret, pool::Effect},
};

use super::NOTHING;
use crate::support::{
    assert_contains, merged,
    nodes::{AGENT_SECRET_LABEL, HOLD, Nodes, pool, server_group},
};

const RETRYABLE: &str = "ERR_RETRYABLE_CONFIGURATION_PROBLEM";

fn new_image() -> Value {
    json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "agent-2"})
}

fn image(nodes: &Nodes) -> &Value {
    &nodes.class_of("cpu-z1")["providerSpec"]["spec"]["imageName"]
}

fn user_data(nodes: &Nodes) -> String {
    let secret = Secret::from_object(nodes.get("Secret", names(nodes.class_of("cpu-z1")).1)).unwrap();
    String::from_utf8(secret.value("userData").unwrap().to_vec()).unwrap()
}

fn rotation(phase: &str) -> Value {
    let authorities = json!({"phase": phase, "lastInitiationTime": "2026-01-01T00:00:00Z"});
    json!({"status": {"credentials": {"rotation": {"certificateAuthorities": authorities}}}})
}

#[tokio::test]
async fn a_misspelt_name_starts_no_roll_in_any_pool_and_is_named() {
    let on_openstack = Nodes::running(&[pool("cpu", json!({})), pool("db", json!({}))]).await;
    for mut nodes in [on_openstack, Nodes::running_on_metal().await] {
        let machines = nodes.names("Machine");
        for pool in nodes.seed.subject["spec"]["pools"].as_array_mut().unwrap() {
            pool["nodeAgentSecretName"] = json!("agent-2");
        }
        let pools = nodes.hold(json!("cup")).finish(Reconcile).await.done().outcome.pools;
        assert!(!pools.is_empty());
        for pool in pools {
            assert_eq!(pool.effect(), Effect::Held);
            assert_contains(pool.hold_notes.join(""), "names \"cup\", but there is no such pool");
        }
        nodes.play();
        assert_eq!(nodes.names("Machine"), machines);

        nodes.hold(Value::Null).reconcile().await;
        assert!(nodes.names("Machine").iter().all(|name| !machines.contains(name)));
    }
}

#[tokio::test]
async fn a_misspelt_key_starts_no_roll_and_is_named() {
    for (key, is_on_shoot) in [("trowel/hold-pool", false), ("trowel.io/hold-pools", true), ("trowel/holdPools", false)]
    {
        let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
        let annotation = json!({"metadata": {"annotations": {key: "cpu"}}});
        if is_on_shoot {
            nodes.shoot(annotation);
        } else {
            nodes.seed.subject = merged(nodes.seed.subject.clone(), annotation);
        }
        let pools = nodes.pool(new_image()).finish(Reconcile).await.done().outcome.pools;
        assert_eq!(pools[0].effect(), Effect::Held);
        assert_contains(pools[0].hold_notes.join(""), key);
    }
}

#[tokio::test]
async fn a_hold_set_in_the_middle_of_a_roll_says_that_the_roll_goes_on() {
    let on_openstack = Nodes::running(&[pool("cpu", json!({}))]).await;
    for mut nodes in [on_openstack, Nodes::running_on_metal().await] {
        nodes.pool(json!({"nodeAgentSecretName": "agent-2"})).advance(Reconcile).await.waiting("to take up");
        nodes.play();
        let reply = nodes.hold(json!("*")).advance(Reconcile).await;
        assert!(reply.outcome.pools[0].outdated > 0);
        reply.waiting("is under way and goes on");
        assert_eq!(nodes.finish(Reconcile).await.done().outcome.pools[0].hold_notes, NOTHING);
    }
}

#[tokio::test]
async fn a_hold_keeps_a_pool_that_is_renamed_and_a_zone_that_is_dropped() {
    let edits = [json!({"name": "renamed"}), json!({"zones": ["a"]})];
    for edit in edits {
        let mut nodes = Nodes::running(&[pool("cpu", server_group("affinity"))]).await;
        let machines = nodes.names("Machine");
        let class = nodes.class_of("cpu-z2").clone();
        let pools = nodes.hold(json!("cpu")).pool(edit).finish(Reconcile).await.done().outcome.pools;
        assert_eq!((pools[0].effect(), pools[0].hold_notes.len()), (Effect::Held, 0));
        nodes.play();
        assert!(machines.iter().all(|name| nodes.names("Machine").contains(name)));
        assert_eq!(nodes.class_of("cpu-z2"), &class);
        let groups = nodes.server_groups().await;
        assert!(groups.iter().any(|group| group["id"] == class["providerSpec"]["spec"]["serverGroupID"]));

        nodes.hold(Value::Null).reconcile().await;
        assert!(!nodes.names("MachineDeployment").contains(&"cpu-z2".to_owned()));
        assert_eq!(nodes.server_groups().await.len(), 1);
    }
}

#[tokio::test]
async fn a_zone_that_is_added_to_a_held_pool_waits_for_its_release() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"]}))]).await;
    let machines = nodes.names("Machine");
    nodes.hold(json!("cpu")).pool(merged(new_image(), json!({"zones": ["a", "b"], "maximum": 2}))).reconcile().await;
    assert_eq!((nodes.names("Machine"), nodes.replicas()), (machines, vec![2]));
    nodes.hold(Value::Null).reconcile().await;
    assert_eq!(nodes.replicas(), [1, 1]);
}

#[tokio::test]
async fn a_held_pool_does_not_keep_the_spent_server_group_of_another() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({})), pool("db", server_group("affinity"))]).await;
    nodes.hold(json!("cpu")).pools(&[pool("cpu", new_image()), pool("db", json!({}))]).reconcile().await;
    assert_eq!(nodes.server_groups().await.len(), 0);
}

#[tokio::test]
async fn a_hold_and_its_class_survive_a_migration() {
    // The notes get onto the MachineSets through MCM or through Migrate. Either is enough.
    for through_migrate in [false, true] {
        let mut nodes = Nodes::running(&[pool("cpu", server_group("affinity"))]).await;
        let machines = nodes.names("Machine");
        let class = nodes.class_of("cpu-z1")["providerSpec"].clone();
        nodes.hold(json!("cpu")).pool(new_image());
        if through_migrate {
            nodes.finish(Migrate).await.done();
        } else {
            nodes.reconcile().await;
        }
        nodes.move_to_another_seed();
        let pools = nodes.finish(Restore).await.done().outcome.pools;
        assert_eq!((pools[0].effect(), pools[0].hold_notes.len()), (Effect::Held, 0));
        assert_eq!((nodes.names("Machine"), &nodes.class_of("cpu-z1")["providerSpec"]), (machines, &class));
        assert_eq!(nodes.seed.subject["metadata"]["annotations"][HOLD], "cpu");

        nodes.hold(Value::Null).reconcile().await;
        assert_eq!(image(&nodes), "linux-2.0");
    }
}

#[tokio::test]
async fn a_held_class_on_metal_survives_a_migration() {
    let mut nodes = Nodes::running_on_metal().await;
    let machines = nodes.names("Machine");
    let class = nodes.the("MachineClass")["providerSpec"].clone();
    nodes.hold(json!("*")).pool(json!({"nodeAgentSecretName": "agent-2", "machineType": "larger"}));
    nodes.finish(Migrate).await.done();
    nodes.move_metal_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!((nodes.names("Machine"), &nodes.the("MachineClass")["providerSpec"]), (machines, &class));
}

#[tokio::test]
async fn a_hold_that_has_ended_does_not_come_back_on_the_next_seed() {
    for operation in [Reconcile, Migrate] {
        let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
        nodes.hold(json!("cpu")).reconcile().await;
        // As a shim calls: only it is asked for the machine objects in every Migrate.
        nodes.hold(Value::Null);
        for _ in 0..3 {
            nodes.run_step(operation).await;
            nodes.play();
        }
        assert!(matches!(nodes.run_step(operation).await, End::Done));
        nodes.move_to_another_seed();
        nodes.finish(Restore).await.done();
        assert_eq!(nodes.seed.subject["metadata"]["annotations"][HOLD], Value::Null, "{operation}");
    }
}

#[tokio::test]
async fn a_held_class_that_is_deleted_comes_back_as_it_was() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    nodes.hold(json!("cpu")).pool(new_image()).reconcile().await;
    nodes.seed.remove(&nodes.class_of("cpu-z1").clone());
    nodes.reconcile().await;
    assert_eq!(image(&nodes), "linux-1.0");
}

#[tokio::test]
async fn a_class_that_nothing_has_noted_is_not_rebuilt_in_silence() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let machines = nodes.names("Machine");
    nodes.shoot(json!({"metadata": {"annotations": {HOLD: "cpu"}}})).pool(new_image()).move_to_another_seed();
    for operation in [Restore, Reconcile] {
        let pools = nodes.finish(operation).await.done().outcome.pools;
        assert_contains(pools[0].hold_notes.join(""), "was lost and is made from the new spec");
    }
    assert_eq!(nodes.names("Machine"), machines);
}

#[tokio::test]
async fn a_held_pool_or_zone_that_the_spec_has_lost_is_restored() {
    let edits = [json!({"name": "renamed"}), json!({"zones": ["a"]})];
    for edit in edits {
        // gardenlet gives every pool this label.
        let labels = json!({"labels": {"worker.gardener.cloud/pool": "cpu"}});
        let mut nodes = Nodes::running(&[pool("cpu", merged(labels, server_group("affinity")))]).await;
        nodes.hold(json!("cpu")).pool(edit).reconcile().await;
        let machines = nodes.names("Machine");
        let class = nodes.class_of("cpu-z2")["providerSpec"].clone();
        let groups = nodes.server_groups().await;
        nodes.finish(Migrate).await.done();
        nodes.move_to_another_seed();
        let pools = nodes.finish(Restore).await.done().outcome.pools;
        assert!(pools.iter().all(|pool| pool.hold_notes.is_empty()), "{pools:?}");
        nodes.reconcile().await;
        assert_eq!((nodes.names("Machine"), &nodes.class_of("cpu-z2")["providerSpec"]), (machines, &class));
        assert_eq!(nodes.server_groups().await, groups);

        nodes.hold(Value::Null).reconcile().await;
        assert!(!nodes.names("MachineDeployment").contains(&"cpu-z2".to_owned()));
    }
}

#[tokio::test]
async fn a_restore_gives_up_no_machine_of_a_held_pool_whose_class_nothing_has_noted() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({})), pool("db", json!({}))]).await;
    nodes.pools(&[pool("cpu", json!({}))]).move_to_another_seed();
    nodes.hold(json!("*")).advance(Restore).await.failed(RETRYABLE, "db-z1, which cannot be restored");
    assert_eq!(nodes.writes(), NOTHING);
    nodes.hold(json!("")).finish(Restore).await.done();
}

#[tokio::test]
async fn a_held_pool_gets_new_user_data_only_for_a_rotation() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let inline = json!({"userDataSecretRef": null, "userData": "bmV3"});
    nodes.hold(json!("cpu")).pool(new_image()).pool(inline).reconcile().await;
    assert_eq!(user_data(&nodes), "boot-token");
    nodes.shoot(rotation("Preparing")).reconcile().await;
    assert_eq!((user_data(&nodes).as_str(), image(&nodes)), ("new", &json!("linux-1.0")));
}

#[tokio::test]
async fn a_rotation_is_not_reported_as_rolled_out_while_held_nodes_cannot_get_it() {
    let reading = |secret| json!({"nodeAgentSecretName": secret, "labels": {AGENT_SECRET_LABEL: secret}});
    let mut nodes = Nodes::running(&[pool("cpu", reading("agent-1"))]).await;
    let machines = nodes.names("Machine");
    nodes.hold(json!("cpu")).pool(reading("agent-2")).shoot(rotation("Preparing"));
    nodes.finish(Reconcile).await.failed(RETRYABLE, "needs new nodes in pool cpu");
    assert_eq!(nodes.names("Machine"), machines);
    nodes.hold(Value::Null).reconcile().await;
}
