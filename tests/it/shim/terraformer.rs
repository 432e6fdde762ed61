//! Clearing away what Terraformer left in the seed.

use serde_json::{Value, json};

use super::{Stage, on_stage};
use crate::support::{inventory::inventory, merged};

on_stage!(its_pod_stops_first_and_its_objects_go_last, a_forced_deletion_clears_it_too);

async fn its_pod_stops_first_and_its_objects_go_last(mut stage: Stage) {
    stage.world.reconcile().await;
    // Only Terraformer's state can tell that this network is the cluster's.
    let network = stage.world.shoot.stored("Network");
    stage.world.project.update("network", &network, json!({"name": "renamed"})).await;
    let state_file = json!({"version": 4, "outputs": {"network_id": {"value": network}}});
    let slow = merged(stage.shoot.pod("apply", "infra"), json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    let objects = stage.shoot.terraformer_objects("");
    let bystander = stage.shoot.pod("bastion", "bastion");
    stage.shoot.others = [objects.clone(), vec![slow.clone(), bystander.clone()]].concat();
    let Stage { seed, world, shoot } = &stage;
    world.simulator().take_requests();

    let _shim = stage.shim(&[]).await;
    seed.deploy(shoot).await;
    seed.until(shoot, "the wait", |object| object["status"]["lastOperation"].to_string().contains("pods to stop"))
        .await;
    assert!(seed.get(&slow).await["metadata"]["deletionTimestamp"].is_string());
    assert!(world.simulator().take_requests().is_empty());

    // Terraformer writes its last state as it stops.
    seed.patch(&objects[0], json!({"data": {"terraform.tfstate": state_file.to_string()}})).await;
    seed.patch(&slow, json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(seed.ready(shoot).await["state"]["data"]["Network"], network);
    for object in &objects {
        assert_eq!(seed.get(object).await, Value::Null);
    }
    assert_eq!(seed.get(&bystander).await["metadata"]["deletionTimestamp"], Value::Null);
    assert_eq!(inventory(&world.project).await["network"].as_array().unwrap().len(), 1);
}

async fn a_forced_deletion_clears_it_too(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let _shim = stage.running(&[]).await;
    let mut objects = shoot.terraformer_objects("damaged");
    objects[2]["metadata"]["finalizers"] = json!(["example.com/backup", "gardener.cloud/terraformer"]);
    for object in &objects {
        seed.create(object).await;
    }
    let force = json!({"confirmation.gardener.cloud/force-deletion": "True"});
    seed.patch_shoot(shoot, json!({"metadata": {"annotations": force}})).await;
    seed.destroy(shoot).await;
    assert_eq!([seed.get(&objects[0]).await, seed.get(&objects[1]).await], [Value::Null, Value::Null]);
    assert_eq!(seed.get(&objects[2]).await["metadata"]["finalizers"], json!(["example.com/backup"]));
}
