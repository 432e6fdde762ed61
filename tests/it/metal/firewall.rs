//! The FirewallDeployment and its update rules.

use serde_json::{Value, json};
use trowel_api::Operation::Reconcile;
use trowel_metal::gardener::firewall::RECONCILE_ANNOTATION;

use super::NOTHING;
use crate::support::{assert_contains, merged, nodes::Nodes};

const PATCH: [&str; 1] = ["patch FirewallDeployment shoot-firewall"];

fn template(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

#[tokio::test]
async fn it_waits_for_the_webhook_and_comes_before_the_machines() {
    let mut nodes = Nodes::metal().await;
    nodes.finish(Reconcile).await.failed(crate::infrastructure::PLATFORM, "status.nodesCIDR is set");
    nodes.infrastructure(Reconcile).await.done();
    let webhook = nodes.the("MutatingWebhookConfiguration").clone();
    nodes.seed.remove(&webhook);
    nodes.writes();
    nodes.advance(Reconcile).await.waiting("have its MutatingWebhookConfiguration");
    nodes.seed.insert(webhook);
    nodes.run_fcm(0).advance(Reconcile).await.waiting("to start; it has no ready replica");
    assert_eq!(nodes.writes(), NOTHING);
    assert_eq!(nodes.run_fcm(1).reconcile().await[0], "create FirewallDeployment shoot-firewall");
    assert_eq!(nodes.firewall_machines().len(), 1);
}

#[tokio::test]
async fn a_change_keeps_what_others_have_set_and_says_whether_it_replaces_the_machine() {
    let mut nodes = Nodes::running_on_metal().await;
    let machine = nodes.firewall_machines();
    let user_data = nodes.firewall()["userdata"].clone();
    nodes.change("FirewallDeployment", template(json!({"dryRun": true, "interval": "30s"})));
    nodes.config(json!({"firewall": {"rateLimits": [{"networkID": "internet", "rateLimit": 7}], "egressRules": null}}));
    let change = nodes.ask(Reconcile).await.outcome.changes.remove(0);
    assert_contains(&change.reason, "is not replaced");
    assert_contains(format!("{change:?}"), "firewall.metal-stack.io/reconcile");
    assert_eq!(nodes.reconcile().await[..1], PATCH);
    let spec = nodes.firewall();
    assert_eq!([&spec["rateLimits"][0]["rate"], &spec["egressRules"]], [&json!(7), &Value::Null]);
    assert_eq!([&spec["userdata"], &spec["dryRun"], &spec["interval"]], [&user_data, &json!(true), &json!("30s")]);
    assert_eq!((user_data.is_string(), nodes.firewall_machines()), (true, machine));

    nodes.reconcile().await;
    nodes.config(json!({"firewall": {"image": "firewall-ubuntu-3.1"}}));
    assert_eq!(nodes.ask(Reconcile).await.outcome.changes[0].reason, "replace the firewall");
}

/// Automatic updates have given the firewall a newer image than the Shoot names. Undoing that would replace it.
#[tokio::test]
async fn an_image_that_fcm_has_updated_stays_unless_the_release_changes() {
    const UPDATED: &str = "firewall-ubuntu-3.0.20240201";
    let cases = [
        (true, UPDATED, "firewall-ubuntu-3.0", UPDATED),
        (true, UPDATED, "firewall-ubuntu-3.0.20240101", UPDATED),
        (true, UPDATED, "firewall-ubuntu-3.1", "firewall-ubuntu-3.1"),
        (true, "", "firewall-ubuntu-3.0", "firewall-ubuntu-3.0"),
        (false, UPDATED, "firewall-ubuntu-3.0", "firewall-ubuntu-3.0"),
    ];
    for (automatic, live, configured, expected) in cases {
        let mut nodes = Nodes::running_on_metal().await;
        nodes.change("FirewallDeployment", template(json!({"image": live})));
        nodes.config(json!({"firewall": {"image": configured, "autoUpdateMachineImage": automatic}})).reconcile().await;
        assert_eq!(nodes.firewall()["image"], expected);
    }
}

#[tokio::test]
async fn a_size_and_an_image_that_are_no_longer_on_offer_serve_on_even_for_a_new_firewall() {
    let withdrawn = json!({"firewallImages": ["new"], "partitions": {"part-a": {"firewallTypes": ["new"]}}});
    let mut nodes = Nodes::running_on_metal().await;
    assert_eq!(nodes.control_plane(withdrawn.clone()).reconcile().await, NOTHING);

    let mut nodes = Nodes::metal().await;
    nodes.control_plane(withdrawn).infrastructure(Reconcile).await.done();
    nodes.reconcile().await;
    assert_eq!(nodes.firewall_machines().len(), 1);
}

#[tokio::test]
async fn fcm_is_prompted_by_the_first_call_of_a_request_and_by_no_other() {
    let mut nodes = Nodes::running_on_metal().await;
    let settled = nodes.seed.subject["status"].clone();
    let begun =
        json!({"lastOperation": {"type": "Reconcile", "state": "Processing", "description": "Reconciling Worker"}});
    let mut prompts = async |status: Value, fcm: u32, dry_run: bool| {
        nodes.seed.subject["status"] = merged(merged(settled.clone(), begun.clone()), status);
        nodes.run_fcm(fcm).dry_run = dry_run;
        let changes = nodes.ask(Reconcile).await.outcome.changes;
        changes.iter().any(|change| format!("{change:?}").contains(RECONCILE_ANNOTATION))
    };
    assert!(prompts(json!({}), 1, false).await);
    assert!(!prompts(json!({}), 0, false).await, "FCM is down");
    assert!(!prompts(json!({}), 1, true).await, "a plan");
    assert!(!prompts(json!({"lastError": {"description": "no machine available"}}), 1, false).await, "a retry");
    let resumed = json!({"lastOperation": {"description": "Reconciling Worker: pool cpu waits"}});
    assert!(!prompts(resumed, 1, false).await, "a pass that is resumed");
}

#[tokio::test]
async fn isolation_comes_and_goes_with_the_access_type() {
    let mut nodes = Nodes::running_on_metal().await;
    let access = |r#type| json!({"spec": {"provider": {"controlPlaneConfig": {"networkAccessType": r#type}}}});
    nodes
        .shoot(access("forbidden"))
        .finish(Reconcile)
        .await
        .failed(crate::infrastructure::PLATFORM, "no networkIsolation.allowedNetworks.egress");
    let allowed = json!({"ingress": ["192.0.2.0/24"], "egress": ["198.51.100.0/24"]});
    nodes.control_plane(json!({"partitions": {"part-a": {"networkIsolation": {"allowedNetworks": allowed, "dnsServers": ["2001:db8::53"]}}}}));
    let server = json!("2001:db8::53");
    for (r#type, expected) in
        [("forbidden", [&allowed, &server]), ("restricted", [&Value::Null, &server]), ("baseline", [&Value::Null; 2])]
    {
        nodes.shoot(access(r#type)).reconcile().await;
        assert_eq!([&nodes.firewall()["allowedNetworks"], &nodes.firewall()["dnsServerAddress"]], expected);
    }
}

#[tokio::test]
async fn the_newest_ssh_key_counts_and_none_is_needed() {
    let mut nodes = Nodes::running_on_metal().await;
    assert_eq!(nodes.firewall()["sshPublicKeys"], Value::Null);
    for (name, issued) in [("a", "999"), ("b", "1000"), ("c", "soon")] {
        let labels = json!({"managed-by": "secrets-manager", "manager-identity": "gardenlet", "name": "ssh-keypair", "issued-at-time": issued});
        let values = json!({"id_rsa.pub": name, "id_rsa": "private"});
        nodes.seed.insert(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}, "stringData": values}));
    }
    nodes.reconcile().await;
    assert_eq!(nodes.firewall()["sshPublicKeys"], json!(["b"]));
}

#[tokio::test]
async fn hibernation_leaves_the_firewall_running_and_a_change_waits_for_the_morning() {
    let mut nodes = Nodes::running_on_metal().await;
    let machine = nodes.firewall_machines();
    nodes.hibernate(true).run_fcm(0).config(json!({"firewall": {"logAcceptedConnections": true}})).reconcile().await;
    assert_eq!(nodes.shoot(json!({"status": {"hibernated": true}})).reconcile().await, NOTHING);
    assert_eq!((&nodes.firewall()["logAcceptedConnections"], nodes.names("Machine").len()), (&Value::Null, 0));
    nodes
        .hibernate(false)
        .run_fcm(1)
        .edit("Deployment", crate::support::nodes::MCM, json!({"spec": {"replicas": 1}}))
        .reconcile()
        .await;
    assert_eq!((&nodes.firewall()["logAcceptedConnections"], nodes.firewall_machines()), (&json!(true), machine));
}
