//! The admission policy by itself, with no shim running.

use serde_json::{Value, json};

use super::{GO, OWNED, gos_operation};
use crate::{
    shim::{Stage, on_stage},
    support::{assert_contains, eventually, merged, seed::path},
};

on_stage!(
    the_go_extension_may_end_its_pass_but_begin_no_other,
    a_pass_must_show_in_the_state_except_where_an_empty_patch_has_another_use,
    the_go_extension_is_kept_from_the_machines_of_trowels_workers,
);

const SHIM: &str = "system:serviceaccount:trowel:shim";

fn owning(is_owned: bool) -> Value {
    json!({"metadata": {"labels": {OWNED: is_owned.then_some("true")}}})
}

async fn the_go_extension_may_end_its_pass_but_begin_no_other(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let object = &shoot.infrastructure;
    seed.install_policy("per-shoot").await;
    seed.deploy(shoot).await;
    seed.patch_as(GO, object, gos_operation("Processing")).await.unwrap();
    assert_contains(
        seed.patch_as(SHIM, object, gos_operation("Error")).await.unwrap_err(),
        "the Go extension has this",
    );
    assert_contains(seed.patch_as(SHIM, object, owning(true)).await.unwrap_err(), "only as the namespace's label");
    assert_contains(seed.patch_as("operator", object, owning(true)).await.unwrap_err(), "the owner cannot change");

    seed.set_wanted(shoot, true).await;
    // A restarted Go extension would begin again, with a later time.
    let restart = async || seed.patch_as(GO, object, gos_operation("Processing")).await.err().ok_or_else(String::new);
    assert_contains(eventually("the label to count", restart).await, "Trowel has this Shoot");
    seed.patch_as(GO, object, json!({"status": {"state": {"step": 1}}})).await.unwrap();
    seed.patch_as(GO, object, gos_operation("Succeeded")).await.unwrap();
    for write in [gos_operation("Processing"), json!({"status": {}}), json!({"metadata": {"finalizers": ["a/b"]}})] {
        assert_contains(seed.patch_as(GO, object, write).await.unwrap_err(), "Trowel has this Shoot");
    }

    seed.patch_as(SHIM, object, owning(true)).await.unwrap();
    assert_contains(seed.patch_as(SHIM, object, owning(false)).await.unwrap_err(), "only as the namespace's label");
    seed.patch_as("gardenlet", object, json!({"spec": {"region": "RegionTwo"}})).await.unwrap();
}

async fn a_pass_must_show_in_the_state_except_where_an_empty_patch_has_another_use(mut stage: Stage) {
    let worker = stage.shoot.with_worker();
    let Stage { seed, shoot, .. } = &stage;
    seed.install_policy("per-shoot").await;
    seed.prepare(shoot).await;
    let on_metal =
        merged(shoot.infrastructure.clone(), json!({"metadata": {"name": "metal"}, "spec": {"type": "metal"}}));
    let mut verdicts = Vec::new();
    for object in [&shoot.infrastructure, &on_metal, &worker] {
        seed.create(object).await;
        seed.patch_as(GO, object, gos_operation("Error")).await.unwrap();
        let later = json!({"status": {"lastOperation": {"lastUpdateTime": "2099-01-01T00:00:00Z"}}});
        assert_contains(seed.patch_as(GO, object, later).await.unwrap_err(), "must begin by writing");
        verdicts.push(seed.patch_as(GO, object, json!({"status": {}})).await.is_ok());
    }
    assert_eq!(verdicts, [false, true, true]);
}

async fn the_go_extension_is_kept_from_the_machines_of_trowels_workers(mut stage: Stage) {
    let worker = stage.shoot.with_worker();
    let Stage { seed, shoot, .. } = &stage;
    seed.install_policy("per-shoot").await;
    seed.prepare(shoot).await;
    seed.create(&worker).await;
    let metadata = |name: &str, labels: Value| json!({"namespace": shoot.name, "name": name, "labels": labels});
    let class = json!({"apiVersion": "machine.sapcloud.io/v1alpha1", "kind": "MachineClass", "metadata": metadata("class", json!({})), "providerSpec": {}});
    let class_secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("class", json!({"gardener.cloud/purpose": "machineclass"}))});
    seed.create(&class).await;
    seed.create(&class_secret).await;
    let touch = json!({"metadata": {"annotations": {"touched": "yes"}}});
    // Its pass that is under way must be able to finish.
    seed.set_wanted(shoot, true).await;
    seed.patch_as(GO, &class, touch.clone()).await.unwrap();

    seed.patch(&worker, owning(true)).await;
    eventually("the lock", async || seed.patch_as(GO, &class, touch.clone()).await.err().ok_or_else(String::new)).await;
    let scale = format!("/apis/apps/v1/namespaces/{}/deployments/machine-controller-manager/scale", shoot.name);
    let refusals = [
        seed.patch_as(GO, &class_secret, touch.clone()).await,
        seed.impersonating(GO, "DELETE", &path(&class_secret), &json!({})).await,
        seed.impersonating(GO, "PATCH", &scale, &json!({"spec": {"replicas": 0}})).await,
    ];
    for refusal in refusals {
        assert_contains(refusal.unwrap_err(), "Trowel has these machines");
    }
    // Its other controllers write other Secrets, and machine-controller-manager writes machine objects.
    seed.patch_as(GO, &shoot.secret, touch.clone()).await.unwrap();
    seed.patch_as(&format!("system:serviceaccount:{}:machine-controller-manager", shoot.name), &class, touch)
        .await
        .unwrap();
}
