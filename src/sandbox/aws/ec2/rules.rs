//! A security group's rules. A rule has one source, which for egress is really its destination. Requests and replies
//! group rules into permissions, which have many.

use std::collections::BTreeMap;

use ipnet::{Ipv4Net, Ipv6Net};
use serde_json::{Value, json};

use super::validation::{checked_label, invalid_value};
use crate::aws::form::Form;
use crate::aws::wire::Outcome;

const SOURCE_LISTS: [(Source, &str); 4] = [
    (Source::Ipv4, "IpRanges"),
    (Source::Ipv6, "Ipv6Ranges"),
    (Source::Group, "Groups"),
    (Source::PrefixList, "PrefixListIds"),
];

#[derive(Clone)]
pub struct Rule {
    /// A CIDR, or the ID of a group or a prefix list.
    pub source: String,
    pub kind: Source,
    pub direction: Direction,
    pub traffic: Traffic,
    description: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Ipv4,
    Ipv6,
    Group,
    PrefixList,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Ingress,
    Egress,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Traffic {
    pub protocol: String,
    ports: Option<(i32, i32)>,
}

impl Rule {
    pub fn everything(direction: Direction, kind: Source, source: &str) -> Rule {
        let traffic = Traffic { protocol: "-1".into(), ports: None };
        Rule { source: source.into(), kind, direction, traffic, description: None }
    }

    /// Rules that differ only in their description are the same rule.
    pub fn is_among(&self, rules: &[Rule]) -> bool {
        rules.iter().any(|other| {
            other.direction == self.direction && other.source == self.source && other.traffic == self.traffic
        })
    }
}

/// Reads a request's `IpPermissions` as one rule for each source.
pub fn read_permissions(form: &Form, direction: Direction) -> Outcome<Vec<Rule>> {
    let mut rules = Vec::new();
    for permission in form.list("IpPermissions") {
        let traffic = traffic(permission)?;
        for (kind, list) in SOURCE_LISTS {
            for entry in permission.list(list) {
                let description = entry.get("Description").map(checked_label).transpose()?.map(String::from);
                rules.push(Rule {
                    source: source(kind, entry)?,
                    kind,
                    direction,
                    traffic: traffic.clone(),
                    description,
                });
            }
        }
    }
    Ok(rules)
}

/// Groups the rules into one permission for each protocol and range of ports.
pub fn merged<'a>(rules: impl IntoIterator<Item = &'a Rule>, account: &str) -> Value {
    let mut permissions = BTreeMap::<_, [Vec<Value>; 4]>::new();
    for Rule { source, kind, traffic, description, .. } in rules {
        let [ipv4, ipv6, groups, lists] = permissions.entry(traffic).or_default();
        match kind {
            Source::Ipv4 => ipv4.push(json!({"cidrIp": source, "description": description})),
            Source::Ipv6 => ipv6.push(json!({"cidrIpv6": source, "description": description})),
            Source::Group => groups.push(json!({"groupId": source, "userId": account, "description": description})),
            Source::PrefixList => lists.push(json!({"prefixListId": source, "description": description})),
        }
    }
    let permissions = permissions.into_iter().map(|(traffic, [ipv4, ipv6, groups, lists])| {
        let (from, to) = traffic.ports.unzip();
        json!({
            "ipProtocol": traffic.protocol, "fromPort": from, "toPort": to,
            "ipRanges": ipv4, "ipv6Ranges": ipv6, "groups": groups, "prefixListIds": lists,
        })
    });
    permissions.collect()
}

/// EC2 clears a CIDR's host bits, so a reply may show a different text from the request.
fn source(kind: Source, entry: &Form) -> Outcome<String> {
    let cidr = match kind {
        Source::Ipv4 => entry.required("CidrIp")?.parse().map(|cidr: Ipv4Net| cidr.trunc().to_string()),
        Source::Ipv6 => entry.required("CidrIpv6")?.parse().map(|cidr: Ipv6Net| cidr.trunc().to_string()),
        Source::Group => return entry.required("GroupId").map(String::from),
        Source::PrefixList => return entry.required("PrefixListId").map(String::from),
    };
    cidr.map_err(|_| invalid_value("CIDR block is malformed"))
}

fn traffic(permission: &Form) -> Outcome<Traffic> {
    let port = |name| permission.get(name).and_then(|port| port.parse::<i32>().ok());
    let ports = port("FromPort").zip(port("ToPort"));
    let transport = ports.filter(|&(from, to)| 0 <= from && from <= to && to <= 65535);
    // For ICMP the two numbers are a type and a code, and -1 matches any.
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
