//! Security group rules: how they are normalised, and when two are the same.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::attributes;
use super::errors::{error, invalid_attribute, malformed};
use super::kind::Kind;
use super::store::Neutron;
use crate::json::{Fields, overlay, pick, plain};
use crate::openstack::call::Caller;
use crate::reply::Outcome;

const PROTOCOLS: [(&str, u8); 12] = [
    ("icmp", 1),
    ("igmp", 2),
    ("ipip", 4),
    ("tcp", 6),
    ("udp", 17),
    ("dccp", 33),
    ("gre", 47),
    ("esp", 50),
    ("ah", 51),
    ("ipv6-icmp", 58),
    ("vrrp", 112),
    ("sctp", 132),
];

impl Neutron {
    pub(super) fn create_rule(&mut self, caller: &Caller, fields: &Value) -> Outcome<Value> {
        Ok(self.add_rules(caller, std::slice::from_ref(fields))?.pop().unwrap_or_default())
    }

    /// Creates all of them or none.
    pub(super) fn create_rules(&mut self, caller: &Caller, sent: &[Value]) -> Outcome<Vec<Value>> {
        let checked = sent.iter().map(|rule| attributes::for_create(Kind::Rule, caller, rule));
        let rules: Vec<_> = checked.collect::<Outcome<_>>()?;
        let first = rules.first().ok_or_else(|| malformed("Resources required"))?;
        self.check_quota(Kind::Rule, first.text("project_id"), rules.len())?;
        if rules.iter().any(|rule| rule["security_group_id"] != first["security_group_id"]) {
            let message = "Only allowed to update rules for one security profile at a time";
            return Err(error(400, "SecurityGroupNotSingleGroupRules", message));
        }
        self.add_rules(caller, &rules)
    }

    fn add_rules(&mut self, caller: &Caller, sent: &[Value]) -> Outcome<Vec<Value>> {
        let mut rules = Vec::new();
        for fields in sent {
            let rule = normalise(fields)?;
            let group_id = self.find(Kind::SecurityGroup, caller, rule.text("security_group_id"))?.id();
            if let Some(remote_id) = rule["remote_group_id"].as_str() {
                self.find(Kind::SecurityGroup, caller, remote_id)?;
            }
            let is_same = |other: &&Value| identity(other) == identity(&rule);
            if rules.iter().any(|other| is_same(&other)) {
                let message = "Duplicate Security Group Rule in POST.";
                return Err(error(409, "DuplicateSecurityGroupRuleInPost", message));
            }
            if let Some(existing) = self.all_with(Kind::Rule, "security_group_id", group_id).find(is_same) {
                let message = format!("Security group rule already exists. Rule id is {}.", existing.id());
                return Err(error(409, "SecurityGroupRuleExists", message));
            }
            rules.push(rule);
        }
        for rule in &mut rules {
            self.touch(Kind::SecurityGroup, rule.text("security_group_id"));
            *rule = self.insert_rule(rule);
        }
        Ok(rules)
    }

    pub(super) fn insert_rule(&mut self, fields: &Value) -> Value {
        let defaults = json!({
            "protocol": null,
            "port_range_min": null,
            "port_range_max": null,
            "remote_ip_prefix": null,
            "normalized_cidr": null,
            "remote_group_id": null,
            "remote_address_group_id": null,
            "revision_number": 0,
        });
        self.insert(Kind::Rule, &overlay(defaults, fields))
    }
}

fn normalise(fields: &Value) -> Outcome<Value> {
    let mut rule = fields.clone();
    if !matches!(rule.text("direction"), "ingress" | "egress") {
        return Err(invalid_attribute("direction", format!("{} is not in valid_values", rule["direction"])));
    }
    let ethertype = fields.get("ethertype").map_or("IPv4".into(), plain);
    let Some(ethertype) = ["IPv4", "IPv6"].into_iter().find(|known| known.eq_ignore_ascii_case(&ethertype)) else {
        let message = format!("Security group rule for ethertype '{ethertype}' not supported.");
        return Err(error(400, "SecurityGroupRuleInvalidEtherType", message));
    };
    rule["ethertype"] = json!(ethertype);
    if !fields["protocol"].is_null() {
        rule["protocol"] = json!(protocol(&fields["protocol"], ethertype)?);
    }
    check_ports(&rule)?;
    if rule["port_range_min"] == 1 && rule["port_range_max"] == 65535 {
        rule = overlay(rule, &json!({"port_range_min": null, "port_range_max": null}));
    }
    if !fields["remote_ip_prefix"].is_null() {
        // The prefix keeps its host bits. Only `normalized_cidr` drops them.
        let prefix = remote_prefix(fields, ethertype)?;
        rule = overlay(rule, &json!({"remote_ip_prefix": prefix, "normalized_cidr": prefix.trunc()}));
    }
    Ok(rule)
}

