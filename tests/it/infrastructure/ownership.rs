//! Resources that have the cluster's name, other projects, and two calls for one cluster.

use serde_json::{Value, json};
use trowel_api::Operation;

use super::{CONFIGURATION, DEPENDENCIES};
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    faults::Gate,
    inventory::one_of_each,
    world::{Replica, Reply, World},
};

on_both_clouds!(
    another_projects_duplicate_is_neither_adopted_nor_deleted,
    a_duplicate_in_the_project_outlives_the_cluster
);

async fn another_projects_duplicate_is_neither_adopted_nor_deleted(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let admin = world.cloud.admin().await;
    let shared = text(&admin.create("network", json!({"name": world.shoot.name, "shared": true})).await["id"]);
    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());

    // An administrator sees the cluster's resources, and must still leave them alone.
    let mut as_admin = world.neighbour();
    as_admin.shoot = world.shoot.clone();
    as_admin.shoot.use_password_of(&admin);
    as_admin
        .call(Operation::Delete)
        .await
        .failed(CONFIGURATION, &format!("belongs to the project {}", world.project.id));
    assert_eq!(world.counts().await, one_of_each());

    world.shoot.set_status(Value::Null);
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
    admin.delete("network", &shared).await;
}

async fn a_duplicate_in_the_project_outlives_the_cluster(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let stranger = text(&world.project.create("network", json!({"name": world.shoot.name})).await["id"]);
    world.assert_settled().await;

    let status = world.shoot.status().clone();
    world.shoot.set_status(Value::Null);
    world.reconcile().await;
    assert_eq!(world.shoot.status(), &status, "the mark tells them apart");

    // As if the Go extension had made it.
    world.project.update("network", &world.shoot.stored("Network"), json!({"description": ""})).await;
    world.shoot.set_status(Value::Null);
    let failure = world.reconcile_fails(DEPENDENCIES, "several have this name").await;
    assert!(failure.blockers.len() == 2 && failure.message.contains(&stranger), "{failure:?}");

    // The last providerStatus is enough to tell them apart.
    world.shoot.set_status(json!({"providerStatus": status["providerStatus"]}));
    assert_contains(world.delete().await.warnings(), &stranger);
    // A deletion is repeated if its finalizer could not be removed.
    world.delete().await;
    assert_eq!((world.counts().await, text(&world.the("network").await["id"])), (json!({"network": 1}), stranger));
}

#[tokio::test]
async fn two_replicas_that_race_end_with_one_of_each() {
    for path in ["/networks", "/subnets", "/routers", "/security-groups", "/security-group-rules", "/os-keypairs"] {
        for from_pools in [false, true] {
            let mut world = World::simulated().await;

            if from_pools {
                world.use_subnet_pools().await;
                world.shoot.ip_families(&["IPv4"]);
            }
            let gate = Gate::before_creating(world.simulator(), path);
            let slow = Replica::start(json!({})).await.open(Operation::Reconcile, world.shoot.request()).await.unwrap();
            gate.reached().await;
            world.reconcile().await;
            gate.open();
            let outcome = Reply::read(slow).await.done().outcome;
            assert_eq!(world.counts().await, one_of_each(), "{path}");

            let status = world.shoot.status().clone();
            world.store(&outcome.changes);
            assert_eq!(world.shoot.status(), &status, "{path}");
        }
    }
}

#[tokio::test]
async fn the_users_network_and_router_stay_theirs_if_the_configuration_loses_them() {
    let mut world = World::simulated().await;
    world.supply_router_and_network().await;
    world.reconcile().await;
    world.shoot.config(json!({"networks": {"id": null, "router": null}}));
    for operation in [Operation::Reconcile, Operation::Delete] {
        world.call(operation).await.failed(super::CONFIGURATION, "is the user's, and so is left alone");
        assert_eq!([&world.the("network").await["name"], &world.the("router").await["name"]], ["theirs"; 2]);
    }
}

#[tokio::test]
async fn credentials_that_cannot_see_the_clusters_project_make_it_forget_nothing() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let network = world.shoot.stored("Network");
    let other = world.cloud.project().await;
    world.shoot.use_password_of(&other);
    for operation in [Operation::Reconcile, Operation::Delete] {
        world.call(operation).await.failed(super::CONFIGURATION, "the credentials are for another project");
        assert_eq!((world.shoot.stored("Network"), other.list("network").await.len()), (network.clone(), 0));
        assert!(other.key_pairs().await.is_empty());
    }
}
