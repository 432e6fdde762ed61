//! The security group's rules. Nine names are Kubermatic's. All other rules stay as they are: the
//! cluster's cloud controller manager keeps those of its load balancers here.

use std::{collections::HashSet, iter::successors};

use ipnet::IpNet;
use serde_json::{Value, json};
use trowel_api::{json::text_at, patch, v1::Difference};
use trowel_kubermatic::{Family, Networking};

use super::network::{as_prefixes, prefixes};

const SSH: &str = "ssh_ingress";
const OUTBOUND: &str = "outbound_allow_all";
const NODE_PORTS_IPV4: &str = "node_ports_ingress";
const NODE_PORTS_IPV6: &str = "node_ports_ingress_ipv6";
const ICMP: &str = "icmp_by_allow_all";
/// Until v2.24 Azure's rules could not name ICMP. These four made room for an `ICMP` that allowed everything.
const BETWEEN_NODES: &str = "inter_node_comm";
const FROM_BALANCER: &str = "azure_load_balancer";
const DENY_TCP: &str = "deny_all_tcp";
const DENY_UDP: &str = "deny_all_udp";

const OURS: [&str; 9] =
    [SSH, OUTBOUND, NODE_PORTS_IPV4, NODE_PORTS_IPV6, ICMP, BETWEEN_NODES, FROM_BALANCER, DENY_TCP, DENY_UDP];
const SOURCE: &str = "sourceAddressPrefix";

/// The old rules go in the same write, since the deny rules must not outlive those that allow.
pub fn repair(group: &mut Value, networking: &Networking) -> Vec<Difference> {
    let mut wanted = vec![
        rule(SSH, 100, json!({"protocol": "Tcp", "destinationPortRange": "22"})),
        rule(OUTBOUND, 100, json!({"direction": "Outbound"})),
    ];
    // One rule cannot mix the families.
    for (family, name, priority) in [(Family::Ipv4, NODE_PORTS_IPV4, 400), (Family::Ipv6, NODE_PORTS_IPV6, 401)] {
        // Nor may its sources overlap.
        let sources = outermost(&networking.node_port_sources).filter(|range| Family::of(*range) == family);
        let sources: Vec<_> = sources.map(|range| range.to_string()).collect();
        if !sources.is_empty() {
            let mut properties = as_prefixes(SOURCE, &sources);
            properties["destinationPortRange"] = json!(networking.node_ports.to_string());
            wanted.push(rule(name, priority, properties));
        }
    }
    wanted.push(icmp());
    replace(group, &OURS, wanted)
}

/// The ranges that lie in no other, in their order.
fn outermost(ranges: &[IpNet]) -> impl Iterator<Item = IpNet> {
    let all: HashSet<IpNet> = ranges.iter().copied().collect();
    let is_outermost =
        move |range: &IpNet| !successors(range.supernet(), IpNet::supernet).any(|outer| all.contains(&outer));
    ranges.iter().copied().filter(is_outermost)
}

/// The first numbered migration. Without the rule between the nodes, the deny rules would cut them off.
pub fn allow_icmp(group: &mut Value) -> Vec<Difference> {
    let has = |wanted: &str| rules(group).iter().any(|rule| name(rule) == wanted);
    let deny = |name, priority, protocol| rule(name, priority, json!({"access": "Deny", "protocol": protocol}));
    let mut wanted = if has(BETWEEN_NODES) {
        vec![deny(DENY_TCP, 800, "Tcp"), deny(DENY_UDP, 801, "Udp"), rule(ICMP, 900, json!({}))]
    } else {
        vec![icmp()]
    };
    wanted.retain(|rule| !has(&name(rule)));
    replace(group, &[], wanted)
}

fn icmp() -> Value {
    rule(ICMP, 800, json!({"protocol": "Icmp"}))
}

/// A rule that allows all inbound traffic, except where `narrowed` overrides its properties.
fn rule(name: &str, priority: u64, narrowed: Value) -> Value {
    let mut properties = json!({
        "access": "Allow", "direction": "Inbound", "priority": priority, "protocol": "*",
        SOURCE: "*", "sourcePortRange": "*", "destinationAddressPrefix": "*", "destinationPortRange": "*",
    });
    patch::apply(&mut properties, &narrowed);
    json!({"name": name, "properties": properties})
}

