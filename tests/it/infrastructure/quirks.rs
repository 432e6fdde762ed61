//! The ways in which real clouds differ.

use serde_json::{Value, json};
use trowel_sandbox::{Fault, Service::Share};

use super::{CONFIGURATION, DEPENDENCIES, PASSING, UNAUTHORIZED};
use crate::support::{
    cloud::{Cloud, on_both_clouds, text},
    faults::{neutron_error, reply},
    inventory::one_of_each,
    world::World,
};

on_both_clouds!(rules_in_another_spelling_count_as_ours);

async fn lives_and_dies(world: &mut World) {
    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());
    world.assert_settled().await;
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

/// Clouds list their endpoints with or without a version, a project ID or a final slash.
#[tokio::test]
async fn every_form_of_catalog_url_works() {
    let forms = [
        [
            "/identity/v2.0",
            "/network/v2.0",
            "/compute/v2.1/{project_id}",
            "/load-balancer/v2.0/",
            "/share/v2/{project_id}/",
        ],
        ["/identity", "/network/v2.0/", "/compute/", "/load-balancer/v2", "/share"],
        ["/identity/v3/", "/network", "/compute/v2.1/", "/load-balancer/", "/share/v2"],
    ];
    for paths in forms {
        let types = ["identity", "network", "compute", "load-balancer", "shared-file-system"];
        let catalog = types.into_iter().zip(paths).map(|(kind, path)| (kind.to_owned(), path.to_owned())).collect();
        let mut world = World::on(Cloud::simulated_with(|options| options.catalog = catalog).await).await;
        let keystone = world.cloud.auth_url.replace("/identity/v3", paths[0]);
        world
            .shoot
            .profile(json!({"keystoneURL": keystone}))
            .config(json!({"networks": {"shareNetwork": {"enabled": true}}}));
        lives_and_dies(&mut world).await;
    }
}

/// The cloud pages its lists from behind a proxy, so the link to the next page names an internal host.
#[tokio::test]
async fn every_page_is_read_from_the_catalogs_host_and_a_failed_one_fails_the_list() {
    let internal = Cloud::simulated().await;
    let cloud = Cloud::simulated_with(|options| {
        options.page_size = Some(1);
        options.page_link_origin = Some(internal.auth_url.replace("/identity/v3", ""));
    });
    let mut world = World::on(cloud.await).await;
    for name in ["a", "b", "c"] {
        world.project.ok(Share, "POST", "share-networks", json!({"share_network": {"name": name}})).await;
    }
    world.shoot.dual_stack().config(json!({"networks": {"shareNetwork": {"enabled": true}}}));
    world.reconcile().await;
    world.shoot.set_status(Value::Null);
    assert_eq!(world.reconcile().await.outcome.cloud_changes, []);
    assert_eq!(internal.simulator().connections(), 0);

    let marker_gone = neutron_error("SubnetNotFound", "Subnet could not be found.");
    world
        .simulator()
        .intercept(move |r| if r.query.contains("marker") { reply(404, &marker_gone) } else { Fault::None });
    world.writes();
    world.reconcile_fails(PASSING, "404").await;
    assert!(world.writes().is_empty());
}

#[tokio::test]
async fn a_list_that_never_ends_is_given_up() {
    let mut world = World::simulated().await;
    let page =
        json!({"routers": [], "routers_links": [{"rel": "next", "href": "http://internal/routers?marker=again"}]});
    world.answer("GET", "/routers", 200, page);
    world.reconcile_fails(PASSING, "has over 1000 pages").await;
}

#[tokio::test]
async fn a_cloud_that_ignores_a_filter_gets_no_strangers_adopted() {
    let mut world = World::simulated().await;
    let stranger = world.project.create("router", json!({"name": "theirs"})).await;
    world.answer("GET", "/routers", 200, json!({"routers": [stranger]}));
    world.delete().await;
    assert_eq!(world.the("router").await, stranger);
}

