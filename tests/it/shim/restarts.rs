//! Either process dies, or the object changes, while the cloud is in the middle of a write.

use serde_json::{Value, json};
use trowel_sandbox::Fault;

use super::{Stage, on_stage};
use crate::support::{faults::Gate, inventory::one_of_each, merged, process::Daemon, seed::asking, world::Replica};

on_stage!(
    a_killed_shims_successor_waits_for_the_create_and_then_finishes,
    a_killed_service_is_no_error_and_duplicates_nothing,
    a_stopped_service_hands_its_call_back_with_the_state,
    a_deletion_during_a_creation_leaves_nothing,
    a_deletion_waits_for_the_create_of_a_killed_service,
    a_second_leader_that_deletes_waits_for_the_create_of_the_first,
    a_successor_resumes_at_once_if_no_create_is_in_doubt,
    a_result_is_not_stored_in_a_new_object_of_the_same_name,
);

fn is_waiting_for_a_create(object: &Value) -> bool {
    object["status"]["lastOperation"]["description"]
        .as_str()
        .is_some_and(|text| text.contains("may still be carried out"))
}

/// The shim is killed while a create is on its way to the cloud, so nobody stores the new ID.
async fn a_killed_shims_successor_waits_for_the_create_and_then_finishes(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gate = Gate::before_creating(world.simulator(), "/routers");
    let mut shim = stage.shim(&[]).await;
    seed.deploy(shoot).await;
    gate.reached().await;
    shim.kill().await;

    // Through another replica, which knows nothing of the first call.
    let (_service, address) = Daemon::service("127.0.0.1:0", &[]).await;
    let _successor = seed.shim(&address, &[]).await;
    seed.until(shoot, "the wait", is_waiting_for_a_create).await;
    assert_eq!(world.project.list("router").await, [] as [Value; 0]);

    gate.open();
    assert_eq!(seed.ready(shoot).await["state"]["data"]["Router"], world.the("router").await["id"]);
    assert_eq!(world.counts().await, one_of_each());
}

/// The service is killed after the cloud has created the router, and before its ID is stored.
async fn a_killed_service_is_no_error_and_duplicates_nothing(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gate = Gate::after_creating(world.simulator(), "/routers");
    let (mut service, address) = Daemon::service("127.0.0.1:0", &[]).await;
    let shim = seed.shim(&address, &[]).await;
    let history = seed.record(shoot).await;
    seed.deploy(shoot).await;
    gate.reached().await;
    seed.until(shoot, "a checkpoint", |object| object["status"]["state"]["data"]["Network"].is_string()).await;
    service.kill().await;
    shim.said("broke off").await;

    let _service = Daemon::service(&address, &[]).await;
    seed.ready(shoot).await;
    assert_eq!(world.counts().await, one_of_each());
    assert!(history.revisions().iter().all(|revision| revision["status"]["lastError"].is_null()));
}

/// The service gets SIGTERM after the cloud has created the router, and before its ID is stored.
async fn a_stopped_service_hands_its_call_back_with_the_state(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gate = Gate::after_creating(world.simulator(), "/routers");
    let (mut service, address) = Daemon::service("127.0.0.1:0", &[]).await;
    let _shim = seed.shim(&address, &[]).await;
    seed.deploy(shoot).await;
    gate.reached().await;
    service.signal("TERM").await;
    service.said("shutting down").await;
    gate.open();
    assert!(service.exit().await.success());
    let router = world.the("router").await["id"].take();
    seed.until(shoot, "the router's ID", |object| object["status"]["state"]["data"]["Router"] == router).await;

    let _service = Daemon::service(&address, &[]).await;
    seed.ready(shoot).await;
    assert_eq!(world.counts().await, one_of_each());
}

async fn a_deletion_during_a_creation_leaves_nothing(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gate = Gate::before_creating(world.simulator(), "/routers");
    let _shim = stage.shim(&[]).await;
    seed.deploy(shoot).await;
    gate.reached().await;
    seed.delete(&shoot.infrastructure).await;
    gate.open();
    seed.until(shoot, "the deletion", Value::is_null).await;
    assert_eq!(world.counts().await, json!({}));
}

async fn a_deletion_waits_for_the_create_of_a_killed_service(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gate = Gate::before_creating(world.simulator(), "/networks");
    let (mut service, address) = Daemon::service("127.0.0.1:0", &[]).await;
    let _shim = seed.shim(&address, &[]).await;
    seed.deploy(shoot).await;
    gate.reached().await;
    seed.until(shoot, "the other IDs", has_all_but_the_network).await;
    service.kill().await;
    seed.delete(&shoot.infrastructure).await;

    let _service = Daemon::service(&address, &[]).await;
    seed.until(shoot, "the wait", is_waiting_for_a_create).await;
    gate.open();
    seed.until(shoot, "the deletion", Value::is_null).await;
    assert_eq!(world.counts().await, json!({}));
}

async fn a_second_leader_that_deletes_waits_for_the_create_of_the_first(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gate = Gate::before_creating(world.simulator(), "/networks");
    let _first = stage.shim(&[]).await;
    seed.deploy(shoot).await;
    gate.reached().await;
    seed.until(shoot, "the other IDs", has_all_but_the_network).await;
    seed.delete(&shoot.infrastructure).await;

    let _second = seed.shim(&Replica::start(json!({})).await.url, &[]).await;
    seed.until(shoot, "the wait", is_waiting_for_a_create).await;
    gate.open();
    seed.until(shoot, "the deletion", Value::is_null).await;
    assert_eq!(world.counts().await, json!({}));
}

async fn a_successor_resumes_at_once_if_no_create_is_in_doubt(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let mut shim = stage.running(&[]).await;
    let gate = Gate::default();
    let held = gate.clone();
    world.simulator().intercept(move |_| Fault::HoldReply(held.hold()));
    seed.ask(shoot, "reconcile").await;
    gate.reached().await;
    shim.kill().await;
    gate.open();

    // Were it to hold off, it would be for longer than the test waits.
    let _successor = stage.shim(&["--settle-seconds", "3600"]).await;
    seed.ready(shoot).await;
}

fn has_all_but_the_network(object: &Value) -> bool {
    ["Router", "SecurityGroup", "KeyPair"].iter().all(|key| object["status"]["state"]["data"][key].is_string())
}

async fn a_result_is_not_stored_in_a_new_object_of_the_same_name(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gate = Gate::after_creating(world.simulator(), "/routers");
    let shim = stage.shim(&[]).await;
    seed.deploy(shoot).await;
    gate.reached().await;
    // The last checkpoint before the router's, so that none falls between the two objects.
    let stored = |object: &Value| {
        ["Subnet", "SecurityGroup", "KeyPair"].map(|key| object["status"]["state"]["data"][key].is_string())
    };
    seed.until(shoot, "the other IDs", |object| stored(object) == [true; 3]).await;
    seed.patch(&shoot.infrastructure, json!({"metadata": {"finalizers": null}})).await;
    seed.destroy(shoot).await;
    seed.create(&merged(shoot.infrastructure.clone(), asking("wait-for-state"))).await;
    gate.open();
    shim.said("could not store what the call has done so far").await;
    assert_eq!(stage.infrastructure().await["status"], Value::Null);
}
