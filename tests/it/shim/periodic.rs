//! gardenlet's periodic request costs two writes if nothing is to be done. Whatever is to be done still gets done.

use futures::FutureExt;
use serde_json::{Value, json};
use trowel_sandbox::Fault;

use super::{Stage, on_stage, workers::running};
use crate::support::{
    cloud::text,
    eventually,
    faults::Gate,
    mcm::collection,
    merged,
    nodes::{pool, server_group},
    process::Daemon,
    seed::{asking, is_ready, path, summary},
};

on_stage!(
    an_unchanged_infrastructure_costs_two_reads_and_two_writes,
    an_unchanged_worker_costs_six_reads_and_two_writes,
    no_drift_is_repaired_before_the_object_says_processing,
    an_object_that_changes_meanwhile_is_not_answered_for_its_old_spec,
    the_request_outlives_the_shim_and_a_cloud_that_hangs_shows_as_processing,
    a_request_stays_if_the_shoot_is_paused_meanwhile,
    a_worker_is_not_ready_while_it_has_anything_to_write_or_wait_for,
    an_object_that_is_too_deep_to_parse_hides_no_other,
);

/// Asks as gardenlet does, and returns the sorted requests to the API server, without the objects' names.
async fn cost_of_a_request(stage: &Stage, shim: &Daemon, object: &Value) -> Vec<String> {
    // The shim logs a success only after the write that reports it.
    stage.let_the_shim_catch_up().await;
    let logged = shim.log().len();
    stage.seed.ask(object, "reconcile").await;
    stage.seed.ready(object).await;
    let own_lines = eventually("the end of the run", async || {
        let log = shim.log();
        let own =
            Vec::from_iter(log[logged..].lines().filter(|line| line.contains(&stage.shoot.name)).map(str::to_owned));
        if own.iter().any(|line| line.contains("Successfully reconciled")) { Ok(own) } else { Err(log) }
    })
    .await;
    let requests = own_lines.iter().filter_map(|line| line.split_once("seed request: "));
    let mut requests =
        Vec::from_iter(requests.map(|(_, request)| Vec::from_iter(request.split(' ').take(2)).join(" ")));
    requests.sort();
    requests
}

/// Holds the cloud's first request that reads, or else its first that writes.
fn gate_at_first(stage: &Stage, is_read: bool) -> Gate {
    let gate = Gate::default();
    let mut unused = Some(gate.clone());
    stage.world.simulator().intercept(move |request| match unused.take_if(|_| (request.method == "GET") == is_read) {
        Some(gate) => Fault::HoldRequest(gate.hold()),
        None => Fault::None,
    });
    gate
}

async fn an_unchanged_infrastructure_costs_two_reads_and_two_writes(stage: Stage) {
    let shim = stage.running(&[]).await;
    let history = stage.seed.record(&stage.shoot).await;
    let requests = cost_of_a_request(&stage, &shim, &stage.shoot.infrastructure).await;
    assert_eq!(requests, ["patch Infrastructure", "patch Infrastructure", "read Cluster", "read Secret"]);
    let steps = ["reconcile Create/Succeeded held", "reconcile Reconcile/Succeeded held", "Reconcile/Succeeded held"];
    history.assert_steps(&steps).await;
}

async fn an_unchanged_worker_costs_six_reads_and_two_writes(stage: Stage) {
    let (shim, worker) = running(&stage, &[pool("cpu", json!({}))]).await;
    let announced_at = async || text(&stage.seed.get(&worker).await["status"]["machineDeploymentsLastUpdateTime"]);
    let before = announced_at().await;
    let lists = ["list MachineClass", "list MachineDeployment", "list MachineSet", "list Secret"];
    let others = ["patch Worker", "patch Worker", "read Cluster", "read Secret"];
    assert_eq!(cost_of_a_request(&stage, &shim, &worker).await, [lists, others].concat());
    assert!(announced_at().await > before);
}

async fn no_drift_is_repaired_before_the_object_says_processing(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let _shim = stage.running(&[]).await;
    let router = text(&world.the("router").await["id"]);
    let whole = world.counts().await;
    for drift in ["needs an update", "needs a create"] {
        if drift == "needs an update" {
            world.project.update("router", &router, json!({"admin_state_up": false})).await;
        } else {
            let rules = world.project.list("security_group_rule").await;
            let rule = rules.iter().find(|rule| rule["protocol"] == "tcp").unwrap();
            world.project.delete("security_group_rule", &text(&rule["id"])).await;
        }
        let gate = gate_at_first(&stage, false);
        seed.ask(shoot, "reconcile").await;
        gate.reached().await;
        assert_eq!(summary(&stage.infrastructure().await), "Reconcile/Processing held", "{drift}");
        gate.open();
        seed.ready(shoot).await;
        assert_eq!((world.counts().await, &world.the("router").await["admin_state_up"]), (whole.clone(), &json!(true)));
    }
}

