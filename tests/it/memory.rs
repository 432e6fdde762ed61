//! The service's memory budget, and its log when nobody reads it.
#![cfg(target_os = "linux")]

use futures::future::join_all;
use serde_json::{Value, json};
use tonic::Code;
use trowel_api::{Operation::Reconcile, client::Client};
use trowel_sandbox::Fault;

use crate::support::{
    assert_contains,
    faults::Gate,
    nodes::Nodes,
    process::{Daemon, trowel},
    world::{Replica, World},
};

/// The smallest, so that the objects which fill it are quick to make.
pub const BUDGET: &str = "--memory-budget=256Mi";
pub const BUDGET_MIB: u64 = 256;

/// Parsed, each takes about 700 bytes.
pub fn small_objects(count: usize) -> Value {
    Value::Array(vec![json!({"a": 1}); count])
}

pub async fn serve(world: &mut World) -> Daemon {
    let mut command = trowel(&["serve", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", BUDGET]);
    let daemon = Daemon::start(command.env("TOKIO_WORKER_THREADS", "4"));
    let url = format!("http://{}", daemon.said("serving gRPC on ").await);
    world.service = Replica { client: Client::new(&url, false).unwrap(), url, ..world.service.clone() };
    daemon
}

#[tokio::test]
async fn large_calls_wait_their_turn_within_the_budget_and_a_small_one_overtakes_them() {
    let mut world = World::simulated().await;
    let service = serve(&mut world).await;
    let mut large = Vec::from_iter((0..6).map(|_| world.neighbour()));
    for tenant in &mut large {
        tenant.shoot.infrastructure["spec"]["more"] = small_objects(50_000);
    }
    let gate = Gate::before_creating(world.simulator(), "/networks");
    let small = async {
        gate.reached().await;
        service.until_metric("trowel_memory_waiting 5").await;
        world.simulator().clear_intercept();
        world.neighbour().reconcile().await;
        gate.open();
    };
    tokio::join!(small, join_all(large.iter_mut().map(World::reconcile)));
    service.until_metric("trowel_memory_reserved_bytes 0").await;
    assert!(service.peak_memory_mib() <= BUDGET_MIB, "{} MiB", service.peak_memory_mib());
}

#[tokio::test]
async fn what_is_never_read_of_a_shoot_is_not_held_while_the_cloud_is_slow() {
    let mut world = World::simulated().await;
    let service = serve(&mut world).await;
    let mut tenants = Vec::from_iter((0..3).map(|_| world.neighbour()));
    for tenant in &mut tenants {
        tenant.shoot.cluster["spec"]["shoot"]["spec"]["networking"]["providerConfig"] =
            json!({"list": small_objects(50_000)});
    }
    let gate = Gate::default();
    let for_each_request = gate.clone();
    world.simulator().intercept(move |request| {
        if request.path.ends_with("/networks") { Fault::HoldRequest(for_each_request.hold()) } else { Fault::None }
    });
    let all_run_at_once = async {
        service.until_metric("trowel_calls_in_flight 3").await;
        world.simulator().clear_intercept();
        gate.open();
    };
    tokio::join!(all_run_at_once, join_all(tenants.iter_mut().map(World::reconcile)));
}

#[tokio::test]
async fn a_call_that_could_never_fit_is_refused_with_the_setting_to_raise() {
    let mut nodes = Nodes::simulated().await;
    let _service = serve(&mut nodes.world).await;
    let mut large = nodes.world.neighbour();
    large.shoot.infrastructure["spec"]["more"] = small_objects(100_000);
    let status = large.service.open(Reconcile, large.shoot.request()).await.unwrap_err();
    assert_eq!(status.code(), Code::OutOfRange);
    assert_contains(status.message(), "a memory budget of 256Mi allows 144 MiB for one call (memoryBudget)");

    // A short Worker, whose labels are copied for each zone. That could be built, but not read back.
    let labels = Value::from_iter((0..5000).map(|number| (format!("l{number}"), "")));
    nodes.pool(json!({"labels": labels, "zones": Value::from_iter((0..30).map(|number| format!("z{number}")))}));
    let request = nodes.step(Reconcile).request(&nodes.seed.subject, Default::default());
    assert_eq!(nodes.world.service.client.call(Reconcile, request).await.unwrap_err().code(), Code::OutOfRange);
}

#[tokio::test]
async fn a_clouds_reply_counts_too() {
    let mut world = World::simulated().await;
    let service = serve(&mut world).await;
    world.answer("GET", "/routers", 200, json!({"routers": small_objects(300_000)}));
    world.reconcile_fails("ERR_RETRYABLE_INFRA_DEPENDENCIES", "a memory budget of 256Mi").await;
    assert!(service.peak_memory_mib() <= BUDGET_MIB / 2, "{} MiB", service.peak_memory_mib());
}
