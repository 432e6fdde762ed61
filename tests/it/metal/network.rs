//! Reconciling an Infrastructure: the node network, egress IPs and the maintenance annotation.

use serde_json::{Value, json};
use trowel_api::Operation::{Reconcile, Restore};
use trowel_metal::gardener::firewall::MAINTAIN_ANNOTATION;

use super::{CONFIGURATION, NOTHING, egress_tag};
use crate::support::{
    assert_contains,
    faults::Gate,
    metal::{CLUSTER, EGRESS_IP, PROJECT, UID},
    nodes::Nodes,
};

fn status(nodes: &Nodes) -> &Value {
    &nodes.the("Infrastructure")["status"]
}

fn egress(ips: &[&str]) -> Value {
    json!({"firewall": {"egressRules": [{"networkID": "internet", "ips": ips}]}})
}

#[tokio::test]
async fn a_new_cluster_gets_a_labelled_network_and_a_second_pass_reads_twice_and_writes_nothing() {
    for credentials in [json!({}), json!({"metalAPIHMac": "", "metalAPIKey": "metal-token\n"})] {
        let mut nodes = Nodes::metal().await;
        let others = json!({"state": {"firewalls": ["theirs"]}, "egressCIDRs": ["203.0.113.2/32"]});
        nodes.credentials(credentials).change("Infrastructure", json!({"status": others}));
        let reply = nodes.infrastructure(Reconcile).await.done();
        assert_eq!(reply.cloud_changes(), ["created node network", "updated IP"]);
        let network = nodes.metal_api("GET", &format!("network/{}", nodes.networks()[0]), Value::Null);
        assert_eq!([&network["name"], &network["description"], &network["labels"][CLUSTER]], ["metal", UID, UID]);
        assert_eq!(nodes.tags(EGRESS_IP), json!([egress_tag()]));
        let provider_status = json!({
            "apiVersion": "metal.provider.extensions.gardener.cloud/v1alpha1", "kind": "InfrastructureStatus", "firewall": {"machineID": ""},
        });
        let ours = json!({"nodesCIDR": "10.0.0.0/22", "providerStatus": provider_status});
        assert_eq!(*status(&nodes), crate::support::merged(others, ours));

        assert_eq!(nodes.metal_writes(), 2);
        for stated in [Value::Null, json!("10.0.0.0/22")] {
            nodes.shoot(json!({"spec": {"networking": {"nodes": stated}}}));
            let before = nodes.the("Infrastructure").clone();
            nodes.finish_infrastructure(Reconcile).await.unwrap();
            assert_eq!(*nodes.the("Infrastructure"), before);
            assert_eq!(Vec::from_iter(nodes.metal_requests().iter().map(|request| request.is_write())), [false; 2]);
        }
    }
}

#[tokio::test]
async fn a_dry_run_says_what_a_real_one_does_and_writes_nothing() {
    let mut nodes = Nodes::metal().await;
    nodes.dry_run = true;
    let planned = nodes.infrastructure(Reconcile).await.done().cloud_changes();
    let worker = nodes.ask(Reconcile).await.done().outcome.changes;
    assert_contains(worker[0].to_string(), "create FirewallDeployment");
    assert_eq!(nodes.metal_writes(), 0);
    nodes.dry_run = false;
    assert_eq!(
        nodes.change("Infrastructure", json!({"status": null})).infrastructure(Reconcile).await.cloud_changes(),
        planned
    );
}

#[tokio::test]
async fn of_a_dual_stack_network_the_ipv4_prefix_is_the_nodes() {
    let mut nodes = Nodes::metal().await;
    nodes.control_plane(json!({"partitions": {"part-dual": {}}})).config(json!({"partitionID": "part-dual"}));
    nodes.infrastructure(Reconcile).await.done();
    let network = nodes.metal_api("GET", &format!("network/{}", nodes.networks()[0]), Value::Null);
    assert_contains(network["prefixes"][0].to_string(), ":");
    assert_eq!(status(&nodes)["nodesCIDR"], network["prefixes"][1]);
}

#[tokio::test]
async fn of_networks_that_go_has_leaked_the_one_in_use_is_kept() {
    let mut nodes = Nodes::metal().await;
    let [_, used, _] = [(); 3].map(|()| nodes.allocate_network(json!({CLUSTER: UID})));
    nodes.metal_api("POST", "ip/allocate", json!({"projectid": PROJECT, "networkid": used["id"]}));
    nodes.infrastructure(Restore).await.done();
    assert_eq!((json!(nodes.networks()), &status(&nodes)["nodesCIDR"]), (json!([used["id"]]), &used["prefixes"][0]));
}

#[tokio::test]
async fn a_duplicate_of_the_recorded_network_is_freed_unless_something_needs_it() {
    let mut nodes = Nodes::metal().await;
    nodes.infrastructure(Reconcile).await.done();
    let [unused, used, joined] = [(); 3].map(|()| nodes.allocate_network(json!({CLUSTER: UID}))["id"].take());
    nodes.allocate_network(json!({CLUSTER: "another"}));
    nodes.metal_api("POST", "ip/allocate", json!({"projectid": PROJECT, "networkid": used}));
    let mut expected = nodes.networks();
    expected.retain(|id| *id != unused);

    nodes.config(json!({"firewall": {"networks": ["internet", joined]}}));
    assert_contains(nodes.infrastructure(Reconcile).await.done().warnings(), "it still has IPs");
    assert_eq!((nodes.networks(), &status(&nodes)["nodesCIDR"]), (expected, &json!("10.0.0.0/22")));
}

