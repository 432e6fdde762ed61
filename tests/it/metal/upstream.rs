//! Upstream's signature vectors, and the objects and states that its source implies.

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Reconcile, Restore},
    names, patch,
};

use super::{NOTHING, migration::saved};
use crate::support::{
    cloud::text,
    merged,
    metal::{CLUSTER, PROJECT, yaml},
    nodes::Nodes,
    read_json, upstream_data,
    world::World,
};

/// The ID that the examples assume.
const NETWORK: &str = "7367e552-2126-4fee-a072-8a7b1c6173f8";

fn example(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(upstream_data(&format!("metal/examples/{name}.yaml"))?).unwrap())
}

/// The worked example, and what Go makes of it.
async fn worked_example() -> Option<(Nodes, Vec<Value>)> {
    let config = yaml(&example("controller-config")?).remove(0);
    let mut nodes = Nodes::metal_from(World::simulated().await, yaml(&example("input")?), config).await;
    let network =
        nodes.allocate_network(json!({CLUSTER: nodes.world.shoot.cluster["spec"]["shoot"]["metadata"]["uid"]}));
    let expected = example("expected")?.replace(NETWORK, &text(&network["id"]));
    let webhook = json!({
        "apiVersion": trowel_api::WEBHOOK_API_VERSION, "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "firewall-controller-manager-shoot--demo--alpha"},
    });
    nodes.seed.insert(webhook);
    Some((nodes, yaml(&expected)))
}

#[test]
fn every_signature_vector_passes() {
    let Some(path) = upstream_data("metal/hmac-vectors.json") else { return };
    let vectors = read_json(path)["vectors"].as_array().unwrap().clone();
    assert_eq!(vectors.len(), 13);
    for vector in vectors {
        let [key, salt] = ["keyHex", "saltHex"].map(|field| {
            let hex = text(&vector[field]);
            Vec::from_iter((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()))
        });
        let signed =
            trowel_metal::client::sign(&key, text(&vector["time"]).parse().unwrap(), &text(&vector["method"]), &salt);
        assert_eq!(signed, (text(&vector["xDate"]), text(&vector["mac"])));
    }
}

#[tokio::test]
async fn the_worked_example_gives_gos_objects_but_for_the_labels_and_the_endpoint() {
    let Some((mut nodes, expected)) = worked_example().await else { return };
    nodes.advance(Reconcile).await.waiting("pool default");
    for gos in expected {
        let ours = nodes.get(&text(&gos["kind"]), names(&gos).1).clone();
        let ours_only = match text(&gos["kind"]).as_str() {
            "Secret" => {
                json!({"metadata": {"labels": {"gardener.cloud/purpose": "machineclass"}}, "data": {"metalAPIURL": ours["data"]["metalAPIURL"]}})
            }
            "MachineClass" => json!({"metadata": {"labels": {"gardener.cloud/purpose": "machineclass"}}}),
            "MachineDeployment" => json!({"metadata": {"labels": {"worker.gardener.cloud/pool": "default"}}}),
            _ => json!({}),
        };
        assert_eq!(merged(ours, json!({"metadata": {"generation": null}})), patch::pruned(&merged(gos, ours_only)));
    }
}

#[tokio::test]
async fn taking_over_gos_objects_touches_neither_the_firewall_nor_a_node() {
    let Some((mut nodes, expected)) = worked_example().await else { return };
    for object in expected {
        nodes.seed.insert(object);
    }
    for _ in 0..4 {
        nodes.play();
    }
    let fixed = |nodes: &Nodes| {
        (nodes.deployment("default")["spec"].clone(), nodes.the("FirewallDeployment").clone(), nodes.names("Machine"))
    };
    let before = fixed(&nodes);
    assert_eq!(nodes.infrastructure(Reconcile).await.done().cloud_changes(), ["updated IP"]);
    nodes.reconcile().await;
    assert_eq!(fixed(&nodes), before);
    assert_eq!(nodes.reconcile().await, NOTHING);
}

#[tokio::test]
async fn gos_saved_state_restores_and_loses_its_user_data() {
    const NAME: &str = "shoot--demo--alpha-firewall-1a2b3";
    let Some(((mut nodes, _), stored)) = worked_example().await.zip(example("infrastructure-with-state")) else {
        return;
    };
    let tag = format!("{CLUSTER}={}", text(&nodes.world.shoot.cluster["spec"]["shoot"]["metadata"]["uid"]));
    let id = nodes.allocate_firewall(NAME);
    nodes.metal_api("POST", "machine", json!({"id": id, "tags": [tag]}));
    nodes.seed.insert(yaml(&stored.replace(NETWORK, &nodes.networks()[0])).remove(0));
    nodes.world.shoot.cluster["spec"]["seed"]["status"] = json!({"gardener": {"version": "v1.136.7"}});
    nodes.advance(Restore).await.waiting("pool default");
    assert_eq!(
        [&nodes.the("Firewall")["spec"]["project"], &nodes.the("Firewall")["spec"]["interval"]],
        [PROJECT, "10s"]
    );
    nodes.finish(Restore).await.done();
    assert_eq!((saved(&nodes), nodes.firewall_machines()), (vec![NAME.to_owned()], vec![id]));
    assert_eq!(nodes.the("Infrastructure")["status"]["egressCIDRs"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_status_of_2022_opens_and_stays_as_it_is() {
    let Some(((mut nodes, _), stored)) = worked_example().await.zip(example("infrastructure-2022")) else { return };
    nodes.seed.insert(yaml(&stored).remove(0));
    assert_eq!(nodes.infrastructure(Reconcile).await.done().outcome.changes, []);
}
