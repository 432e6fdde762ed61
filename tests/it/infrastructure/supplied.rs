//! The user's own subnets, security group and share network.

use serde_json::{Value, json};
use trowel_api::Operation;
use trowel_sandbox::Service::Share;

use super::CONFIGURATION;
use crate::support::{
    cloud::{Cloud, on_both_clouds, text},
    inventory::inventory,
    shoot::PROVIDER,
    world::World,
};

on_both_clouds!(
    the_users_subnets_and_group_are_only_read_even_if_the_state_lists_them,
    the_users_share_network_is_reported_and_left_behind
);

/// Returns the IDs of the router and the two subnets.
async fn supply_subnets(world: &mut World) -> [String; 3] {
    let (router, network) = world.supply_router_and_network().await;
    let subnet = async |version, cidr| {
        let fields = json!({"name": world.shoot.name, "network_id": network, "ip_version": version, "cidr": cidr});
        text(&world.project.create("subnet", fields).await["id"])
    };
    let ipv4 = subnet(4, "10.9.0.0/24").await;
    let ipv6 = subnet(6, "2001:db8:9::/64").await;
    let networks = json!({"workers": null, "subnetId": ipv4, "ipv6": {"nodeCIDR": null, "nodeSubnetId": ipv6}});
    world.shoot.dual_stack().config(json!({"networks": networks}));
    [router, ipv4, ipv6]
}

fn store(world: &mut World, data: Value) {
    world.shoot.set_status(json!({"state": {"apiVersion": PROVIDER, "kind": "InfrastructureState", "data": data}}));
}

async fn the_users_subnets_and_group_are_only_read_even_if_the_state_lists_them(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let [router, ipv4, ipv6] = supply_subnets(&mut world).await;
    let group = text(&world.project.create("security_group", json!({"name": "theirs"})).await["id"]);
    world.shoot.config(json!({"networks": {"securityGroupId": group}}));
    world.reconcile_fails(CONFIGURATION, "is not attached to the user's router").await;
    world.interface("add", &router, &ipv4).await;
    world.interface("add", &router, &ipv6).await;
    let mut before = world.counts().await;

    assert_eq!(world.reconcile().await.cloud_changes(), Vec::<String>::new());
    let status = world.shoot.status();
    let subnets = json!([
        {"purpose": "nodes", "id": ipv4, "cidr": "10.9.0.0/24"}, {"purpose": "nodes-ipv6", "id": ipv6, "cidr": ""},
    ]);
    assert_eq!(status["providerStatus"]["networks"]["subnets"], subnets);
    assert_eq!(
        status["providerStatus"]["securityGroups"],
        json!([{"purpose": "nodes", "id": group, "name": "theirs"}])
    );
    assert_eq!(status["networking"]["services"], json!(["100.64.0.0/13", "2001:db8:3::/112"]));

    let [ours, theirs] = ["100.96.1.0/24", "172.16.0.0/24"].map(|to| json!({"destination": to, "nexthop": "10.9.0.7"}));
    world.project.update("router", &router, json!({"routes": [ours, theirs]})).await;
    store(&mut world, json!({"Subnet": ipv4, "SubnetIPv6": ipv6, "SecurityGroup": group}));
    assert_eq!(world.delete().await.cloud_changes(), ["deleted key pair", "deleted node routes"]);
    before.as_object_mut().unwrap().remove("key_pair");
    assert_eq!((world.counts().await, world.the("router").await["routes"].take()), (before, json!([theirs])));
}

async fn the_users_share_network_is_reported_and_left_behind(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let (_, network) = world.supply_router_and_network().await;
    let share_network_on = async |network| text(&world.project.share_network("theirs", network, "subnet").await["id"]);
    let id = share_network_on(&network).await;
    let elsewhere = share_network_on("another").await;
    world.shoot.config(json!({"networks": {"shareNetworkId": elsewhere}}));
    world.reconcile_fails(CONFIGURATION, "it is on the network \"another\", and not on the cluster's").await;

    world.shoot.config(json!({"networks": {"shareNetworkId": id}}));
    world.reconcile().await;
    assert_eq!(world.shoot.status()["providerStatus"]["networks"]["shareNetwork"], json!({"id": id, "name": "theirs"}));

    store(&mut world, json!({"ShareNetwork": id}));
    world.delete().await;
    world.project.ok(Share, "GET", &format!("share-networks/{id}"), Value::Null).await;
}

#[tokio::test]
async fn an_id_in_a_field_that_trowel_does_not_know_is_never_deleted() {
    let mut world = World::simulated().await;
    let group = text(&world.project.create("security_group", json!({"name": world.shoot.name})).await["id"]);
    world.shoot.config(json!({"networks": {"future": [{"id": group.to_uppercase()}]}}));
    store(&mut world, json!({"SecurityGroup": group}));
    let before = inventory(&world.project).await;
    world.call(Operation::Delete).await.done();
    assert_eq!(inventory(&world.project).await, before);
}

#[tokio::test]
async fn a_supplied_resource_needs_its_surroundings_and_must_exist() {
    let mut world = World::simulated().await;
    let [_, ipv4, ipv6] = supply_subnets(&mut world).await;
    let cases = [
        (json!({"router": null}), "networks.router.id: is required with networks.subnetId"),
        (json!({"subnetId": ipv6}), "no such IPv4 subnet"),
        (json!({"ipv6": {"nodeSubnetId": ipv4}}), "no such IPv6 subnet"),
        (json!({"securityGroupId": ipv4}), "check spec.providerConfig.networks.securityGroupId"),
    ];
    let plain = world.shoot.clone();
    for (networks, message) in cases {
        world.shoot = plain.clone();
        world.shoot.config(json!({"networks": networks}));
        world.reconcile_fails(CONFIGURATION, message).await;
    }
}
