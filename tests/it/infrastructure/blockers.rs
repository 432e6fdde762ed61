//! A blocked deletion names all that is in the way, so that its owner can clear the way in one go.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trowel_api::Operation;

use super::DEPENDENCIES;
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    faults::neutron_error,
    world::World,
};

on_both_clouds!(
    a_floating_ip_that_holds_the_interface_hides_nothing_behind_it,
    shares_load_balancers_and_many_servers_are_named_together
);

async fn create(world: &World, kind: &str, fields: Value) -> String {
    text(&world.project.create(kind, fields).await["id"])
}

async fn server_port(world: &World, network: &str, server: &str) -> String {
    create(world, "port", json!({"network_id": network, "device_owner": "compute:nova", "device_id": server})).await
}

async fn floating_ip(world: &World, port: &str) -> String {
    create(world, "floatingip", json!({"floating_network_id": world.public_network().await, "port_id": port})).await
}

/// The blockers are exactly these, and the message has each of them.
async fn assert_blocked_by(world: &mut World, ids: &[&String]) -> String {
    let failure = world.call(Operation::Delete).await.failed(DEPENDENCIES, "");
    let listed = BTreeSet::from_iter(failure.blockers.iter().map(|blocker| &blocker.id));
    assert_eq!(listed, ids.iter().copied().collect(), "{}", failure.message);
    for id in ids {
        assert_contains(&failure.message, id);
    }
    failure.message
}

async fn a_floating_ip_that_holds_the_interface_hides_nothing_behind_it(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let [network, router] = ["Network", "Router"].map(|key| world.shoot.stored(key));
    let server = server_port(&world, &network, "server-1").await;
    let address = floating_ip(&world, &server).await;

    // Their own network is on the cluster's router, and their own router is on the cluster's network.
    let their_network = create(&world, "network", json!({"name": "theirs"})).await;
    let their_subnet = json!({"network_id": their_network, "ip_version": 4, "cidr": "10.9.0.0/24"});
    let their_subnet = create(&world, "subnet", their_subnet).await;
    world.interface("add", &router, &their_subnet).await;
    let routed_address = floating_ip(&world, &server_port(&world, &their_network, "server-2").await).await;
    let their_router = create(&world, "router", json!({"name": "theirs"})).await;
    let second_subnet = json!({"network_id": network, "ip_version": 4, "cidr": "10.8.0.0/24"});
    let second_subnet = create(&world, "subnet", second_subnet).await;
    world.interface("add", &their_router, &second_subnet).await;
    let ports = world.project.list("port").await;
    let interface_on = |subnet: &str| {
        let is_it = |port: &&Value| {
            port["fixed_ips"][0]["subnet_id"] == subnet && text(&port["device_owner"]).contains("router_interface")
        };
        text(&ports.iter().find(is_it).unwrap()["id"])
    };

    let interfaces = [interface_on(&their_subnet), interface_on(&second_subnet)];
    let all = [&server, &address, &routed_address, &interfaces[0], &interfaces[1]];
    let message = assert_blocked_by(&mut world, &all).await;
    assert_contains(&message, "server-1");
    assert_contains(&message, &their_router);

    world.project.delete("floatingip", &address).await;
    world.project.delete("floatingip", &routed_address).await;
    world.project.delete("port", &server).await;
    world.interface("remove", &router, &their_subnet).await;
    world.interface("remove", &their_router, &second_subnet).await;
    world.delete().await;
}

async fn shares_load_balancers_and_many_servers_are_named_together(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.shoot.config(json!({"networks": {"shareNetwork": {"enabled": true}}}));
    world.reconcile().await;
    let mut ids = vec![
        world.project.share(&world.shoot.stored("ShareNetwork")).await,
        world.project.load_balancer(&world.shoot.stored("Subnet"), json!({"name": "theirs"})).await,
    ];
    // More than one request for floating IPs can name. The real Neutron takes too long to make that many.
    let servers = if world.cloud.try_simulator().is_some() { 45 } else { 2 };
    for number in 0..servers {
        ids.push(server_port(&world, &world.shoot.stored("Network"), &format!("server-{number}")).await);
    }
    assert_blocked_by(&mut world, &Vec::from_iter(&ids)).await;
}

#[tokio::test]
async fn no_right_to_list_floating_ips_only_shortens_the_list() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let server = server_port(&world, &world.shoot.stored("Network"), "server-1").await;
    floating_ip(&world, &server).await;
    world.answer("GET", "floatingips", 403, neutron_error("PolicyNotAuthorized", "no"));
    assert_blocked_by(&mut world, &[&server]).await;
}

#[tokio::test]
async fn the_clusters_own_interface_is_never_somebody_elses_blocker() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    // As if it had been added again just after its removal.
    world.answer("PUT", "remove_router_interface", 200, json!({}));
    let request = world.as_shim(Operation::Delete).await;
    world.send(Operation::Delete, request).await.waiting("waiting to be released by: port");
    world.simulator().clear_intercept();
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}
