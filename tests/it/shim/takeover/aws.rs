//! A Shoot on AWS, from the Go extension to Trowel and back.

use std::time::Duration;

use serde_json::json;

use super::is_owned;
use crate::{
    shim::{Stage, on_stage},
    support::{
        assert_contains,
        aws::{Aws, shoot::example},
        merged,
        metal::yaml,
        repository,
        seed::{asking, is_ready},
        shoot::Shoot,
        world::Replica,
    },
};

on_stage!(a_shoot_is_shadowed_taken_and_handed_back_with_no_write_and_no_roll);

async fn a_shoot_is_shadowed_taken_and_handed_back_with_no_write_and_no_roll(mut stage: Stage) {
    let aws = Aws::simulated().await;
    stage.world.service = Replica::start(json!({"aws": aws.endpoints()})).await;
    let name = stage.shoot.name.clone();
    let [cluster, infrastructure, secret] = example(&name);
    let secret = merged(secret, json!({"stringData": aws.keys_for_gardener(&[]).await}));
    let manifests = std::fs::read_to_string(repository().join("examples/aws-worker.yaml")).unwrap();
    let manifests = manifests.replace("shoot--dev--aws", &name).replace("eu-central-1b", "eu-central-1a");
    let [user_data, worker] = yaml(&manifests).try_into().unwrap();
    stage.shoot.with_worker();
    let mcm = stage.shoot.others.iter().find(|other| other["kind"] == "Deployment").unwrap().clone();
    let shoot = Shoot { name, infrastructure, cluster, secret, others: vec![mcm, user_data] };
    let seed = &stage.seed;

    stage.built_by_go(&[&shoot]).await;
    let status = seed.get(&shoot.infrastructure).await["status"]["providerStatus"].take();
    let worker = merged(worker, json!({"spec": {"infrastructureProviderStatus": status}}));
    let mut builder = stage.shim(&[]).await;
    seed.create(&merged(worker.clone(), asking("reconcile"))).await;
    seed.play_until(&worker, is_ready).await;
    builder.kill().await;
    stage.leave_to_go(&worker).await;
    let machines = async || {
        Vec::from_iter(seed.snapshot(&worker).await.of_kind("Machine").map(|it| it["metadata"]["uid"].clone()))
    };
    let before = machines().await;
    aws.simulator().take_requests();

    let shim = stage.per_shoot_shim(&["--shadow"]).await;
    shim.said("shadowing Infrastructures").await;
    // Two passes are told apart by their times, which are in whole seconds.
    tokio::time::sleep(Duration::from_secs(1)).await;
    seed.ask(&shoot, "reconcile").await;
    seed.go_reconciles(&shoot).await;
    shim.until_metric(r#"trowel_shim_shadow_checks_total{kind="Infrastructure",result="agreed"} 1"#).await;

    assert_contains(stage.command(&["take", "-n", &shoot.name, "--yes"]).await.exited(0).stdout, "would not change");
    assert!(is_owned(&seed.get(&worker).await));
    let hand_back = ["hand-back", "-n", &shoot.name, "--yes"];
    let (ran, (), ()) =
        tokio::join!(stage.command(&hand_back), seed.go_reconciles(&shoot), seed.go_reconciles(&worker));
    assert_contains(ran.exited(0).stdout, "The Go extension has 1 Shoot back.");
    assert!(!before.is_empty() && machines().await == before);
    assert!(!aws.simulator().take_requests().iter().any(|request| request.is_write()));
}
