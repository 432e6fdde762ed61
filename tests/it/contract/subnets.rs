//! The contract for Neutron's subnets and subnet pools.

use serde_json::{Value, json};

use super::{Neutron, assert_refused, each, id, slaac, subnet_fields, with};
use crate::support::cloud::{Cloud, on_both_clouds};

on_both_clouds!(
    a_cidr_loses_its_host_bits_and_gains_a_gateway,
    subnets_of_one_network_may_not_overlap,
    a_cidr_must_suit_its_family_and_mode,
    name_servers_keep_their_order_and_must_suit_the_family,
    a_pool_hands_out_ranges_until_it_fails_with_a_500,
    a_pool_bounds_the_prefix_length,
    a_networks_subnets_of_one_family_share_a_pool,
    ports_lose_their_address_in_a_deleted_slaac_subnet,
    a_router_keeps_a_slaac_subnet_in_use,
);

fn from_pool(network: &Value, pool: &Value) -> Value {
    json!({
        "network_id": network["id"],
        "subnetpool_id": pool["id"],
        "ip_version": pool["ip_version"],
    })
}

async fn a_cidr_loses_its_host_bits_and_gains_a_gateway(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    for (sent, cidr, gateway, start, end) in [
        ("10.7.0.5/24", "10.7.0.0/24", "10.7.0.1", "10.7.0.2", "10.7.0.254"),
        ("fd00:0::/112", "fd00::/112", "fd00::", "fd00::1", "fd00::ffff"),
    ] {
        let subnet = project.subnet(&network, sent).await;
        assert_eq!([&subnet["cidr"], &subnet["gateway_ip"]], [cidr, gateway]);
        assert_eq!(subnet["allocation_pools"], json!([{"start": start, "end": end}]));
        assert_refused(project.try_update("subnet", &subnet, json!({"cidr": cidr})).await, 400, "HTTPBadRequest");
    }
}

async fn subnets_of_one_network_may_not_overlap(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    project.subnet(&network, "10.0.0.0/16").await;

    for cidr in ["10.0.1.0/24", "10.0.0.0/8"] {
        assert_refused(project.try_create("subnet", subnet_fields(&network, cidr)).await, 400, "InvalidInput");
    }
    project.subnet(&project.network().await, "10.0.0.0/16").await;
}

async fn a_cidr_must_suit_its_family_and_mode(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    for (fields, error_type) in [
        (subnet_fields(&network, "10.0.0.0/33"), "InvalidInput"),
        (subnet_fields(&network, "10.0.0.0/31"), "InvalidInput"),
        (with(subnet_fields(&network, "fd00::/64"), json!({"ip_version": 4})), "InvalidInput"),
        (slaac(subnet_fields(&network, "fd00::/112")), "InvalidInput"),
        (json!({"network_id": network["id"], "ip_version": 4}), "BadRequest"),
        (json!({"network_id": network["id"], "cidr": "10.0.0.0/24"}), "HTTPBadRequest"),
    ] {
        assert_refused(project.try_create("subnet", fields).await, 400, error_type);
    }
}

async fn name_servers_keep_their_order_and_must_suit_the_family(cloud: Cloud) {
    let project = cloud.project().await;
    let subnet = project.subnet(&project.network().await, "10.0.0.0/24").await;
    let set = async |servers| project.try_update("subnet", &subnet, json!({"dns_nameservers": servers})).await;

    let two = json!(["192.0.2.9", "192.0.2.1"]);
    assert_eq!(set(two.clone()).await.body["subnet"]["dns_nameservers"], two);
    assert_eq!(set(Value::Null).await.body["subnet"]["dns_nameservers"], json!([]));
    assert_refused(set(json!(["2001:db8::1"])).await, 400, "InvalidInput");
    assert_refused(set(json!(["dns.example"])).await, 400, "HTTPBadRequest");
    assert_refused(set(json!(["192.0.2.1", "192.0.2.1"])).await, 400, "HTTPBadRequest");
    assert_refused(set((1..=6).map(|host| format!("192.0.2.{host}")).collect()).await, 400, "DNSNameServersExhausted");
}

