//! (O1) OpenStack routers that clusters share.

use serde_json::{Value, json};
use trowel_api::Operation::Delete;
use trowel_sandbox::{Fault, Service::Network};

use crate::{
    infrastructure::DEPENDENCIES,
    support::{
        assert_contains,
        cloud::{Cloud, on_both_clouds, text},
        faults::reply,
        kubermatic::Site,
    },
};

on_both_clouds!(
    a_shared_router_and_its_interface_go_with_the_last_cluster,
    two_that_leave_at_once_leave_no_router,
    a_cluster_that_has_only_the_routers_id_joins_and_is_not_cut_off_meanwhile,
    a_cluster_whose_subnet_others_live_on_must_go_last,
    a_router_that_is_gone_or_swapped_stops_no_deletion,
);

/// Two on one subnet of the user's. The first has made the router. Also returns the census from before.
async fn sharing(cloud: Cloud) -> (Site, Site, Vec<String>) {
    let mut first = Site::on_openstack(cloud).await;
    let network = first.project().create("network", json!({"name": "theirs"})).await;
    let subnet = json!({"name": "theirs", "network_id": network["id"], "ip_version": 4, "cidr": "10.9.0.0/24"});
    let subnet = first.project().create("subnet", subnet).await;
    let before = first.set(json!({"network": "theirs", "subnetID": subnet["id"]})).census().await;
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
    let (project, router) = (first.project().clone(), second.field("routerID"));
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
    // Either may meet the other's work half done, and so need a second try.
    tokio::join!(first.run(Delete), second.run(Delete));
    first.delete().await;
    second.delete().await;
    assert_eq!(second.census().await, before);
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
    let (project, mut swapped) = (site.project().clone(), site.neighbour());
    site.reconcile().await;
    let (router, subnet) = (site.field("routerID"), site.field("subnetID"));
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
    site.simulator().intercept(|request| match request.path.ends_with("/ports") {
        true => reply(200, &json!({"ports": []})),
        false => Fault::None,
    });
}
