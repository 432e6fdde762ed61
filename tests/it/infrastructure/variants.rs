//! The options of the `providerConfig` and the CloudProfile.

use serde_json::{Value, json};
use trowel_sandbox::Service::Share;

use super::{CONFIGURATION, DEPENDENCIES, DEPLETED, PLATFORM};
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, random_name, text},
    world::World,
};

on_both_clouds!(
    the_users_router_and_network_are_used_and_left_behind,
    what_the_user_names_must_exist_and_is_never_replaced,
    snat_follows_the_profile_and_the_address_stays,
    pods_are_let_in_only_while_there_is_no_overlay,
    a_full_floating_subnet_gives_way_to_the_next_match,
    the_operators_dns_servers_fail_no_shoot,
    pools_give_a_dual_stack_cluster_its_ranges,
    an_exhausted_pool_is_no_passing_fault,
    a_share_network_can_be_switched_on_later,
);

async fn the_users_router_and_network_are_used_and_left_behind(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let (router, network) = world.supply_router_and_network().await;
    world
        .project
        .create("subnet", json!({"name": "theirs", "network_id": network, "ip_version": 4, "cidr": "10.9.0.0/24"}))
        .await;
    world.shoot.dual_stack().profile(json!({"useSNAT": false}));
    let before = world.counts().await;

    world.reconcile().await;
    let networks = &world.shoot.status()["providerStatus"]["networks"];
    assert_eq!([&networks["id"], &networks["name"], &networks["router"]["id"]], [&*network, "theirs", &*router]);
    assert_eq!(world.counts().await["port"], 2);
    world.assert_settled().await;

    world.delete().await;
    assert_eq!(world.counts().await, before);
    let router = world.the("router").await;
    assert_eq!((&router["name"], &router["external_gateway_info"]["enable_snat"]), (&json!("theirs"), &json!(true)));
}

/// The configuration names a network, router or floating pool that is missing or cannot be used.
async fn what_the_user_names_must_exist_and_is_never_replaced(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let missing = "00000000-0000-4000-8000-000000000000";
    let bare = text(&world.project.create("router", json!({"name": "no gateway"})).await["id"]);
    let cases = [
        (json!({"networks": {"id": missing}}), DEPENDENCIES, format!("network {missing}: it does not exist")),
        (
            json!({"networks": {"router": {"id": missing}}}),
            CONFIGURATION,
            format!("router {missing}: it does not exist"),
        ),
        (json!({"networks": {"router": {"id": bare}}}), DEPENDENCIES, "give it a gateway".to_owned()),
        (
            json!({"floatingPoolName": "public&name=x #?"}),
            CONFIGURATION,
            "no external network has this name".to_owned(),
        ),
    ];
    let plain = world.shoot.clone();
    for (config, code, message) in cases {
        world.shoot = plain.clone();
        world.shoot.config(config);
        world.reconcile_fails(code, &message).await;
    }
    assert_eq!(world.counts().await, json!({"router": 1}));
}

async fn pods_are_let_in_only_while_there_is_no_overlay(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.use_subnet_pools().await;
    for (overlay, expected) in [(false, vec!["100.96.0.0/11", "2001:db8:0:1::/64"]), (true, vec![])] {
        world.shoot.cluster["spec"]["shoot"]["spec"]["networking"]["providerConfig"] =
            json!({"overlay": {"enabled": overlay}});
        world.reconcile().await;
        let rules = world.project.list("security_group_rule").await;
        let for_pods = rules.iter().filter(|rule| rule["description"].to_string().contains("pod network"));
        let mut ranges: Vec<_> = for_pods.map(|rule| text(&rule["remote_ip_prefix"])).collect();
        ranges.sort();
        assert_eq!(ranges, expected);
        assert_eq!(rules.len(), 8 + expected.len());
        world.assert_settled().await;
    }
}

#[tokio::test]
async fn a_cluster_that_the_go_extension_left_without_a_key_pair_gets_none() {
    let mut world = World::simulated().await;
    world.shoot.ssh_key("").set_status(json!({"providerStatus": {"node": {"keyName": ""}}}));
    world.reconcile().await;
    assert_eq!(world.project.key_pairs().await, Vec::<Value>::new());
    world.assert_settled().await;
}

