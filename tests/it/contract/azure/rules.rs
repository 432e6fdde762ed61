//! The contract for the rules of Azure's network security groups.

use serde_json::json;

use super::*;
use crate::contract::{each, with};

pub fn rule(name: &str, properties: Value) -> Value {
    let ssh = json!({
        "direction": "Inbound", "priority": 100, "protocol": "Tcp", "access": "Allow",
        "sourceAddressPrefix": "*", "sourcePortRange": "*",
        "destinationAddressPrefix": "*", "destinationPortRange": "22",
    });
    json!({"name": name, "properties": with(ssh, properties)})
}

fn group<const N: usize>(rules: [Value; N]) -> Value {
    resource(json!({"securityRules": rules.as_slice()}))
}

fn sources(prefixes: &[&str]) -> Value {
    json!({"sourceAddressPrefix": null, "sourceAddressPrefixes": prefixes})
}

#[tokio::test]
async fn the_server_adds_default_rules_and_empty_lists() {
    let arm = Arm::start().await;
    let shown = &arm.put(FIREWALL, group([rule("a", sources(&["10.0.0.0/8", "192.0.2.1"]))])).await["properties"];
    let expected = json!({
        "provisioningState": "Succeeded", "direction": "Inbound", "priority": 100, "protocol": "Tcp", "access": "Allow",
        "sourceAddressPrefixes": ["10.0.0.0/8", "192.0.2.1"], "sourcePortRange": "*", "sourcePortRanges": [],
        "destinationAddressPrefix": "*", "destinationAddressPrefixes": [],
        "destinationPortRange": "22", "destinationPortRanges": [],
    });
    assert_eq!(shown["securityRules"][0]["properties"], expected);
    let priorities = shown["defaultSecurityRules"].as_array().unwrap().iter().map(|it| &it["properties"]["priority"]);
    assert_eq!(Vec::from_iter(priorities), [65000, 65001, 65500, 65000, 65001, 65500]);
}

#[tokio::test]
async fn a_rule_written_as_a_child_leaves_the_others_and_one_put_of_the_group_swaps_them_all() {
    let arm = Arm::start().await;
    let names = async || each(&arm.property(FIREWALL, "securityRules").await, "name");
    arm.put(FIREWALL, group([rule("a", json!({}))])).await;
    arm.put(&format!("{FIREWALL}/securityRules/b"), rule("b", json!({"priority": 4096}))).await;
    assert_eq!(names().await, ["a", "b"]);
    arm.delete(&format!("{FIREWALL}/securityRules/A")).await;
    assert_eq!(names().await, ["b"]);
    arm.put(FIREWALL, group([rule("c", json!({"priority": 4096}))])).await;
    assert_eq!(names().await, ["c"]);
}

#[tokio::test]
async fn a_priority_is_unique_within_its_direction_and_a_name_within_the_group() {
    let arm = Arm::start().await;
    let first = rule("a", json!({}));
    let outbound = json!({"direction": "Outbound"});
    refused(arm.try_put(FIREWALL, group([first.clone(), rule("b", json!({}))])).await, 400, "SecurityRuleConflict");
    let duplicates = group([first.clone(), rule("A", outbound.clone())]);
    refused(arm.try_put(FIREWALL, duplicates).await, 400, "InvalidRequestFormat");
    accepted(arm.try_put(FIREWALL, group([first, rule("b", outbound)])).await, 201);
    let child = arm.try_put(&format!("{FIREWALL}/securityRules/c"), rule("c", json!({}))).await;
    refused(child, 400, "SecurityRuleConflict");
}

#[tokio::test]
async fn an_invalid_rule_is_refused_before_anything_is_stored() {
    let arm = Arm::start().await;
    let cases = [
        (json!({"priority": 99}), "SecurityRuleInvalidPriority"),
        (json!({"priority": 4097}), "SecurityRuleInvalidPriority"),
        (json!({"protocol": "Sctp"}), "SecurityRuleInvalidProtocol"),
        (json!({"destinationPortRange": "32767-30000"}), "SecurityRuleInvalidPortRange"),
        (json!({"protocol": "Icmp", "destinationPortRange": null}), "SecurityRuleParametersMissingForPortRanges"),
        (json!({"sourceAddressPrefix": "10.0.0.0/8,192.0.2.1"}), "SecurityRuleInvalidAddressPrefix"),
        (json!({"sourceAddressPrefixes": ["10.0.0.0/8"]}), "SecurityRuleInvalidAddressPrefix"),
        (sources(&[]), "SecurityRuleParametersMissing"),
        (sources(&["Internet"]), "SecurityRuleParameterContainsUnsupportedValue"),
        (sources(&["10.1.0.0/16", "192.0.2.1", "10.0.0.0/8"]), "OverlappingSubnetsNotPermittedInSecurityRule"),
        (sources(&["10.0.0.0/8", "fd00::/8"]), "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies"),
    ];
    for (properties, code) in cases {
        refused(arm.try_put(FIREWALL, group([rule("a", properties)])).await, 400, code);
    }
    assert_eq!(arm.get(FIREWALL).await, None);
}
