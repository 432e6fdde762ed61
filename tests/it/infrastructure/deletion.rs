//! Deleting: what Kubernetes and users leave in the way.

use serde_json::{Value, json};
use trowel_api::{Operation, v1::InfrastructureRequest};
use trowel_sandbox::Fault;

use super::{CONFIGURATION, DEPENDENCIES, PASSING};
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    faults::{Gate, neutron_error},
    inventory::one_of_each,
    world::{Reply, World},
};

on_both_clouds!(
    only_the_routes_to_the_clusters_nodes_go,
    a_foreign_port_stays_and_is_named,
    a_lost_or_stale_state_leaks_nothing,
);

fn route(destination: &str, nexthop: &str) -> Value {
    json!({"destination": destination, "nexthop": nexthop})
}

/// At deletion a shared router still has routes to the cluster's nodes, beside a route that is someone else's.
async fn only_the_routes_to_the_clusters_nodes_go(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let (router, network) = world.supply_router_and_network().await;
    let theirs =
        world.project.create("subnet", json!({"network_id": network, "ip_version": 4, "cidr": "10.9.0.0/24"})).await;
    world.interface("add", &router, &text(&theirs["id"])).await;
    world.shoot.dual_stack().config(json!({"networks": {"workers": null, "worker": "10.250.0.0/19"}}));
    world.reconcile().await;
    let kept = route("100.97.0.0/24", "10.9.0.5");
    let routes = [route("100.96.0.0/24", "10.250.0.5"), route("2001:db8:2::/80", "2001:db8:1::5"), kept.clone()];
    world.project.update("router", &router, json!({"routes": routes})).await;

    // This cluster has the same range, so it never got onto the router: the routes are not its own.
    let mut rival = world.neighbour();
    rival.shoot.config(json!({"networks": {"router": {"id": router}}}));
    rival.reconcile_fails(CONFIGURATION, "overlaps with").await;
    rival.delete().await;
    assert_eq!(world.the("router").await["routes"].as_array().unwrap().len(), 3);

    world.delete().await;
    assert_eq!(world.the("router").await["routes"], json!([kept]));
    assert_eq!(world.counts().await, json!({"router": 1, "network": 1, "subnet": 1, "port": 1}));
}

/// At deletion the network still has the port of a server that Trowel did not create.
async fn a_foreign_port_stays_and_is_named(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let [network, group] = ["Network", "SecurityGroup"].map(|key| world.shoot.stored(key));
    let server = json!({"network_id": network, "device_owner": "compute:nova", "device_id": "server-1", "security_groups": [group]});
    let port = text(&world.project.create("port", server).await["id"]);

    let failure =
        world.call(Operation::Delete).await.failed(DEPENDENCIES, &format!("port {port} (compute:nova server-1)"));
    let blocker = json!({"kind": "port", "id": port, "owner": "compute:nova server-1", "party": "PARTY_PROJECT_OWNER"});
    assert_eq!(json!(failure.blockers), json!([blocker]));
    assert_contains(&failure.message, "security group");
    assert_eq!(world.the("port").await["id"], port);
    assert_eq!([world.shoot.stored("Network"), world.shoot.stored("SecurityGroup")], [network, group]);

    world.project.delete("port", &port).await;
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

/// At deletion the stored state is missing, or names resources that no longer exist.
async fn a_lost_or_stale_state_leaks_nothing(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let stale = world.shoot.status().clone();
    world.shoot.set_status(Value::Null);
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));

    world.shoot.set_status(stale.clone());
    assert_eq!(world.delete().await.outcome.cloud_changes, []);

    world.reconcile().await;
    world.shoot.set_status(stale);
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

