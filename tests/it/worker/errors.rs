//! Bad input fails its own Worker, by the field's name, before anything changes.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile, Restore};

use super::{CONFIGURATION, NOTHING, PLATFORM};
use crate::support::{
    nodes::{Nodes, pool, server_group, worker_config},
    shoot::PROVIDER,
};

fn mistakes() -> Vec<(Value, &'static str, &'static str)> {
    vec![
        (
            json!({"machineImage": {"version": "9"}}),
            PLATFORM,
            "machineImage: the CloudProfile has no image for linux 9",
        ),
        (json!({"machineType": "huge"}), PLATFORM, "machineType: \"huge\" is not among"),
        (json!({"maxSurge": "half"}), CONFIGURATION, "maxSurge: \"half\" is neither"),
        (json!({"maxUnavailable": ""}), CONFIGURATION, "maxUnavailable: "),
        (json!({"maxUnavailable": -1}), CONFIGURATION, "maxUnavailable: "),
        (json!({"volume": {"size": "big"}}), CONFIGURATION, "volume.size: \"big\" is not a size"),
        (json!({"minimum": 9}), CONFIGURATION, "maximum: is less than minimum"),
        (json!({"minimum": -1}), CONFIGURATION, "minimum: "),
        (json!({"zones": []}), CONFIGURATION, "zones: must name"),
        (json!({"name": "good"}), CONFIGURATION, "name: is that of an earlier pool"),
        (json!({"name": "a/b"}), CONFIGURATION, "name: must be"),
        (json!({"kubernetesVersion": "new"}), CONFIGURATION, "kubernetesVersion: \"new\" is not a version"),
        (
            json!({"kubernetesVersion": null, "updateStrategy": "AutoInPlaceUpdate"}),
            CONFIGURATION,
            "kubernetesVersion: is required",
        ),
        (json!({"updateStrategy": "Never"}), CONFIGURATION, "updateStrategy: "),
        (
            json!({"machineControllerManager": {"machineDrainTimeout": "1 day"}}),
            CONFIGURATION,
            "machineControllerManager.machineDrainTimeout: ",
        ),
        (json!({"nodeTemplate": {"capacity": {"cpu": "many"}}}), CONFIGURATION, "nodeTemplate.capacity.cpu: "),
        (worker_config(json!({"serverGroups": {}})), CONFIGURATION, "providerConfig.serverGroups: unknown field"),
        (worker_config(json!({"kind": "Other"})), CONFIGURATION, "providerConfig.kind: "),
        (json!({"providerConfig": {"machineLabels": []}}), CONFIGURATION, "providerConfig.apiVersion: "),
        (json!({"userDataSecretRef": null}), PLATFORM, "userDataSecretRef: is required"),
        (json!({"userDataSecretRef": {"name": "gone"}}), PLATFORM, "userDataSecretRef: there is no Secret \"gone\""),
        (json!({"userDataSecretRef": {"name": ""}}), PLATFORM, "userDataSecretRef: there is no Secret \"\""),
        (
            json!({"userDataSecretRef": {"key": "gone"}}),
            PLATFORM,
            "userDataSecretRef: the Secret user-data has nothing under",
        ),
    ]
}

#[tokio::test]
async fn a_mistake_in_one_pool_changes_nothing_for_any() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let status = nodes.status().clone();
    for (mistake, code, message) in mistakes() {
        nodes.pools(&[pool("good", server_group("affinity")), pool("bad", mistake)]);
        for operation in [Reconcile, Restore] {
            nodes.advance(operation).await.failed(code, &format!("spec.pools[1].{message}"));
        }
    }
    nodes.pools(&[pool("cpu", json!({}))]);
    for garbage in [json!("garbage"), json!([]), json!({"keyName": ["key"]})] {
        nodes.seed.subject["spec"]["infrastructureProviderStatus"]["node"] = garbage;
        nodes.advance(Reconcile).await.failed(PLATFORM, "spec.infrastructureProviderStatus.node");
    }
    nodes.seed.subject["spec"]["infrastructureProviderStatus"] = Value::Null;
    nodes.advance(Reconcile).await.failed(PLATFORM, "spec.infrastructureProviderStatus: has no");
    assert_eq!(nodes.writes(), NOTHING);
    assert_eq!((nodes.status(), nodes.server_groups().await), (&status, Vec::new()));
}

#[tokio::test]
async fn no_mistake_blocks_a_deletion() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let running = nodes.seed.clone();
    let status = json!({"state": {"state": "!"}, "providerStatus": {"machineImages": 1}});
    for (mistake, ..) in mistakes() {
        nodes.seed = running.clone();
        nodes.pools(&[pool("bad", mistake)]).seed.subject["status"] = status.clone();
        nodes.finish(Delete).await.done();
        assert_eq!(nodes.names("MachineClass"), NOTHING);
    }
}

#[tokio::test]
async fn a_state_that_cannot_be_read_restores_nothing() {
    let mut nodes = Nodes::simulated().await;
    nodes.pool(server_group("affinity"));
    for (state, message) in
        [(json!({"state": "H4sIAAAAAAAA"}), "is damaged"), (json!({"data": {}}), "is not a machine state")]
    {
        nodes.start_on_another_seed(state);
        let reply = nodes.advance(Restore).await;
        assert!(reply.outcome.changes.is_empty() && reply.outcome.cloud_changes.is_empty());
        reply.failed(PLATFORM, &format!("status.state {message}"));
    }
}

#[tokio::test]
async fn a_provider_config_that_go_accepts_is_accepted_and_rolls_nothing() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let configs = [
        json!({}),
        json!({"kind": "WorkerConfig"}),
        json!({"apiVersion": PROVIDER}),
        json!({"apiVersion": PROVIDER, "kind": null, "serverGroup": {"policy": null}, "machineLabels": null}),
    ];
    for config in configs {
        nodes.seed.subject["spec"]["pools"][0]["providerConfig"] = config;
        assert_eq!(nodes.reconcile().await, NOTHING);
    }
}