async fn a_pool_hands_out_ranges_until_it_fails_with_a_500(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    let pool = project.create("subnetpool", json!({"name": "six", "prefixes": ["2001:db8::/63"]})).await;
    assert_eq!(pool["default_prefixlen"], "64");

    let first = project.create("subnet", slaac(from_pool(&network, &pool))).await;
    let second = project.create("subnet", from_pool(&network, &pool)).await;

    assert_eq!([&first["cidr"], &first["gateway_ip"]], ["2001:db8::/64", "2001:db8::1"]);
    assert_eq!(second["cidr"], "2001:db8:0:1::/64");
    assert_refused(project.try_create("subnet", from_pool(&network, &pool)).await, 500, "SubnetAllocationError");
    assert_refused(project.try_delete("subnetpool", &pool).await, 400, "SubnetPoolDeleteError");
    project.delete("subnet", &id(&first)).await;
    assert_eq!(project.create("subnet", from_pool(&network, &pool)).await["cidr"], first["cidr"]);
}

async fn a_pool_bounds_the_prefix_length(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    let pool = json!({
        "name": "four",
        "prefixes": ["10.0.0.0/16"],
        "min_prefixlen": 20,
        "max_prefixlen": 26,
    });
    let pool = project.create("subnetpool", pool).await;
    let take = async |more| project.try_create("subnet", with(from_pool(&network, &pool), more)).await;

    assert_eq!(take(json!({"prefixlen": 26})).await.body["subnet"]["cidr"], "10.0.0.0/26");
    assert_eq!(take(json!({"prefixlen": 24})).await.body["subnet"]["cidr"], "10.0.1.0/24");
    assert_refused(take(json!({"prefixlen": 19})).await, 400, "MinPrefixSubnetAllocationError");
    assert_refused(take(json!({"prefixlen": 27})).await, 400, "MaxPrefixSubnetAllocationError");
    assert_refused(take(json!({"cidr": "10.9.0.0/24"})).await, 500, "SubnetAllocationError");
    assert_refused(take(json!({"ip_version": 6})).await, 400, "BadRequest");
}

async fn a_networks_subnets_of_one_family_share_a_pool(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    project.subnet(&network, "10.0.0.0/24").await;
    let pool = json!({"name": "four", "prefixes": ["10.1.0.0/16"], "default_prefixlen": 24});
    let pool = project.create("subnetpool", pool).await;

    let reply = project.try_create("subnet", from_pool(&network, &pool)).await;

    assert_refused(reply, 400, "NetworkSubnetPoolAffinityError");
}

async fn ports_lose_their_address_in_a_deleted_slaac_subnet(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    let ipv4 = project.subnet(&network, "10.0.0.0/24").await;
    let port = json!({"network_id": network["id"], "fixed_ips": [{"subnet_id": ipv4["id"]}]});
    let older = project.create("port", port.clone()).await;
    let ipv6 = project.create("subnet", slaac(subnet_fields(&network, "fd00::/64"))).await;
    let newer = project.create("port", port).await;
    for port in [&older, &newer] {
        let addresses = each(&project.show("port", port).await["fixed_ips"], "ip_address");
        assert!(addresses[1].starts_with("fd00::f816:3eff:fe"), "{addresses:?}");
    }

    project.delete("subnet", &id(&ipv6)).await;

    assert_eq!(each(&project.show("port", &newer).await["fixed_ips"], "subnet_id"), [id(&ipv4)]);
}

async fn a_router_keeps_a_slaac_subnet_in_use(cloud: Cloud) {
    let project = cloud.project().await;
    let subnet = project.create("subnet", slaac(subnet_fields(&project.network().await, "fd00::/64"))).await;
    project.router_on(&subnet).await;

    assert_refused(project.try_delete("subnet", &subnet).await, 409, "SubnetInUse");
}