/// The ports of distributed and highly available routers have another `device_owner` than usual.
#[tokio::test]
async fn distributed_and_replicated_interfaces_count() {
    for owner in ["network:router_interface_distributed", "network:ha_router_replicated_interface"] {
        lives_and_dies(
            &mut World::on(Cloud::simulated_with(|options| options.router_port_owner = owner.into()).await).await,
        )
        .await;
    }
}

/// The router's port is missing from the list, and Neutron refuses to attach the subnet a second time.
#[tokio::test]
async fn already_having_a_port_on_the_subnet_means_attached() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    world.answer("GET", "/ports", 200, json!({"ports": []}));
    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());
}

/// The security group already has the wanted rules, but written or normalised in another way.
async fn rules_in_another_spelling_count_as_ours(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let group = text(&world.project.create("security_group", json!({"name": world.shoot.name})).await["id"]);
    let rules = [
        json!({"protocol": "6", "port_range_min": 30000, "port_range_max": 32767}),
        json!({"protocol": "udp", "port_range_min": 30000, "port_range_max": 32767, "description": "managed by Gardener"}),
        json!({"remote_group_id": group}),
        // What Terraform opened up to v1.33. Neutron stores it with no range.
        json!({"protocol": "tcp", "port_range_min": 1, "port_range_max": 65535, "remote_ip_prefix": "0.0.0.0/0"}),
    ];
    for mut rule in rules {
        rule["security_group_id"] = json!(group);
        rule["direction"] = json!("ingress");
        world.project.create("security_group_rule", rule).await;
    }
    assert!(!world.reconcile().await.cloud_changes().iter().any(|change| change.contains("security group")));
    assert_eq!(world.counts().await["security_group_rule"], 6);
}

/// The user is no admin, and Neutron's default policy lets only admins set SNAT or choose the floating subnet.
#[tokio::test]
async fn a_plain_member_gets_by_under_stock_policy() {
    let mut world = World::on(Cloud::simulated_with(|options| options.stock_policy = true).await).await;
    world.reconcile().await;
    for drift in [json!({"name": "renamed"}), json!({"external_gateway_info": null})] {
        world.project.update("router", &world.shoot.stored("Router"), drift).await;
        assert_eq!(world.reconcile().await.cloud_changes(), ["updated router"]);
    }
    // The router has it already, so there is nothing to ask for.
    world.shoot.profile(json!({"useSNAT": true}));
    lives_and_dies(&mut world).await;

    world.reconcile_fails(UNAUTHORIZED, "enable_snat").await;
    world.shoot.profile(json!({"useSNAT": null})).config(json!({"floatingPoolSubnetName": "*"}));
    world.reconcile_fails(CONFIGURATION, "the credentials see no subnet of the pool").await;
}

#[tokio::test]
async fn an_interface_whose_port_is_hidden_is_detached_all_the_same() {
    let mut world = World::simulated().await;
    world.answer("GET", "/ports", 200, json!({"ports": []}));
    world.reconcile().await;
    world.delete().await;
    world.simulator().clear_intercept();
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn a_page_whose_marker_was_deleted_meanwhile_is_read_again() {
    let mut world = World::on(Cloud::simulated_with(|options| options.page_size = Some(1)).await).await;
    world.reconcile().await;
    let mut once = Some(json!({"faultcode": "Client", "faultstring": "Supplied pagination marker is not valid"}));
    world.simulator().intercept(move |request| {
        let refusal = once.take_if(|_| request.query.contains("marker"));
        refusal.map_or(Fault::None, |body| reply(400, &body))
    });
    world.reconcile().await;
    assert!(world.simulator().take_requests().iter().any(|request| request.query.contains("marker")));
}

#[tokio::test]
async fn a_gateway_that_floating_ips_hold_needs_its_owner_and_a_taken_address_does_not() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    world.project.update("router", &world.shoot.stored("Router"), json!({"external_gateway_info": null})).await;
    for (r#type, code) in
        [("RouterExternalGatewayInUseByFloatingIp", DEPENDENCIES), ("IpAddressAlreadyAllocated", PASSING)]
    {
        world.answer("PUT", "/routers", 409, neutron_error(r#type, "In use."));
        world.reconcile_fails(code, r#type).await;
    }
}
