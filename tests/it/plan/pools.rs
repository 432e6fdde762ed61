//! Whether a pool rolls, why, and how it is held.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile, Restore};

use crate::support::{
    assert_contains, merged,
    nodes::{HOLD, Nodes, pool, server_group},
};

/// For example `cpu EFFECT_ROLL 2/2/2 machineType: a -> b`, with the machines before, after and affected.
async fn effects(nodes: &Nodes) -> Vec<String> {
    let line = |it: trowel_api::v1::Pool| {
        let causes = Vec::from_iter(it.causes.iter().map(ToString::to_string)).join("; ");
        format!("{} {:?} {}/{}/{} {causes}", it.name, it.effect(), it.machines, it.machines_after, it.affected)
            .trim()
            .to_owned()
    };
    nodes.plan(Reconcile).await.pools.into_iter().map(line).collect()
}

fn new_image() -> Value {
    json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "agent-2", "labels": {"version": "2"}})
}

#[tokio::test]
async fn each_pool_says_whether_it_rolls_how_many_machines_and_for_which_field() {
    let version = |version| json!({"labels": {"worker.gardener.cloud/kubernetes-version": version}, "kubernetesVersion": version});
    let unnamed = json!({"nodeAgentSecretName": null});
    let cases = [
        (json!({}), json!({}), "None 2/2/0"),
        (json!({}), json!({"minimum": 4}), "Scale 2/4/0"),
        (json!({}), json!({"machineImage": {"version": "2.0"}}), "None 2/2/0"),
        (json!({}), new_image(), "Roll 2/2/2 machineImage.version: 1.0 -> 2.0"),
        (json!({}), json!({"nodeAgentSecretName": "agent-2"}), "Roll 2/2/2 nodeAgentSecretName: (another) -> agent-2"),
        (json!({}), server_group("affinity"), "Roll 2/2/2 providerConfig.serverGroup: (known after apply)"),
        (
            json!({}),
            merged(
                server_group("affinity"),
                json!({"labels": {"a/b": "c"}, "providerConfig": {"serverGroup": null, "machineLabels": [
                    {"name": "x/y", "value": "1", "triggerRollingOnUpdate": true}, {"name": "z", "value": "2"},
                ]}}),
            ),
            "Roll 2/2/2 providerConfig.machineLabels: x-y=1",
        ),
        (unnamed.clone(), json!({"volume": {"size": "50Gi"}, "minimum": 4}), "Roll 2/4/2 volume.size: 50"),
        (
            merged(version("1.33.4"), json!({})),
            merged(version("1.34.0"), json!({"nodeAgentSecretName": "b"})),
            "Roll 2/2/2 kubernetesVersion: 1.33.4 -> 1.34.0",
        ),
        (
            json!({"updateStrategy": "AutoInPlaceUpdate"}),
            new_image(),
            "UpdateInPlace 2/2/2 machineImage.version: 1.0 -> 2.0",
        ),
    ];
    for (before, change, expected) in cases {
        let mut nodes = Nodes::running(&[pool("cpu", before), pool("other", json!({}))]).await;
        assert_eq!(effects(nodes.pool(change)).await, [format!("cpu {expected}"), "other None 2/2/0".to_owned()]);
    }

    let mut nodes = Nodes::running(&[pool("cpu", unnamed)]).await;
    let rotation =
        json!({"certificateAuthorities": {"phase": "Preparing", "lastInitiationTime": "2026-01-01T00:00:00Z"}});
    nodes.shoot(json!({"status": {"credentials": {"rotation": rotation}}}));
    assert_eq!(
        effects(&nodes).await,
        ["cpu Roll 2/2/2 the Shoot's rotation of certificateAuthorities: 2026-01-01T00:00:00Z"]
    );
    assert_eq!(effects(nodes.pools(&[pool("new", json!({}))])).await, ["cpu Delete 2/0/0", "new Scale 0/2/0"]);
    assert_eq!(nodes.plan(Delete).await.pools[0].effect(), trowel_api::v1::pool::Effect::Delete);
}

