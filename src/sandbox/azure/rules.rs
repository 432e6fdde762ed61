//! The rules of a network security group.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::errors::bad_request;
use super::ids::same;
use super::kind::{children, empty_rule_lists, state};
use super::networks::overlap;
use crate::json::{Fields, overlay, plain};
use crate::reply::{Outcome, Reply};

pub fn check(group: &Value) -> Outcome<()> {
    let mut places = HashMap::new();
    for rule in children(group) {
        check_rule(rule)?;
        let name = rule.text("name");
        let properties = &rule["properties"];
        let place = (properties.text("direction").to_lowercase(), properties["priority"].as_u64());
        if let Some(other) = places.insert(place, name) {
            let message = format!(
                "Security rule {other} conflicts with rule {name}. Rules cannot have the same Priority and Direction."
            );
            return Err(bad_request("SecurityRuleConflict", message));
        }
    }
    Ok(())
}

pub fn defaults(group: &Value) -> Value {
    let rules = [
        ("AllowVnetInBound", "Inbound", 65000, "Allow", "VirtualNetwork", "VirtualNetwork"),
        ("AllowAzureLoadBalancerInBound", "Inbound", 65001, "Allow", "AzureLoadBalancer", "*"),
        ("DenyAllInBound", "Inbound", 65500, "Deny", "*", "*"),
        ("AllowVnetOutBound", "Outbound", 65000, "Allow", "VirtualNetwork", "VirtualNetwork"),
        ("AllowInternetOutBound", "Outbound", 65001, "Allow", "*", "Internet"),
        ("DenyAllOutBound", "Outbound", 65500, "Deny", "*", "*"),
    ];
    Value::from_iter(rules.map(|(name, direction, priority, access, source, destination)| {
        let properties = json!({
            "provisioningState": state(group), "direction": direction, "priority": priority, "access": access,
            "protocol": "*", "sourcePortRange": "*", "destinationPortRange": "*",
            "sourceAddressPrefix": source, "destinationAddressPrefix": destination,
        });
        json!({
            "name": name,
            "id": format!("{}/defaultSecurityRules/{name}", group.id()),
            "etag": group["etag"],
            "type": "Microsoft.Network/networkSecurityGroups/defaultSecurityRules",
            "properties": overlay(empty_rule_lists(), &properties),
        })
    }))
}

fn check_rule(rule: &Value) -> Outcome<()> {
    let properties = &rule["properties"];
    let choices: [(_, _, &[&str]); 3] = [
        ("direction", "SecurityRuleInvalidDirection", &["Inbound", "Outbound"]),
        ("access", "SecurityRuleInvalidAccessType", &["Allow", "Deny"]),
        ("protocol", "SecurityRuleInvalidProtocol", &["*", "Tcp", "Udp", "Icmp", "Esp", "Ah"]),
    ];
    for (name, code, allowed) in choices {
        if !allowed.iter().any(|choice| same(choice, properties.text(name))) {
            return Err(invalid(rule, code, &format!("has invalid {name}. Value provided: {}", properties[name])));
        }
    }
    let priority = &properties["priority"];
    if !priority.as_u64().is_some_and(|number| (100..=4096).contains(&number)) {
        let fault = format!("has invalid Priority. Value provided: {priority} Allowed range 100-4096");
        return Err(invalid(rule, "SecurityRuleInvalidPriority", &fault));
    }
    check_ports(rule, "source")?;
    check_ports(rule, "destination")?;
    let prefixes = [prefixes(rule, "source")?, prefixes(rule, "destination")?].concat();
    if prefixes.iter().any(|prefix| prefix.addr().is_ipv4()) && prefixes.iter().any(|prefix| prefix.addr().is_ipv6()) {
        let code = "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies";
        return Err(invalid(rule, code, "contains IP addresses or prefixes that belong to different address families"));
    }
    Ok(())
}

/// Even an ICMP rule needs ports.
fn check_ports(rule: &Value, side: &str) -> Outcome<()> {
    const INVALID: &str = "SecurityRuleInvalidPortRange";
    let (ranges, is_list) = one_or_several(rule, &format!("{side}PortRange"), "s", INVALID)?;
    if ranges.is_empty() {
        return Err(invalid(rule, "SecurityRuleParametersMissingForPortRanges", &format!("has no {side} port")));
    }
    let is_valid = |range: &str| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        (range == "*" && !is_list) || matches!((low.parse::<u16>(), high.parse()), (Ok(low), Ok(high)) if low <= high)
    };
    match ranges.iter().find(|range| !is_valid(range)) {
        Some(range) => Err(invalid(rule, INVALID, &format!("has invalid Port range. Value provided: {range}"))),
        None => Ok(()),
    }
}

/// The addresses on one side. `*` and service tags, such as `Internet`, may only stand alone.
fn prefixes(rule: &Value, side: &str) -> Outcome<Vec<IpNet>> {
    const INVALID: &str = "SecurityRuleInvalidAddressPrefix";
    let (texts, is_list) = one_or_several(rule, &format!("{side}AddressPrefix"), "es", INVALID)?;
    if texts.is_empty() && rule["properties"].items(&format!("{side}ApplicationSecurityGroups")).is_empty() {
        return Err(invalid(rule, "SecurityRuleParametersMissing", &format!("has no {side} address")));
    }
    let mut prefixes = Vec::new();
    for text in texts {
        let is_word = text.starts_with(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || c == '.');
        match text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from)) {
            Some(prefix) => prefixes.push(prefix),
            None if text != "*" && !is_word => {
                return Err(invalid(rule, INVALID, &format!("has invalid Address prefix. Value provided: {text}")));
            }
            None if is_list => {
                let fault = format!("cannot list '*' or system tags. Unsupported value used: {text}");
                return Err(invalid(rule, "SecurityRuleParameterContainsUnsupportedValue", &fault));
            }
            None => {}
        }
    }
    if overlap(prefixes.clone()) {
        let fault = format!("has overlapping {side} prefixes");
        return Err(invalid(rule, "OverlappingSubnetsNotPermittedInSecurityRule", &fault));
    }
    Ok(prefixes)
}

/// The values of a property or of its plural, and whether it was the plural.
fn one_or_several(rule: &Value, name: &str, ending: &str, code: &str) -> Outcome<(Vec<String>, bool)> {
    let plural = format!("{name}{ending}");
    match (rule["properties"].text(name), rule["properties"].items(&plural)) {
        ("", several) => Ok((several.iter().map(plain).collect(), true)),
        (one, []) => Ok((vec![one.into()], false)),
        _ => Err(invalid(rule, code, &format!("has both {name} and {plural}"))),
    }
}

fn invalid(rule: &Value, code: &str, fault: &str) -> Reply {
    bad_request(code, format!("Security rule {} {fault}.", rule.id()))
}