fn protocol(sent: &Value, ethertype: &str) -> Outcome<String> {
    let sent = plain(sent).to_ascii_lowercase();
    match (ethertype, sent.as_str()) {
        ("IPv6", "icmp" | "icmpv6") => Ok("ipv6-icmp".into()),
        ("IPv6", "1") => Ok("58".into()),
        ("IPv4", "icmpv6" | "ipv6-icmp" | "58") => {
            let message = format!("Invalid ethertype IPv4 for protocol {sent}.");
            Err(error(400, "SecurityGroupEthertypeConflictWithProtocol", message))
        }
        _ if protocol_number(&sent).is_some() => Ok(sent),
        _ => {
            let message = format!("Security group rule protocol {sent} not supported.");
            Err(error(400, "SecurityGroupRuleInvalidProtocol", message))
        }
    }
}

fn protocol_number(protocol: &str) -> Option<u8> {
    let named = PROTOCOLS.into_iter().find(|&(name, _)| name == protocol);
    named.map(|(_, number)| number).or_else(|| protocol.parse().ok())
}

fn check_ports(rule: &Value) -> Outcome<()> {
    let min = rule["port_range_min"].as_u64();
    let max = rule["port_range_max"].as_u64();
    let (type_name, message) = match (protocol_number(rule.text("protocol")), min, max) {
        (_, None, None) => return Ok(()),
        (None, ..) => ("SecurityGroupProtocolRequiredWithPorts", "Must also specify protocol if port range is given."),
        // For ICMP the two numbers are a type and a code.
        (Some(1 | 58), ..) => return Ok(()),
        _ if [min, max].into_iter().flatten().any(|port| !(1..=65535).contains(&port)) => {
            ("SecurityGroupInvalidPortValue", "Invalid value for port.")
        }
        (Some(6 | 17 | 33 | 132), Some(min), Some(max)) if min <= max => return Ok(()),
        (Some(6 | 17 | 33 | 132), ..) => {
            ("SecurityGroupInvalidPortRange", "For TCP/UDP protocols, port_range_min must be <= port_range_max")
        }
        _ => ("SecurityGroupInvalidProtocolForPort", "Ports cannot be specified for this protocol."),
    };
    Err(error(400, type_name, message))
}

fn remote_prefix(rule: &Value, ethertype: &str) -> Outcome<IpNet> {
    let text = plain(&rule["remote_ip_prefix"]);
    let prefix = (text.parse::<IpNet>().ok())
        .or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
        .ok_or_else(|| error(400, "InvalidCIDR", format!("Invalid CIDR {text} given as IP prefix.")))?;
    if !rule["remote_group_id"].is_null() {
        let message = "Only one of remote_ip_prefix or remote_group_id or remote_address_group_id \
                       may be provided.";
        return Err(error(400, "SecurityGroupMultipleRemoteEntites", message));
    }
    if prefix.addr().is_ipv4() != (ethertype == "IPv4") {
        let message = format!("Conflicting value ethertype {ethertype} for CIDR {text}");
        return Err(error(400, "SecurityGroupRuleParameterConflict", message));
    }
    Ok(prefix)
}

/// The fields that the duplicate check compares. `tcp` equals `6`, no prefix equals `/0`, and descriptions are ignored.
fn identity(rule: &Value) -> Value {
    let prefix = match rule.text("remote_ip_prefix") {
        "" | "0.0.0.0/0" | "::/0" => None,
        prefix => Some(prefix),
    };
    json!([
        pick(rule, &["direction", "ethertype"]),
        protocol_number(rule.text("protocol")),
        rule["port_range_min"],
        rule["port_range_max"],
        prefix,
        rule["remote_group_id"],
    ])
}
