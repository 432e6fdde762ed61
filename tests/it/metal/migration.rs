//! A firewall machine outlives a migration, and an older cluster's is adopted.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Migrate, Reconcile, Restore};
use trowel_metal::gardener::firewall::FINALIZER;

use super::NOTHING;
use crate::support::{
    assert_contains,
    cloud::text,
    merged,
    nodes::{MCM, Nodes},
};

/// The names of the saved Firewalls.
pub fn saved(nodes: &Nodes) -> Vec<String> {
    let entries = nodes.the("Infrastructure")["status"]["state"]["firewalls"].as_array().unwrap();
    assert!(!format!("{entries:?}").contains("userdata"));
    entries
        .iter()
        .map(|entry| text(&serde_json::from_str::<Value>(&text(entry)).unwrap()["metadata"]["name"]))
        .collect()
}

fn live(nodes: &Nodes) -> Vec<String> {
    vec![text(&nodes.the("Firewall")["metadata"]["name"])]
}

/// Until FCM has replaced the machine, and with no reconcile after that.
async fn replace_firewall(nodes: &mut Nodes) {
    let before = nodes.firewall_machines();
    nodes.config(json!({"firewall": {"image": "firewall-ubuntu-3.1"}})).finish(Reconcile).await.done();
    for _ in 0..5 {
        nodes.play();
    }
    assert!(nodes.firewall_machines().len() == 1 && nodes.firewall_machines() != before);
}

#[tokio::test]
async fn a_migration_can_be_repeated_and_keeps_the_firewall_and_the_nodes() {
    let mut nodes = Nodes::running_on_metal().await;
    replace_firewall(&mut nodes).await;
    let name = live(&nodes);
    let before = [nodes.firewall_machines(), nodes.names("Machine")];
    nodes.metal_requests();
    for _twice in 0..2 {
        nodes.finish(Migrate).await.done();
        nodes.infrastructure(Migrate).await.done();
        assert_eq!((saved(&nodes), nodes.metal_requests().len()), (name.clone(), 0));
    }
    let kinds = ["FirewallDeployment", "FirewallSet", "Firewall", "MutatingWebhookConfiguration"];
    assert_eq!(kinds.map(|kind| nodes.names(kind)).concat(), NOTHING);
    assert_eq!(nodes.get("Secret", &nodes.names("MachineClass")[0])["metadata"]["finalizers"], json!([]));

    nodes.move_metal_to_another_seed();
    nodes.infrastructure(Restore).await.done();
    nodes.writes();
    nodes.run_fcm(0).advance(Restore).await.waiting("firewall-controller-manager to start");
    nodes.run_fcm(1).finish(Restore).await.done();
    assert!(nodes.writes()[0].starts_with("create Firewall firewall-"));
    assert_eq!(([nodes.firewall_machines(), nodes.names("Machine")], saved(&nodes)), (before, name));
}

#[tokio::test]
async fn the_state_follows_a_replacement_between_reconciles() {
    let mut nodes = Nodes::running_on_metal().await;
    replace_firewall(&mut nodes).await;
    assert_ne!(saved(&nodes), live(&nodes));
    // Both logs are emptied, so that only the next pass is counted.
    nodes.writes();
    nodes.metal_requests();
    nodes.status_only = true;
    nodes.advance(Reconcile).await.done();
    assert_eq!((saved(&nodes), nodes.writes().len(), nodes.metal_requests().len()), (live(&nodes), 1, 0));
}

#[tokio::test]
async fn a_restore_finds_the_firewall_whatever_the_state_says() {
    let gone = "metadata: {name: replaced}\nspec: {size: s}";
    for state in [json!({"firewalls": [gone]}), json!({"firewalls": null}), json!({"firewalls": ["{"]}), Value::Null] {
        let mut nodes = Nodes::running_on_metal().await;
        let name = live(&nodes);
        let machine = nodes.firewall_machines();
        nodes.change("Infrastructure", json!({"status": {"state": state}})).move_metal_to_another_seed();
        nodes.finish(Restore).await.done();
        nodes.reconcile().await;
        assert_eq!((saved(&nodes), nodes.firewall_machines()), (name, machine));
    }
}

#[tokio::test]
async fn a_restore_keeps_an_image_that_fcm_has_updated() {
    let mut nodes = Nodes::metal().await;
    nodes.control_plane(json!({"firewallImages": null})).infrastructure(Reconcile).await.done();
    let image = |image| json!({"firewall": {"image": image, "autoUpdateMachineImage": true}});
    nodes.config(image("firewall-ubuntu-3.0.20240201")).reconcile().await;
    nodes.config(image("firewall-ubuntu-3.0.20240101")).move_metal_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!(nodes.firewall()["image"], "firewall-ubuntu-3.0.20240201");
}

