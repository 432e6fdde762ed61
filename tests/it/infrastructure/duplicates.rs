//! Resources that share the cluster's name. Those that bear its mark are its own, and no others are touched.

use serde_json::{Value, json};
use trowel_api::Operation;

use super::{CONFIGURATION, DEPENDENCIES};
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    faults::{neutron_error, reply},
    inventory::{inventory, one_of_each},
    world::World,
};

on_both_clouds!(
    duplicates_go_with_the_next_operation_whether_or_not_the_state_tells_them_apart,
    a_duplicate_that_is_in_use_stays,
    credentials_for_another_project_write_nothing_after_the_go_extension_either,
);

const KINDS: [&str; 3] = ["network", "router", "security_group"];

/// As another call for the same cluster would make it.
async fn duplicate(world: &World, kind: &str) -> String {
    let own = world.the(kind).await;
    text(&world.project.create(kind, json!({"name": own["name"], "description": own["description"]})).await["id"])
}

async fn duplicates_go_with_the_next_operation_whether_or_not_the_state_tells_them_apart(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    for has_state in [true, false] {
        for operation in [Operation::Reconcile, Operation::Delete] {
            world.reconcile().await;
            let network = world.shoot.stored("Network");
            for kind in KINDS {
                duplicate(&world, kind).await;
            }
            if !has_state {
                world.shoot.set_status(Value::Null);
            }
            world.call(operation).await.done();
            if operation == Operation::Reconcile {
                assert_eq!((world.counts().await, world.shoot.stored("Network")), (one_of_each(), network));
            } else {
                assert_eq!(world.counts().await, json!({}));
            }
        }
    }
}

async fn a_duplicate_that_is_in_use_stays(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let network = duplicate(&world, "network").await;
    let port = text(&world.project.create("port", json!({"network_id": network})).await["id"]);
    assert_contains(world.call_once(Operation::Reconcile).await.done().warnings(), &network);
    world.call(Operation::Delete).await.failed(DEPENDENCIES, &port);

    world.project.delete("port", &port).await;
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

async fn credentials_for_another_project_write_nothing_after_the_go_extension_either(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    world.shoot.infrastructure["status"]["state"]["data"].as_object_mut().unwrap().remove("TrowelProject").unwrap();
    let other = world.cloud.project().await;
    let before = inventory(&other).await;
    world.shoot.use_password_of(&other);
    world.reconcile_fails(CONFIGURATION, "the credentials seem to be for another project").await;
    assert_eq!(inventory(&other).await, before);

    world.shoot.infrastructure["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    world.call(Operation::Delete).await.failed(CONFIGURATION, "the credentials seem to be for another project");
    world.shoot.use_password_of(&world.project);
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn a_deletion_stores_the_project_first_and_so_can_be_repeated_when_nothing_is_left() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    world.shoot.infrastructure["status"]["state"]["data"].as_object_mut().unwrap().remove("TrowelProject").unwrap();
    world.shoot.infrastructure["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");

    // The shim stores the checkpoints, and dies before the outcome.
    for event in world.service.call(Operation::Delete, world.shoot.request()).await.done().events {
        if let trowel_api::v1::event::Kind::Checkpoint(checkpoint) = event {
            world.store(&checkpoint.changes);
        }
    }
    world.delete().await;
}

#[tokio::test]
async fn a_cloud_without_descriptions_gets_no_mark() {
    let mut world = World::simulated().await;
    world.simulator().intercept(|request| {
        let described = ["network", "subnet", "router"].iter().any(|kind| !request.body[kind]["description"].is_null());
        if described {
            reply(400, &neutron_error("HTTPBadRequest", "Unrecognized attribute(s) 'description'"))
        } else {
            trowel_sandbox::Fault::None
        }
    });
    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());
}
