//! Deleting: what Kubernetes and users leave in the way.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_api::{
    Operation,
    v1::{Continuation, InfrastructureRequest},
};
use trowel_sandbox::{
    Fault,
    Service::{LoadBalancer, Share},
};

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

async fn load_balancer(world: &World, name: &str, subnet_key: &str) -> String {
    let body = json!({"loadbalancer": {"name": name, "vip_subnet_id": world.shoot.stored(subnet_key)}});
    text(&world.project.ok(LoadBalancer, "POST", "lbaas/loadbalancers", body).await["loadbalancer"]["id"])
}

#[tokio::test]
async fn kubernetes_load_balancers_are_waited_for_until_they_are_gone() {
    let cloud = Cloud::simulated_with(|options| {
        options.load_balancer_creation = Duration::from_millis(300);
        options.load_balancer_deletion = Duration::from_millis(300);
        options.page_size = Some(1);
    });
    let mut world = World::on(cloud.await).await;
    world.shoot.dual_stack();
    world.reconcile().await;
    for (service, subnet) in [("a", "Subnet"), ("b", "Subnet"), ("c", "SubnetIPv6")] {
        load_balancer(&world, &format!("kube_service_{}_default_{service}", world.shoot.name), subnet).await;
    }
    world.writes();
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
    let writes = world.writes();
    assert_eq!(writes.iter().filter(|write| write.query == "cascade=true").count(), 3);
    // One attempt: the network's deletion did not race them.
    assert_eq!(writes.iter().filter(|write| write.path.contains("/networks/")).count(), 1);
}

/// The cluster's own load balancer is slow to go. It needs nobody's help, so no error code is reported.
#[tokio::test]
async fn a_slow_load_balancer_is_a_wait_and_no_failure() {
    let cloud = Cloud::simulated_with(|options| options.load_balancer_deletion = Duration::from_secs(3600)).await;
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    load_balancer(&world, &format!("kube_service_{}_default_a", world.shoot.name), "Subnet").await;
    for _ in 0..2 {
        let request = world.as_shim(Operation::Delete).await;
        world.send(Operation::Delete, request).await.waiting("PENDING_DELETE");
    }
}

/// A load balancer is gone, but its port is still on the network that is to be deleted.
#[tokio::test]
async fn a_port_that_octavia_has_yet_to_release_is_a_wait() {
    let amphora = json!({"device_owner": "Octavia", "device_id": "lb-deleted"});
    for mut port in [amphora, json!({"name": "ovn-lb-vip-deleted"}), json!({"device_owner": "ovn-lb-hm:distributed"})] {
        let mut world = World::simulated().await;
        world.reconcile().await;
        port["network_id"] = json!(world.shoot.stored("Network"));
        world.project.create("port", port).await;
        let request = world.as_shim(Operation::Delete).await;
        world.send(Operation::Delete, request).await.waiting("waiting to be released by: port");
    }
}

#[tokio::test]
async fn a_subnet_on_the_router_is_waited_for_only_if_it_may_be_manilas() {
    for has_shares in [true, false] {
        let mut world = World::simulated().await;
        world.shoot.config(json!({"networks": {"shareNetwork": {"enabled": has_shares}}}));
        world.reconcile().await;
        let network = world.project.create("network", json!({"name": "manila_service_network"})).await;
        let subnet = json!({"network_id": network["id"], "ip_version": 4, "cidr": "10.254.0.0/28"});
        let subnet = world.project.create("subnet", subnet).await;
        world.interface("add", &world.shoot.stored("Router"), &text(&subnet["id"])).await;
        let request = world.as_shim(Operation::Delete).await;
        let reply = world.send(Operation::Delete, request).await;
        if has_shares {
            reply.waiting("waiting to be released by: port");
        } else {
            reply.failed(DEPENDENCIES, "network:router_interface");
        }
    }
}

