//! Several replicas, and how each shares itself out.

use futures::future::join_all;
use serde_json::json;
use tonic::Code;
use trowel_api::{
    Actuator,
    Operation::{Migrate, Reconcile},
    call_loop::{CallLoop, End},
    client::Client,
    memory::Memory,
    v1::InfrastructureRequest,
};
use trowel_sandbox::Fault;

use crate::support::{
    assert_contains,
    faults::Gate,
    process::Daemon,
    world::{Replica, Reply, World},
};

#[tokio::test]
async fn a_cluster_stays_with_its_replica_and_moves_on_when_that_is_gone() {
    let mut replicas = join_all([(); 3].map(|()| Daemon::service("127.0.0.1:0", &[]))).await;
    let addresses = Vec::from_iter(replicas.iter().map(|(_, address)| address.as_str())).join(",");
    let world = World::simulated().await;
    let client = Client::new(&addresses, false).unwrap();
    let shoots = Vec::from_iter((0..60).map(|_| world.neighbour().shoot));
    let call_for_all = async || {
        for shoot in &shoots {
            let mut seed = Memory::new(shoot.infrastructure.clone(), Vec::new());
            let report = CallLoop::new(Actuator::Infrastructure, Migrate, None).run(&client, &mut seed, drop).await;
            assert!(matches!(report.map_err(|error| error.to_string()).unwrap().end, End::Done));
        }
    };
    call_for_all().await;
    call_for_all().await;
    for (replica, _) in &replicas {
        replica.said("done").await;
    }
    let homes = |name: &str| replicas.iter().filter(|(replica, _)| replica.log().contains(name)).count();
    assert!(shoots.iter().all(|shoot| homes(&shoot.name) <= 1));

    // The last stops in an orderly way, and refuses calls before its connection closes.
    replicas[0].0.kill().await;
    replicas[1].0.signal("TERM").await;
    assert!(replicas[1].0.exit().await.success());
    call_for_all().await;
    for shoot in &shoots {
        replicas[2].0.said(&shoot.name).await;
    }
}

#[tokio::test]
async fn a_filling_replica_refuses_periodic_calls_and_dry_runs_first() {
    let mut world = World::simulated().await;
    world.service = Replica::start(json!({"maxCalls": 4})).await;
    let gate = Gate::default();
    let held = gate.clone();
    world.simulator().intercept(move |_| Fault::HoldRequest(held.hold()));
    let open = async |periodic, dry_run| {
        let request = InfrastructureRequest { periodic, dry_run, ..world.neighbour().shoot.request() };
        world.service.open(Reconcile, request).await.map_err(|status| (status.code(), status.message().to_owned()))
    };
    let _periodic =
        [open(true, false).await.unwrap(), open(true, false).await.unwrap(), open(false, true).await.unwrap()];
    for refusal in [open(true, false).await, open(false, true).await] {
        let (code, message) = refusal.unwrap_err();
        assert_eq!(code, Code::ResourceExhausted);
        assert_contains(message, "keeps its last places for new work");
    }
    let _new = open(false, false).await.unwrap();
    assert_contains(open(false, false).await.unwrap_err().1, "maxCalls");
}

/// The cloud throttles one cluster for ten minutes, while others use the same credentials or different ones.
#[tokio::test]
async fn retry_after_silences_all_clusters_of_that_credential_and_no_other() {
    let mut world = World::simulated().await;
    let mut stranger = World::with(world.cloud.clone(), world.service.clone()).await;
    world.reconcile().await;
    let headers = vec![("retry-after".to_owned(), "600".to_owned())];
    world.simulator().intercept(move |_| Fault::Reply { status: 429, headers: headers.clone(), body: String::new() });
    world.call(Reconcile).await;
    world.simulator().clear_intercept();
    world.simulator().take_requests();

    let wait = world.neighbour().call(Reconcile).await.waiting("Neutron has asked for a pause");
    assert!(wait.delay.unwrap().seconds > 300);
    assert_eq!(world.simulator().take_requests().len(), 0);
    stranger.reconcile().await;
}

/// The service is told to stop while a write waits for its turn. If it were sent, its result might never be stored.
#[tokio::test]
async fn a_write_that_stood_in_the_queue_is_not_sent_once_the_call_must_end() {
    let mut world = World::simulated().await;
    world.service = Replica::start(json!({"maxRequestsPerCredential": 1})).await;
    let gate = Gate::after_creating(world.simulator(), "/routers");
    let stream = world.service.open(Reconcile, world.shoot.request()).await.unwrap();
    gate.reached().await;
    world.service.shutdown.cancel();
    let is_draining = async || world.service.open(Migrate, world.neighbour().shoot.request()).await.err();
    crate::support::eventually("the drain", async || is_draining().await.ok_or_else(String::new)).await;
    world.writes();
    gate.open();
    Reply::read(stream).await.waiting("shutting down");
    assert!(world.writes().iter().all(|write| write.service != trowel_sandbox::Service::Network));
}

#[tokio::test]
async fn a_duplicate_is_taken_back_even_if_the_cloud_throttles_that() {
    let mut world = World::simulated().await;
    let gate = Gate::default();
    let mut throttles = 0..1;
    let held = gate.clone();
    let headers = vec![("retry-after".to_owned(), "3".to_owned())];
    world.simulator().intercept(move |request| match request.method.as_str() {
        "POST" if request.path.ends_with("/networks") => Fault::HoldRequest(held.hold()),
        "DELETE" if throttles.next().is_some() => {
            Fault::Reply { status: 429, headers: headers.clone(), body: String::new() }
        }
        _ => Fault::None,
    });
    let stream = world.service.open(Reconcile, world.shoot.request()).await.unwrap();
    gate.reached().await;
    let duplicate = world.project.create("network", json!({"name": world.shoot.name})).await;
    gate.open();
    world.store(&Reply::read(stream).await.done().outcome.changes);
    assert_eq!(world.the("network").await["id"], duplicate["id"]);
}
