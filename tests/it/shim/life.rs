//! Each operation's writes, in the order that gardenlet relies on.

use serde_json::{Value, json};

use super::{Stage, on_stage};
use crate::support::{
    assert_contains,
    cloud::text,
    faults::Gate,
    inventory::{inventory, one_of_each},
    merged,
    seed::{FINALIZER, OPERATION, TIMESTAMP, summary},
};

on_stage!(
    every_operation_writes_in_gardeners_order,
    a_forced_deletion_needs_no_credentials_and_leaves_the_cloud,
    other_finalizers_and_conditions_stay,
    waiting_is_processing_and_holds_no_slot,
    a_request_during_a_run_is_answered_by_another_run,
    an_answer_is_never_dated_before_its_request,
);

async fn every_operation_writes_in_gardeners_order(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let shim = stage.shim(&["--metrics-listen", "127.0.0.1:0"]).await;
    let history = seed.record(shoot).await;

    seed.deploy(shoot).await;
    let created = seed.ready(shoot).await;
    let steps = ["reconcile", "reconcile Create/Processing", "Create/Processing held", "Create/Succeeded held"];
    history.assert_steps(&steps).await;
    assert_eq!((world.counts().await, &created["lastOperation"]["progress"]), (one_of_each(), &json!(100)));
    seed.event_saying(shoot, "CloudChanged", &format!("created router {}", shoot.name)).await;
    assert_eq!(seed.events(shoot, "CreateSucceeded").await, ["Successfully reconciled Infrastructure"]);

    let cloud = inventory(&world.project).await;
    world.writes();
    seed.ask_by_hand(shoot).await;
    seed.ready(shoot).await;
    let asked = ["reconcile Create/Succeeded held", "reconcile Reconcile/Processing held"];
    history.assert_steps(&[&asked[..], &["Reconcile/Processing held", "Reconcile/Succeeded held"]].concat()).await;
    assert!(world.writes().is_empty());

    seed.ask(shoot, "migrate").await;
    let migrating =
        ["Reconcile/Succeeded", "Migrate/Processing", "Migrate/Succeeded"].map(|step| format!("migrate {step} held"));
    history.assert_steps(&[&migrating[0], &migrating[1], &migrating[2], "Migrate/Succeeded"]).await;
    seed.destroy(shoot).await;
    history.assert_steps(&["gone"]).await;
    assert!(world.simulator().take_requests().is_empty());

    seed.restore(shoot, &created["state"]).await;
    let restored = seed.ready(shoot).await;
    let restoring = ["wait-for-state", "restore", "restore Restore/Processing", "restore Restore/Processing held"];
    history.assert_steps(&[&restoring[..], &["Restore/Processing held", "Restore/Succeeded held"]].concat()).await;
    let lasting = |status: &Value| merged(status.clone(), json!({"lastOperation": null}));
    assert_eq!((lasting(&restored), inventory(&world.project).await), (lasting(&created), cloud));

    seed.destroy(shoot).await;
    history.assert_steps(&["Restore/Succeeded held", "Delete/Processing held", "Delete/Succeeded held", "gone"]).await;
    assert_eq!(world.counts().await, json!({}));
    assert_contains(
        shim.probe("/metrics").await,
        r#"trowel_shim_operations_total{kind="Infrastructure",operation="reconcile",result="succeeded"} 2"#,
    );
}

async fn a_forced_deletion_needs_no_credentials_and_leaves_the_cloud(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let _shim = stage.running(&[]).await;
    seed.delete(&shoot.secret).await;
    world.simulator().take_requests();
    seed.delete(&shoot.infrastructure).await;
    assert_contains(text(&seed.failed(shoot).await["lastError"]["description"]), "there is no Secret");

    let force = json!({"confirmation.gardener.cloud/force-deletion": "true"});
    seed.patch_shoot(shoot, json!({"metadata": {"annotations": force}})).await;
    seed.destroy(shoot).await;
    assert!(world.simulator().take_requests().is_empty());
    assert_eq!(world.counts().await, one_of_each());
}

async fn other_finalizers_and_conditions_stay(mut stage: Stage) {
    let time = "2026-01-01T00:00:00Z";
    let condition = json!({"type": "Other", "status": "True", "reason": "r", "message": "m", "lastTransitionTime": time, "lastUpdateTime": time});
    stage.shoot.infrastructure["metadata"]["finalizers"] = json!(["example.com/backup"]);
    stage.shoot.set_status(json!({"conditions": [condition]}));
    let Stage { seed, world, shoot } = &stage;
    let _shim = stage.running(&[]).await;
    assert_eq!(stage.infrastructure().await["metadata"]["finalizers"], json!(["example.com/backup", FINALIZER]));

    // The other finalizer keeps the object, so the shim does see the deletion that follows a migration.
    seed.ask(shoot, "migrate").await;
    seed.migrated(shoot).await;
    seed.delete(&shoot.infrastructure).await;
    stage.let_the_shim_catch_up().await;
    let left = stage.infrastructure().await;
    assert_eq!(
        (summary(&left).as_str(), &left["metadata"]["finalizers"]),
        ("Migrate/Succeeded", &json!(["example.com/backup"]))
    );
    assert_eq!((&left["status"]["conditions"], world.counts().await), (&json!([condition]), one_of_each()));
}

async fn waiting_is_processing_and_holds_no_slot(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    world.simulator().configure(|options| options.port_activation = None);
    let _shim = stage.shim(&["--infrastructure-max-concurrent-reconciles", "1"]).await;
    let history = seed.record(shoot).await;
    seed.deploy(shoot).await;
    seed.until(shoot, "the wait", |object| object["status"]["lastOperation"].to_string().contains("to become ACTIVE"))
        .await;

    let later = world.neighbour().shoot;
    seed.deploy(&later).await;
    seed.until(&later, "its turn", |object| object["status"]["state"]["data"]["Router"].is_string()).await;
    assert_eq!(summary(&stage.infrastructure().await), "Create/Processing held");
    assert!(history.revisions().iter().all(|revision| revision["status"]["lastError"].is_null()));
}

async fn a_request_during_a_run_is_answered_by_another_run(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let gate = Gate::after_creating(world.simulator(), "/routers");
    let _shim = stage.shim(&[]).await;
    let history = seed.record(shoot).await;
    seed.deploy(shoot).await;
    gate.reached().await;
    seed.patch(&shoot.infrastructure, json!({"spec": {"sshPublicKey": null}})).await;
    seed.ask(shoot, "reconcile").await;
    gate.open();

    assert_eq!(seed.ready(shoot).await["observedGeneration"], 2);
    assert_contains(text(&world.project.key_pairs().await[0]["public_key"]), "Generated-by-Nova");
    let first =
        history.revisions().into_iter().find(|revision| summary(revision).contains("Create/Succeeded")).unwrap();
    assert_eq!(
        (&first["status"]["observedGeneration"], &first["metadata"]["annotations"][OPERATION]),
        (&json!(1), &json!("reconcile"))
    );
}

async fn an_answer_is_never_dated_before_its_request(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let _shim = stage.running(&[]).await;
    let ahead = json!({OPERATION: "reconcile", TIMESTAMP: "2999-01-01T00:00:00.5Z"});
    seed.patch(&shoot.infrastructure, json!({"metadata": {"annotations": ahead}})).await;
    assert_eq!(seed.ready(shoot).await["lastOperation"]["lastUpdateTime"], "2999-01-01T00:00:00Z");
}
