//! The conditions that the shim sets on Gardener's objects: drift, and held pools.

use serde_json::{Value, json};

use super::{Stage, on_stage};
use crate::support::{
    assert_contains,
    cloud::{Cloud, text},
    eventually, merged,
    seed::{Seed, asking, is_ready},
    world::World,
};

on_stage!(a_held_pool_shows_in_the_status_until_it_is_released, a_stuck_deletion_names_its_blocker_in_the_status);

fn condition<'a>(object: &'a Value, r#type: &str) -> &'a Value {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["type"] == r#type)
        .unwrap_or(&Value::Null)
}

async fn drift_is_reported_and_not_repaired(cloud: Cloud) {
    let seed = Seed::take().await;
    let world = World::on(cloud).await;
    let shim = seed.shim(&world.service.url, &["--drift-interval=1s", "--metrics-listen=127.0.0.1:0"]).await;
    let shoot = &world.shoot;
    seed.deploy(shoot).await;
    seed.ready(shoot).await;
    let says = async |status: &str| seed.until(shoot, status, |it| condition(it, "Drifted")["status"] == status).await;
    let time = "2026-01-01T00:00:00Z";
    let health = json!({"type": "ControlPlaneHealthy", "status": "True", "reason": "r", "message": "m", "lastTransitionTime": time, "lastUpdateTime": time});
    seed.patch(&shoot.infrastructure, json!({"status": {"conditions": [health]}})).await;
    let before = says("False").await;

    let router = text(&world.the("router").await["id"]);
    world.project.update("router", &router, json!({"external_gateway_info": null})).await;
    let found = says("True").await;
    assert_eq!(condition(&found, "Drifted")["message"], format!("A reconcile would update router {}", shoot.name));
    assert!(is_ready(&found) && found["status"]["lastOperation"] == before["status"]["lastOperation"]);
    assert_eq!(condition(&found, "ControlPlaneHealthy"), &health);
    let has =
        async |line: &str| Some(shim.probe("/metrics").await).filter(|all| all.contains(line)).ok_or_else(String::new);
    eventually("more checks", async || has("result=\"ChangesPlanned\"} 3").await).await;
    has("trowel_shim_drifted{kind=\"Infrastructure\"} 1").await.unwrap();
    assert!(
        seed.get(&shoot.infrastructure).await == found && world.the("router").await["external_gateway_info"].is_null()
    );

    seed.ask(shoot, "reconcile").await;
    assert_ne!(condition(&json!({"status": seed.ready(shoot).await}), "Drifted")["status"], "True");
    has("trowel_shim_drifted{kind=\"Infrastructure\"} 0").await.unwrap();
    seed.patch(&shoot.secret, json!({"stringData": {"password": "hunter2"}})).await;
    assert_contains(text(&condition(&says("Unknown").await, "Drifted")["message"]), "Keystone refused the credentials");
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn simulated_drift() {
    drift_is_reported_and_not_repaired(Cloud::simulated().await).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes and OpenStack: run scripts/test"]
async fn real_drift() {
    drift_is_reported_and_not_repaired(Cloud::real().await).await;
}

async fn a_held_pool_shows_in_the_status_until_it_is_released(mut stage: Stage) {
    let _shim = stage.shim(&["--drift-interval=1s"]).await;
    let worker = stage.shoot.with_worker();
    let seed = &stage.seed;
    seed.prepare(&stage.shoot).await;
    seed.create(&merged(worker.clone(), asking("reconcile"))).await;
    seed.play_until(&worker, is_ready).await;

    let pools = [merged(worker["spec"]["pools"][0].clone(), json!({"nodeAgentSecretName": "agent-2"}))];
    let mut change = merged(asking("reconcile"), json!({"spec": {"pools": pools}}));
    change["metadata"]["annotations"]["trowel/hold-pools"] = json!("cpu");
    seed.patch(&worker, change.clone()).await;
    let held = seed.play_until(&worker, |it| is_ready(it) && condition(it, "Drifted")["status"] == "False").await;
    assert_eq!(
        condition(&held, "RollHeld")["message"],
        "trowel/hold-pools keeps on its old class: pool cpu (2 machine(s))"
    );

    change["metadata"]["annotations"]["trowel/hold-pools"] = Value::Null;
    seed.patch(&worker, change).await;
    assert!(condition(&seed.play_until(&worker, is_ready).await, "RollHeld").is_null());
}

async fn a_stuck_deletion_names_its_blocker_in_the_status(stage: Stage) {
    let _shim = stage.running(&[]).await;
    let server = json!({"network_id": stage.world.the("network").await["id"], "device_owner": "compute:nova", "device_id": "bastion"});
    let port = text(&stage.world.project.create("port", server).await["id"]);
    stage.seed.delete(&stage.shoot.infrastructure).await;
    let said = text(&stage.seed.failed(&stage.shoot).await["lastError"]["description"]);
    assert_contains(said, format!("port {port} (compute:nova bastion) (to act: the owner of the cloud project)"));
}
