//! OpenStack routers that clusters share.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile};
use trowel_sandbox::{Fault, Service::Network};

use crate::{
    infrastructure::DEPENDENCIES,
    support::{
        assert_contains,
        cloud::{Cloud, on_both_clouds, text},
        faults::{Gate, reply},
        kubermatic::Site,
        world::Replica,
    },
};

on_both_clouds!(
    a_shared_router_and_its_interface_go_with_the_last_cluster,
    two_that_leave_at_once_leave_no_router,
    two_that_come_at_once_share_one_router,
    a_blocked_deletion_names_everything_in_its_way,
    a_cluster_that_has_only_the_routers_id_joins_and_is_not_cut_off_meanwhile,
    a_cluster_whose_subnet_others_live_on_must_go_last,
    a_router_that_is_gone_or_swapped_stops_no_deletion,
);

/// A new Cluster that names a network and a subnet of the user's, which have no router.
pub async fn on_the_users_subnet(cloud: Cloud) -> Site {
    let mut site = Site::on_openstack(cloud).await;
    let network = site.project().create("network", json!({"name": "theirs"})).await;
    let subnet = json!({"name": "theirs", "network_id": network["id"], "ip_version": 4, "cidr": "10.9.0.0/24"});
    let subnet = site.project().create("subnet", subnet).await;
    site.set(json!({"network": "theirs", "subnetID": subnet["id"]}));
    site
}

/// Two on one subnet of the user's. The first has made the router. Also returns the census from before.
async fn sharing(cloud: Cloud) -> (Site, Site, Vec<String>) {
    let mut first = on_the_users_subnet(cloud).await;
    let before = first.census().await;
    let mut second = first.neighbour();
    first.reconcile().await;
    second.reconcile().await;
    assert_eq!((first.field("routerID"), first.lines("tag").await.len()), (second.field("routerID"), 3));
    (first, second, before)
}

async fn a_shared_router_and_its_interface_go_with_the_last_cluster(cloud: Cloud) {
    let (mut first, mut second, before) = sharing(cloud).await;
    first.delete().await;
    assert_eq!(second.lines("tag").await, ["cluster-id.k8c.io:<c>", "managed-by:kubermatic-kkp"]);
    assert_eq!(second.lines("interface").await, ["theirs"]);
    second.assert_settled().await;
    second.delete().await;
    assert_eq!(second.census().await, before);
}

/// As Kubermatic left it before v2.28.
async fn a_cluster_that_has_only_the_routers_id_joins_and_is_not_cut_off_meanwhile(cloud: Cloud) {
    let (mut first, mut second, before) = sharing(cloud).await;
    let project = first.project().clone();
    let router = second.field("routerID");
    project
        .ok(Network, "DELETE", &format!("routers/{router}/tags/cluster-id.k8c.io:{}", second.name()), Value::Null)
        .await;
    second.amend(json!({"metadata": {"finalizers": ["kubermatic.k8c.io/cleanup-openstack-security-group"]}}));
    let node = json!({"network_id": project.list("network").await[0]["id"], "device_owner": "compute:nova"});
    let node = text(&project.create("port", node).await["id"]);

    assert_contains(first.delete().await.warnings(), format!("the router {router} stays on the user's subnet"));
    assert_eq!(second.lines("interface").await, ["theirs"]);
    assert_eq!(second.reconcile().await.cloud_changes(), ["updated router"]);
    project.delete("port", &node).await;
    second.delete().await;
    assert_eq!(second.census().await, before);
}

async fn two_that_leave_at_once_leave_no_router(cloud: Cloud) {
    let (mut first, mut second, before) = sharing(cloud).await;
    second.service = Replica::start(json!({})).await;
    // Either may meet the other's work half done, and so need a second try.
    tokio::join!(first.run(Delete), second.run(Delete));
    first.delete().await;
    second.delete().await;
    assert_eq!(second.census().await, before);
}

