//! What any shim must do under the admission policy, the Go shim included.

use super::{GO, gos_operation};
use crate::{
    shim::{Stage, on_stage},
    support::{merged, seed::asking},
};

on_stage!(a_pass_of_the_go_extension_is_not_resumed, the_go_extension_is_locked_out_of_all_shoots);

/// Resuming needs no write of its own, so a shim could get past the policy.
async fn a_pass_of_the_go_extension_is_not_resumed(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    seed.install_policy("per-shoot").await;
    seed.prepare(shoot).await;
    let finalizers = serde_json::json!({"metadata": {"finalizers": ["extensions.gardener.cloud/infrastructure"]}});
    seed.create(&merged(shoot.infrastructure.clone(), finalizers)).await;
    seed.patch_as(GO, &shoot.infrastructure, gos_operation("Processing")).await.unwrap();
    let before = stage.infrastructure().await;
    world.simulator().take_requests();

    let shim = stage.shim(&[]).await;
    shim.said("denied request").await;
    assert_eq!(world.simulator().take_requests().len(), 0);
    assert_eq!(stage.infrastructure().await, before);
}

async fn the_go_extension_is_locked_out_of_all_shoots(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    seed.install_policy("all").await;
    let _shim = stage.running(&[]).await;
    let refusal = seed.patch_as(GO, &shoot.infrastructure, gos_operation("Processing")).await.unwrap_err();
    assert!(refusal.contains("Trowel has this Shoot"), "{refusal}");
    seed.patch(&shoot.infrastructure, asking("reconcile")).await;
    seed.ready(shoot).await;
    seed.destroy(shoot).await;
}