async fn snat_follows_the_profile_and_the_address_stays(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let pools = json!([{"name": "pub*", "region": "RegionOne", "defaultFloatingSubnet": "*-b"}]);
    world.shoot.profile(json!({"useSNAT": false, "constraints": {"floatingPools": pools}}));
    world.reconcile().await;
    let mut gateway = world.the("router").await["external_gateway_info"].take();
    assert_eq!(gateway["enable_snat"], false);
    assert_contains(text(&gateway["external_fixed_ips"][0]["ip_address"]), "203.0.113.");

    // A repair that is about something else must not reset it.
    world.project.update("router", &world.shoot.stored("Router"), json!({"name": "renamed"})).await;
    world.reconcile().await;
    assert_eq!(world.the("router").await["external_gateway_info"], gateway);

    world.shoot.profile(json!({"useSNAT": true}));
    assert_eq!(world.reconcile().await.cloud_changes(), ["updated router"]);
    gateway["enable_snat"] = json!(true);
    assert_eq!(world.the("router").await["external_gateway_info"], gateway);
    world.assert_settled().await;
}

/// `floatingPoolSubnetName` matches several subnets, and the first has no free address left.
async fn a_full_floating_subnet_gives_way_to_the_next_match(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let admin = world.cloud.admin().await;
    let pool = random_name("pool");
    let network = admin.create("network", json!({"name": pool, "router:external": true, "shared": true})).await;
    // Each has one free address.
    for (name, cidr) in [("a-ext", "192.0.2.0/30"), ("b-ext", "192.0.2.4/30"), ("a-ext2", "192.0.2.8/30")] {
        let fields =
            json!({"name": name, "network_id": network["id"], "ip_version": 4, "cidr": cidr, "enable_dhcp": false});
        admin.create("subnet", fields).await;
    }
    let config = json!({"floatingPoolName": pool, "floatingPoolSubnetName": "*-ext"});
    let mut addresses = Vec::new();
    for mut cluster in [world.neighbour(), world.neighbour()] {
        cluster.shoot.config(config.clone());
        cluster.reconcile().await;
        addresses.push(text(&cluster.shoot.status()["egressCIDRs"][0]));
    }
    addresses.sort();
    assert_eq!(addresses, ["192.0.2.2/32", "192.0.2.6/32"]);

    world.shoot.config(config);
    world.reconcile_fails(DEPLETED, "No more IP addresses").await;
    for (pattern, message) in [("ext", "matches none of"), ("~[", "is not valid: unclosed character class")] {
        world.shoot.config(json!({"floatingPoolSubnetName": pattern}));
        world.reconcile_fails(CONFIGURATION, message).await;
    }
    assert_eq!(world.counts().await["router"], 2);
}

#[tokio::test]
#[ignore = "needs OpenStack: run scripts/test"]
async fn real_subnets_that_are_only_for_floating_ips_are_passed_over() {
    let mut world = World::on(Cloud::real().await).await;
    let admin = world.cloud.admin().await;
    let pool = random_name("pool");
    let network = admin.create("network", json!({"name": pool, "router:external": true, "shared": true})).await;
    let add = async |name: &str, cidr: &str, owner: &str| {
        let subnet =
            json!({"name": name, "network_id": network["id"], "ip_version": 4, "cidr": cidr, "service_types": [owner]});
        admin.create("subnet", subnet).await
    };
    add("a", "192.0.2.0/29", "network:floatingip").await;
    world.shoot.config(json!({"floatingPoolName": pool}));
    world.reconcile_fails(PLATFORM, "IpAddressGenerationFailureNoMatchingSubnet").await;
    world.shoot.config(json!({"floatingPoolSubnetName": "*"}));
    world.reconcile_fails(CONFIGURATION, "no subnet of the pool that takes routers").await;

    let for_routers = add("b", "192.0.2.8/29", "network:router_gateway").await;
    world.reconcile().await;
    assert_eq!(
        world.the("router").await["external_gateway_info"]["external_fixed_ips"][0]["subnet_id"],
        for_routers["id"]
    );
}