#[tokio::test]
async fn a_held_pool_keeps_its_class_whole_still_scales_and_rolls_once_released() {
    let mut nodes = Nodes::running(&[pool("cpu", server_group("affinity")), pool("other", json!({}))]).await;
    let running =
        |nodes: &Nodes| [nodes.class_of("cpu-z1"), &nodes.deployment("cpu-z1")["spec"]["template"]].map(Value::clone);
    let before = running(&nodes);
    let group = nodes.server_groups().await.remove(0);
    nodes.hold(json!("cpu"));
    nodes.pools(&[pool("cpu", merged(new_image(), json!({"minimum": 4}))), pool("other", new_image())]);
    let plan = effects(&nodes).await;
    assert!(
        plan[0].starts_with("cpu Held 2/4/2 machineImage.version: 1.0 -> 2.0") && plan[1].starts_with("other Roll"),
        "{plan:?}"
    );
    let warnings = nodes.advance(Reconcile).await.warnings();
    assert_contains(&warnings, "pool cpu is held on its class");
    nodes.reconcile().await;
    assert_eq!(
        (running(&nodes), nodes.replicas(), nodes.server_groups().await),
        (before.clone(), vec![2, 2, 1, 1], vec![group])
    );
    assert_eq!(nodes.reconcile().await, [""; 0]);

    nodes.hold(Value::Null);
    nodes.reconcile().await;
    assert_eq!(nodes.class_of("cpu-z1")["providerSpec"]["spec"]["imageName"], "linux-2.0");
    assert_eq!((nodes.server_groups().await.len(), nodes.names("MachineClass").len()), (0, 4));
}

#[tokio::test]
async fn a_hold_on_the_shoot_counts_on_metal_too_and_survives_a_move() {
    let mut metal = Nodes::running_on_metal().await;
    metal.shoot(json!({"metadata": {"annotations": {HOLD: "*"}}})).pool(json!({"nodeAgentSecretName": "new"}));
    assert_contains(&effects(&metal).await[0], " Held ");
    let machines = metal.names("Machine");
    metal.reconcile().await;
    assert_eq!(metal.names("Machine"), machines);

    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let classes = nodes.names("MachineClass");
    let machines = nodes.names("Machine");
    nodes.shoot(json!({"metadata": {"annotations": {HOLD: "cpu"}}})).pool(new_image()).move_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!((nodes.names("MachineClass"), nodes.names("Machine")), (classes, machines));
}

#[tokio::test]
async fn gardenlet_is_not_told_that_a_held_pool_has_been_updated_in_place() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"updateStrategy": "AutoInPlaceUpdate"}))]).await;
    let before = nodes.status()["inPlaceUpdates"].clone();
    nodes.hold(json!("cpu"));
    nodes.pool(new_image()).reconcile().await;
    assert!(before.is_object() && nodes.status()["inPlaceUpdates"] == before);
}

#[tokio::test]
async fn an_edit_that_rolls_only_through_the_shoot_is_warned_of() {
    let labelled = json!({"labels": {"worker.gardener.cloud/kubernetes-version": "1.33.4"}});
    for (edit, field) in [
        (json!({"machineImage": {"version": "2.0"}}), Some("machineImage.version")),
        (json!({"kubernetesVersion": "1.34.0"}), Some("kubernetesVersion")),
        (json!({"kubernetesVersion": "1.33.5", "minimum": 3, "labels": {"a": "b"}}), None),
    ] {
        let mut nodes = Nodes::running(&[pool("cpu", labelled.clone())]).await;
        let warnings = nodes.pool(edit).plan(Reconcile).await.warnings;
        let named = warnings.iter().find_map(|it| it.strip_prefix("pool cpu rolls if ")?.split(' ').next());
        assert_eq!(named, field, "{warnings:?}");
    }
}

#[tokio::test]
async fn a_dropped_zones_machines_are_replaced() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let dropped = format!("cpu Roll 2/2/1 zones: {}-cpu-z2 -> none", nodes.world.shoot.name);
    assert_eq!(effects(nodes.pool(json!({"zones": ["a"]}))).await, [dropped]);
}

#[tokio::test]
async fn a_held_class_stays_as_it_is_when_its_secret_is_lost_and_its_old_group_is_not_called_unused() {
    let mut nodes = Nodes::running(&[pool("cpu", server_group("affinity"))]).await;
    let class = nodes.class_of("cpu-z1").clone();
    nodes.hold(json!("cpu"));
    let secret = nodes.get("Secret", trowel_api::names(&class).1).clone();
    nodes.edit("Secret", trowel_api::names(&class).1, json!({"metadata": {"finalizers": null}}));
    nodes.apply(&[trowel_api::v1::Change::delete(&secret, "")]);
    nodes.pool(merged(new_image(), server_group("anti-affinity"))).reconcile().await;
    assert_eq!((nodes.class_of("cpu-z1"), nodes.server_groups().await.len()), (&class, 2));
    super::on_files(&["inventory"], &nodes.world.service.url, &nodes.objects()).await.exited(0);
}
