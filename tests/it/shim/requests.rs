//! A request is never lost, late, or answered with an earlier request's error.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Stage, on_stage};
use crate::support::{
    assert_contains,
    cloud::text,
    eventually, merged,
    process::Daemon,
    seed::{OPERATION, asking, is_ready, summary},
};

on_stage!(
    a_new_request_removes_the_old_error_and_a_retry_keeps_it,
    a_retry_that_waits_for_machines_has_no_error_and_outlasts_a_failed_shoot,
    a_failed_shoot_stops_retries_until_its_cluster_changes,
    a_repeated_reconcile_annotation_starts_the_operation_again,
    a_waiting_worker_notices_hibernation_and_a_forced_deletion,
    a_missing_cluster_is_an_error_and_nothing_is_written,
    a_shim_that_may_not_watch_clusters_still_works,
);

fn description(object: &Value) -> &str {
    object["status"]["lastOperation"]["description"].as_str().unwrap_or_default()
}

fn waits_for_machines(worker: &Value) -> bool {
    description(worker).contains("to take up")
}

fn shoot_in_state(state: &str) -> Value {
    json!({"status": {"lastOperation": {"state": state}}})
}

/// No machine-controller-manager runs, so the Worker waits until the test plays it.
async fn waiting_worker(stage: &mut Stage) -> (Daemon, Value) {
    let shim = stage.shim(&[]).await;
    let worker = stage.shoot.with_worker();
    stage.seed.prepare(&stage.shoot).await;
    stage.seed.create(&merged(worker.clone(), asking("reconcile"))).await;
    stage.seed.until(&worker, "its wait", waits_for_machines).await;
    (shim, worker)
}

fn user_data(stage: &Stage, worker: &Value) -> (Value, String) {
    let reference = &worker["spec"]["pools"][0]["userDataSecretRef"];
    let secret =
        stage.shoot.others.iter().find(|it| it["kind"] == "Secret" && it["metadata"]["name"] == reference["name"]);
    (secret.unwrap().clone(), text(&reference["key"]))
}

async fn a_new_request_removes_the_old_error_and_a_retry_keeps_it(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    world.project.set_quota("router", 0).await;
    let _shim = stage.shim(&[]).await;
    seed.deploy(shoot).await;
    seed.failed(shoot).await;
    let history = seed.record(shoot).await;
    let revision = async |what: &str, holds: &dyn Fn(&Value) -> bool| {
        eventually(what, async || history.revisions().into_iter().find(holds).ok_or_else(String::new)).await
    };
    let retry = revision("a retry", &|it| summary(it).contains("Processing")).await;
    assert_eq!(retry["status"]["lastError"]["codes"], json!(["ERR_INFRA_QUOTA_EXCEEDED"]));

    seed.failed(shoot).await;
    seed.ask(shoot, "reconcile").await;
    let is_fresh =
        |it: &Value| summary(it) == "reconcile Create/Processing held" && it["status"]["lastError"].is_null();
    revision("the request to begin without the error", &is_fresh).await;
}

async fn a_retry_that_waits_for_machines_has_no_error_and_outlasts_a_failed_shoot(mut stage: Stage) {
    let worker = stage.shoot.with_worker();
    let (secret, _) = user_data(&stage, &worker);
    stage.shoot.others.retain(|it| *it != secret);
    let Stage { seed, shoot, .. } = &stage;
    let _shim = stage.shim(&[]).await;
    seed.prepare(shoot).await;
    seed.create(&merged(worker.clone(), asking("reconcile"))).await;
    seed.failed(&worker).await;

    seed.create(&secret).await;
    let waiting = seed.until(&worker, "its wait", waits_for_machines).await;
    assert_eq!(waiting["status"]["lastError"], Value::Null);
    seed.patch_shoot(shoot, shoot_in_state("Failed")).await;
    seed.play_until(&worker, is_ready).await;
}

async fn a_failed_shoot_stops_retries_until_its_cluster_changes(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    world.project.set_quota("router", 0).await;
    let shim = stage.shim(&[]).await;
    seed.deploy(shoot).await;
    seed.failed(shoot).await;
    seed.patch_shoot(shoot, shoot_in_state("Failed")).await;
    shim.said("the Shoot has failed").await;

    world.project.set_quota("router", 1).await;
    let logged = shim.log().len();
    seed.patch_shoot(shoot, shoot_in_state("Processing")).await;
    seed.ready(shoot).await;
    assert_contains(&shim.log()[logged..], "the Cluster has changed");
}

