//! The nodes' security group. One that the user supplied gets no rule.

use serde_json::{Value, json};
use trowel_api::v1::Difference;
use trowel_kubermatic::{Family, Networking, PortRange, annotation::ADOPTED_RULES};

use super::{CLOUD, Context, Part, named::Named};
use crate::{
    Kind, Result,
    kubermatic::{
        ingress::{Ingress, Opening, Present, Source, Traffic},
        missing,
    },
    openstack::client::{Identity, Object, Rule, SecurityGroup},
    pass::{Step, all},
    resource::{Resource, Spec},
};

const FIELD: &str = "securityGroups";
/// Kubermatic's, by which a group is known to be its work.
const DESCRIPTION: &str = "Contains security rules for the Kubernetes worker nodes";

fn named<'a>(cx: &'a Context<'a>) -> Named<'a, SecurityGroup> {
    Named::new(cx, cx.input.name_in(FIELD))
}

/// Kubermatic adds its finalizer last, so a crash leaves a group without one.
pub async fn adopt(cx: &Context<'_>) -> Step<()> {
    let group = named(cx);
    let found = cx.about::<SecurityGroup, _>(&group.name, group.candidates().await)?;
    if group.name == cx.input.cluster.default_name() && found.iter().any(|it| it.identity.description == DESCRIPTION) {
        cx.claim(Part::SecurityGroup);
    }
    Ok(())
}

/// The finalizer is not enough: the webhook lets a list of names become one of them.
pub async fn own(cx: &Context<'_>) -> Step<Vec<SecurityGroup>> {
    if !cx.owns(Part::SecurityGroup) {
        return Ok(Vec::new());
    }
    let group = named(cx);
    let mut found = cx.about::<SecurityGroup, _>(&group.name, group.candidates().await)?;
    let is_the_one = found.len() == 1 && group.name == cx.input.cluster.default_name();
    found.retain(|it| is_the_one || it.identity.description == DESCRIPTION);
    Ok(found)
}

/// Whether one is to be made.
pub async fn is_missing(cx: &Context<'_>) -> Step<bool> {
    let (pass, group) = (cx.input.pass, named(cx));
    let is_ours_to_make = group.name == cx.input.cluster.default_name() || cx.owns(Part::SecurityGroup);
    if !own(cx).await?.is_empty() {
        return Ok(false);
    }
    for (named, found) in listed(cx).await? {
        match found.into_iter().next() {
            Some(found) => drop(pass.leave(&named, found)),
            None if is_ours_to_make && named.name == group.name => return Ok(true),
            None => return Err(pass.stop_step(named.label(), missing(CLOUD, FIELD))),
        }
    }
    Ok(false)
}

pub async fn ensure(cx: &Context<'_>, networking: &Networking, is_missing: bool) -> Step<()> {
    let members = networking.families.iter().copied().map(Some);
    let ingress = Ingress::new(networking, members, cx.input.cluster.annotation(ADOPTED_RULES)).sparing();
    let (own, group) = (own(cx).await?, named(cx));
    let groups = match own.as_slice() {
        [] if !is_missing => Vec::new(),
        [] => vec![group],
        // Kubermatic may have made two, and the nodes could be in either.
        several => several.iter().map(|found| Named::of(cx, found)).collect(),
    };
    for group in &groups {
        let found = cx.input.pass.ensure(group, &GroupSpec { group, ingress: &ingress }).await?;
        ingress.settle(&cx.input, &present(&found));
    }
    Ok(())
}

/// The first numbered migration. As in 2020, it is for the user's groups too.
pub async fn allow_icmp(cx: &Context<'_>) -> Step<()> {
    if cx.input.ledger.field(FIELD).is_empty() {
        return Ok(());
    }
    let found: Vec<_> = listed(cx).await?.into_iter().flat_map(|(_, found)| found).collect();
    let allow = async |found| {
        let group = &Named::of(cx, found);
        cx.input.pass.ensure(group, &GroupSpec { group, ingress: &Ingress::only_icmp() }).await.map(drop)
    };
    all(found.iter().filter(|it| cx.session.is_in_project(it.identity())).map(allow).collect()).await
}

/// An older Cluster may name several, with commas.
async fn listed<'a>(cx: &'a Context<'a>) -> Step<Vec<(Named<'a, SecurityGroup>, Vec<SecurityGroup>)>> {
    let mut groups = Vec::new();
    for name in cx.input.name_in(FIELD).split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let named = Named::new(cx, name.to_owned());
        let found = cx.about::<SecurityGroup, _>(name, named.visible().await)?;
        groups.push((named, found));
    }
    Ok(groups)
}