/// Puts the wanted rules in place of those with these names, each at the first free priority from its own on.
fn replace(group: &mut Value, names: &[&str], wanted: Vec<Value>) -> Vec<Difference> {
    let (old, mut kept): (Vec<_>, Vec<_>) =
        rules(group).iter().cloned().partition(|rule| names.contains(&&*name(rule)));
    let mut differences = Vec::new();
    for mut rule in wanted {
        let place = |rule: &Value| (property(rule, "direction"), rule["properties"]["priority"].as_u64());
        while let (_, Some(taken)) = place(&rule)
            && kept.iter().any(|other| place(other) == place(&rule))
        {
            rule["properties"]["priority"] = json!(taken + 1);
        }
        let before = old.iter().find(|old| name(old) == name(&rule)).map(describe).unwrap_or_default();
        differences.extend(Difference::between(&name(&rule), before, describe(&rule)));
        kept.push(rule);
    }
    let dropped = old.iter().filter(|old| kept.iter().all(|rule| name(rule) != name(old)));
    differences.extend(dropped.filter_map(|old| Difference::between(&name(old), describe(old), "")));
    patch::apply(group, &json!({"properties": {"securityRules": kept}}));
    differences
}

/// Every property that Trowel sets, in a form that can be compared. Azure adds fields of its own, and ignores case.
fn describe(rule: &Value) -> String {
    let canonical = |text: String| text.parse().map_or(text, |range: IpNet| range.trunc().to_string());
    let mut sources: Vec<_> = prefixes(&rule["properties"], SOURCE).into_iter().map(canonical).collect();
    sources.sort();
    sources.dedup();
    let access = property(rule, "access");
    let direction = property(rule, "direction");
    let protocol = property(rule, "protocol");
    let from = property(rule, "sourcePortRange");
    let to = property(rule, "destinationAddressPrefix");
    let ports = property(rule, "destinationPortRange");
    let sources = sources.join(",");
    let priority = &rule["properties"]["priority"];
    format!("{access} {direction} {protocol} from {sources} port {from} to {to} port {ports}, at {priority}")
}

fn rules(group: &Value) -> &[Value] {
    group["properties"]["securityRules"].as_array().map_or(&[], Vec::as_slice)
}

fn name(rule: &Value) -> String {
    text_at(rule, "/name").to_lowercase()
}

fn property(rule: &Value, key: &str) -> String {
    text_at(&rule["properties"], &format!("/{key}")).to_lowercase()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::{collection::btree_set, prelude::*, sample::subsequence};
    use trowel_kubermatic::PortRange;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn one_repair_is_enough_keeps_other_rules_and_shares_no_priority(
            others in btree_set(prop_oneof![100..103u64, 399..404u64, 799..803u64], 0..8),
            old in subsequence(OURS.to_vec(), 0..9),
            sources in subsequence(vec!["10.0.0.0/8", "192.0.2.0/24", "fd00::/8", "::/0"], 1..4),
        ) {
            let others: Vec<_> = others.iter().map(|at| rule(&format!("lb-{at}"), *at, json!({"note": at}))).collect();
            let old = (2000..).zip(old).map(|(at, name)| rule(name, at, json!({})));
            let mut group = json!({"properties": {"securityRules": Value::from_iter(old.chain(others.clone()))}});
            let node_port_sources = sources.iter().map(|range| range.parse().unwrap()).collect();
            let networking = Networking { families: vec![Family::Ipv4], node_ports: PortRange(1, 9), node_port_sources };

            prop_assert!(!repair(&mut group, &networking).is_empty());
            prop_assert_eq!(repair(&mut group, &networking), []);
            let after = rules(&group);
            prop_assert!(others.iter().all(|rule| after.contains(rule)));
            prop_assert!(after.iter().all(|rule| property(rule, "access") == "allow" && !OURS[5..].contains(&&*name(rule))));
            let places = after.iter().map(|rule| (property(rule, "direction"), &rule["properties"]["priority"]));
            prop_assert_eq!(HashSet::<_>::from_iter(places).len(), after.len());
        }
    }
}
