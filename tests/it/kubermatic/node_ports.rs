//! In a security group that Kubermatic made on OpenStack, what is shut is opened only when the spec asks anew.

use serde_json::{Value, json};

use crate::support::{
    assert_contains,
    cloud::text,
    kubermatic::{Site, legacy::Era},
};

const NOTE: &str = "trowel/node-port-rules";
const EVERYBODY: &str = "0.0.0.0/0";
const OFFICE: &str = "192.0.2.0/24";

/// Somebody has removed the rules that match.
async fn without(is_removed: impl Fn(&Value) -> bool) -> Site {
    let mut site = Site::simulated("openstack").await;
    site.build_as_go_does(Era::Today).await;
    for rule in site.project().list("security_group_rule").await.iter().filter(|rule| is_removed(rule)) {
        site.project().delete("security_group_rule", &text(&rule["id"])).await;
    }
    site
}

fn is_udp(rule: &Value) -> bool {
    rule["protocol"] == "udp"
}

fn is_node_ports(rule: &Value) -> bool {
    rule["port_range_min"] == 30000
}

#[tokio::test]
async fn a_shut_protocol_stays_shut_even_if_the_ports_move() {
    let mut site = without(is_udp).await;
    assert_contains(site.reconcile().await.warnings(), "has no rule udp 30000-32767 from 0.0.0.0/0");
    site.amend(json!({"spec": {"componentsOverride": {"apiserver": {"nodePortRange": "31000-32767"}}}}));
    site.reconcile().await;
    assert_eq!(site.lines("rule tcp").await, ["22 0.0.0.0/0", "31000 0.0.0.0/0"]);
    assert_eq!(site.lines("rule udp").await, [""; 0]);
}

#[tokio::test]
async fn other_sources_that_come_and_go_open_nothing_to_everybody() {
    let mut site = without(is_node_ports).await;
    site.node_ports_from(&[EVERYBODY, OFFICE]).reconcile().await;
    assert_eq!(site.lines("rule udp").await, ["30000 192.0.2.0/24"]);
    site.node_ports_from(&[EVERYBODY]).reconcile().await;
    assert_eq!(site.lines("rule udp").await, [""; 0]);
}

#[tokio::test]
async fn a_stale_read_of_rules_that_have_just_gone_opens_nothing() {
    let mut site = without(is_node_ports).await;
    site.node_ports_from(&[EVERYBODY, OFFICE]).reconcile().await;
    let before = site.simulator().snapshot();
    site.node_ports_from(&[EVERYBODY]).reconcile().await;
    site.simulator().intercept(move |_| trowel_sandbox::Fault::Stale(before.clone()));
    site.call(trowel_api::Operation::Reconcile, false, None).await;
    assert_eq!(site.lines("rule udp").await, [""; 0]);
}

#[tokio::test]
async fn an_emptied_group_stays_empty_in_a_cluster_that_has_no_router() {
    let mut site = without(|_| true).await;
    site.route_as_go_does().await;
    site.set(json!({"routerID": null}));
    site.amend(json!({"metadata": {"annotations": {"reconciliation.kubermatic.k8c.io/skip-router": "true"}}}));
    site.reconcile().await;
    assert_eq!([site.lines("rule tcp").await, site.lines("rule udp").await].concat(), [""; 0]);
}

#[tokio::test]
async fn everybody_is_let_in_when_added_to_the_sources() {
    let mut site = without(is_node_ports).await;
    site.node_ports_from(&[OFFICE]).reconcile().await;
    site.node_ports_from(&[OFFICE, EVERYBODY]).reconcile().await;
    assert_eq!(site.lines("rule udp").await, ["30000 0.0.0.0/0", "30000 192.0.2.0/24"]);
}

#[tokio::test]
async fn a_group_that_has_lost_its_rule_between_the_nodes_is_still_kubermatics() {
    let mut site = without(|rule| is_udp(rule) || rule["remote_group_id"].is_string()).await;
    site.reconcile().await;
    assert_eq!(site.lines("rule -1").await, ["* group"]);
    assert_eq!(site.lines("rule udp").await, [""; 0]);
}

#[tokio::test]
async fn a_note_of_rules_alone_opens_nothing_and_still_says_which_are_the_clusters() {
    let mut site = without(is_udp).await;
    site.amend(json!({"metadata": {"annotations": {NOTE: "tcp 30000-32767 from 0.0.0.0/0"}}}));
    site.dual_stack().clone().reconcile().await;
    assert_eq!(site.lines("rule udp").await, [""; 0]);
    site.node_ports_from(&[OFFICE]).reconcile().await;
    assert_eq!(site.lines("rule tcp").await, ["22 0.0.0.0/0", "30000 192.0.2.0/24"]);

    // With no sources noted, the cluster's narrower rules show that the spec has changed.
    site.amend(json!({"metadata": {"annotations": {NOTE: null}}}));
    site.node_ports_from(&[EVERYBODY]).reconcile().await;
    assert_eq!(site.lines("rule udp").await, ["30000 0.0.0.0/0"]);
}

#[tokio::test]
async fn the_webhooks_default_outweighs_the_datacenters_range_and_the_single_one() {
    let mut site = Site::simulated("openstack").await;
    site.datacenter(json!({"openstack": {"nodePortsAllowedIPRange": {"cidrBlocks": ["198.51.100.0/24"]}}}));
    site.set(json!({"nodePortsAllowedIPRange": OFFICE})).reconcile().await;
    assert_eq!(site.lines("rule udp").await, ["30000 0.0.0.0/0", "30000 192.0.2.0/24"]);
}
