//! The shim following a label that the operator sets with kubectl, or from Git.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{GO, OWNED, WANTED, gos_operation, is_owned, namespace};
use crate::{
    shim::{Stage, on_stage},
    support::{
        assert_contains,
        cloud::text,
        merged,
        seed::{OPERATION, asking, is_ready, summary},
    },
};

on_stage!(
    a_shoot_is_taken_after_gos_pass_and_handed_back_with_nothing_of_trowels,
    a_pass_that_go_never_ends_is_taken_after_the_limit,
    a_hand_back_waits_for_a_create_in_doubt_and_aborts_the_pass,
    a_shoot_that_arrives_with_the_marker_is_taken_unless_its_namespace_says_no,
    a_worker_that_leaves_a_seed_where_trowel_has_all_is_marked,
    a_shoot_stays_with_trowel_when_the_mode_changes_from_all,
    an_object_that_cannot_be_read_is_handed_back_with_the_others_conditions,
    an_older_shims_pass_is_resumed_at_once_and_one_of_gos_is_not,
    shadowing_names_a_difference_and_writes_nothing,
);

async fn a_shoot_is_taken_after_gos_pass_and_handed_back_with_nothing_of_trowels(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let other = world.neighbour().shoot;
    stage.built_by_go(&[shoot, &other]).await;
    let shim = stage.per_shoot_shim(&["--drift-interval=1s"]).await;
    seed.ask(&other, "reconcile").await;
    let others = seed.get(&other.infrastructure).await;
    seed.patch_as(GO, &shoot.infrastructure, gos_operation("Processing")).await.unwrap();
    world.simulator().take_requests();

    seed.set_wanted(shoot, true).await;
    assert_contains(seed.events(shoot, "TakeoverWaits").await.remove(0), "waits for the Go extension to end its pass");
    assert!(!is_owned(&stage.infrastructure().await) && world.simulator().take_requests().is_empty());
    seed.patch_as(GO, &shoot.infrastructure, gos_operation("Succeeded")).await.unwrap();
    let has_drift_condition = |object: &Value| object["status"]["conditions"][0]["type"] == "Drifted";
    let taken = seed.until(shoot, "a check", |object| is_ready(object) && has_drift_condition(object)).await;
    assert!(is_owned(&taken) && world.writes().is_empty());
    assert_eq!(taken["status"]["lastOperation"]["description"], "Successfully reconciled Infrastructure");
    let marker = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": shoot.name, "name": taken["status"]["resources"][0]["resourceRef"]["name"]}});
    assert!(seed.get(&marker).await.is_object());

    seed.set_wanted(shoot, false).await;
    let back = seed.until(shoot, "the hand-back", |object| !is_owned(object)).await;
    assert_eq!(summary(&back), "reconcile Reconcile/Succeeded held");
    assert_eq!(
        [&back["status"]["conditions"], &back["status"]["resources"], &seed.get(&marker).await],
        [&json!([]), &json!([]), &Value::Null]
    );
    seed.go_reconciles(shoot).await;
    assert_eq!(seed.get(&other.infrastructure).await, others);
    for to in ["trowel", "go"] {
        shim.until_metric(&format!(r#"trowel_shim_handovers_total{{kind="Infrastructure",to="{to}"}} 1"#)).await;
    }
}

async fn a_pass_that_go_never_ends_is_taken_after_the_limit(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let _shim = stage.per_shoot_shim(&["--go-pass-limit=3s"]).await;
    seed.deploy(shoot).await;
    // It has swallowed gardenlet's request, and is killed.
    seed.patch_as(GO, &shoot.infrastructure, json!({"metadata": {"annotations": {OPERATION: null}}})).await.unwrap();
    seed.patch_as(GO, &shoot.infrastructure, gos_operation("Processing")).await.unwrap();
    let began: Timestamp =
        text(&stage.infrastructure().await["status"]["lastOperation"]["lastUpdateTime"]).parse().unwrap();
    seed.set_wanted(shoot, true).await;
    seed.until(shoot, "the takeover", is_owned).await;
    assert!(Timestamp::now().duration_since(began) >= SignedDuration::from_secs(3));
    seed.ready(shoot).await;
}

async fn a_hand_back_waits_for_a_create_in_doubt_and_aborts_the_pass(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let mut shim = stage.per_shoot_shim(&[]).await;
    seed.deploy(shoot).await;
    seed.set_wanted(shoot, true).await;
    seed.ready(shoot).await;
    // The label goes while no shim runs, and the last one has died in the middle of a create.
    shim.kill().await;
    let until = Timestamp::now() + Duration::from_secs(4);
    let create = json!({"resource": "network a", "until": until}).to_string();
    seed.patch(&shoot.infrastructure, json!({"metadata": {"annotations": {"trowel/pending-create.1": create}}})).await;
    seed.patch(&shoot.infrastructure, json!({"status": {"lastOperation": {"state": "Processing"}}})).await;
    seed.set_wanted(shoot, false).await;

    let _shim = stage.shim(&super::PER_SHOOT).await;
    let back = seed.until(shoot, "the hand-back", |object| !is_owned(object)).await;
    assert!(Timestamp::now() >= until);
    assert_eq!(summary(&back), "reconcile Create/Aborted held");
    assert!(!back["metadata"]["annotations"].to_string().contains("trowel/"));
}

async fn a_shoot_that_arrives_with_the_marker_is_taken_unless_its_namespace_says_no(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let declined = world.neighbour().shoot;
    let mut shim = stage.per_shoot_shim(&[]).await;
    shim.kill().await;
    let marker = json!({"name": "trowel-owned", "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": "a"}});
    for shoot in [&declined, shoot] {
        seed.prepare(shoot).await;
        seed.create(&merged(shoot.infrastructure.clone(), asking("wait-for-state"))).await;
        seed.patch(&shoot.infrastructure, json!({"status": {"resources": [marker]}})).await;
        seed.ask(shoot, "restore").await;
    }
    seed.patch(&namespace(&declined), json!({"metadata": {"labels": {WANTED: "false"}}})).await;
    // Even while no shim runs, the Go extension does not get to restore it.
    let refusal = seed.patch_as(GO, &shoot.infrastructure, gos_operation("Processing")).await.unwrap_err();
    assert_contains(refusal, "Trowel has this Shoot");

    let _shim = stage.shim(&super::PER_SHOOT).await;
    assert_eq!(seed.ready(shoot).await["lastOperation"]["type"], "Restore");
    assert_eq!(seed.get(&namespace(shoot)).await["metadata"]["labels"][WANTED], "true");
    assert!(!is_owned(&seed.get(&declined.infrastructure).await));
    seed.patch_as(GO, &declined.infrastructure, gos_operation("Processing")).await.unwrap();
    // The marker must not bring it to Trowel in its next migration.
    seed.patch_as(GO, &declined.infrastructure, gos_operation("Succeeded")).await.unwrap();
    seed.until(&declined, "the marker's removal", |object| object["status"]["resources"] == json!([])).await;
}

async fn a_shoot_stays_with_trowel_when_the_mode_changes_from_all(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    stage.running(&[]).await.kill().await;

    let _shim = stage.per_shoot_shim(&[]).await;
    seed.until(shoot, "the new mode", |object| object["metadata"]["labels"][OWNED] == "per-shoot").await;
    assert_eq!(seed.get(&namespace(shoot)).await["metadata"]["labels"][WANTED], "true");
    // From now on, only the label counts.
    seed.set_wanted(shoot, false).await;
    seed.until(shoot, "the hand-back", |object| !is_owned(object)).await;
    assert_eq!(seed.get(&namespace(shoot)).await["metadata"]["labels"][WANTED], Value::Null);
}

async fn an_object_that_cannot_be_read_is_handed_back_with_the_others_conditions(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let _shim = stage.per_shoot_shim(&["--memory-budget=256Mi"]).await;
    seed.deploy(shoot).await;
    seed.set_wanted(shoot, true).await;
    seed.ready(shoot).await;
    let time = "2026-01-01T00:00:00Z";
    let condition = |r#type| json!({"type": r#type, "status": "True", "reason": "A", "message": "a", "lastTransitionTime": time, "lastUpdateTime": time});
    seed.patch(&shoot.infrastructure, json!({"status": {"conditions": [condition("RollHeld"), condition("Other")]}}))
        .await;
    let oversized = json!({"spec": {"providerConfig": {"filler": vec![json!({"a": 0}); 150_000]}}});
    seed.patch(&shoot.infrastructure, merged(asking("reconcile"), oversized)).await;
    seed.until(shoot, "the failure", |object| object["status"]["lastError"].to_string().contains("memory")).await;

    seed.set_wanted(shoot, false).await;
    let back = seed.until(shoot, "the hand-back", |object| !is_owned(object)).await;
    assert_eq!(back["status"]["conditions"], json!([condition("Other")]));
}

async fn a_worker_that_leaves_a_seed_where_trowel_has_all_is_marked(mut stage: Stage) {
    let worker = stage.shoot.with_worker();
    let seed = &stage.seed;
    let _shim = stage.shim(&[]).await;
    seed.prepare(&stage.shoot).await;
    seed.create(&merged(worker.clone(), asking("reconcile"))).await;
    assert_eq!(seed.play_until(&worker, is_ready).await["status"]["resources"], Value::Null);
    seed.ask(&worker, "migrate").await;
    assert_eq!(seed.migrated(&worker).await["resources"][0]["name"], "trowel-owned");
}

/// In the mode `all`. An older shim has set no label, so only the API server's record tells whose pass it is.
async fn an_older_shims_pass_is_resumed_at_once_and_one_of_gos_is_not(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gos = world.neighbour().shoot;
    stage.built_by_go(&[shoot, &gos]).await;
    seed.patch_as(GO, &gos.infrastructure, gos_operation("Processing")).await.unwrap();
    let status = format!("{}/status?fieldManager=trowel", crate::support::seed::path(&shoot.infrastructure));
    seed.send("PATCH", &status, &gos_operation("Processing")).await.unwrap();
    seed.install_policy("all").await;

    let _shim = stage.shim(&[]).await;
    seed.ready(shoot).await;
    seed.events(&gos, "TakeoverWaits").await;
    assert!(!is_owned(&seed.get(&gos.infrastructure).await));
    seed.patch_as(GO, &gos.infrastructure, gos_operation("Succeeded")).await.unwrap();
    seed.ask(&gos, "reconcile").await;
    seed.until(&gos, "Trowel's pass", |object| is_owned(object) && is_ready(object)).await;
}

async fn shadowing_names_a_difference_and_writes_nothing(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    stage.built_by_go(&[shoot]).await;
    let shim = stage.per_shoot_shim(&["--shadow"]).await;
    shim.said("shadowing Infrastructures").await;
    let gos_pass = async || {
        // Two passes are told apart by their times, which are in whole seconds.
        tokio::time::sleep(Duration::from_secs(1)).await;
        seed.ask(shoot, "reconcile").await;
        seed.go_reconciles(shoot).await;
    };
    gos_pass().await;
    shim.until_metric(r#"trowel_shim_shadow_checks_total{kind="Infrastructure",result="agreed"} 1"#).await;

    let router = text(&world.the("router").await["id"]);
    world.project.update("router", &router, json!({"external_gateway_info": null})).await;
    world.simulator().take_requests();
    gos_pass().await;
    let after_go = stage.infrastructure().await;
    assert_contains(shim.said("Trowel would update router").await, &shoot.name);
    shim.until_metric(r#"trowel_shim_shadow_differences_total{kind="Infrastructure",difference="update router"} 1"#)
        .await;
    assert!(stage.infrastructure().await == after_go && world.writes().is_empty());
}
