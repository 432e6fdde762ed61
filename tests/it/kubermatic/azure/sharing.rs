//! Resources that the user names, and that clusters share.

use serde_json::json;
use trowel_api::Operation::{Delete, Reconcile};

use super::running;
use crate::{
    infrastructure::DEPENDENCIES,
    support::{assert_contains, azure::id, kubermatic::Site, world::Replica},
};

/// In a resource group of the user's, which has a virtual network with this range and no subnet.
async fn in_users_group(range: &str) -> Site {
    let mut site = Site::simulated("azure").await;
    site.azure().put("resourceGroups/theirs", json!({"location": "westeurope"})).await;
    let vnet = json!({"location": "westeurope", "properties": {"addressSpace": {"addressPrefixes": [range]}}});
    site.azure().put("resourceGroups/theirs/providers/Microsoft.Network/virtualNetworks/theirs", vnet).await;
    site.set(json!({"resourceGroup": "theirs"}));
    site
}

async fn on_another_replica(site: &Site) -> Site {
    let url = site.simulator().azure_url();
    Site { service: Replica::start(json!({"azure": {"resourceManager": url, "login": url}})).await, ..site.neighbour() }
}

#[tokio::test]
async fn a_named_availability_set_is_made_and_goes_with_the_cluster() {
    let mut site = in_users_group("10.0.0.0/8").await;
    let before = site.census().await;
    site.set(json!({"availabilitySet": "named"})).reconcile().await;
    assert_eq!(site.lines("availabilitySets").await, ["named <c>"]);
    site.delete().await;
    assert_eq!(site.census().await, before);
}

#[tokio::test]
async fn a_subnet_is_made_in_the_users_virtual_network_if_its_range_is_free_there() {
    let mut site = in_users_group("10.0.0.0/8").await;
    let before = site.census().await;
    let mut second = site.set(json!({"vnet": "theirs"})).neighbour();
    site.reconcile().await;
    assert_eq!(site.lines("subnet").await, ["kubernetes-<c> 10.0.0.0/16 kubernetes-<c>"]);
    second.fails(DEPENDENCIES, "no room for one").await;
    assert_eq!(second.field("subnet"), "");
    site.delete().await;
    assert_eq!(site.census().await, before);

    let mut elsewhere = in_users_group("192.168.0.0/16").await;
    elsewhere.set(json!({"vnet": "theirs"})).fails(DEPENDENCIES, "no room for one").await;
}

#[tokio::test]
async fn two_clusters_that_name_the_same_missing_set_leave_it_to_one() {
    let mut first = in_users_group("10.0.0.0/8").await;
    let before = first.census().await;
    let mut second = on_another_replica(first.set(json!({"availabilitySet": "named"}))).await;
    first.call(Reconcile, false, None).await;
    second.reconcile().await;
    first.reconcile().await;
    first.delete().await;
    assert_eq!(second.lines("availabilitySets").await, ["named <c>"]);
    second.delete().await;
    assert_eq!(first.census().await, before);
}

#[tokio::test]
async fn clusters_in_one_group_and_subnet_come_and_go_together() {
    let mut first = in_users_group("10.0.0.0/8").await;
    let subnet = "resourceGroups/theirs/providers/Microsoft.Network/virtualNetworks/theirs/subnets/theirs";
    first.azure().put(subnet, json!({"properties": {"addressPrefix": "10.7.0.0/16"}})).await;
    let before = first.inventory().await;
    let mut second = on_another_replica(first.set(json!({"vnet": "theirs", "subnet": "theirs"}))).await;
    let (one, other) = tokio::join!(first.run_once(Reconcile), second.run_once(Reconcile));
    assert_eq!(one.done().cloud_changes(), other.done().cloud_changes());
    first.assert_settled().await;
    second.assert_settled().await;
    tokio::join!(first.delete(), second.delete());
    assert_eq!(first.inventory().await, before);
}

#[tokio::test]
async fn a_clusters_resource_group_does_not_take_another_clusters_resources_with_it() {
    let mut owner = Site::simulated("azure").await;
    let mut guest = on_another_replica(&owner).await;
    owner.reconcile().await;
    let mut before_the_guest = Some(owner.simulator().snapshot());
    guest.set(json!({"resourceGroup": owner.default_name()})).reconcile().await;
    // Not even if the first list of the group's contents is stale.
    owner.simulator().intercept(move |request| {
        let stale = before_the_guest.take_if(|_| request.path.ends_with("/resources"));
        stale.map_or(trowel_sandbox::Fault::None, trowel_sandbox::Fault::Stale)
    });
    let blockers = owner.run(Delete).await.failed(DEPENDENCIES, "other clusters have resources in it").blockers;
    assert_eq!(Vec::from_iter(blockers.into_iter().map(|it| it.owner)), vec![format!("cluster {}", guest.name()); 4]);
    guest.assert_settled().await;
    guest.delete().await;
    owner.delete().await;
    assert_eq!(owner.census().await, [""; 0]);
}