struct GroupSpec<'a> {
    group: &'a Named<'a, SecurityGroup>,
    ingress: &'a Ingress,
}

impl Spec<Named<'_, SecurityGroup>> for GroupSpec<'_> {
    fn diff(&self, found: Option<&SecurityGroup>) -> Vec<Difference> {
        self.ingress.diff(&found.map(present).unwrap_or_default())
    }

    async fn create(&self) -> Result<SecurityGroup> {
        self.group.cx.session.create(json!({"name": self.group.name, "description": DESCRIPTION})).await
    }

    async fn update(&self, found: &SecurityGroup) -> Result<SecurityGroup> {
        let (session, present) = (&self.group.cx.session, present(found));
        let missing = self.ingress.missing(&present);
        let rules = |icmpv6| missing.iter().map(|(opening, note)| fields(found, *opening, *note, icmpv6)).collect();
        // The new ones first, so that a source that is in both is never shut out.
        if !missing.is_empty() {
            match session.create_rules(rules("ipv6-icmp")).await {
                // Neutron before Mitaka knows it by another name.
                Err(error) if error.kind == Kind::Configuration && rules("icmpv6") != rules("ipv6-icmp") => {
                    session.create_rules(rules("icmpv6")).await.map_err(|_| error)
                }
                result => result,
            }?;
        }
        let stale = self.ingress.stale(&present);
        for rule in found.rules.iter().filter(|rule| stale.iter().any(|stale| stale.id == rule.id())) {
            session.delete(rule).await?;
        }
        Ok(found.clone())
    }

    fn planned(&self, found: Option<SecurityGroup>) -> SecurityGroup {
        found.unwrap_or(SecurityGroup { identity: Identity::planned(&self.group.name), rules: Vec::new() })
    }
}

fn fields(group: &SecurityGroup, Opening(traffic, source): Opening, description: Option<&str>, icmpv6: &str) -> Value {
    let (family, members, range) = match source {
        Source::Members(family) => (family.unwrap_or(Family::Ipv4), Some(group.id()), None),
        Source::Range(range) => (Family::of(range), None, Some(range)),
    };
    let (protocol, ports) = match traffic {
        Traffic::All => (None, None),
        Traffic::Icmp => (Some(if family == Family::Ipv4 { "icmp" } else { icmpv6 }), None),
        Traffic::Tcp(ports) => (Some("tcp"), Some(ports)),
        Traffic::Udp(ports) => (Some("udp"), Some(ports)),
    };
    trowel_api::patch::pruned(&json!({
        "security_group_id": group.id(),
        "direction": "ingress",
        "ethertype": if family == Family::Ipv4 { "IPv4" } else { "IPv6" },
        "protocol": protocol,
        "port_range_min": ports.map(|ports| ports.0),
        "port_range_max": ports.map(|ports| ports.1),
        "remote_group_id": members,
        "remote_ip_prefix": range,
        "description": description,
    }))
}

/// Without the rules that could be none of ours.
fn present(group: &SecurityGroup) -> Vec<Present> {
    let read = |rule: &Rule| {
        let family = if rule.ethertype == "IPv6" { Family::Ipv6 } else { Family::Ipv4 };
        let source = match rule.remote_group() {
            Some(id) => (id == group.id()).then_some(Source::Members(Some(family)))?,
            None => Source::Range(rule.remote_range().unwrap_or(family.anywhere())),
        };
        let (first, last) = rule.ports().unwrap_or((1, 65535));
        let ports = PortRange(first.try_into().ok()?, last.try_into().ok()?);
        let traffic = match rule.protocol().as_deref() {
            None => Traffic::All,
            Some("icmp") if rule.port_range_min.is_none() => Traffic::Icmp,
            Some("tcp") => Traffic::Tcp(ports),
            Some("udp") => Traffic::Udp(ports),
            Some(_) => return None,
        };
        let Identity { id, description, .. } = rule.identity.clone();
        Some(Present { opening: Opening(traffic, source), description, id })
    };
    let inbound =
        group.rules.iter().filter(|rule| rule.direction == "ingress" && rule.remote_address_group_id.is_none());
    inbound.filter_map(read).collect()
}
