//! The shim's memory budget.
#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use super::{Stage, on_stage};
use crate::{
    memory::{BUDGET, BUDGET_MIB, small_objects},
    support::{
        assert_contains,
        cloud::text,
        faults::Gate,
        merged,
        seed::{asking, is_ready, summary},
    },
};

on_stage!(large_shoots_stay_within_the_budget_and_a_small_one_overtakes_them);

async fn large_shoots_stay_within_the_budget_and_a_small_one_overtakes_them(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let mut large = Vec::from_iter((0..6).map(|_| world.neighbour().shoot));
    for tenant in &mut large {
        let spec = &mut tenant.cluster["spec"]["shoot"]["spec"];
        spec["networking"]["providerConfig"] = json!({"neverRead": small_objects(100_000)});
        spec["provider"]["infrastructureConfig"] = json!({"read": small_objects(50_000)});
        seed.deploy(tenant).await;
    }
    let gate = Gate::before_creating(world.simulator(), "/networks");
    let shim = stage.shim(&[BUDGET]).await;
    gate.reached().await;
    world.simulator().clear_intercept();
    seed.deploy(shoot).await;
    seed.ready(shoot).await;

    gate.open();
    for tenant in &large {
        seed.ready(tenant).await;
        seed.delete(&tenant.cluster).await;
    }
    assert!(shim.peak_memory_mib() <= BUDGET_MIB, "{} MiB", shim.peak_memory_mib());
}

/// The Go shim refuses nothing for its size.
#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_worker_that_could_never_fit_says_so_and_can_be_shrunk_or_deleted() {
    let mut stage = Stage::set().await;
    let _shim = stage.shim(&[BUDGET]).await;
    let worker = stage.shoot.with_worker();
    let seed = &stage.seed;
    seed.prepare(&stage.shoot).await;
    let with_config = |config: Value| {
        let pool = merged(worker["spec"]["pools"][0].clone(), json!({"providerConfig": config}));
        merged(asking("reconcile"), json!({"spec": {"pools": [pool]}}))
    };
    let too_large = with_config(json!({"list": small_objects(75_000)}));
    seed.create(&merged(worker.clone(), too_large.clone())).await;
    let failed = seed.until(&worker, "the error", |it| summary(it) == "Create/Error").await;
    assert_contains(text(&failed["status"]["lastError"]["description"]), "for one call (--memory-budget)");

    seed.patch(&worker, with_config(Value::Null)).await;
    seed.play_until(&worker, is_ready).await;
    seed.patch(&worker, too_large).await;
    seed.failed(&worker).await;
    seed.delete(&worker).await;
    seed.play_until(&worker, Value::is_null).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn an_infrastructure_that_could_never_fit_is_deleted_all_the_same() {
    let stage = Stage::set().await;
    let Stage { seed, world, shoot } = &stage;
    let _shim = stage.running(&[BUDGET]).await;
    let bulk = json!({"list": small_objects(75_000)});
    let shoots_copy = json!({"spec": {"provider": {"infrastructureConfig": bulk}}});
    seed.patch(&shoot.cluster, json!({"spec": {"shoot": shoots_copy}})).await;
    seed.patch(&shoot.infrastructure, merged(asking("reconcile"), json!({"spec": {"providerConfig": bulk}}))).await;
    seed.failed(shoot).await;
    seed.destroy(shoot).await;
    assert_eq!(world.counts().await, json!({}));
    seed.delete(&shoot.cluster).await;
}
