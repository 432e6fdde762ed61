//! The contract for Neutron's routers, with their gateways and interfaces.

use serde_json::{Value, json};
use trowel_sandbox::Service::Network;

use super::{NO_SUCH_ID, Neutron, assert_refused, each, external_network, id, slaac, subnet_fields, with};
use crate::support::cloud::{Cloud, on_both_clouds};

on_both_clouds!(
    a_gateway_update_keeps_an_omitted_address_but_resets_an_omitted_snat,
    a_gateway_can_be_moved_and_cleared,
    a_full_external_subnet_leaves_no_router_behind,
    a_gateway_needs_an_external_network_and_one_of_its_subnets,
    an_interface_is_a_port_that_keeps_everything_in_use,
    a_subnet_joins_one_router_once_and_without_overlap,
    removing_a_missing_interface_says_what_is_missing,
    a_port_can_become_an_interface,
    ipv6_subnets_of_one_network_share_an_interface,
    a_route_needs_its_interface,
    tags_are_set_and_removed_one_at_a_time,
    a_stale_revision_stops_a_routes_update,
);

fn gateway(network: &Value, more: Value) -> Value {
    json!({"external_gateway_info": with(json!({"network_id": network["id"]}), more)})
}

fn in_subnet(subnet: &Value) -> Value {
    json!({"external_fixed_ips": [{"subnet_id": subnet["id"]}]})
}

fn by_subnet(subnet: &Value) -> Value {
    json!({"subnet_id": subnet["id"]})
}

fn route_via(next_hop: &str) -> Value {
    json!({"routes": [{"destination": "100.96.0.0/24", "nexthop": next_hop}]})
}

async fn a_gateway_update_keeps_an_omitted_address_but_resets_an_omitted_snat(cloud: Cloud) {
    let project = cloud.project().await;
    let (external, [subnet]) = external_network(&cloud, ["192.0.2.0/24"]).await;
    let router = project.create("router", gateway(&external, json!({}))).await;
    let created = &router["external_gateway_info"];
    assert_eq!(created["enable_snat"], true);

    for (update, snat) in [
        (gateway(&external, json!({"enable_snat": false})), false),
        (json!({"name": "renamed"}), false),
        (gateway(&external, json!({"external_fixed_ips": created["external_fixed_ips"]})), true),
        (gateway(&external, with(in_subnet(&subnet), json!({"enable_snat": false}))), false),
        (gateway(&external, json!({})), true),
    ] {
        let updated = project.update("router", &id(&router), update.clone()).await;
        assert_eq!(updated["external_gateway_info"], with(created.clone(), json!({"enable_snat": snat})), "{update}");
    }
}

async fn a_gateway_can_be_moved_and_cleared(cloud: Cloud) {
    let project = cloud.project().await;
    let (first, [a, b]) = external_network(&cloud, ["192.0.2.0/25", "192.0.2.128/25"]).await;
    let (second, [c]) = external_network(&cloud, ["198.18.0.0/24"]).await;
    let router = project.create("router", gateway(&first, in_subnet(&b))).await;
    let subnets_of = |router: &Value| each(&router["external_gateway_info"]["external_fixed_ips"], "subnet_id");
    let update = async |fields| project.update("router", &id(&router), fields).await;

    assert_eq!(subnets_of(&router), [id(&b)]);
    assert_eq!(project.get(&format!("ports?device_id={}", id(&router))).await.body["ports"], json!([]));
    assert_eq!(subnets_of(&update(gateway(&first, in_subnet(&a))).await), [id(&a)]);
    assert_eq!(subnets_of(&update(gateway(&second, json!({}))).await), [id(&c)]);
    assert_eq!(update(json!({"external_gateway_info": {}})).await["external_gateway_info"], Value::Null);
}

async fn a_full_external_subnet_leaves_no_router_behind(cloud: Cloud) {
    let project = cloud.project().await;
    let (external, [subnet]) = external_network(&cloud, ["192.0.2.0/30"]).await;
    let router = project.create("router", gateway(&external, json!({}))).await;

    for more in [json!({}), in_subnet(&subnet)] {
        assert_refused(project.try_create("router", gateway(&external, more)).await, 409, "IpAddressGenerationFailure");
    }
    assert_eq!(project.list("router").await.len(), 1);

    let admin = cloud.admin().await;
    assert_refused(admin.try_delete("network", &external).await, 409, "NetworkInUse");
    project.delete("router", &id(&router)).await;
    admin.delete("network", &id(&external)).await;
}