#[tokio::test]
async fn a_blocked_deletion_names_what_hangs_on_any_of_the_resources() {
    let mut site = running().await;
    let vnet = site.azure_path("virtualNetworks");
    let mut widened = site.azure().get(&vnet).await.unwrap();
    widened["properties"]["addressSpace"]["addressPrefixes"] = json!(["10.0.0.0/8"]);
    site.azure().put(&vnet, widened).await;
    let table = json!({"id": id(&site.azure_path("routeTables"))});
    let subnet = json!({"properties": {"addressPrefix": "10.1.0.0/24", "routeTable": table}});
    site.azure().put(&format!("{vnet}/subnets/theirs"), subnet).await;
    for (name, subnet) in [("node", site.default_name()), ("database", "theirs".to_owned())] {
        let subnet = json!({"id": id(&format!("{vnet}/subnets/{subnet}"))});
        let properties = json!({"ipConfigurations": [{"name": "primary", "properties": {"subnet": subnet}}]});
        let path = format!("{}-{name}", site.azure_path("networkInterfaces"));
        site.azure().put(&path, json!({"location": "westeurope", "properties": properties})).await;
    }
    let blockers = site.run(Delete).await.failed(DEPENDENCIES, "InUseSubnetCannotBeDeleted").blockers;
    for end in ["-node/ipConfigurations/primary", "-database/ipConfigurations/primary", "/subnets/theirs"] {
        assert!(blockers.iter().any(|blocker| blocker.id.ends_with(end)), "{end} is not in {blockers:?}");
    }
    assert_eq!(blockers.len(), 3);
}

#[tokio::test]
async fn another_clusters_set_of_any_name_blocks_a_deletion_and_an_empty_subnet_of_the_users_does_not() {
    let mut site = running().await;
    let vnet = site.azure_path("virtualNetworks");
    let mut widened = site.azure().get(&vnet).await.unwrap();
    widened["properties"]["addressSpace"]["addressPrefixes"] = json!(["10.0.0.0/8"]);
    site.azure().put(&vnet, widened).await;
    let subnet = json!({"properties": {"addressPrefix": "10.1.0.0/24"}});
    site.azure().put(&format!("{vnet}/subnets/kubernetes-ingress"), subnet).await;
    let set = format!("{}-team", site.azure_path("availabilitySets")).replace("Sets/kubernetes-", "Sets/");
    site.azure().put(&set, json!({"location": "westeurope", "tags": {"cluster": "other"}})).await;

    let blockers = site.run(Delete).await.failed(DEPENDENCIES, "other clusters have resources in it").blockers;
    assert_eq!(Vec::from_iter(blockers.into_iter().map(|it| it.owner)), ["cluster other"]);
}

#[tokio::test]
async fn a_plan_names_what_else_would_go_with_the_resource_group() {
    let mut site = running().await;
    assert_eq!(site.plan(Delete).await.done().warnings(), "");
    site.azure().put(&format!("{}-theirs", site.azure_path("routeTables")), json!({"location": "westeurope"})).await;
    assert_contains(site.plan(Delete).await.done().warnings(), format!("routeTables {}-theirs", site.default_name()));
}

#[tokio::test]
async fn a_security_group_that_has_lost_its_tag_is_not_left_wide_in_silence() {
    let mut site = running().await;
    let path = site.azure_path("networkSecurityGroups");
    let mut group = site.azure().get(&path).await.unwrap();
    group["tags"] = json!({});
    site.azure().put(&path, group).await;
    assert_eq!(site.reconcile().await.warnings(), "");
    assert_contains(site.node_ports_from(&["10.0.0.0/8"]).reconcile().await.warnings(), "is not as the spec asks");
}

#[tokio::test]
async fn a_manifest_that_spells_out_the_default_names_deletes_what_it_has_made() {
    let mut site = Site::simulated("azure").await;
    let names = json!({"resourceGroup": site.default_name(), "routeTable": site.default_name()});
    let mut manifest = site.set(names).clone();
    site.reconcile().await;
    manifest.run_as_it_is(Delete).await.done();
    assert_eq!(site.census().await, [""; 0]);
}