async fn a_repeated_reconcile_annotation_starts_the_operation_again(mut stage: Stage) {
    let (_shim, worker) = waiting_worker(&mut stage).await;
    let seed = &stage.seed;
    let (secret, key) = user_data(&stage, &worker);
    // "corrected", in base64.
    const CORRECTED: &str = "Y29ycmVjdGVk";
    seed.patch(&secret, json!({"data": {key: CORRECTED}})).await;
    seed.patch(&worker, json!({"metadata": {"annotations": {OPERATION: "reconcile"}}})).await;
    eventually("the new user data in a class's Secret", async || {
        let secrets = seed.list(&format!("/api/v1/namespaces/{}/secrets", stage.shoot.name)).await;
        secrets.iter().any(|it| it["data"]["userData"] == CORRECTED).then_some(()).ok_or_else(String::new)
    })
    .await;
}

async fn a_waiting_worker_notices_hibernation_and_a_forced_deletion(stage: Stage) {
    let before_its_timer = Duration::from_secs(120);
    tokio::time::timeout(before_its_timer, hibernate_and_force_deletion(stage)).await.unwrap();
}

async fn hibernate_and_force_deletion(mut stage: Stage) {
    let (_shim, worker) = waiting_worker(&mut stage).await;
    let Stage { seed, shoot, .. } = &stage;
    let deployments = format!("/apis/machine.sapcloud.io/v1alpha1/namespaces/{}/machinedeployments", shoot.name);
    seed.patch_shoot(shoot, json!({"spec": {"hibernation": {"enabled": true}}})).await;
    eventually("the pool to be scaled down", async || {
        let all = seed.list(&deployments).await;
        all.iter().all(|it| it["spec"]["replicas"] == 0).then_some(()).ok_or_else(String::new)
    })
    .await;

    for deployment in seed.list(&deployments).await {
        seed.patch(&deployment, json!({"metadata": {"finalizers": ["example.com/stuck"]}})).await;
    }
    seed.delete(&worker).await;
    seed.until(&worker, "the deletion to wait", |it| description(it).contains("what is left")).await;
    stage.let_the_shim_catch_up().await;
    let forced = json!({"confirmation.gardener.cloud/force-deletion": "true"});
    seed.patch_shoot(shoot, json!({"metadata": {"annotations": forced}})).await;
    seed.until(&worker, "the forced deletion", Value::is_null).await;
}

async fn a_missing_cluster_is_an_error_and_nothing_is_written(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let _shim = stage.running(&[]).await;
    world.writes();
    seed.delete(&shoot.cluster).await;
    seed.ask(shoot, "reconcile").await;
    let failed = seed.until(shoot, "the error", |it| summary(it) == "Reconcile/Error held").await;
    let error = &failed["status"]["lastError"];
    assert_contains(text(&error["description"]), format!("there is no Cluster {}", shoot.name));
    assert_eq!(error["codes"], Value::Null);

    seed.delete(&shoot.infrastructure).await;
    seed.until(shoot, "the deletion's error", |it| summary(it) == "Delete/Error held").await;
    assert!(world.writes().is_empty());
    seed.create(&shoot.cluster).await;
    seed.until(shoot, "the deletion", Value::is_null).await;
}

/// As under a role that only lets it get them.
async fn a_shim_that_may_not_watch_clusters_still_works(mut stage: Stage) {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    stage.seed.prepare(&stage.shoot).await;
    let name = stage.shoot.name.clone();
    let named = |kind: &str, name: &str| json!({"apiVersion": RBAC, "kind": kind, "metadata": {"name": name}});
    let mut rules = stage.seed.get(&named("ClusterRole", "trowel-shim")).await["rules"].take();
    let for_clusters = rules.as_array_mut().unwrap().iter_mut().find(|rule| rule["resources"] == json!(["clusters"]));
    for_clusters.unwrap()["verbs"] = json!(["get"]);
    let binding = json!({
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": name, "name": "shim"}],
    });
    for object in [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": name, "name": "shim"}}),
        merged(named("ClusterRole", &name), json!({"rules": rules})),
        merged(named("ClusterRoleBinding", &name), binding),
    ] {
        stage.seed.create(&object).await;
    }
    stage.seed.shim_kubeconfig = stage.seed.kubeconfig_of(&name, "shim").await;

    let shim = stage.shim(&[]).await;
    shim.said("clusters.extensions.gardener.cloud is forbidden").await;
    stage.seed.create(&merged(stage.shoot.infrastructure.clone(), asking("reconcile"))).await;
    stage.seed.ready(&stage.shoot).await;
}
