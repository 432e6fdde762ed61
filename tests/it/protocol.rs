//! What the proto promises, with a test for each row of its table of status codes.

use serde_json::{Value, json};
use tonic::{Code, Status, transport::Endpoint};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tonic_types::StatusExt;
use trowel_api::{
    MAX_MESSAGE_BYTES,
    Operation::{self, Delete, Migrate, Reconcile},
    json::to_struct,
    v1::{
        InfrastructureRequest, Observed, event::Kind, infrastructure_actuator_client::InfrastructureActuatorClient,
        outcome,
    },
};

use crate::support::{
    assert_contains,
    faults::Gate,
    inventory::one_of_each,
    merged,
    world::{Replica, Reply, World},
};

async fn refusal(world: &World, operation: Operation, request: InfrastructureRequest, code: Code) -> Status {
    let status = world.service.client.call(operation, request).await.unwrap_err();
    assert_eq!(status.code(), code, "{}", status.message());
    status
}

#[tokio::test]
async fn a_malformed_request_is_refused_naming_the_field() {
    let world = World::simulated().await;
    let infrastructure = |change: Value| json!({"infrastructure": change});
    let cases = [
        ("infrastructure", infrastructure(Value::Null)),
        ("infrastructure.kind", infrastructure(json!({"kind": "Worker"}))),
        ("infrastructure.apiVersion", infrastructure(json!({"apiVersion": null}))),
        ("infrastructure.metadata.name", infrastructure(json!({"metadata": {"name": ""}}))),
        ("infrastructure.metadata.namespace", infrastructure(json!({"metadata": {"namespace": "a&name=b"}}))),
        ("infrastructure.metadata.generation", infrastructure(json!({"metadata": {"generation": 1.5}}))),
        ("infrastructure.spec.type", infrastructure(json!({"spec": {"type": "gcp"}}))),
        ("infrastructure.spec.region", infrastructure(json!({"spec": {"region": 1}}))),
        ("infrastructure.spec.secretRef.name", infrastructure(json!({"spec": {"secretRef": {"name": null}}}))),
        ("cluster", json!({"cluster": null})),
        ("cluster.metadata.name", json!({"cluster": {"metadata": {"name": "another"}}})),
        ("cluster.spec.shoot", json!({"cluster": {"spec": {"shoot": "text"}}})),
        ("force", json!({"force": true})),
        ("observed.objects[0].kind", json!({"observed": {"objects": [{"apiVersion": "v1"}]}})),
        ("observed.objects[0]", json!({"observed": {"objects": [world.shoot.secret]}})),
        ("observed.secrets[0].metadata.name", json!({"observed": {"secrets": [{}]}})),
    ];
    for (field, change) in cases {
        let request = serde_json::from_value(merged(json!(world.shoot.request()), change)).unwrap();
        let status = refusal(&world, Reconcile, request, Code::InvalidArgument).await;
        assert!(status.message().starts_with(&format!("{field}: ")), "{}", status.message());
        assert!(!status.message().contains(&world.project.password));
        assert_eq!(status.get_details_bad_request().unwrap().field_violations[0].field, field);
    }
    assert!(world.simulator().take_requests().is_empty());
}

#[tokio::test]
async fn a_migrated_cluster_cannot_be_deleted_from_the_seed_that_it_left() {
    let mut world = World::simulated().await;
    world.shoot.set_status(json!({"lastOperation": {"type": "Migrate", "state": "Succeeded"}}));
    let status = refusal(&world, Delete, world.shoot.request(), Code::InvalidArgument).await;
    assert_contains(status.message(), "another seed");
}

#[tokio::test]
async fn objects_may_nest_thirty_deep_and_far_deeper_ones_are_refused() {
    let mut world = World::simulated().await;
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
    world.shoot.infrastructure["extra"] = nested(29);
    world.call(Migrate).await.done();

    world.shoot.infrastructure["extra"] = nested(100);
    let status = refusal(&world, Migrate, world.shoot.request(), Code::InvalidArgument).await;
    assert_contains(status.message(), "infrastructure: recursion limit");
}

/// A huge Cluster object takes a request close to the limit on message size, and then over it.
#[tokio::test]
async fn a_large_request_works_and_one_over_the_limit_names_both_sizes() {
    let mut world = World::simulated().await;
    world.shoot.cluster["padding"] = json!("x".repeat(MAX_MESSAGE_BYTES - 10_000));
    world.reconcile().await;

    world.shoot.cluster["padding"] = json!("x".repeat(MAX_MESSAGE_BYTES));
    let ours = refusal(&world, Reconcile, world.shoot.request(), Code::OutOfRange).await;
    let mut generated = InfrastructureActuatorClient::connect(world.service.url.clone()).await.unwrap();
    let services = generated.reconcile(world.shoot.request()).await.unwrap_err();
    let size = prost::Message::encoded_len(&world.shoot.request());
    for status in [ours, services] {
        assert_eq!(status.code(), Code::OutOfRange);
        assert_contains(status.message(), size.to_string());
        assert_contains(status.message(), MAX_MESSAGE_BYTES.to_string());
    }
}

