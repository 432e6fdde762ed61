//! Deleting removes all that is the cluster's, and nothing else.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile};

use super::{NOTHING, RETRYABLE, service_tag};
use crate::support::{
    assert_contains,
    cloud::text,
    metal::{CLUSTER, EGRESS_IP, PROJECT, UID},
    nodes::Nodes,
};

#[tokio::test]
async fn the_machines_go_first_then_the_firewall_then_the_network_and_the_webhooks() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes.finish(Delete).await.done();
    let writes = nodes.writes();
    assert_eq!(writes.last().unwrap(), "delete FirewallDeployment shoot-firewall", "{writes:?}");
    assert_eq!([nodes.firewall_machines(), nodes.names("Firewall"), nodes.names("Machine")].concat(), NOTHING);
    for _twice in 0..2 {
        nodes.infrastructure(Delete).await.done();
        assert_eq!([nodes.networks(), nodes.names("MutatingWebhookConfiguration")].concat(), NOTHING);
        assert_eq!(nodes.tags(EGRESS_IP), json!([]));
    }
    nodes.metal_requests();
}

/// At deletion the node range is recorded only in the Shoot, only in the status, or nowhere.
#[tokio::test]
async fn the_network_is_freed_wherever_its_range_is_recorded_with_its_duplicates_and_no_other() {
    for (in_shoot, in_status) in [(true, false), (false, true), (false, false)] {
        let mut nodes = Nodes::metal().await;
        let range = nodes.allocate_network(json!({CLUSTER: UID}))["prefixes"][0].take();
        nodes.allocate_network(json!({CLUSTER: UID}));
        let others = text(&nodes.allocate_network(json!({CLUSTER: format!("{UID}0")}))["id"]);
        nodes.shoot(json!({"spec": {"networking": {"nodes": in_shoot.then_some(&range)}}}));
        nodes.change("Infrastructure", json!({"status": {"nodesCIDR": in_status.then_some(&range)}}));
        // A deletion reads no more of the configuration than the project and the partition.
        nodes.config(json!({"firewall": "broken"})).infrastructure(Delete).await.done();
        assert_eq!(nodes.networks(), [others]);
    }
}

#[tokio::test]
async fn a_network_that_the_user_has_brought_is_used_and_stays() {
    let mut nodes = Nodes::metal().await;
    let theirs = nodes.allocate_network(json!({}));
    nodes
        .shoot(json!({"spec": {"networking": {"nodes": theirs["prefixes"][0]}}}))
        .infrastructure(Reconcile)
        .await
        .done();
    nodes.reconcile().await;
    assert_eq!(nodes.firewall()["networks"], json!(["internet", theirs["id"]]));
    nodes.finish(Delete).await.done();
    nodes.infrastructure(Delete).await.done();
    assert_eq!(json!(nodes.networks()), json!([theirs["id"]]));
}