async fn two_that_come_at_once_share_one_router(cloud: Cloud) {
    let mut first = on_the_users_subnet(cloud).await;
    let before = first.census().await;
    let mut second = first.neighbour();
    second.service = Replica::start(json!({})).await;
    // Both have looked, and found no router, before either makes one.
    for site in [&mut first, &mut second] {
        site.call(Reconcile, false, None).await;
    }
    let (one, other) = tokio::join!(first.run_once(Reconcile), second.run_once(Reconcile));
    one.done();
    other.done();
    assert_eq!(first.field("routerID"), second.field("routerID"));
    assert_eq!((first.lines("router").await.len(), first.lines("tag").await.len()), (1, 3));
    first.assert_settled().await;
    second.assert_settled().await;
    first.delete().await;
    assert_eq!(second.lines("interface").await, ["theirs"]);
    second.delete().await;
    assert_eq!(second.census().await, before);
}

/// Holds the first write whose path has this in it.
fn hold_write(site: &Site, path: &'static str) -> Gate {
    let gate = Gate::default();
    let mut unused = Some(gate.clone());
    site.simulator().intercept(move |request| {
        let gate = unused.take_if(|_| request.is_write() && request.path.contains(path));
        gate.map_or(Fault::None, |gate| Fault::HoldRequest(gate.hold()))
    });
    gate
}

#[tokio::test]
async fn a_cluster_that_loses_the_subnet_to_anothers_router_gives_its_own_up() {
    let mut loser = on_the_users_subnet(Cloud::simulated().await).await;
    let mut winner = loser.neighbour();
    let gate = hold_write(&loser, "add_router_interface");
    let overtake = async {
        gate.reached().await;
        winner.run_once(Reconcile).await.done();
        gate.open();
    };
    tokio::join!(loser.reconcile(), overtake);
    assert_eq!(loser.field("routerID"), winner.field("routerID"));
    assert_eq!((winner.lines("router").await, winner.lines("tag").await.len()), (vec!["kubernetes-<c>".to_owned()], 3));
}

#[tokio::test]
async fn a_cluster_that_joins_while_the_last_one_leaves_is_not_cut_off() {
    // Either is held at its first write to the router, while the other runs to its end.
    for is_leaver_held in [true, false] {
        let mut leaver = on_the_users_subnet(Cloud::simulated().await).await;
        let before = leaver.census().await;
        let mut joiner = leaver.neighbour();
        leaver.reconcile().await;
        let gate = hold_write(&leaver, "/routers/");
        let in_turn = async |site: &mut Site, operation, is_held: bool| {
            if !is_held {
                gate.reached().await;
            }
            site.run_once(operation).await.done();
            gate.open();
        };
        tokio::join!(in_turn(&mut leaver, Delete, is_leaver_held), in_turn(&mut joiner, Reconcile, !is_leaver_held));
        assert_eq!(joiner.lines("interface").await, ["theirs"]);
        assert_eq!(joiner.lines("tag").await, ["cluster-id.k8c.io:<c>", "managed-by:kubermatic-kkp"]);
        joiner.assert_settled().await;
        joiner.delete().await;
        assert_eq!(joiner.census().await, before);
    }
}

#[tokio::test]
async fn a_network_with_another_clusters_subnet_in_it_stays() {
    let mut host = Site::simulated("openstack").await;
    let mut guest = host.neighbour();
    host.reconcile().await;
    guest.amend(json!({"metadata": {"annotations": {"reconciliation.kubermatic.k8c.io/skip-router": "true"}}}));
    guest.set(json!({"network": host.field("network"), "subnetCidr": "10.9.0.0/24"})).reconcile().await;
    assert_eq!(host.run(Delete).await.failed(DEPENDENCIES, "must be deleted first").blockers[0].id, guest.name());
    guest.assert_settled().await;
    guest.delete().await;
    host.delete().await;
    assert_eq!(host.census().await, [""; 0]);
}

