//! Machine classes, their names, and the look-up of the node network.

use serde_json::{Value, json};
use trowel_api::Operation::{Reconcile, Restore};

use super::{CONFIGURATION, NOTHING};
use crate::support::{
    metal::{CLUSTER, UID},
    nodes::Nodes,
    world::Replica,
};

fn annotations(keep: bool, stated: Option<&str>) -> Value {
    let keep = keep.then_some("");
    json!({"metadata": {"annotations": {"cluster.metal-stack.io/keep-worker-hash": keep, "cluster.metal-stack.io/use-worker-hash-cpu": stated}}})
}

#[tokio::test]
async fn a_second_pass_writes_nothing_and_asks_the_cloud_only_every_quarter_of_an_hour() {
    let mut nodes = Nodes::running_on_metal().await;
    for (seconds, requests) in [(0, 0), (800, 0), (100, 1), (0, 0)] {
        assert_eq!(nodes.pass_time(seconds).reconcile().await, NOTHING);
        assert_eq!(nodes.metal_requests().len(), requests);
    }
}

#[tokio::test]
async fn a_remembered_network_serves_neither_other_credentials_nor_the_next_cluster_with_its_range() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes
        .credentials(json!({"metalAPIHMac": "wrong"}))
        .finish(Reconcile)
        .await
        .failed("ERR_INFRA_UNAUTHENTICATED", "node network");
    nodes.credentials(json!({})).finish(trowel_api::Operation::Delete).await.done();
    nodes.metal_api("DELETE", &format!("network/free/{}", nodes.networks()[0]), Value::Null);

    let next = nodes.allocate_network(json!({CLUSTER: format!("{UID}0")}));
    assert_eq!(next["prefixes"][0], nodes.the("Infrastructure")["status"]["nodesCIDR"]);
    nodes.shoot(json!({"metadata": {"uid": format!("{UID}0")}})).reconcile().await;
    assert_eq!(nodes.class_of("cpu")["providerSpec"]["network"], next["id"]);
}

#[tokio::test]
async fn an_image_that_is_no_longer_configured_lives_on_in_the_status() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes.world.service = Replica::start(json!({})).await;
    assert_eq!(nodes.reconcile().await, ["patch FirewallDeployment shoot-firewall"], "only the internal prefixes go");
    nodes.seed.subject["status"]["providerStatus"]["more"] = json!(1);
    nodes
        .finish(Reconcile)
        .await
        .failed(crate::infrastructure::PLATFORM, "status.providerStatus.more: is not a known field");
}

#[tokio::test]
async fn labels_isolation_and_a_node_template_rewrite_the_class_and_roll_nothing() {
    let mut nodes = Nodes::running_on_metal().await;
    let machines = nodes.names("Machine");
    let isolation = json!({"dnsServers": ["2001:db8::53"], "ntpServers": ["192.0.2.123"]});
    nodes.control_plane(json!({"partitions": {"part-a": {"networkIsolation": isolation}}}));
    nodes.shoot(json!({"spec": {"provider": {"controlPlaneConfig": {"networkAccessType": "restricted"}}}}));
    nodes.pool(json!({"labels": {"b": "2", "a": "1"}, "nodeTemplate": {"capacity": {"cpu": "24"}}})).reconcile().await;

    let class = nodes.class_of("cpu");
    let spec = &nodes.class_of("cpu")["providerSpec"];
    assert_eq!(
        [&spec["dnsServers"], &spec["ntpServers"]],
        [&json!([{"ip": "2001:db8::53"}]), &json!([{"address": "192.0.2.123"}])]
    );
    assert_eq!(spec["tags"].as_array().unwrap()[8..], ["a=1", "b=2"]);
    let template = json!({"architecture": "amd64", "capacity": {"cpu": "24"}, "instanceType": "c1-xlarge-x86", "region": "sandbox", "zone": "part-a"});
    assert_eq!((&class["nodeTemplate"], nodes.names("Machine")), (&template, machines));
}

#[tokio::test]
async fn even_an_in_place_pool_rolls_and_a_roll_leaves_no_secret_with_either_label() {
    let mut nodes = Nodes::running_on_metal().await;
    // As the Go extension labels it.
    let old = nodes.names("MachineClass").remove(0);
    nodes.edit("Secret", &old, json!({"metadata": {"labels": {"gardener.cloud/purpose": null}}}));
    assert_eq!(nodes.reconcile().await, NOTHING);
    nodes.pool(json!({"updateStrategy": "AutoInPlaceUpdate", "kubernetesVersion": "1.33.4"})).reconcile().await;
    assert_eq!(nodes.deployment("cpu")["spec"]["strategy"]["type"], "RollingUpdate");
    let class = nodes.names("MachineClass").remove(0);
    assert_eq!(
        (class != old, nodes.names("Secret")),
        (true, vec!["cloudprovider".to_owned(), class, "user-data".to_owned()])
    );
}

/// The Shoot's annotation asks to keep the pool's hash, so a change that would give a new hash must roll no node.
#[tokio::test]
async fn a_kept_hash_is_the_deployments_even_in_mid_roll_and_across_a_migration() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes.pool(json!({"nodeAgentSecretName": "second"})).advance(Reconcile).await.waiting("pool cpu");
    let class = nodes.class_of("cpu")["metadata"]["name"].clone();
    let count = nodes.names("MachineClass").len();
    assert_eq!(count, 2);
    nodes.shoot(annotations(true, None)).pool(json!({"nodeAgentSecretName": "third"})).reconcile().await;
    assert_eq!(nodes.class_of("cpu")["metadata"]["name"], class);
    nodes.move_metal_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!(nodes.class_of("cpu")["metadata"]["name"], class);

    nodes
        .shoot(annotations(true, Some("abcde")))
        .finish(Reconcile)
        .await
        .failed(CONFIGURATION, "use-worker-hash-cpu]: is \"abcde\", but");
    nodes.shoot(annotations(false, Some("abcde"))).reconcile().await;
    assert!(nodes.class_of("cpu")["metadata"]["name"] != class && nodes.names("MachineClass") != ["cpu-abcde"]);
}

#[tokio::test]
async fn a_stated_hash_names_the_class_of_a_new_pool() {
    let mut nodes = Nodes::metal().await;
    nodes.infrastructure(Reconcile).await.done();
    nodes.shoot(annotations(true, Some("a/b"))).finish(Reconcile).await.failed(CONFIGURATION, "\"a/b\" is not a hash");
    nodes.shoot(annotations(true, Some("abcde"))).reconcile().await;
    assert_eq!(nodes.names("MachineClass"), ["cpu-abcde"]);
}