async fn an_object_that_changes_meanwhile_is_not_answered_for_its_old_spec(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let _shim = stage.running(&[]).await;
    let history = seed.record(shoot).await;
    let gate = gate_at_first(&stage, true);
    seed.ask(shoot, "reconcile").await;
    gate.reached().await;
    seed.patch(&shoot.infrastructure, merged(json!({"spec": {"sshPublicKey": null}}), asking("reconcile"))).await;
    gate.open();
    assert_eq!(seed.ready(shoot).await["observedGeneration"], 2);
    let asked = ["reconcile Create/Succeeded held", "reconcile Reconcile/Processing held"];
    history.assert_steps(&[asked, ["Reconcile/Processing held", "Reconcile/Succeeded held"]].concat()).await;
}

async fn the_request_outlives_the_shim_and_a_cloud_that_hangs_shows_as_processing(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let mut shim = stage.running(&[]).await;
    let gate = gate_at_first(&stage, true);
    seed.ask(shoot, "reconcile").await;
    gate.reached().await;
    shim.kill().await;
    gate.open();
    let _successor = stage.shim(&[]).await;
    seed.ready(shoot).await;

    let gate = Gate::default();
    let holder = gate.clone();
    stage.world.simulator().intercept(move |_| Fault::HoldRequest(holder.hold()));
    seed.ask(shoot, "reconcile").await;
    seed.until(shoot, "the full pass", |object| summary(object) == "Reconcile/Processing held").await;
    gate.open();
    seed.ready(shoot).await;
}

async fn a_worker_is_not_ready_while_it_has_anything_to_write_or_wait_for(stage: Stage) {
    let seed = &stage.seed;
    let (_shim, worker) = running(&stage, &[pool("cpu", server_group("soft-anti-affinity"))]).await;
    let deployment = seed.list(&collection(&worker, "MachineDeployment")).await.remove(0);
    let waits_for = async |part: &str| {
        seed.ask(&worker, "reconcile").await;
        let says = |object: &Value| text(&object["status"]["lastOperation"]["description"]).contains(part);
        seed.until(&worker, part, says).await;
    };

    seed.patch(&deployment, json!({"status": {"availableReplicas": 0}})).await;
    waits_for("to join").await;
    seed.play_until(&worker, is_ready).await;

    seed.patch(&deployment, json!({"spec": {"minReadySeconds": 1}})).await;
    waits_for("to take up").await;
    seed.play_until(&worker, is_ready).await;
    assert_eq!(seed.get(&deployment).await["spec"]["minReadySeconds"], 500);

    // Its deletion has begun, so there is only the wait.
    let mut stray = merged(deployment, json!({"status": null}));
    stray["metadata"] = json!({"name": "stray", "namespace": stage.shoot.name, "finalizers": ["example.com/held"]});
    seed.create(&stray).await;
    seed.delete(&stray).await;
    waits_for("the deletion of stray").await;
    seed.patch(&stray, json!({"metadata": {"finalizers": null}})).await;
    seed.ready(&worker).await;
}

async fn a_request_stays_if_the_shoot_is_paused_meanwhile(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let _shim = stage.running(&[]).await;
    let gate = gate_at_first(&stage, true);
    seed.ask(shoot, "reconcile").await;
    gate.reached().await;
    seed.patch(&shoot.cluster, json!({"metadata": {"annotations": {"trowel/paused": "maintenance"}}})).await;
    stage.let_the_shim_catch_up().await;
    gate.open();
    let paused = seed
        .until(shoot, "the pause", |object| object["status"]["conditions"].to_string().contains("maintenance"))
        .await;
    assert_eq!(summary(&paused), "reconcile Create/Succeeded held");
}

async fn an_object_that_is_too_deep_to_parse_hides_no_other(stage: Stage) {
    let seed = &stage.seed;
    let mut odd = stage.world.neighbour().shoot;
    seed.prepare(&odd).await;
    odd.infrastructure["spec"]["providerConfig"] = (0..200).fold(json!({}), |inner, _| json!({"a": inner}));
    let collection = path(&merged(odd.infrastructure.clone(), json!({"metadata": {"name": ""}})));
    // The test cannot parse the replies either.
    _ = seed.send("POST", &collection, &odd.infrastructure).await;
    assert!(seed.get_text(&odd.infrastructure).await.contains(&r#"{"a":"#.repeat(200)));

    let served = std::panic::AssertUnwindSafe(stage.running(&[])).catch_unwind().await;
    _ = seed.send("DELETE", &path(&odd.infrastructure), &Value::Null).await;
    assert!(served.is_ok());
}
