//! A security group's rules, one for each source or destination. EC2 lists those of one port range as a single entry.

use std::{collections::BTreeSet, fmt};

use trowel_api::v1::cloud_change::Action;
use trowel_cloud::{Result, StepResult, pass::Label};

use super::context::{Context, difference};
use crate::client::{Permission, SecurityGroup, Service, parameters};

pub const INBOUND: &str = "inbound rules of group";
pub const OUTBOUND: &str = "outbound rules of group";
const ALL_PROTOCOLS: &str = "-1";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub is_outbound: bool,
    protocol: String,
    /// `None` for a protocol that has no ports.
    ports: Option<(String, String)>,
    /// A range, a group or a prefix list.
    pub peer: String,
}

impl Rule {
    pub fn inbound(protocol: &str, (from, to): (u16, u16), peer: &str) -> Self {
        let ports = Some((from.to_string(), to.to_string()));
        Self { is_outbound: false, protocol: protocol.to_owned(), ports, peer: canonical(peer) }
    }

    pub fn everything(is_outbound: bool, peer: &str) -> Self {
        Self { is_outbound, protocol: ALL_PROTOCOLS.to_owned(), ports: None, peer: canonical(peer) }
    }

    pub fn all_of(group: &SecurityGroup) -> BTreeSet<Self> {
        let inbound = group.permissions.items.iter().flat_map(|permission| Self::split(permission, false));
        inbound
            .chain(group.outbound_permissions.items.iter().flat_map(|permission| Self::split(permission, true)))
            .collect()
    }

    fn split(permission: &Permission, is_outbound: bool) -> impl Iterator<Item = Self> {
        let Permission { ip_protocol, from_port, to_port, groups, ip_ranges, ipv6_ranges, prefix_list_ids } =
            permission;
        let ports =
            (ip_protocol != ALL_PROTOCOLS && !from_port.is_empty()).then(|| (from_port.clone(), to_port.clone()));
        let peers = [groups, ip_ranges, ipv6_ranges, prefix_list_ids].into_iter().flat_map(|peers| &peers.items);
        peers.map(move |peer| Self {
            is_outbound,
            protocol: ip_protocol.clone(),
            ports: ports.clone(),
            peer: canonical(&peer.id),
        })
    }

    fn parameters(&self, n: usize) -> Vec<(String, String)> {
        let peer = match &self.peer {
            peer if peer.starts_with("sg-") => "Groups.1.GroupId",
            peer if peer.starts_with("pl-") => "PrefixListIds.1.PrefixListId",
            peer if peer.contains(':') => "Ipv6Ranges.1.CidrIpv6",
            _ => "IpRanges.1.CidrIp",
        };
        let ports = self.ports.iter().flat_map(|(from, to)| [("FromPort", from), ("ToPort", to)]);
        let all = [("IpProtocol", &self.protocol), (peer, &self.peer)].into_iter().chain(ports);
        all.map(|(name, value)| (format!("IpPermissions.{n}.{name}"), value.clone())).collect()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.ports {
            None if self.protocol == ALL_PROTOCOLS => write!(f, "everything")?,
            None => write!(f, "protocol {}", self.protocol)?,
            Some((from, to)) if from == to => write!(f, "{} {from}", self.protocol)?,
            Some((from, to)) => write!(f, "{} {from}-{to}", self.protocol)?,
        }
        write!(f, " {} {}", if self.is_outbound { "to" } else { "from" }, self.peer)
    }
}

/// EC2 stores a range without its host bits.
fn canonical(peer: &str) -> String {
    peer.parse::<ipnet::IpNet>().map_or_else(|_| peer.to_owned(), |range| range.trunc().to_string())
}

/// Makes one change for each direction.
pub async fn change(cx: &Context<'_>, group: &SecurityGroup, added: &[&Rule], revoked: &[&Rule]) -> StepResult<()> {
    let [inbound, outbound] = [false, true].map(|is_outbound| change_one_way(cx, group, is_outbound, added, revoked));
    let (inbound, outbound) = futures::join!(inbound, outbound);
    inbound.and(outbound)
}

/// Adds before it revokes, so that no traffic which is to stay is ever refused.
async fn change_one_way(
    cx: &Context<'_>,
    group: &SecurityGroup,
    is_outbound: bool,
    added: &[&Rule],
    revoked: &[&Rule],
) -> StepResult<()> {
    let (kind, direction) = if is_outbound { (OUTBOUND, "Egress") } else { (INBOUND, "Ingress") };
    let [added, revoked] =
        [added, revoked].map(|rules| Vec::from_iter(rules.iter().copied().filter(|it| it.is_outbound == is_outbound)));
    let mut differences = Vec::from_iter(added.iter().map(|rule| difference("rule", "", &rule.to_string())));
    differences.extend(revoked.iter().map(|rule| difference("rule", &rule.to_string(), "")));
    let writes = async {
        send(cx, &group.id, &format!("AuthorizeSecurityGroup{direction}"), &added).await?;
        send(cx, &group.id, &format!("RevokeSecurityGroup{direction}"), &revoked).await
    };
    cx.adjust(Label { kind, name: &group.name }, Action::Update, &group.id, differences, writes).await
}

async fn send(cx: &Context<'_>, group: &str, action: &str, rules: &[&Rule]) -> Result<()> {
    if rules.is_empty() {
        return Ok(());
    }
    let mut asked = parameters([("GroupId", group)]);
    asked.extend((1..).zip(rules).flat_map(|(n, rule)| rule.parameters(n)));
    cx.write(Service::Ec2, action, asked).await.map(drop)
}
