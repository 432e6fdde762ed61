//! Ingress rules. A rule has one source; a permission, in which they travel, has many.

use std::collections::BTreeMap;

use ipnet::{Ipv4Net, Ipv6Net};
use serde_json::{Value, json};

use super::groups::label;
use super::kinds::{GROUP, VPC};
use super::{Region, invalid_value};
use crate::aws::form::{Form, missing};
use crate::aws::wire::{Outcome, bad_request};
use crate::json::Fields;

/// The default quota, for each IP family. A rule from a group counts towards both.
const QUOTA: usize = 60;

#[derive(Clone)]
pub struct Rule {
    /// A CIDR, or a group's ID.
    pub source: String,
    kind: Source,
    traffic: Traffic,
    description: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Ipv4,
    Ipv6,
    Group,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Traffic {
    protocol: String,
    ports: Option<(i32, i32)>,
}

impl Rule {
    pub fn everything_from(group: String) -> Rule {
        let traffic = Traffic { protocol: "-1".into(), ports: None };
        Rule { source: group, kind: Source::Group, traffic, description: None }
    }

    /// A description does not tell two rules apart.
    fn is_among(&self, rules: &[Rule]) -> bool {
        rules.iter().any(|other| other.source == self.source && other.traffic == self.traffic)
    }
}

impl Region {
    /// Adds all the rules or none.
    pub(super) fn authorize(&mut self, form: &Form) -> Outcome {
        let (id, asked) = self.asked(form)?;
        asked.iter().filter(|it| it.kind == Source::Group).try_for_each(|it| self.get(&GROUP, &it.source).map(drop))?;
        let rules = self.rules.entry(id.into()).or_default();
        if let Some(rule) = asked.iter().find(|rule| rule.is_among(rules)) {
            let source = &rule.source;
            let protocol = &rule.traffic.protocol;
            let message = format!("the specified rule \"peer: {source}, {protocol}, ALLOW\" already exists");
            return Err(bad_request("InvalidPermission.Duplicate", message));
        }
        let count_without = |family| rules.iter().chain(&asked).filter(|rule| rule.kind != family).count();
        if count_without(Source::Ipv4).max(count_without(Source::Ipv6)) > QUOTA {
            let message = "The maximum number of rules per security group has been reached.";
            return Err(bad_request("RulesPerSecurityGroupLimitExceeded", message));
        }
        if asked.iter().enumerate().any(|(index, rule)| rule.is_among(&asked[..index])) {
            return Err(invalid_value("The same permission must not appear multiple times"));
        }
        rules.extend(asked);
        Ok(Value::Null)
    }

    /// A rule that is not there is an error, except in a default VPC, which only reports it.
    pub(super) fn revoke(&mut self, form: &Form) -> Outcome {
        let (id, asked) = self.asked(form)?;
        let is_lenient = self.get(&VPC, self.get(&GROUP, id)?.text("vpcId"))?.flag("isDefault");
        let rules = self.rules.entry(id.into()).or_default();
        let unknown: Vec<_> = asked.iter().filter(|rule| !rule.is_among(rules)).cloned().collect();
        if !unknown.is_empty() && !is_lenient {
            let message = "The specified rule does not exist in this security group.";
            return Err(bad_request("InvalidPermission.NotFound", message));
        }
        rules.retain(|rule| !rule.is_among(&asked));
        let unknown = (!unknown.is_empty()).then(|| merged(&unknown, &self.account));
        Ok(json!({"return": true, "unknownIpPermissionSet": unknown}))
    }

    /// The group and the rules that a request names.
    fn asked<'a>(&self, form: &'a Form) -> Outcome<(&'a str, Vec<Rule>)> {
        let id = form.required("GroupId")?;
        self.get(&GROUP, id)?;
        form.list("IpPermissions").next().ok_or_else(|| missing("IpPermissions"))?;
        let mut rules = Vec::new();
        for permission in form.list("IpPermissions") {
            let traffic = traffic(permission)?;
            for (kind, list) in [(Source::Ipv4, "IpRanges"), (Source::Ipv6, "Ipv6Ranges"), (Source::Group, "Groups")] {
                for entry in permission.list(list) {
                    let description = entry.get("Description").map(label).transpose()?.map(String::from);
                    rules.push(Rule { source: source(kind, entry)?, kind, traffic: traffic.clone(), description });
                }
            }
        }
        Ok((id, rules))
    }
}

/// One permission for each protocol and range of ports.
pub fn merged(rules: &[Rule], account: &str) -> Value {
    let mut permissions = BTreeMap::<_, [Vec<Value>; 3]>::new();
    for Rule { source, kind, traffic, description } in rules {
        let [ipv4, ipv6, groups] = permissions.entry(traffic).or_default();
        match kind {
            Source::Ipv4 => ipv4.push(json!({"cidrIp": source, "description": description})),
            Source::Ipv6 => ipv6.push(json!({"cidrIpv6": source, "description": description})),
            Source::Group => groups.push(json!({"groupId": source, "userId": account, "description": description})),
        }
    }
    let permissions = permissions.into_iter().map(|(traffic, [ipv4, ipv6, groups])| {
        let (from, to) = traffic.ports.unzip();
        json!({
            "ipProtocol": traffic.protocol, "fromPort": from, "toPort": to,
            "ipRanges": ipv4, "ipv6Ranges": ipv6, "groups": groups, "prefixListIds": [],
        })
    });
    permissions.collect()
}

/// EC2 clears a CIDR's host bits, so it may show another text than it was sent.
fn source(kind: Source, entry: &Form) -> Outcome<String> {
    let cidr = match kind {
        Source::Ipv4 => entry.required("CidrIp")?.parse().map(|cidr: Ipv4Net| cidr.trunc().to_string()),
        Source::Ipv6 => entry.required("CidrIpv6")?.parse().map(|cidr: Ipv6Net| cidr.trunc().to_string()),
        Source::Group => return entry.required("GroupId").map(String::from),
    };
    cidr.map_err(|_| invalid_value("CIDR block is malformed"))
}

fn traffic(permission: &Form) -> Outcome<Traffic> {
    let port = |name| permission.get(name).and_then(|port| port.parse::<i32>().ok());
    let ports = port("FromPort").zip(port("ToPort"));
    let transport = ports.filter(|&(from, to)| 0 <= from && from <= to && to <= 65535);
    // For ICMP the two are a type and a code, and -1 is any.
    let is_icmp = |&(kind, code): &(i32, i32)| (kind, code) == (-1, -1) || matches!((kind, code), (0..=255, -1..=255));
    let asked = permission.required("IpProtocol")?.to_lowercase();
    let (protocol, ports) = match asked.as_str() {
        "tcp" | "6" => ("tcp", transport),
        "udp" | "17" => ("udp", transport),
        "icmp" | "1" => ("icmp", ports.filter(is_icmp)),
        "icmpv6" | "58" => ("icmpv6", ports.or(Some((-1, -1))).filter(is_icmp)),
        other if other == "-1" || other.parse::<u8>().is_ok() => return Ok(Traffic { protocol: asked, ports: None }),
        other => return Err(invalid_value(format!("Invalid value '{other}' for IP protocol. Unknown protocol."))),
    };
    let ports = ports.ok_or_else(|| invalid_value(format!("Invalid or missing port range for {protocol}.")))?;
    Ok(Traffic { protocol: protocol.into(), ports: Some(ports) })
}
