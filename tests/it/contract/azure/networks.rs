//! The contract for Azure's virtual networks, their subnets and their references.

use serde_json::json;

use super::*;
use crate::support::merged;

#[tokio::test]
async fn a_subnet_is_the_same_embedded_and_as_a_child() {
    let arm = Arm::start().await;
    let before = arm.put(NETWORK, network(json!([]))).await;
    let child = arm.put(SUBNET, subnet(json!({}))).await;
    let after = arm.get(NETWORK).await.unwrap();
    assert_eq!([&child["id"], &child["type"]], [&id(SUBNET), "Microsoft.Network/virtualNetworks/subnets"]);
    assert_eq!(after["properties"]["subnets"], json!([child]));
    assert_eq!(arm.get(&format!("{NETWORK}/subnets")).await, Some(json!({"value": [child]})));
    assert_eq!(after["etag"], child["etag"]);
    assert_ne!(after["etag"], before["etag"]);
}

#[tokio::test]
async fn a_put_drops_whatever_it_leaves_out() {
    let arm = Arm::start().await;
    let route = json!({"name": "r", "properties": {"addressPrefix": "0.0.0.0/0", "nextHopType": "Internet"}});
    arm.put(TABLE, merged(resource(json!({"routes": [route]})), json!({"tags": {"a": "b"}}))).await;
    assert_eq!(arm.property(&format!("{TABLE}/routes/r"), "nextHopType").await, "Internet");
    let table = arm.put(TABLE, resource(json!({}))).await;
    assert_eq!((table.get("tags"), &table["properties"]["routes"]), (None, &json!([])));
    assert_eq!(table["properties"]["disableBgpRoutePropagation"], false);

    arm.put(NETWORK, network(json!([subnet(json!({"routeTable": link(TABLE)}))]))).await;
    assert_eq!(arm.put(SUBNET, subnet(json!({}))).await["properties"].get("routeTable"), None);
    assert_eq!(arm.put(NETWORK, network(Value::Null)).await["properties"]["subnets"], json!([]));
}

#[tokio::test]
async fn sending_back_what_was_read_changes_only_the_etags() {
    let arm = Arm::start().await;
    arm.put(FIREWALL, resource(json!({}))).await;
    let own = json!({"networkSecurityGroup": link(FIREWALL), "serviceEndpoints": [{"service": "Microsoft.Sql"}]});
    arm.put(NETWORK, network(json!([subnet(own)]))).await;
    arm.put(INTERFACE, interface()).await;
    let without_etag = |it: &Value| it.to_string().replace(&it["etag"].to_string(), "");
    for path in [FIREWALL, NETWORK, SUBNET] {
        let read = arm.get(path).await.unwrap();
        assert_eq!(without_etag(&arm.put(path, read.clone()).await), without_etag(&read));
    }
}

#[tokio::test]
async fn a_subnet_lies_in_the_address_space_and_clear_of_the_others() {
    let arm = Arm::start().await;
    arm.put(NETWORK, network(json!([subnet(json!({}))]))).await;
    let cases = [
        ("10.1.0.0/24", "NetcfgInvalidSubnet"),
        ("10.0.0.0/16", "NetcfgInvalidSubnet"),
        ("fd00::/56", "NetcfgInvalidSubnet"),
        ("10.0.1.1/24", "InvalidCIDRNotation"),
        ("10.0.1.0", "InvalidAddressPrefixFormat"),
        ("", "InvalidRequestFormat"),
    ];
    for (prefix, code) in cases {
        refused(arm.try_put(&format!("{SUBNET}2"), subnet(json!({"addressPrefix": prefix}))).await, 400, code);
    }
    let moved = json!({"properties": {"addressSpace": {"addressPrefixes": ["10.1.0.0/16"]}}});
    refused(arm.try_put(NETWORK, merged(arm.get(NETWORK).await.unwrap(), moved)).await, 400, "NetcfgInvalidSubnet");
}

#[tokio::test]
async fn a_reference_must_lead_to_the_right_type_in_the_same_region() {
    let arm = Arm::start().await;
    arm.put(NETWORK, network(json!([]))).await;
    arm.put(FIREWALL, resource(json!({}))).await;
    arm.put(&format!("{TABLE}-far"), json!({"location": "eastus"})).await;
    for path in [TABLE, FIREWALL, &format!("{TABLE}-far")] {
        refused(arm.try_put(SUBNET, subnet(json!({"routeTable": link(path)}))).await, 400, "InvalidResourceReference");
    }
    arm.put(TABLE, resource(json!({}))).await;
    arm.put(SUBNET, subnet(json!({"routeTable": link(&TABLE.to_uppercase())}))).await;
    assert_eq!(arm.property(SUBNET, "routeTable").await, link(TABLE));
    assert_eq!(arm.property(TABLE, "subnets").await, json!([link(SUBNET)]));
}

#[tokio::test]
async fn a_security_group_cannot_attach_itself_to_a_subnet() {
    let arm = Arm::start().await;
    arm.put(NETWORK, network(json!([subnet(json!({}))]))).await;
    let group = arm.put(FIREWALL, resource(json!({"subnets": [link(SUBNET)]}))).await;
    assert_eq!(group["properties"].get("subnets"), None);
    assert_eq!(arm.property(SUBNET, "networkSecurityGroup").await, Value::Null);
}

#[tokio::test]
async fn what_is_in_use_cannot_be_deleted() {
    let arm = Arm::start().await;
    arm.put(TABLE, resource(json!({}))).await;
    arm.put(FIREWALL, resource(json!({}))).await;
    arm.put(NETWORK, network(json!([subnet(json!({"routeTable": link(TABLE)}))]))).await;
    arm.put(INTERFACE, merged(interface(), json!({"properties": {"networkSecurityGroup": link(FIREWALL)}}))).await;
    let cases = [
        (FIREWALL, "InUseNetworkSecurityGroupCannotBeDeleted"),
        (SUBNET, "InUseSubnetCannotBeDeleted"),
        (NETWORK, "InUseSubnetCannotBeDeleted"),
        (TABLE, "InUseRouteTableCannotBeDeleted"),
    ];
    for (path, code) in cases {
        refused(arm.call("DELETE", path).await, 400, code);
    }
    refused(arm.try_put(NETWORK, network(Value::Null)).await, 400, "InUseSubnetCannotBeDeleted");

    arm.delete(INTERFACE).await;
    for (path, _) in cases {
        accepted(arm.call("DELETE", path).await, 202);
    }
    assert_eq!(arm.everything().await.len(), 1);
}

#[tokio::test]
async fn a_subnet_in_use_may_gain_addresses_but_not_lose_them() {
    let arm = Arm::start().await;
    arm.put(NETWORK, network(json!([subnet(json!({}))]))).await;
    arm.put(INTERFACE, interface()).await;
    let moved = subnet(json!({"addressPrefix": "10.0.1.0/24"}));
    refused(arm.try_put(SUBNET, moved).await, 400, "InUseSubnetCannotBeUpdated");
    let dual = json!({"properties": {"addressPrefixes": ["10.0.0.0/24", "fd00::/64"]}});
    assert_eq!(accepted(arm.try_put(SUBNET, dual).await, 200)["properties"].get("addressPrefix"), None);
}