async fn a_gateway_needs_an_external_network_and_one_of_its_subnets(cloud: Cloud) {
    let project = cloud.project().await;
    let (external, _) = external_network(&cloud, ["192.0.2.0/24"]).await;
    let (bare, []) = external_network(&cloud, []).await;
    let own = project.network().await;
    let own_subnet = project.subnet(&own, "10.0.0.0/24").await;
    let missing = json!({"id": NO_SUCH_ID});

    for (fields, status, error_type) in [
        (gateway(&own, json!({})), 400, "BadRequest"),
        (gateway(&missing, json!({})), 404, "NetworkNotFound"),
        (gateway(&external, in_subnet(&missing)), 404, "SubnetNotFound"),
        (gateway(&external, in_subnet(&own_subnet)), 400, "InvalidInput"),
        (gateway(&bare, in_subnet(&missing)), 400, "InvalidInput"),
        (json!({"external_gateway_info": {"enable_snat": true}}), 400, "HTTPBadRequest"),
    ] {
        assert_refused(project.try_create("router", fields).await, status, error_type);
    }
    let without_address = project.create("router", gateway(&bare, json!({}))).await;
    assert_eq!(without_address["external_gateway_info"]["external_fixed_ips"], json!([]));
}

async fn an_interface_is_a_port_that_keeps_everything_in_use(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    let subnet = project.subnet(&network, "10.0.0.0/24").await;
    let router = project.router_on(&subnet).await;

    let port = project.list("port").await.remove(0);
    assert_eq!([&port["device_id"], &port["device_owner"]], [&id(&router), "network:router_interface"]);
    assert_eq!(port["fixed_ips"], json!([{"subnet_id": subnet["id"], "ip_address": "10.0.0.1"}]));
    assert_refused(project.try_delete("router", &router).await, 409, "RouterInUse");
    assert_refused(project.try_delete("subnet", &subnet).await, 409, "SubnetInUse");
    assert_refused(project.try_delete("network", &network).await, 409, "NetworkInUse");
    assert_refused(project.try_delete("port", &port).await, 409, "ServicePortInUse");

    let removed = project.interface("remove", &router, json!({"subnet_id": subnet["id"], "port_id": port["id"]})).await;
    assert_eq!([&removed.body["port_id"], &removed.body["subnet_id"]], [&port["id"], &subnet["id"]]);
    project.delete("router", &id(&router)).await;
    project.delete("network", &id(&network)).await;
}

async fn a_subnet_joins_one_router_once_and_without_overlap(cloud: Cloud) {
    let project = cloud.project().await;
    let subnet = project.subnet(&project.network().await, "10.0.0.0/16").await;
    let overlapping = project.subnet(&project.network().await, "10.0.1.0/24").await;
    let router = project.router_on(&subnet).await;

    for (again, words) in [(&subnet, "Router already has a port on subnet"), (&overlapping, "overlaps with")] {
        let reply = project.interface("add", &router, by_subnet(again)).await;
        assert!(reply.body.to_string().contains(words), "{}", reply.body);
        assert_refused(reply, 400, "BadRequest");
    }
    let other = project.create("router", json!({})).await;
    assert_refused(project.interface("add", &other, by_subnet(&subnet)).await, 409, "IpAddressAlreadyAllocated");
}

async fn removing_a_missing_interface_says_what_is_missing(cloud: Cloud) {
    let project = cloud.project().await;
    let subnet = project.subnet(&project.network().await, "10.0.0.0/24").await;
    let router = project.create("router", json!({})).await;
    let missing = json!({"id": NO_SUCH_ID});

    for (router, target, error_type) in [
        (&router, by_subnet(&subnet), "RouterInterfaceNotFoundForSubnet"),
        (&router, json!({"port_id": NO_SUCH_ID}), "RouterInterfaceNotFound"),
        (&router, by_subnet(&missing), "SubnetNotFound"),
        (&missing, by_subnet(&subnet), "RouterNotFound"),
    ] {
        assert_refused(project.interface("remove", router, target).await, 404, error_type);
    }
}