async fn a_blocked_deletion_names_everything_in_its_way(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    site.reconcile().await;
    let project = site.project().clone();
    let own_network = project.list("subnet").await[0]["network_id"].clone();
    let group = project.list("security_group").await.into_iter().find(|it| it["name"] == site.default_name()).unwrap();
    let network = project.create("network", json!({"name": "theirs"})).await;
    let subnet =
        project.create("subnet", json!({"network_id": network["id"], "ip_version": 4, "cidr": "10.9.0.0/24"})).await;
    let attach = format!("routers/{}/add_router_interface", site.field("routerID"));
    let in_the_way = [
        project.ok(Network, "PUT", &attach, json!({"subnet_id": subnet["id"]})).await["port_id"].take(),
        project.create("port", json!({"network_id": own_network})).await["id"].take(),
        project.create("port", json!({"network_id": own_network})).await["id"].take(),
        project.create("port", json!({"network_id": network["id"], "security_groups": [group["id"]]})).await["id"]
            .take(),
    ];
    let before = site.census().await;
    let blockers = site.run(Delete).await.failed(DEPENDENCIES, "in use by what is not the cluster's").blockers;
    assert!(in_the_way.iter().all(|id| blockers.iter().any(|blocker| *id == blocker.id)), "{blockers:?}");
    assert_eq!(site.census().await, before);
}

async fn a_cluster_whose_subnet_others_live_on_must_go_last(cloud: Cloud) {
    let mut host = Site::on_openstack(cloud).await;
    let mut guest = host.neighbour();
    host.reconcile().await;
    guest.set(json!({"network": host.field("network"), "subnetID": host.field("subnetID")})).reconcile().await;
    assert_eq!(host.run(Delete).await.failed(DEPENDENCIES, "must be deleted first").blockers[0].id, guest.name());
    guest.assert_settled().await;
    guest.delete().await;
    host.delete().await;
    assert_eq!(host.census().await, [""; 0]);
}

async fn a_router_that_is_gone_or_swapped_stops_no_deletion(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    let project = site.project().clone();
    let mut swapped = site.neighbour();
    site.reconcile().await;
    let router = site.field("routerID");
    let subnet = site.field("subnetID");
    project
        .ok(Network, "PUT", &format!("routers/{router}/remove_router_interface"), json!({"subnet_id": subnet}))
        .await;
    project.ok(Network, "DELETE", &format!("routers/{router}"), Value::Null).await;
    site.delete().await;

    swapped.reconcile().await;
    let theirs = project.create("router", json!({"name": "theirs"})).await;
    swapped.set(json!({"routerID": theirs["id"]})).delete().await;
    assert_eq!(site.census().await, ["router theirs"]);
}

#[tokio::test]
async fn an_interface_whose_port_is_hidden_is_detached_all_the_same() {
    let mut site = Site::simulated("openstack").await;
    let before = site.census().await;
    site.reconcile().await;
    hide_ports(&site);
    assert!(site.delete().await.cloud_changes().contains(&"deleted router interface".to_owned()));
    site.simulator().clear_intercept();
    assert_eq!(site.census().await, before);
}

#[tokio::test]
async fn a_hidden_interface_between_the_users_subnet_and_router_stays() {
    let mut site = Site::simulated("openstack").await;
    let network = site.project().create("network", json!({"name": "theirs"})).await;
    let subnet = json!({"name": "theirs", "network_id": network["id"], "ip_version": 4, "cidr": "10.9.0.0/24"});
    let subnet = site.project().create("subnet", subnet).await;
    let router = site.project().create("router", json!({"name": "theirs"})).await;
    let attach = format!("routers/{}/add_router_interface", text(&router["id"]));
    site.project().ok(Network, "PUT", &attach, json!({"subnet_id": subnet["id"]})).await;
    let before =
        site.set(json!({"network": "theirs", "subnetID": subnet["id"], "routerID": router["id"]})).census().await;
    hide_ports(&site);
    site.repeated_writes = vec!["add_router_interface"];
    site.reconcile().await;
    site.delete().await;
    site.simulator().clear_intercept();
    assert_eq!(site.census().await, before);
}

fn hide_ports(site: &Site) {
    site.simulator().intercept(|request| {
        if request.path.ends_with("/ports") { reply(200, &json!({"ports": []})) } else { Fault::None }
    });
}