#[tokio::test]
async fn a_call_that_finds_it_has_made_a_duplicate_frees_its_own() {
    let mut nodes = Nodes::metal().await;
    let cloud = nodes.world.cloud.clone();
    let gate = Gate::before_creating(nodes.world.simulator(), "network/allocate");
    let body = json!({"projectid": PROJECT, "partitionid": "part-a", "labels": {CLUSTER: UID}});
    let other_call = async {
        gate.reached().await;
        let (_, theirs) = cloud.simulator().metal("POST", "/v1/network/allocate", body);
        gate.open();
        theirs
    };
    let (reply, theirs) = tokio::join!(nodes.infrastructure(Reconcile), other_call);
    reply.done();
    assert_eq!(
        (json!(nodes.networks()), &status(&nodes)["nodesCIDR"]),
        (json!([theirs["id"]]), &theirs["prefixes"][0])
    );
}

#[tokio::test]
async fn a_network_that_has_vanished_is_reported_and_not_replaced() {
    let mut nodes = Nodes::metal().await;
    nodes.infrastructure(Reconcile).await.done();
    nodes.metal_api("DELETE", &format!("network/free/{}", nodes.networks()[0]), Value::Null);
    nodes.infrastructure(Reconcile).await.failed("ERR_INFRA_DEPENDENCIES", "status.nodesCIDR: the project");
    nodes.shoot(json!({"spec": {"networking": {"nodes": "10.0.0.0/22"}}}));
    nodes.infrastructure(Reconcile).await.failed(CONFIGURATION, "has no network with the prefix 10.0.0.0/22");
    assert_eq!(nodes.networks(), NOTHING);
}

#[tokio::test]
async fn egress_tags_follow_the_rules_and_leave_other_tags_alone() {
    let mut nodes = Nodes::metal().await;
    let next = nodes.allocate_ip("static", &[]);
    nodes.config(egress(&[EGRESS_IP, EGRESS_IP])).infrastructure(Reconcile).await.done();
    nodes.metal_api("POST", "ip", json!({"ipaddress": EGRESS_IP, "tags": [egress_tag(), "team=blue"]}));
    nodes.config(egress(&[&next])).infrastructure(Reconcile).await.done();
    assert_eq!([nodes.tags(EGRESS_IP), nodes.tags(&next)], [json!(["team=blue"]), json!([egress_tag()])]);
    nodes.config(json!({"firewall": {"egressRules": null}})).infrastructure(Reconcile).await.done();
    assert_eq!(nodes.tags(&next), json!([]));
}

#[tokio::test]
async fn an_unfit_egress_ip_is_named_and_nothing_changes() {
    let mut nodes = Nodes::metal().await;
    let ephemeral = nodes.allocate_ip("ephemeral", &[]);
    let used = nodes.allocate_ip("static", &["team=blue"]);
    let cases = [
        ("203.0.113.99", "the project has no such IP"),
        (&ephemeral, "it is ephemeral"),
        (&used, "it is in use"),
        ("../x", "\"../x\" is not an IP"),
    ];
    for (address, cause) in cases {
        let reply = nodes.config(egress(&[EGRESS_IP, address])).infrastructure(Reconcile).await;
        reply.failed(CONFIGURATION, &format!("spec.providerConfig.firewall.egressRules[0].ips[1]: {cause}"));
    }
    assert_eq!((nodes.metal_writes(), nodes.writes().len()), (0, 0));
}

#[tokio::test]
async fn an_egress_ip_that_another_cluster_takes_meanwhile_is_not_shared() {
    let mut nodes = Nodes::metal().await;
    let cloud = nodes.world.cloud.clone();
    let gate = Gate::before_creating(nodes.world.simulator(), "network/allocate");
    let theirs = json!([format!("{CLUSTER}/egress=other")]);
    let other_cluster = async {
        gate.reached().await;
        cloud.simulator().metal("POST", "/v1/ip", json!({"ipaddress": EGRESS_IP, "tags": theirs}));
        gate.open();
    };
    tokio::join!(nodes.infrastructure(Reconcile), other_cluster).0.failed(CONFIGURATION, "it is in use");
    assert_eq!(nodes.tags(EGRESS_IP), theirs);
}

#[tokio::test]
async fn the_firewall_may_update_itself_only_in_the_maintenance_window_and_while_fcm_runs() {
    let mut nodes = Nodes::running_on_metal().await;
    let mut annotated = async |time: &str, fcm| {
        nodes.now = format!("2026-03-01T{time}Z").parse().unwrap();
        nodes.run_fcm(fcm).infrastructure(Reconcile).await.done();
        (
            nodes.writes().len(),
            nodes.the("FirewallDeployment")["metadata"]["annotations"][MAINTAIN_ANNOTATION] == "true",
        )
    };
    assert_eq!(annotated("22:46:00", 1).await, (0, false));
    assert_eq!(annotated("22:10:00", 0).await, (0, false));
    assert_eq!(annotated("22:10:00", 1).await, (1, true));
    assert_eq!(annotated("22:11:00", 1).await, (0, true));
}