#[tokio::test]
async fn an_ip_is_freed_only_if_it_is_ephemeral_and_nobody_elses() {
    let mut nodes = Nodes::metal().await;
    let web = service_tag(UID, "web");
    let api = service_tag(UID, "api");
    let foreign = service_tag(&format!("{UID}0"), "web");
    let cases: [(_, &[&str], _); 6] = [
        ("ephemeral", &[&web], Value::Null),
        ("ephemeral", &[&web, &api], Value::Null),
        ("ephemeral", &[&web, &foreign], json!([foreign])),
        ("static", &[&web, "team=blue"], json!(["team=blue"])),
        ("ephemeral", &[&foreign], json!([foreign])),
        ("ephemeral", &[], json!([])),
    ];
    let expected = cases.map(|(r#type, tags, after)| (nodes.allocate_ip(r#type, tags), after));
    nodes.infrastructure(Delete).await.done();
    assert_eq!(expected.clone().map(|(address, _)| (address.clone(), nodes.tags(&address))), expected);
    assert_eq!(nodes.metal_writes(), 4);
}

#[tokio::test]
async fn whatever_holds_the_network_is_named_and_can_be_waited_out() {
    let mut nodes = Nodes::running_on_metal().await;
    let failure = nodes.infrastructure(Delete).await.failed(RETRYABLE, "the cluster still has a firewall");
    assert_eq!((vec![failure.blockers[0].id.clone()], nodes.metal_writes()), (nodes.firewall_machines(), 0));
    assert_contains(&failure.message, format!("IP 10.0.0.1 (machine {})", failure.blockers[0].id));

    nodes.finish(Delete).await.done();
    let held = nodes.metal_api("POST", "ip/allocate", json!({"projectid": PROJECT, "networkid": nodes.networks()[0]}));
    let address = text(&held["ipaddress"]);
    nodes.infrastructure(Delete).await.failed(RETRYABLE, &format!("it still has IPs: IP {address}"));
    assert!(nodes.metal_requests().iter().all(|request| !request.path.contains("network/free")));
    assert_eq!(nodes.names("MutatingWebhookConfiguration").len(), 1);
    nodes.metal_api("DELETE", &format!("ip/free/{address}"), Value::Null);
    nodes.infrastructure(Delete).await.done();
}

#[tokio::test]
async fn a_firewall_that_was_never_adopted_is_freed_only_if_the_status_names_it() {
    let mut nodes = Nodes::metal().await;
    nodes.infrastructure(Reconcile).await.done();
    let id = nodes.allocate_firewall("old-firewall");
    nodes.infrastructure(Delete).await.failed(RETRYABLE, &format!("firewall machine {id} (firewall old-firewall)"));
    nodes.change(
        "Infrastructure",
        json!({"status": {"providerStatus": {"firewall": {"machineID": format!("metal:///part-a/{id}")}}}}),
    );
    assert_eq!(
        nodes.infrastructure(Delete).await.done().cloud_changes(),
        ["deleted firewall", "deleted node network", "updated IP"]
    );
    assert_eq!([nodes.firewall_machines(), nodes.networks()].concat(), NOTHING);
    nodes.metal_requests();
}

#[tokio::test]
async fn a_deletion_says_when_it_waits_for_an_fcm_that_does_not_run() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes
        .run_fcm(0)
        .finish_until_stuck(Delete)
        .await
        .waiting("delete FirewallDeployment shoot-firewall; it has no ready replica");
    nodes.run_fcm(1).finish(Delete).await.done();
    assert_eq!(nodes.firewall_machines(), NOTHING);
}

#[tokio::test]
async fn a_hibernated_cluster_is_deleted_although_fcm_sleeps_on() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes.hibernate(true).reconcile().await;
    nodes.run_fcm(0).edit("Deployment", crate::support::nodes::MCM, json!({"spec": {"replicas": 1}}));
    nodes.finish(Delete).await.done();
    nodes.infrastructure(Delete).await.done();
    assert_eq!([nodes.names("Firewall"), nodes.firewall_machines(), nodes.networks()].concat(), NOTHING);
}

#[tokio::test]
async fn a_forced_deletion_clears_the_seed_and_never_calls_the_cloud() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes.force = true;
    // FCM holds what an ordinary deletion has begun, and cannot reach the cloud either.
    nodes.change("FirewallDeployment", json!({"metadata": {"deletionTimestamp": "2026-03-01T00:00:00Z"}}));
    nodes.advance(Delete).await.done();
    assert_contains(nodes.infrastructure(Delete).await.done().warnings(), "forced");
    let kinds = ["FirewallDeployment", "FirewallSet", "Firewall", "MutatingWebhookConfiguration"];
    assert_eq!(kinds.map(|kind| nodes.names(kind)).concat(), NOTHING);
    assert_eq!((nodes.metal_requests().len(), nodes.firewall_machines().len()), (0, 1));
}