#[tokio::test]
async fn what_was_not_fetched_is_asked_for_and_what_was_fetched_in_vain_is_missing() {
    let world = World::simulated().await;
    let call =
        async |observed| world.service.call(Delete, InfrastructureRequest { observed, ..world.shoot.request() }).await;
    let Some(outcome::Result::Need(need)) = call(None).await.outcome.result else { panic!("no need") };
    let kinds: Vec<_> = need.queries.iter().map(|query| query.kind.as_str()).collect();
    assert_eq!(kinds, ["Pod", "ConfigMap", "Secret", "ConfigMap", "Secret"]);

    let partly = Observed { fetched: need.queries[1..].to_vec(), ..Observed::default() };
    let Some(outcome::Result::Need(rest)) = call(Some(partly)).await.outcome.result else { panic!("no need") };
    assert_eq!(rest.queries, need.queries[..1]);

    let wholly = Observed { fetched: need.queries, ..Observed::default() };
    call(Some(wholly)).await.failed(crate::infrastructure::PLATFORM, "there is no Secret");
    assert!(world.simulator().take_requests().is_empty());
}

#[tokio::test]
async fn a_namespace_has_one_call_at_a_time_and_a_replica_has_a_limit() {
    let mut world = World::simulated().await;
    world.service = Replica::start(json!({"maxCalls": 2})).await;
    let second = world.neighbour();
    let third = world.neighbour();
    let gate = Gate::default();
    let held = gate.clone();
    world.simulator().intercept(move |request| {
        if request.is_write() { trowel_sandbox::Fault::HoldRequest(held.hold()) } else { trowel_sandbox::Fault::None }
    });

    let first = world.service.open(Reconcile, world.shoot.request()).await.unwrap();
    assert_contains(refusal(&world, Delete, world.shoot.request(), Code::Aborted).await.message(), &world.shoot.name);
    world.service.call(Reconcile, InfrastructureRequest { dry_run: true, ..world.shoot.request() }).await.done();
    let second = world.service.open(Reconcile, second.shoot.request()).await.unwrap();
    refusal(&world, Reconcile, third.shoot.request(), Code::ResourceExhausted).await;

    gate.open();
    Reply::read(first).await.done();
    Reply::read(second).await.done();
    world.service.call(Reconcile, third.shoot.request()).await.done();
}

/// The service is told to stop after the cloud has accepted a create, and before the new ID is stored.
#[tokio::test]
async fn shutting_down_finishes_the_write_in_flight_reports_it_and_starts_no_other() {
    let mut world = World::simulated().await;
    let mut health = HealthClient::new(Endpoint::new(world.service.url.clone()).unwrap().connect().await.unwrap());
    let mut health = health.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    assert_eq!(health.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
    let gate = Gate::after_creating(world.simulator(), "/networks");
    let stream = world.service.open(Reconcile, world.shoot.request()).await.unwrap();
    gate.reached().await;

    world.service.shutdown.cancel();
    assert_eq!(health.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    refusal(&world, Reconcile, world.neighbour().shoot.request(), Code::Unavailable).await;
    refusal(&world, Reconcile, world.shoot.request(), Code::Aborted).await;
    gate.open();
    let reply = Reply::read(stream).await;
    world.store(&reply.outcome.changes);
    reply.waiting("the service is shutting down");
    assert_eq!(world.shoot.stored("Network"), world.the("network").await["id"]);
    assert_eq!(world.counts().await["subnet"], Value::Null);
}

#[tokio::test]
async fn a_caller_that_hangs_up_stops_further_writes() {
    let mut world = World::simulated().await;
    let gate = Gate::after_creating(world.simulator(), "/networks");
    let stream = world.service.open(Reconcile, world.shoot.request()).await.unwrap();
    gate.reached().await;
    drop(stream);
    // On the same connection, so the service has seen the hang-up by the time it answers.
    for _ in 0..2 {
        refusal(&world, Migrate, world.shoot.request(), Code::Aborted).await;
    }
    gate.open();
    world.call(Migrate).await.done();
    assert_eq!(world.counts().await["subnet"], Value::Null);

    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());
}

#[tokio::test]
async fn a_call_that_has_used_its_budget_writes_nothing_more_and_asks_to_be_called_again() {
    let mut world = World::simulated().await;
    world.service = Replica::start(json!({"callBudget": "1ns"})).await;
    world.call(Reconcile).await.waiting("the call has used up its time");
    assert!(world.writes().is_empty());
}

#[tokio::test]
async fn a_deletion_that_is_done_costs_a_shim_no_write_of_the_state() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let reply = world.service.call(Delete, world.as_shim(Delete).await).await.done();
    assert!(!reply.events.iter().any(|event| matches!(event, Kind::Checkpoint(_))));
    assert_eq!((reply.outcome.changes, world.counts().await), (Vec::new(), json!({})));
}

#[tokio::test]
async fn the_outcome_gives_the_same_status_with_or_without_the_checkpoints() {
    let mut world = World::simulated().await;
    for operation in [Reconcile, Delete] {
        let mut careful = world.neighbour();
        careful.shoot = world.shoot.clone();
        let reply = world.call(operation).await.done();
        let mut checkpoints = 0;
        for event in &reply.events {
            if let Kind::Checkpoint(checkpoint) = event {
                careful.store(&checkpoint.changes);
                checkpoints += 1;
            }
        }
        assert!(checkpoints >= 4 || operation == Delete);
        careful.store(&reply.outcome.changes);
        assert_eq!(to_struct(careful.shoot.status()), to_struct(world.shoot.status()));
    }
}
