//! `lastError`, and trying again.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Stage, on_stage};
use crate::support::{assert_contains, cloud::text, inventory::one_of_each, process::Daemon, seed::summary};

on_stage!(
    a_failure_stores_its_code_and_the_state_and_is_retried_unasked,
    a_failed_restore_stays_a_restore,
    a_blocked_deletion_keeps_the_finalizer_and_names_the_blocker,
    a_wrong_password_shows_nowhere_and_a_new_one_works_at_once,
    an_absent_service_is_no_error_at_first,
    a_service_that_stays_away_is_an_error_without_a_code,
);

async fn a_failure_stores_its_code_and_the_state_and_is_retried_unasked(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    world.project.set_quota("router", 0).await;
    let _shim = stage.shim(&[]).await;
    let history = seed.record(shoot).await;
    seed.deploy(shoot).await;

    let status = seed.failed(shoot).await;
    let error = &status["lastError"];
    let last = &status["lastOperation"];
    assert_eq!(error["codes"], json!(["ERR_INFRA_QUOTA_EXCEEDED"]));
    assert_contains(text(&error["description"]), format!("Error reconciling Infrastructure: router {}", shoot.name));
    assert_eq!(
        [&last["description"], &last["type"], &last["progress"]],
        [&error["description"], &json!("Create"), &json!(50)]
    );
    assert_eq!((&status["observedGeneration"], &status["providerStatus"]), (&json!(1), &Value::Null));
    assert_eq!(status["state"]["data"]["Network"], world.the("network").await["id"]);
    stage.let_others_pass().await;

    // The second failure is the same, and so is no news.
    let errors = || history.revisions().iter().filter(|revision| summary(revision).contains("Error")).count();
    crate::support::eventually("a retry", async || (errors() > 1).then_some(()).ok_or_else(String::new)).await;
    world.project.set_quota("router", 1).await;
    assert_eq!(seed.ready(shoot).await["lastOperation"]["type"], "Create");
    assert_eq!(seed.events(shoot, "CreateFailed").await, [text(&error["description"])]);
    assert_eq!(world.counts().await, one_of_each());
}

impl Stage {
    /// One cluster's failure stops no other.
    async fn let_others_pass(&self) {
        let other = crate::support::world::World::with(self.world.cloud.clone(), self.world.service.clone()).await;
        self.seed.deploy(&other.shoot).await;
        self.seed.ready(&other.shoot).await;
    }
}

async fn a_failed_restore_stays_a_restore(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    world.answer("GET", "/networks", 503, json!("down"));
    let _shim = stage.shim(&[]).await;
    seed.prepare(shoot).await;
    seed.restore(shoot, &json!({})).await;
    let failed = seed.until(shoot, "the error", |object| summary(object) == "restore Restore/Error held").await;
    assert_eq!(failed["status"]["lastError"]["codes"], json!(["ERR_RETRYABLE_INFRA_DEPENDENCIES"]));

    world.simulator().clear_intercept();
    assert_eq!(seed.ready(shoot).await["lastOperation"]["type"], "Restore");
}

async fn a_blocked_deletion_keeps_the_finalizer_and_names_the_blocker(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let _shim = stage.running(&[]).await;
    let port =
        json!({"network_id": world.the("network").await["id"], "device_owner": "compute:nova", "device_id": "vm"});
    let port = text(&world.project.create("port", port).await["id"]);
    seed.delete(&shoot.infrastructure).await;

    let blocked = seed.until(shoot, "the error", |object| summary(object) == "Delete/Error held").await;
    let error = &blocked["status"]["lastError"];
    assert_eq!(error["codes"], json!(["ERR_INFRA_DEPENDENCIES"]));
    assert_contains(text(&error["description"]), format!("port {port} (compute:nova vm)"));

    world.project.delete("port", &port).await;
    seed.until(shoot, "the deletion", Value::is_null).await;
    assert_eq!(world.counts().await, json!({}));
}

/// The credentials Secret holds a wrong password, also in kubectl's annotation, and the user then corrects it.
async fn a_wrong_password_shows_nowhere_and_a_new_one_works_at_once(mut stage: Stage) {
    const WRONG: &str = "planted-wrong-password";
    stage.shoot.credentials(json!({"password": WRONG}));
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": stage.shoot.secret.to_string()});
    stage.shoot.secret["metadata"]["annotations"] = applied;
    let Stage { seed, world, shoot } = &stage;
    let (service, address) = Daemon::service("127.0.0.1:0", &[]).await;
    let shim = seed.shim(&address, &[]).await;
    let history = seed.record(shoot).await;
    seed.deploy(shoot).await;
    assert_eq!(seed.failed(shoot).await["lastError"]["codes"], json!(["ERR_INFRA_UNAUTHENTICATED"]));

    seed.patch(&shoot.secret, json!({"stringData": {"password": world.project.password}})).await;
    seed.ask(shoot, "reconcile").await;
    seed.ready(shoot).await;

    let requests = world.simulator().take_requests();
    let token = requests.iter().find_map(|request| request.headers.get("x-auth-token")).unwrap();
    let events = seed.list(&format!("/api/v1/namespaces/{}/events", shoot.name)).await;
    let visible =
        [service.log(), shim.log(), json!(history.revisions()).to_string(), json!(events).to_string()].concat();
    assert_contains(&visible, "cloud request");
    for secret in [WRONG, &world.project.password, token] {
        for form in [secret.to_owned(), BASE64_STANDARD.encode(secret), format!("{:?}", secret.as_bytes())] {
            assert!(!visible.contains(&form), "{form}");
        }
    }
}

/// The address of a service that has gone, and a shim that has met it.
async fn shim_without_service(stage: &Stage, flags: &[&str]) -> (Daemon, String) {
    let (mut service, address) = Daemon::service("127.0.0.1:0", &[]).await;
    let shim = stage.seed.shim(&address, flags).await;
    service.kill().await;
    (shim, address)
}

async fn an_absent_service_is_no_error_at_first(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let (shim, address) = shim_without_service(&stage, &[]).await;
    let history = seed.record(shoot).await;
    seed.deploy(shoot).await;
    shim.said("cannot reach the service").await;

    let _service = Daemon::service(&address, &[]).await;
    seed.ready(shoot).await;
    assert!(history.revisions().iter().all(|revision| revision["status"]["lastError"].is_null()));
}

async fn a_service_that_stays_away_is_an_error_without_a_code(stage: Stage) {
    let _shim = shim_without_service(&stage, &["--quiet-seconds", "0"]).await;
    stage.seed.deploy(&stage.shoot).await;
    let error = stage.seed.failed(&stage.shoot).await["lastError"].take();
    assert_contains(text(&error["description"]), "cannot reach the service");
    assert_eq!(error["codes"], Value::Null);
}
