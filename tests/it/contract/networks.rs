//! The contract for Neutron's networks.

use serde_json::json;

use super::{NO_SUCH_ID, Neutron, assert_refused, each, external_network, id};
use crate::support::cloud::{Cloud, on_both_clouds, random_name, text};

on_both_clouds!(
    names_are_not_unique,
    a_network_takes_its_subnets_and_dhcp_ports_with_it,
    another_projects_network_is_not_found_except_by_an_admin,
    a_shared_network_can_be_used_but_not_changed,
    an_external_network_hides_its_subnets_unless_it_is_shared,
    attributes_are_checked_by_name_and_type,
    each_kind_has_its_own_not_found,
);

async fn names_are_not_unique(cloud: Cloud) {
    let project = cloud.project().await;
    for kind in ["network", "router", "security_group"] {
        for _ in 0..2 {
            project.create(kind, json!({"name": "same", "description": "twice"})).await;
        }
        assert_eq!(each(&project.list(kind).await.into(), "description"), ["twice", "twice"]);
    }
}

async fn a_network_takes_its_subnets_and_dhcp_ports_with_it(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    let subnet = project.subnet(&network, "10.0.0.0/24").await;
    project.create("port", json!({"network_id": network["id"], "device_owner": "network:dhcp"})).await;
    assert_eq!(project.show("network", &network).await["subnets"], json!([subnet["id"]]));

    project.delete("network", &id(&network)).await;

    assert!(project.list("subnet").await.is_empty());
    assert!(project.list("port").await.is_empty());
}

async fn another_projects_network_is_not_found_except_by_an_admin(cloud: Cloud) {
    let owner = cloud.project().await;
    let stranger = cloud.project().await;
    let network = owner.network().await;
    let by_id = format!("networks?id={}", id(&network));

    assert_eq!(stranger.get(&by_id).await.body["networks"], json!([]));
    assert_refused(stranger.try_delete("network", &network).await, 404, "NetworkNotFound");
    assert_eq!(each(&cloud.admin().await.get(&by_id).await.body["networks"], "project_id"), [owner.id.as_str()]);
    assert_refused(stranger.try_create("network", json!({"project_id": owner.id})).await, 400, "HTTPBadRequest");
}

async fn a_shared_network_can_be_used_but_not_changed(cloud: Cloud) {
    let admin = cloud.admin().await;
    let project = cloud.project().await;
    let network = admin.create("network", json!({"name": random_name("shared"), "shared": true})).await;
    let subnet = admin.subnet(&network, "10.0.0.0/24").await;

    assert_eq!(project.show("subnet", &subnet).await["project_id"], admin.id);
    assert_eq!(project.subnet(&network, "10.1.0.0/24").await["project_id"], project.id);
    let port = project.create("port", json!({"network_id": network["id"]})).await;
    for reply in [
        project.try_update("network", &network, json!({"name": "mine"})).await,
        project.try_delete("network", &network).await,
        project.try_delete("subnet", &subnet).await,
        project.try_create("network", json!({"shared": true})).await,
    ] {
        assert_refused(reply, 403, "PolicyNotAuthorized");
    }
    let router = project.create("router", json!({})).await;
    assert_refused(project.interface("add", &router, json!({"subnet_id": subnet["id"]})).await, 400, "BadRequest");

    project.delete("port", &id(&port)).await;
    admin.delete("network", &id(&network)).await;
}

async fn an_external_network_hides_its_subnets_unless_it_is_shared(cloud: Cloud) {
    let project = cloud.project().await;
    let (private, _) = external_network(&cloud, ["192.0.2.0/24"]).await;

    for (name, subnets) in [(text(&private["name"]), &[][..]), ("public".into(), &["public-a", "public-b"])] {
        let found = project.get(&format!("networks?router:external=true&name={name}")).await.body;
        let listed = project.get(&format!("subnets?network_id={}", id(&found["networks"][0]))).await;
        assert_eq!(each(&listed.body["subnets"], "name"), subnets);
    }
}

async fn attributes_are_checked_by_name_and_type(cloud: Cloud) {
    let project = cloud.project().await;
    for fields in
        [json!({"colour": "red"}), json!({"tags": ["a"]}), json!({"name": "x".repeat(256)}), json!({"name": null})]
    {
        assert_refused(project.try_create("network", fields).await, 400, "HTTPBadRequest");
    }
    let unconvertible = project.try_create("network", json!({"admin_state_up": "perhaps"})).await;
    assert_refused(unconvertible, 400, "InvalidInput");
    let network = project.network().await;
    assert_refused(project.try_update("network", &network, json!({"status": "DOWN"})).await, 400, "HTTPBadRequest");
    let updated = project.update("network", &id(&network), json!({"admin_state_up": false})).await;
    assert_eq!(updated["admin_state_up"], false);
}

async fn each_kind_has_its_own_not_found(cloud: Cloud) {
    let project = cloud.project().await;
    for (collection, error_type) in [
        ("networks", "NetworkNotFound"),
        ("subnets", "SubnetNotFound"),
        ("subnetpools", "SubnetPoolNotFound"),
        ("ports", "PortNotFound"),
        ("routers", "RouterNotFound"),
        ("security-groups", "SecurityGroupNotFound"),
        ("security-group-rules", "SecurityGroupRuleNotFound"),
        ("nothings", "HTTPNotFound"),
        ("v2.0/networks", "HTTPNotFound"),
    ] {
        assert_refused(project.get(&format!("{collection}/{NO_SUCH_ID}")).await, 404, error_type);
    }
}