#[tokio::test]
async fn credentials_without_a_role_in_octavia_can_delete_and_are_told_what_blocks_them() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let id = load_balancer(&world, "theirs", "Subnet").await;
    world.answer("GET", "/lbaas", 403, json!({"faultcode": "Client", "faultstring": "Policy does not allow this."}));
    world.call(Operation::Delete).await.failed(DEPENDENCIES, &format!("(Octavia lb-{id})"));
    world.simulator().clear_intercept();
    world.project.ok(LoadBalancer, "DELETE", &format!("lbaas/loadbalancers/{id}"), Value::Null).await;
    world.answer("GET", "/lbaas", 403, json!({"faultcode": "Client", "faultstring": "Policy does not allow this."}));
    assert_contains(world.delete().await.warnings(), "may not list load balancers");
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn a_wait_that_follows_a_change_gets_the_whole_of_the_limit() {
    let cloud = Cloud::simulated_with(|options| options.load_balancer_deletion = Duration::from_secs(3600)).await;
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    load_balancer(&world, &format!("kube_service_{}_default_a", world.shoot.name), "Subnet").await;
    let long_ago = Continuation { phase: "cloud".to_owned(), since: Some(Default::default()), ..Default::default() };
    let request = InfrastructureRequest { continuation: Some(long_ago), ..world.as_shim(Operation::Delete).await };
    world.send(Operation::Delete, request.clone()).await.waiting("PENDING_DELETE");
    world.send(Operation::Delete, request).await.failed(PASSING, "no progress after");
}

#[tokio::test]
async fn another_clusters_load_balancer_stays_and_is_named() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let name = format!("kube_service_{}x_default_a", world.shoot.name);
    let id = load_balancer(&world, &name, "Subnet").await;
    world.call(Operation::Delete).await.failed(DEPENDENCIES, &format!("load balancer {id} ({name})"));
    world.project.ok(LoadBalancer, "GET", &format!("lbaas/loadbalancers/{id}"), Value::Null).await;
}

#[tokio::test]
async fn the_network_outlives_a_share_network_that_holds_shares() {
    let mut world = World::simulated().await;
    world.shoot.config(json!({"networks": {"shareNetwork": {"enabled": true}}}));
    world.reconcile().await;
    let share =
        json!({"share": {"share_proto": "NFS", "size": 1, "share_network_id": world.shoot.stored("ShareNetwork")}});
    let share = text(&world.project.ok(Share, "POST", "shares", share).await["share"]["id"]);

    world.call(Operation::Delete).await.failed(DEPENDENCIES, "delete the shares that use it");
    assert_eq!(world.counts().await, json!({"network": 1, "subnet": 1}));
    world.project.ok(Share, "DELETE", &format!("shares/{share}"), Value::Null).await;
    assert_eq!(world.delete().await.cloud_changes(), ["deleted network", "deleted share network"]);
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

#[tokio::test]
async fn a_load_balancer_on_the_users_subnet_that_the_first_lists_lack_is_deleted_too() {
    let mut world = World::simulated().await;
    world.service = crate::support::world::Replica::start(json!({"staleReadLimit": "2s"})).await;
    let (router, network) = world.supply_router_and_network().await;
    let subnet = json!({"network_id": network, "ip_version": 4, "cidr": "10.9.0.0/24"});
    let subnet = text(&world.project.create("subnet", subnet).await["id"]);
    world.interface("add", &router, &subnet).await;
    world.shoot.config(json!({"networks": {"subnetId": subnet, "workers": null}}));
    world.reconcile().await;
    let create = async |service: &str| {
        let name = format!("kube_service_{}_default_{service}", world.shoot.name);
        let body = json!({"loadbalancer": {"name": name, "vip_subnet_id": subnet}});
        world.project.ok(LoadBalancer, "POST", "lbaas/loadbalancers", body).await;
    };
    create("older").await;
    let mut before = Some(world.simulator().snapshot());
    create("newer").await;
    world.simulator().intercept(move |request| {
        before.take_if(|_| request.path.ends_with("/loadbalancers")).map_or(Fault::None, Fault::Stale)
    });
    world.delete().await;
    let left = world.project.ok(LoadBalancer, "GET", "lbaas/loadbalancers", Value::Null).await;
    assert_eq!(left["loadbalancers"], json!([]));
}
