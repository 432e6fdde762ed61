//! No `Drifted` condition outlives its check.

use serde_json::{Value, json};

use super::{Stage, on_stage};
use crate::support::{cloud::text, seed::is_ready};

on_stage!(a_shim_without_the_check_takes_the_condition_off);

fn condition_types(object: &Value) -> Vec<String> {
    object["status"]["conditions"].as_array().into_iter().flatten().map(|it| text(&it["type"])).collect()
}

async fn a_shim_without_the_check_takes_the_condition_off(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    stage.running(&[]).await.kill().await;
    let time = "2026-01-01T00:00:00Z";
    let conditions = ["Drifted", "ControlPlaneHealthy"].map(|r#type| {
        json!({"type": r#type, "status": "False", "reason": "r", "message": "m", "lastTransitionTime": time, "lastUpdateTime": time})
    });
    seed.patch(&shoot.infrastructure, json!({"status": {"conditions": conditions}})).await;
    world.simulator().take_requests();

    let _shim = stage.shim(&[]).await;
    let after = seed.until(shoot, "the removal", |it| condition_types(it) == ["ControlPlaneHealthy"]).await;
    assert!(is_ready(&after) && world.simulator().take_requests().is_empty());
}

/// Only the Rust shim looks for drift.
#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn the_condition_goes_with_a_spec_that_is_not_checked_and_with_the_shim() {
    let stage = Stage::set().await;
    let Stage { seed, shoot, .. } = &stage;
    let mut shim = stage.running(&["--drift-interval=1s"]).await;
    let until_types =
        async |types: &[&str]| seed.until(shoot, "the conditions", |it| condition_types(it) == types).await;
    until_types(&["Drifted"]).await;
    seed.patch(&shoot.infrastructure, json!({"spec": {"sshPublicKey": null}})).await;
    until_types(&[]).await;
    seed.ask(shoot, "reconcile").await;
    until_types(&["Drifted"]).await;

    shim.signal("TERM").await;
    assert!(shim.exit().await.success());
    assert!(condition_types(&stage.infrastructure().await).is_empty());
}