async fn the_operators_dns_servers_fail_no_shoot(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.shoot.profile(json!({"dnsServers": Vec::from_iter((1..=6).map(|n| format!("192.0.2.{n}")))}));
    world.reconcile_fails(PLATFORM, "DNSNameServersExhausted").await;
    world.shoot.profile(json!({"dnsServers": ["192.0.2.2", "192.0.2.1", "192.0.2.2"]}));
    world.reconcile().await;
    assert_eq!(world.the("subnet").await["dns_nameservers"], json!(["192.0.2.2", "192.0.2.1"]));
    world.assert_settled().await;
}

async fn pools_give_a_dual_stack_cluster_its_ranges(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.use_subnet_pools().await;
    world.shoot.cluster["spec"]["shoot"]["spec"]["networking"]["nodes"] = Value::Null;
    world.shoot.profile(json!({"dnsServers": ["2001:db8:ffff::53"]}));
    world.reconcile().await;

    let status = world.shoot.status().clone();
    let networking = json!({
        "nodes": ["10.64.0.0/24", "2001:db8::/64"],
        "pods": ["100.96.0.0/11", "2001:db8:0:1::/64"],
        "services": ["100.64.0.0/13", "2001:db8:0:2::/112"],
    });
    assert_eq!(status["networking"], networking);
    let cidrs = ["WorkersCIDR", "NodeSubnetIPv6CIDR", "PodSubnetIPv6CIDR", "ServiceSubnetIPv6CIDR"];
    assert_eq!(
        cidrs.map(|key| world.shoot.stored(key)),
        ["10.64.0.0/24", "2001:db8::/64", "2001:db8:0:1::/64", "2001:db8:0:2::/112"]
    );

    let subnets = world.project.list("subnet").await;
    let expected = [
        ("", "Subnet", "nodes", "10.64.0.0/24", json!(null), json!([])),
        ("-ipv6", "SubnetIPv6", "nodes-ipv6", "", json!("slaac"), json!(["2001:db8:ffff::53"])),
        ("-ipv6-pod", "SubnetIPv6Pod", "pods", "", json!(null), json!(["2001:db8:ffff::53"])),
        ("-ipv6-svc", "SubnetIPv6Svc", "services", "", json!(null), json!(["2001:db8:ffff::53"])),
    ];
    for (index, (suffix, key, purpose, cidr, mode, servers)) in expected.into_iter().enumerate() {
        let subnet = subnets.iter().find(|subnet| subnet["name"] == format!("{}{suffix}", world.shoot.name)).unwrap();
        assert_eq!(
            [&subnet["ipv6_ra_mode"], &subnet["ipv6_address_mode"], &subnet["dns_nameservers"]],
            [&mode, &mode, &servers]
        );
        let listed = json!({"purpose": purpose, "id": world.shoot.stored(key), "cidr": cidr});
        assert_eq!((&status["providerStatus"]["networks"]["subnets"][index], &subnet["id"]), (&listed, &listed["id"]));
    }
    let counts = world.counts().await;
    assert_eq!([&counts["port"], &counts["security_group_rule"]], [2, 8]);
    // Also with no DNS server of a family, which the Go extension writes anew on every pass.
    world.assert_settled().await;
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

async fn an_exhausted_pool_is_no_passing_fault(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let pool = world.project.create("subnetpool", json!({"name": "small", "prefixes": ["10.64.0.0/25"]})).await;
    world.shoot.config(json!({"networks": {"workers": null, "subnetPool": {"id": pool["id"], "prefixLength": 24}}}));
    world.reconcile_fails(DEPLETED, "SubnetAllocationError").await;
}

async fn a_share_network_can_be_switched_on_later(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    world.shoot.config(json!({"networks": {"shareNetwork": {"enabled": true}}}));
    assert_eq!(world.reconcile().await.cloud_changes(), ["created share network"]);

    let share = world.project.ok(Share, "GET", "share-networks/detail", Value::Null).await["share_networks"][0].take();
    let [network, subnet] = ["Network", "Subnet"].map(|key| world.shoot.stored(key));
    assert_eq!([&share["neutron_net_id"], &share["neutron_subnet_id"]], [&*network, &*subnet]);
    let listed = json!({"id": share["id"], "name": world.shoot.name});
    assert_eq!(world.shoot.status()["providerStatus"]["networks"]["shareNetwork"], listed);
    world.assert_settled().await;
}
