//! Leaving dual stack.

use serde_json::{Value, json};

use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    inventory::one_of_each,
    world::World,
};

on_both_clouds!(leaving_dual_stack_keeps_everything_until_gardenlet_and_the_nodes_are_done);

fn constrain(world: &mut World, constraints: Value) {
    world.shoot.cluster["spec"]["shoot"]["status"] = json!({"constraints": constraints});
}

fn request_at(world: &mut World, time: &str) {
    world.shoot.infrastructure["metadata"]["annotations"] = json!({"gardener.cloud/timestamp": time});
}

/// Returns the warnings.
async fn assert_all_is_kept(world: &mut World, dual_stack: &Value) -> String {
    let reply = world.reconcile().await;
    assert_eq!(reply.outcome.cloud_changes, []);
    for field in ["networking", "providerStatus"] {
        assert_eq!(world.shoot.status()[field], dual_stack[field]);
    }
    reply.warnings()
}

async fn leaving_dual_stack_keeps_everything_until_gardenlet_and_the_nodes_are_done(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.shoot.dual_stack().cluster["spec"]["shoot"]["spec"]["networking"]["providerConfig"] =
        json!({"overlay": {"enabled": false}});
    world.reconcile().await;
    let dual_stack = world.shoot.status().clone();
    assert_eq!(dual_stack["networking"]["nodes"], json!(["10.250.0.0/19", "2001:db8:1::/64"]));

    // The Shoot is hibernated, and the Cluster does not show the constraint yet.
    world.shoot.ip_families(&["IPv4"]);
    request_at(&mut world, "2026-01-01T00:00:00Z");
    assert_all_is_kept(&mut world, &dual_stack).await;
    world.assert_settled().await;

    request_at(&mut world, "2026-01-02T00:00:00Z");
    constrain(&mut world, json!([{"type": "DualStackNodesMigrationReady", "status": "True"}]));
    assert_all_is_kept(&mut world, &dual_stack).await;

    constrain(&mut world, json!([]));
    let node = json!({"network_id": world.shoot.stored("Network"), "device_owner": "compute:nova"});
    let node = world.project.create("port", node).await;
    assert_contains(assert_all_is_kept(&mut world, &dual_stack).await, "IPv6 subnets stay while 1 port(s) use them");

    world.project.delete("port", &text(&node["id"])).await;
    world.reconcile().await;
    let mut expected = one_of_each();
    // The IPv4 pods' rule stays.
    expected["security_group_rule"] = json!(expected["security_group_rule"].as_u64().unwrap() + 1);
    assert_eq!(world.counts().await, expected);
    let status = world.shoot.status().to_string();
    assert!(!status.contains("IPv6") && !status.contains("2001:") && !status.contains("DualStack"), "{status}");
    world.assert_settled().await;
}

#[tokio::test]
async fn a_shoot_that_states_no_families_has_not_left_dual_stack() {
    let mut world = World::simulated().await;
    world.shoot.dual_stack();
    world.reconcile().await;
    let dual_stack = world.shoot.status().clone();
    world.shoot.ip_families(&[]);
    assert_all_is_kept(&mut world, &dual_stack).await;
}