/// Neutron refuses to detach a subnet while a route leads into it, so a deletion must clear such routes first.
#[tokio::test]
async fn the_router_is_updated_only_for_routes_and_then_with_an_empty_list() {
    let mut world = World::simulated().await;
    for routes in [json!([]), json!([route("100.96.0.0/24", "10.250.0.5")])] {
        world.reconcile().await;
        let router = world.shoot.stored("Router");
        world.project.update("router", &router, json!({"routes": routes})).await;
        world.writes();
        world.delete().await;
        let updates = world.writes().into_iter().filter(|write| write.method == "PUT" && write.path.ends_with(&router));
        let expected = routes.as_array().unwrap().iter().map(|_| json!({"router": {"routes": []}}));
        assert_eq!(Vec::from_iter(updates.map(|write| write.body)), Vec::from_iter(expected));
    }
}

#[tokio::test]
async fn a_route_added_during_the_clean_up_survives() {
    let mut world = World::simulated().await;
    let (router, _) = world.supply_router_and_network().await;
    let mut neighbour = world.neighbour();
    neighbour.shoot.config(json!({"networks": {"router": {"id": router}, "workers": "10.9.0.0/24"}}));
    neighbour.reconcile().await;
    world.reconcile().await;
    let ours = route("100.96.0.0/24", "10.250.0.5");
    let theirs = route("100.97.0.0/24", "10.9.0.5");
    world.project.update("router", &router, json!({"routes": [ours]})).await;

    let gate = Gate::default();
    let held = gate.clone();
    world
        .simulator()
        .intercept(move |r| if r.body["router"].is_object() { Fault::HoldRequest(held.hold()) } else { Fault::None });
    let deleting = world.service.open(Operation::Delete, world.shoot.request()).await.unwrap();
    gate.reached().await;
    world.project.update("router", &router, json!({"routes": [ours, theirs]})).await;
    gate.open();
    Reply::read(deleting).await.done();
    assert_eq!(world.the("router").await["routes"], json!([theirs]));
}

/// The cloud has no Octavia or Manila, or lists an Octavia that is down.
#[tokio::test]
async fn octavia_and_manila_are_needed_only_where_they_are_listed_or_asked_for() {
    let mut world = World::simulated().await;
    world.answer("GET", "/lbaas", 503, json!("down"));
    world.reconcile().await;
    world.call(Operation::Delete).await.failed(PASSING, "Octavia answered 503");

    let without = Cloud::simulated_with(|o| o.catalog.retain(|(kind, _)| kind != "load-balancer" && kind != "sharev2"));
    let mut world = World::on(without.await).await;
    world.reconcile().await;
    world.shoot.config(json!({"networks": {"shareNetwork": {"enabled": true}}}));
    world.reconcile_fails(CONFIGURATION, "no public shared-file-system service").await;
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn a_broken_configuration_blocks_a_deletion_only_if_it_hides_whose_things_are() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let working = world.shoot.clone();
    world.shoot.config(json!({"networks": null}));
    world.call(Operation::Delete).await.failed(CONFIGURATION, "spec.providerConfig.networks: is required");

    world.shoot = working;
    world.shoot.config(json!({"floatingPoolName": "vanished", "unknown": 1, "networks": {"workers": "nonsense"}}));
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn a_failed_deletion_never_stores_an_empty_state() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    world.shoot.set_status(Value::Null);
    world.answer("GET", "/routers", 500, neutron_error("HTTPInternalServerError", "broken"));
    world.call(Operation::Delete).await.failed(PASSING, "broken");
    assert_eq!(world.shoot.stored("resource_exist"), "true");
}

#[tokio::test]
async fn force_needs_no_credentials_and_clears_only_terraformers_objects() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    world.simulator().take_requests();
    world.shoot.secret = Value::Null;
    world.shoot.others = world.shoot.terraformer_objects("");
    world.shoot.set_status(json!({"state": {"kind": "Unreadable"}}));
    let request = InfrastructureRequest { force: true, cluster: None, ..world.shoot.request() };
    assert_eq!(world.service.call(Operation::Delete, request).await.done().outcome.changes.len(), 6);
    assert!(world.simulator().take_requests().is_empty());
    assert_eq!(world.counts().await, one_of_each());
}