#[tokio::test]
async fn a_hibernated_cluster_moves_without_fcm_and_then_wakes_or_is_deleted_with_its_firewall() {
    for wakes in [true, false] {
        let mut nodes = Nodes::running_on_metal().await;
        let machine = nodes.firewall_machines();
        nodes.hibernate(true).reconcile().await;
        nodes.shoot(json!({"status": {"hibernated": true}})).run_fcm(0).finish(Migrate).await.done();
        assert_contains(&nodes.writes()[0], "delete MutatingWebhookConfiguration");
        nodes.move_metal_to_another_seed();
        nodes.run_fcm(0).finish(Restore).await.done();
        nodes.run_fcm(wakes.into()).edit("Deployment", MCM, json!({"spec": {"replicas": 1}}));
        if wakes {
            nodes.hibernate(false).reconcile().await;
            assert_eq!(nodes.firewall_machines(), machine);
        } else {
            nodes.finish(Delete).await.done();
            nodes.infrastructure(Delete).await.done();
            assert_eq!([nodes.firewall_machines(), nodes.networks()].concat(), NOTHING);
        }
    }
}

#[tokio::test]
async fn a_change_that_was_pending_in_a_migration_still_replaces_the_firewall() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes.config(json!({"firewall": {"image": "firewall-ubuntu-3.1"}})).move_metal_to_another_seed();
    nodes.advance(Restore).await.waiting("to adopt the running firewall");
    assert_eq!(nodes.firewall()["image"], "firewall-ubuntu-3.0");
    nodes.finish(Restore).await.done();
    for _ in 0..5 {
        nodes.play();
    }
    let machines = nodes.metal_api("POST", "firewall/find", json!({}));
    assert_eq!(
        (&machines[0]["allocation"]["image"]["id"], &machines[1]),
        (&json!("firewall-ubuntu-3.1.20250101"), &Value::Null)
    );
}

#[tokio::test]
async fn of_two_firewalls_in_mid_replacement_the_one_with_the_traffic_is_marked_to_stay() {
    for other in
        [json!({"distance": 8}), json!({"distance": 0, "metadata": {"deletionTimestamp": "2026-03-01T00:00:00Z"}})]
    {
        let mut nodes = Nodes::running_on_metal().await;
        let serving = live(&nodes).remove(0);
        nodes.allocate_firewall("a-second");
        let second = merged(nodes.the("Firewall").clone(), json!({"metadata": {"name": "a-second"}}));
        nodes.seed.insert(merged(second, other));
        nodes.run_fcm(0).finish(Migrate).await.done();
        nodes.move_metal_to_another_seed();
        nodes.advance(Restore).await;
        let weight = |name| &nodes.get("Firewall", name)["metadata"]["annotations"]["firewall.metal-stack.io/weight"];
        assert_eq!([weight(&serving), weight("a-second")], [&json!("1"), &Value::Null]);
    }
}

#[tokio::test]
async fn migrate_leaves_the_orphan_finalizer_and_releases_nothing_below_an_owner_that_is_left() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes.change("FirewallDeployment", json!({"metadata": {"finalizers": [FINALIZER, "orphan"]}}));
    for _twice in 0..2 {
        nodes.advance(Migrate).await.waiting("FirewallDeployment shoot-firewall to go, held by orphan");
        nodes.play();
    }
    let writes = Vec::from_iter(nodes.writes().iter().map(|write| write.rsplit_once(' ').unwrap().0.to_owned()));
    assert_eq!(
        writes,
        ["patch FirewallDeployment", "delete FirewallDeployment", "patch FirewallSet", "patch FirewallDeployment"]
    );
    assert_eq!(nodes.the("FirewallSet")["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(nodes.firewall_machines().len(), 1);
}

#[tokio::test]
async fn the_firewall_of_a_cluster_from_before_fcm_is_adopted_and_no_second_one_is_made() {
    let mut nodes = Nodes::metal().await;
    nodes.infrastructure(Reconcile).await.done();
    let id = nodes.allocate_firewall("old-firewall");
    let stray = nodes.allocate_firewall("stray");
    nodes.finish(Reconcile).await.failed("ERR_INFRA_DEPENDENCIES", "nothing says which of its firewalls");

    let former = json!({"succeeded": true, "machineID": format!("metal:///part-a/{id}")});
    nodes.change("Infrastructure", json!({"status": {"providerStatus": {"firewall": former}}}));
    assert_eq!(nodes.infrastructure(Reconcile).await.done().outcome.changes, []);
    nodes.control_plane(
        json!({"firewallControllerVersions": [{"version": "v1.1.0", "url": "u", "classification": "supported"}]}),
    );
    let reply = nodes.advance(Reconcile).await;
    assert_contains(reply.warnings(), format!("left alone: firewall machine {stray}"));
    let firewall = nodes.the("Firewall");
    assert_eq!([&firewall["metadata"]["name"], &firewall["spec"]["sshPublicKeys"][0]], ["old-firewall", "ssh-rsa OLD"]);
    assert_eq!(firewall["metadata"]["annotations"]["firewall.metal-stack.io/no-controller-connection"], "true");
    assert!(!firewall.to_string().contains("firewall-token"));

    nodes.metal_api("DELETE", &format!("machine/{stray}/free"), Value::Null);
    nodes.reconcile().await;
    assert_eq!((nodes.firewall_machines(), saved(&nodes)), (vec![id], vec!["old-firewall".to_owned()]));
    nodes.metal_requests();
}
