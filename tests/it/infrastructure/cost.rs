//! What a pass costs the cloud. These count requests and rounds; none of them measures time.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Barrier;
use trowel_api::{
    Operation,
    v1::{InfrastructureRequest, event::Kind, outcome},
};
use trowel_sandbox::{Fault, Service};

use crate::support::world::World;

#[tokio::test]
async fn an_unchanged_cluster_costs_six_reads_in_one_round_trip_and_no_login() {
    let plain = World::simulated().await;
    let mut supplied = World::simulated().await;
    let mut pools = World::simulated().await;
    supplied.supply_router_and_network().await;
    pools.use_subnet_pools().await;
    for mut world in [plain, supplied, pools] {
        world.reconcile().await;
        world.simulator().take_requests();
        // No request is answered until all six have come, so a pass that needs two rounds would hang.
        let all_six = Arc::new(Barrier::new(6));
        world.simulator().intercept(move |_| {
            let all_six = all_six.clone();
            Fault::HoldRequest(Box::pin(async move { _ = all_six.wait().await }))
        });
        world.reconcile().await;
        let requests = world.simulator().take_requests();
        assert!(requests.len() == 6 && requests.iter().all(|request| request.method == "GET"), "{requests:#?}");
    }
}

/// Many calls come with the same credentials, and a login for each would flood Keystone.
#[tokio::test]
async fn clusters_that_share_credentials_share_one_login_and_their_connections() {
    let world = World::simulated().await;
    let mut clusters: Vec<_> = (0..4).map(|_| world.neighbour()).collect();
    futures::future::join_all(clusters.iter_mut().map(World::reconcile)).await;
    let connections = world.simulator().connections();
    for _ in 0..20 {
        clusters[0].reconcile().await;
    }
    assert_eq!(world.simulator().take_requests().iter().filter(|r| r.service == Service::Identity).count(), 1);
    assert!(world.simulator().connections() <= connections + 6);
}

#[tokio::test]
async fn a_cloud_that_is_ready_at_once_is_never_waited_for() {
    let mut world = World::simulated().await;
    world.use_subnet_pools().await;
    for operation in [Operation::Reconcile, Operation::Delete] {
        let request = world.as_shim(operation).await;
        world.send(operation, request).await.done();
    }
    assert_eq!(world.counts().await, json!({}));
    let rule_writes = world.writes().into_iter().filter(|write| write.path.ends_with("security-group-rules"));
    assert_eq!(rule_writes.count(), 1);
}

/// The process may die right after any create, so the new ID must reach the caller at once.
#[tokio::test]
async fn every_create_is_followed_by_a_checkpoint_that_holds_its_id() {
    let mut world = World::simulated().await;
    let reply = world.service.call(Operation::Reconcile, world.shoot.request()).await.done();
    let mut created = 0;
    for event in &reply.events {
        match event {
            Kind::Checkpoint(checkpoint) => world.store(&checkpoint.changes),
            Kind::Progress(progress) if progress.message == "created" && !progress.step.contains("interface") => {
                let stored = world.shoot.status()["state"]["data"].as_object().unwrap();
                assert!(stored.values().any(|id| *id == *progress.id), "{progress:?}");
                created += 1;
            }
            _ => {}
        }
    }
    assert_eq!(created, 5);
}

#[tokio::test]
async fn nothing_is_looked_for_inside_what_has_just_been_made() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let requests = world.simulator().take_requests();
    let reads =
        |kind| requests.iter().filter(|request| request.method == "GET" && request.path.ends_with(kind)).count();
    // The one is for the new port's status. The total includes the login.
    assert_eq!((reads("/subnets"), reads("/ports"), requests.len()), (0, 1, 17), "{requests:#?}");
}

#[tokio::test]
async fn only_a_periodic_pass_after_one_of_ours_does_not_ask_for_terraformers_objects() {
    let mut world = World::simulated().await;
    let needs = async |world: &World, operation, periodic| {
        let mut request = InfrastructureRequest { periodic, dry_run: true, ..world.shoot.request() };
        if let Some(observed) = &mut request.observed {
            observed.complete = false;
        }
        matches!(world.service.call(operation, request).await.outcome.result, Some(outcome::Result::Need(_)))
    };
    assert!(needs(&world, Operation::Reconcile, true).await);
    world.reconcile().await;
    assert!(!needs(&world, Operation::Reconcile, true).await);
    assert!(needs(&world, Operation::Reconcile, false).await && needs(&world, Operation::Delete, true).await);

    // A takeover that broke off has stored the state, and has yet to remove the objects.
    let settled = world.shoot.status().clone();
    let converted = json!({"state": {"data": {"MigratedFromTerraform": "true"}}});
    for unfinished in [converted, json!({"lastError": {"description": "failed"}})] {
        world.shoot.set_status(crate::support::merged(settled.clone(), unfinished));
        assert!(needs(&world, Operation::Reconcile, true).await);
    }
}
