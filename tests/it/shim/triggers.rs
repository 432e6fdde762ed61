//! What starts work, and what must not.

use serde_json::json;

use super::{Stage, on_stage};
use crate::support::{
    merged,
    seed::{TIMESTAMP, asking, summary},
};

on_stage!(
    a_takeover_leaves_finished_objects_alone_and_resumes_the_others,
    a_changed_spec_or_a_bare_timestamp_starts_nothing,
    ignoring_the_annotation_reconciles_at_start_up_and_on_a_new_spec,
    other_types_and_classes_and_held_objects_are_untouched,
    a_failed_shoot_is_left_alone_until_it_is_retried,
    an_object_goes_on_when_its_cluster_comes,
);

/// Has a cluster built behind the shim's back, and stores what the Go extension would have.
async fn inherit(stage: &Stage, state: &str) -> crate::support::shoot::Shoot {
    let mut world = stage.world.neighbour();
    world.reconcile().await;
    let last = json!({"type": "Reconcile", "state": state, "progress": 100, "description": "Go", "lastUpdateTime": "2026-01-01T00:00:00Z"});
    let stored = json!({
        "metadata": {"finalizers": [crate::support::seed::FINALIZER]},
        "status": {"lastOperation": last, "observedGeneration": 1},
    });
    stage.seed.prepare(&world.shoot).await;
    stage.seed.create(&merged(world.shoot.infrastructure.clone(), stored)).await;
    world.shoot
}

async fn a_takeover_leaves_finished_objects_alone_and_resumes_the_others(stage: Stage) {
    let finished = inherit(&stage, "Succeeded").await;
    let failed = inherit(&stage, "Error").await;
    let before = stage.seed.get(&finished.infrastructure).await;
    stage.world.writes();

    let _shim = stage.shim(&[]).await;
    assert_eq!(stage.seed.ready(&failed).await["providerStatus"], failed.status()["providerStatus"]);
    assert!(stage.world.writes().is_empty());
    stage.let_the_shim_catch_up().await;
    assert_eq!(stage.seed.get(&finished.infrastructure).await, before);
}

async fn a_changed_spec_or_a_bare_timestamp_starts_nothing(stage: Stage) {
    let _shim = stage.running(&[]).await;
    let status = stage.infrastructure().await["status"].take();
    let stamp = json!({TIMESTAMP: "2026-01-01T00:00:00Z"});
    let change = json!({"metadata": {"annotations": stamp}, "spec": {"sshPublicKey": null}});
    stage.seed.patch(&stage.shoot.infrastructure, change).await;
    stage.let_the_shim_catch_up().await;
    assert_eq!(stage.infrastructure().await["status"], status);
}

async fn ignoring_the_annotation_reconciles_at_start_up_and_on_a_new_spec(stage: Stage) {
    let seed = &stage.seed;
    let shoot = inherit(&stage, "Succeeded").await;
    // The write of this label would show as one more step.
    seed.patch(&shoot.infrastructure, json!({"metadata": {"labels": {"trowel/owned": "all"}}})).await;
    let history = seed.record(&shoot).await;
    let _shim = stage.shim(&["--ignore-operation-annotation"]).await;
    history.assert_steps(&["Reconcile/Processing held", "Reconcile/Succeeded held"]).await;

    seed.patch(&shoot.infrastructure, json!({"spec": {"sshPublicKey": null}})).await;
    assert_eq!(seed.ready(&shoot).await["observedGeneration"], 2);
}

async fn other_types_and_classes_and_held_objects_are_untouched(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    seed.prepare(shoot).await;
    let mut before = Vec::new();
    for (name, change) in [
        ("gcp", json!({"spec": {"type": "gcp"}})),
        ("garden", json!({"spec": {"class": "garden"}})),
        ("held", asking("wait-for-state")),
    ] {
        let object = merged(merged(shoot.infrastructure.clone(), asking("reconcile")), change);
        let object = merged(object, json!({"metadata": {"name": name}}));
        seed.create(&object).await;
        before.push(seed.get(&object).await);
    }
    let _shim = stage.shim(&[]).await;
    stage.let_the_shim_catch_up().await;
    for object in &before {
        assert_eq!(seed.get(object).await, *object);
    }

    let _second = stage.shim(&["--extension-classes", "seed,garden"]).await;
    let mut garden = shoot.clone();
    garden.infrastructure = before.remove(1);
    seed.ready(&garden).await;
}

async fn a_failed_shoot_is_left_alone_until_it_is_retried(mut stage: Stage) {
    stage.shoot.cluster["spec"]["shoot"]["status"] = json!({"lastOperation": {"state": "Failed"}});
    let Stage { seed, world, shoot } = &stage;
    let shim = stage.shim(&[]).await;
    seed.deploy(shoot).await;
    shim.said("the Shoot has failed").await;
    assert_eq!((summary(&stage.infrastructure().await).as_str(), world.counts().await), ("reconcile", json!({})));

    seed.patch_shoot(shoot, json!({"status": {"lastOperation": {"state": "Processing"}}})).await;
    seed.ask(shoot, "reconcile").await;
    seed.ready(shoot).await;
}

async fn an_object_goes_on_when_its_cluster_comes(mut stage: Stage) {
    let cluster = stage.shoot.cluster.take();
    let _shim = stage.shim(&[]).await;
    stage.seed.deploy(&stage.shoot).await;
    // With no finalizer, since there is nothing to clean up yet.
    stage.seed.until(&stage.shoot, "the error", |object| summary(object) == "Create/Error").await;

    stage.seed.create(&cluster).await;
    stage.seed.ready(&stage.shoot).await;
}