async fn a_port_can_become_an_interface(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    let subnet = project.subnet(&network, "10.0.0.0/24").await;
    let port = project.create("port", json!({"network_id": network["id"]})).await;
    let router = project.create("router", json!({})).await;
    let by_port = json!({"port_id": port["id"]});

    assert_eq!(project.interface("add", &router, by_port.clone()).await.body["subnet_id"], subnet["id"]);

    assert_eq!(project.show("port", &port).await["device_id"], router["id"]);
    assert_refused(project.interface("add", &router, by_port).await, 409, "PortInUse");
}

async fn ipv6_subnets_of_one_network_share_an_interface(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    let first = project.create("subnet", slaac(subnet_fields(&network, "fd00::/64"))).await;
    let second = project.subnet(&network, "fd01::/64").await;
    let router = project.router_on(&first).await;

    let added = project.interface("add", &router, by_subnet(&second)).await;
    let removed = project.interface("remove", &router, by_subnet(&first)).await;

    assert_eq!(added.body["port_id"], removed.body["port_id"]);
    assert_eq!(each(&project.list("port").await[0]["fixed_ips"], "subnet_id"), [id(&second)]);
}

async fn a_route_needs_its_interface(cloud: Cloud) {
    let project = cloud.project().await;
    let subnet = project.subnet(&project.network().await, "10.0.0.0/24").await;
    let router = project.router_on(&subnet).await;
    for unusable in ["10.1.0.10", "10.0.0.1"] {
        assert_refused(project.try_update("router", &router, route_via(unusable)).await, 400, "InvalidRoutes");
    }

    project.update("router", &id(&router), route_via("10.0.0.10")).await;
    assert_refused(project.interface("remove", &router, by_subnet(&subnet)).await, 409, "RouterInterfaceInUseByRoute");

    project.update("router", &id(&router), json!({"routes": []})).await;
    assert_eq!(project.interface("remove", &router, by_subnet(&subnet)).await.status, 200);
}

async fn a_stale_revision_stops_a_routes_update(cloud: Cloud) {
    let project = cloud.project().await;
    let router = project.router_on(&project.subnet(&project.network().await, "10.0.0.0/24").await).await;
    let set_routes = async |seen: &Value, routes: Value| {
        let token = project.token();
        let revision = format!("revision_number={}", seen["revision_number"]);
        let headers = [("x-auth-token", token.as_str()), ("if-match", &revision)];
        cloud.send(Network, "PUT", &format!("routers/{}", id(seen)), &headers, json!({"router": routes})).await
    };
    let stale = "RevisionNumberConstraintFailed";

    // Adding the interface has raised the revision since `router` was read.
    assert_refused(set_routes(&router, route_via("10.0.0.10")).await, 412, stale);
    let seen = project.show("router", &router).await;
    assert_eq!(set_routes(&seen, route_via("10.0.0.10")).await.status, 200);
    assert_refused(set_routes(&seen, json!({"routes": []})).await, 412, stale);

    let seen = project.show("router", &router).await;
    assert_eq!(seen["routes"], route_via("10.0.0.10")["routes"]);
    assert_eq!(set_routes(&seen, json!({"routes": []})).await.body["router"]["routes"], json!([]));
}

async fn tags_are_set_and_removed_one_at_a_time(cloud: Cloud) {
    let project = cloud.project().await;
    let router = project.create("router", json!({})).await;
    let tag = async |method, tag| {
        project.call(Network, method, &format!("routers/{}/tags/{tag}", id(&router)), Value::Null).await
    };
    for name in ["a.b:c", "a.b:c", "other"] {
        assert_eq!(tag("PUT", name).await.status, 201);
    }
    assert_eq!(each(&project.get("routers?tags=a.b:c").await.body["routers"], "id"), [id(&router)]);
    assert_eq!(tag("DELETE", "a.b:c").await.status, 204);
    assert_refused(tag("DELETE", "a.b:c").await, 404, "TagNotFound");
    assert_eq!(project.show("router", &router).await["tags"], json!(["other"]));
}
