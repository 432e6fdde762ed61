//! Converts between a security group's permissions, as EC2 has them, and Kubermatic's rules.

use ipnet::IpNet;
use trowel_actuator::kubermatic::{
    ingress::Present,
    opening::{Opening, Source, Traffic},
};
use trowel_kubermatic::{Family, PortRange};

use crate::client::{Parameters, Peer, Permission, SecurityGroup, parameters};

/// For ICMP, the two ports hold a type and a code, and this value stands for all of them.
const ANY_ICMP: i32 = -1;

/// The parameters of a request that adds or revokes these rules, each with its description.
pub fn permissions(group: &str, rules: &[(Opening, Option<&str>)]) -> Parameters {
    let mut asked = parameters([("GroupId", group)]);
    for (n, (Opening(traffic, source), description)) in (1..).zip(rules) {
        let (peers, key, peer) = match source {
            Source::Members(_) => ("Groups", "GroupId", group.to_owned()),
            Source::Range(IpNet::V4(range)) => ("IpRanges", "CidrIp", range.to_string()),
            Source::Range(IpNet::V6(range)) => ("Ipv6Ranges", "CidrIpv6", range.to_string()),
        };
        let (protocol, ports) = match *traffic {
            Traffic::All => ("-1", None),
            Traffic::Icmp => (if key == "CidrIpv6" { "icmpv6" } else { "icmp" }, Some([ANY_ICMP, ANY_ICMP])),
            Traffic::Tcp(PortRange(first, last)) => ("tcp", Some([first, last].map(i32::from))),
            Traffic::Udp(PortRange(first, last)) => ("udp", Some([first, last].map(i32::from))),
        };
        let mut set = |name: &str, value: String| asked.push((format!("IpPermissions.{n}.{name}"), value));
        set("IpProtocol", protocol.to_owned());
        if let Some([from, to]) = ports {
            set("FromPort", from.to_string());
            set("ToPort", to.to_string());
        }
        set(&format!("{peers}.1.{key}"), peer);
        if let Some(description) = description {
            set(&format!("{peers}.1.Description"), (*description).to_owned());
        }
    }
    asked
}

/// The group's inbound rules, without those of a form that Kubermatic never writes.
pub fn present(group: &SecurityGroup) -> Vec<Present> {
    let mut rules = Vec::new();
    for permission in &group.permissions.items {
        for peers in [&permission.groups, &permission.ip_ranges, &permission.ipv6_ranges] {
            rules.extend(peers.items.iter().filter_map(|peer| rule(group, permission, peer)));
        }
    }
    rules
}

fn rule(group: &SecurityGroup, permission: &Permission, peer: &Peer) -> Option<Present> {
    let source =
        if peer.id == group.id { Source::Members(None) } else { Source::Range(peer.id.parse::<IpNet>().ok()?.trunc()) };
    let family = if let Source::Range(range) = source { Some(Family::of(range)) } else { None };
    let ports = || Some(PortRange(permission.from_port.parse().ok()?, permission.to_port.parse().ok()?));
    let any_type = matches!(permission.from_port.as_str(), "" | "-1");
    let traffic = match (permission.ip_protocol.as_str(), family) {
        ("-1", _) => Traffic::All,
        ("tcp" | "6", _) => Traffic::Tcp(ports()?),
        ("udp" | "17", _) => Traffic::Udp(ports()?),
        ("icmp" | "1", Some(Family::Ipv4)) | ("icmpv6" | "58", Some(Family::Ipv6)) if any_type => Traffic::Icmp,
        _ => return None,
    };
    Some(Present { opening: Opening(traffic, source), description: peer.description.clone(), id: String::new() })
}
