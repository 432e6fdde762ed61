//! The nodes' security group, and the VPC's default group, which is to allow nothing.

use std::collections::BTreeSet;

use trowel_api::UNKNOWN;
use trowel_cloud::{Kind, StepResult, pass::Label, resource::Resource};

use super::{
    config::{Config, Purpose},
    context::Context,
    keys,
    own::Own,
    routes::{ANY_IPV4, ANY_IPV6},
    rules::{self, Rule},
};
use crate::client::{Object, SecurityGroup};

const NODE_PORTS: (u16, u16) = (30000, 32767);
const NFS: (u16, u16) = (2049, 2049);
const SSH: (u16, u16) = (22, 22);

/// A range of one of the zones' subnets, in either family.
pub type ZoneRange = (Purpose, String);

pub async fn ensure_nodes_group(cx: &Context<'_>, vpc: &str) -> StepResult<SecurityGroup> {
    let name = &cx.named("nodes");
    let own = Own::new(cx, name, keys::NODES_GROUP)
        .within(vpc)
        .only_if(|group: &SecurityGroup| group.name == *name)
        .with("VpcId", vpc)
        .with("GroupName", name)
        .with("GroupDescription", "Security group for nodes")
        .planning(SecurityGroup { name: name.clone(), ..SecurityGroup::default() });
    let group = own.ensure().await?;
    if cx.pass.is_dry_run() || !cx.pass.has_created(&group.id) {
        return Ok(group);
    }
    // The reply to the create does not have the rules that a new group starts with.
    let found = cx.pass.about(own.label(), cx.reread(&group.id).await)?;
    cx.pass
        .about(own.label(), found.ok_or_else(|| Kind::Waiting.because("AWS has created it, and does not list it yet")))
}

/// Every other rule is revoked, as the Go extension does, except that of a Bastion.
pub async fn ensure_rules(
    cx: &Context<'_>,
    config: &Config,
    vpc: &str,
    group: &SecurityGroup,
    ranges: &[ZoneRange],
) -> StepResult<()> {
    let wanted = wanted_rules(config, &group.id, ranges);
    let mut existing = Rule::all_of(group);
    if group.id == UNKNOWN {
        // The rules that a new group starts with.
        existing.insert(Rule::everything(true, ANY_IPV4));
        existing.extend(config.needs_ipv6_block.then(|| Rule::everything(true, ANY_IPV6)));
    }
    let mut revoked = Vec::from_iter(existing.difference(&wanted));
    if revoked.iter().any(|rule| **rule == Rule::inbound("tcp", SSH, &rule.peer)) {
        let groups: Vec<SecurityGroup> = cx.pass.check(cx.within(vpc).await)?;
        let of_bastions = groups.iter().filter(|it| it.name.starts_with(&cx.named("")) && it.name.ends_with("-bsg"));
        let spared = Vec::from_iter(of_bastions.map(|bastion| Rule::inbound("tcp", SSH, &bastion.id)));
        revoked.retain(|rule| !spared.contains(rule));
    }
    rules::change(cx, group, &Vec::from_iter(wanted.difference(&existing)), &revoked).await
}

fn wanted_rules(config: &Config, group: &str, ranges: &[ZoneRange]) -> BTreeSet<Rule> {
    let is_of_shoot =
        |range: &str| if range.contains(':') || range == UNKNOWN { config.has_ipv6 } else { config.has_ipv4 };
    let node_ports = |range: &str| ["tcp", "udp"].map(|protocol| Rule::inbound(protocol, NODE_PORTS, range));
    let mut rules = BTreeSet::from([Rule::everything(false, group)]);
    rules.extend(config.has_efa_pool.then(|| Rule::everything(true, group)));
    for anywhere in [ANY_IPV4, ANY_IPV6].into_iter().filter(|range| is_of_shoot(range)) {
        rules.extend(node_ports(anywhere));
        rules.insert(Rule::everything(true, anywhere));
    }
    for (purpose, range) in ranges.iter().filter(|(_, range)| is_of_shoot(range)) {
        match purpose {
            Purpose::Workers => rules.extend(config.file_system.as_ref().map(|_| Rule::inbound("tcp", NFS, range))),
            Purpose::Internal | Purpose::Public => rules.extend(node_ports(range)),
        }
    }
    rules
}

pub async fn empty_default_group(cx: &Context<'_>, vpc: &str) -> StepResult<()> {
    let label = Label { kind: SecurityGroup::KIND, name: "default" };
    if vpc == UNKNOWN {
        let group = SecurityGroup { id: UNKNOWN.to_owned(), name: "default".to_owned(), ..SecurityGroup::default() };
        return rules::change(cx, &group, &[], &[&Rule::everything(false, UNKNOWN), &Rule::everything(true, ANY_IPV4)])
            .await;
    }
    let groups: Vec<SecurityGroup> = cx.pass.about(label, cx.within(vpc).await)?;
    let group = groups.iter().find(|group| group.name == "default");
    let group = cx.pass.about(label, group.ok_or_else(|| Kind::Waiting.because("AWS does not list it yet")))?;
    cx.pass.remember(keys::DEFAULT_GROUP, &group.id);
    rules::change(cx, group, &[], &Vec::from_iter(&Rule::all_of(group))).await
}
