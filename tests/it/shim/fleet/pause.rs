//! `trowel pause` and `trowel resume`.

use serde_json::{Value, json};

use super::condition;
use crate::{
    shim::{
        Stage,
        kubermatic::{self, NO_LEASE, ONE_SLOT},
        on_stage,
        operator::Operator,
        plan::build,
    },
    support::{
        assert_contains,
        cloud::text,
        faults::Gate,
        inventory::one_of_each,
        merged,
        seed::{asking, is_ready},
    },
};

on_stage!(
    nothing_is_written_across_a_restart_and_all_is_served_on_resuming,
    a_write_under_way_finishes_with_its_record_and_no_other_begins,
    a_pause_takes_the_codes_off_an_old_error,
    a_paused_shoot_is_not_handed_back,
);

const PAUSED: &str = "trowel/paused";

async fn nothing_is_written_across_a_restart_and_all_is_served_on_resuming(mut stage: Stage) {
    let mut shim = stage.shim(&[]).await;
    let worker = build(&stage.seed, &mut stage.shoot).await;
    let Stage { seed, world, shoot } = &stage;
    let operator = Operator::with_role("pause", seed).await;
    assert_contains(operator.run(&["pause"], "").await.exited(1).stderr, "say which clusters");
    let said = operator.run(&["pause", "-n", &shoot.name, "--reason", "Neutron upgrade"], "").await.exited(0).stdout;
    assert_contains(said, "is paused: Neutron upgrade");
    assert_eq!(condition(&seed.get(&worker).await, "Paused")["message"], "Neutron upgrade");

    shim.kill().await;
    let before = Vec::from_iter(seed.snapshot(&worker).await.objects().cloned());
    let pools = [merged(worker["spec"]["pools"][0].clone(), json!({"nodeAgentSecretName": "2"}))];
    seed.patch(&worker, merged(asking("reconcile"), json!({"spec": {"pools": pools}}))).await;
    seed.delete(&shoot.infrastructure).await;
    let shim = stage.shim(&["--metrics-listen=127.0.0.1:0"]).await;
    stage.let_the_shim_catch_up().await;
    assert_eq!(world.counts().await, one_of_each());
    assert_eq!(Vec::from_iter(seed.snapshot(&worker).await.objects().cloned()), before);
    assert!(seed.get(&worker).await["status"]["lastError"].is_null());
    let status = Operator::with_role("status", seed).await.until_status(&shoot.name, &["paused"]).await;
    assert_eq!(status["findings"][0]["message"], "Neutron upgrade");
    shim.until_metric(r#"trowel_shim_clusters_in_state{controller="trowel",state="paused"} 1"#).await;

    assert_contains(operator.run(&["resume", "-A"], "").await.exited(0).stdout, "Resumed 1 cluster.");
    seed.until(shoot, "the deletion", Value::is_null).await;
    let rolled = seed.play_until(&worker, is_ready).await;
    assert!(condition(&rolled, "Paused").is_null() && world.counts().await == json!({}));
    seed.events(shoot, "PoolRolled").await;
}

async fn a_write_under_way_finishes_with_its_record_and_no_other_begins(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gate = Gate::before_creating(world.simulator(), "/networks");
    let shim = stage.shim(&["--metrics-listen=127.0.0.1:0"]).await;
    seed.deploy(shoot).await;
    gate.reached().await;
    seed.patch(&shoot.cluster, json!({"metadata": {"annotations": {PAUSED: "by hand"}}})).await;
    shim.said("the call has been asked to stop").await;
    assert!(condition(&stage.infrastructure().await, "Paused").is_null());

    gate.open();
    seed.until(shoot, "the pause", |live| condition(live, "Paused").is_object()).await;
    seed.event_saying(shoot, "CloudChanged", "created network").await;
    assert!(world.project.list("subnet").await.is_empty());

    seed.patch(&shoot.cluster, json!({"metadata": {"annotations": {PAUSED: null}}})).await;
    seed.ready(shoot).await;
    assert_eq!(world.counts().await, one_of_each());
}

async fn a_pause_takes_the_codes_off_an_old_error(mut stage: Stage) {
    // The Shoot's owner can set this one, so it must have no effect.
    stage.shoot.cluster["spec"]["shoot"]["metadata"] = json!({"annotations": {PAUSED: "by the owner"}});
    let Stage { seed, world, shoot } = &stage;
    world.project.set_quota("router", 0).await;
    let _shim = stage.shim(&[]).await;
    seed.deploy(shoot).await;
    assert_eq!(seed.failed(shoot).await["lastError"]["codes"], json!(["ERR_INFRA_QUOTA_EXCEEDED"]));

    Operator::with_role("pause", seed).await.run(&["pause", "-A"], "").await.exited(0);
    let paused = seed.until(shoot, "the codes to go", |live| live["status"]["lastError"]["codes"].is_null()).await;
    assert_contains(text(&paused["status"]["lastError"]["description"]), "uota");
}

async fn a_paused_shoot_is_not_handed_back(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": shoot.name}});
    let is_owned = |live: &Value| live["metadata"]["labels"]["trowel/owned"].is_string();
    seed.install_policy("per-shoot").await;
    let shim = stage.shim(&["--takeover=per-shoot", "--settle-seconds=1"]).await;
    seed.deploy(shoot).await;
    let operator = Operator::with_role("pause", seed).await;
    assert_contains(operator.run(&["pause", "-A"], "").await.exited(2).stdout, "the Go controller goes on");
    operator.run(&["resume", "-A"], "").await.exited(0);

    seed.patch(&namespace, json!({"metadata": {"labels": {"trowel/wanted": "true"}}})).await;
    seed.ready(shoot).await;
    operator.run(&["pause", "-A"], "").await.exited(0);
    seed.patch(&namespace, json!({"metadata": {"labels": {"trowel/wanted": "false"}}})).await;
    shim.said("hands it back once it is resumed").await;
    assert!(is_owned(&stage.infrastructure().await));
    operator.run(&["resume", "-A"], "").await.exited(0);
    seed.until(shoot, "the hand-back", |live| !is_owned(live)).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn on_kubermatic_only_the_operator_can_pause_and_a_deletion_waits() {
    let mut site = kubermatic::simulated("openstack").await;
    let by_the_owner = json!({PAUSED: "true", format!("paused.trowel/{}", site.name()): "true"});
    let stage = kubermatic::Stage::set(&site).await;
    let operator = Operator::on_kubermatic("pause", &stage.api).await;
    let mut shim = stage.shim(&site.service.url, &[NO_LEASE, ONE_SLOT]).await;
    stage.deploy(site.amend(json!({"metadata": {"annotations": by_the_owner, "labels": {"stage": "dev"}}}))).await;
    stage.ready(&mut site).await;

    operator.run(&["pause", "-l", "stage=dev", "--reason", "maintenance"], "").await.exited(0);
    assert_eq!(condition(&stage.api.get(&site.cluster).await, "Paused")["message"], "maintenance");
    shim.kill().await;
    stage.api.delete(&site.cluster).await;
    let _ = site.writes();
    let _shim = stage.shim(&site.service.url, &[NO_LEASE, ONE_SLOT]).await;
    stage.let_the_shim_catch_up(&site).await;
    assert!(site.writes().is_empty());

    operator.run(&["resume", "-n", &site.name()], "").await.exited(0);
    stage.api.until(&site, "the deletion", Value::is_null).await;
    assert_eq!(site.census().await, [""; 0]);
}
