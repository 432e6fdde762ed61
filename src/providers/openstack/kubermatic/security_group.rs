//! The nodes' security group. One that the user supplied gets no rule.

use itertools::Itertools;
use serde_json::{Value, json};
use trowel_actuator::kubermatic::{
    NodePortRules,
    ingress::{Ingress, Present},
    missing,
    opening::{Opening, Source, Traffic},
};
use trowel_api::v1::{Difference, cloud_change::Action};
use trowel_cloud::{
    Kind, Result,
    pass::{StepResult, all},
    resource::{Resource, Spec},
};
use trowel_kubermatic::{
    Family, Networking, PortRange,
    annotation::{ADOPTED_RULES, SKIP_ROUTER},
};

use super::{
    context::{Context, is_refusal},
    named::Named,
    part::{CLOUD, Part, ROUTER_FIELD, SECURITY_GROUPS_FIELD, subnet_field},
};
use crate::client::{Identity, Object, Rule, SecurityGroup};

/// Kubermatic's description, by which a group is known to be its work. Trowel appends its mark.
const DESCRIPTION: &str = "Contains security rules for the Kubernetes worker nodes";

pub fn named<'a>(cx: &'a Context<'a>) -> Named<'a, SecurityGroup> {
    Named::new(cx, cx.input.name_in(SECURITY_GROUPS_FIELD))
}

/// Kubermatic adds its finalizer last, so a crash leaves a group without one.
pub async fn adopt(cx: &Context<'_>) -> StepResult<()> {
    let group = named(cx);
    let found = cx.about::<SecurityGroup, _>(&group.name, group.candidates().await)?;
    let has_default_name = group.name == cx.input.cluster.default_name();
    if found.iter().any(|group| cx.has_made(group) || (has_default_name && group.identity.description == DESCRIPTION)) {
        cx.claim(Part::SecurityGroup);
    }
    Ok(())
}

/// The finalizer is not enough: the webhook lets a list of names become one of them.
async fn own(cx: &Context<'_>) -> Result<Vec<SecurityGroup>> {
    let group = named(cx);
    let mut found = group.candidates().await?;
    let is_the_one = found.len() == 1 && group.name == cx.input.cluster.default_name();
    found.retain(|group| is_the_one || group.identity.description == DESCRIPTION || cx.has_made(group));
    Ok(found)
}

/// Returns a list, since Kubermatic may have made two groups, and the nodes could be in either.
pub async fn find_own(cx: &Context<'_>) -> StepResult<Vec<SecurityGroup>> {
    if !cx.owns(Part::SecurityGroup) {
        return Ok(Vec::new());
    }
    let group = named(cx);
    let lookup = async {
        let any = || async { Ok(group.visible().await?.into_iter().next()) };
        let Some(seen) = cx.look(&group.name, cx.expects(Part::SecurityGroup), any).await? else {
            return Ok(Vec::new());
        };
        // The next read may come from another replica, which is behind.
        if group.visible().await?.iter().all(|listed| listed.id() != seen.id()) {
            return Err(Kind::Waiting.because("Neutron's lists disagree on whether it exists"));
        }
        own(cx).await
    };
    cx.about::<SecurityGroup, _>(&group.name, lookup.await)
}

/// The cluster's own groups, with any that have been renamed. Only the mark identifies those.
pub async fn find_to_delete(cx: &Context<'_>) -> StepResult<Vec<SecurityGroup>> {
    let mut groups = find_own(cx).await?;
    if cx.owns(Part::SecurityGroup) {
        let filter = vec![("description", cx.mark.after(DESCRIPTION))];
        let marked: Vec<SecurityGroup> = match cx.session.list(&filter).await {
            // Descriptions are an extension of Neutron.
            Err(error) if is_refusal(&error) => Vec::new(),
            listed => cx.about::<SecurityGroup, _>(&named(cx).name, listed)?,
        };
        groups.extend(
            marked.into_iter().filter(|group| cx.has_made(group) && cx.session.is_in_project(group.identity())),
        );
    }
    Ok(groups.into_iter().unique_by(|group| group.id().to_owned()).collect())
}

/// Whether one is to be made.
pub async fn is_missing(cx: &Context<'_>) -> StepResult<bool> {
    let pass = cx.input.pass;
    let group = named(cx);
    let is_ours_to_make = group.name == cx.input.cluster.default_name() || cx.owns(Part::SecurityGroup);
    if !find_own(cx).await?.is_empty() {
        return Ok(false);
    }
    for named in listed(cx).await? {
        let any = || async { Ok(named.visible().await?.into_iter().next()) };
        match pass.about(named.label(), cx.look(&named.name, cx.expects(Part::SecurityGroup), any).await)? {
            Some(found) => {
                pass.leave(&named, found);
            }
            None if is_ours_to_make && named.name == group.name => return Ok(true),
            None => return Err(pass.stop_step(named.label(), missing(CLOUD, SECURITY_GROUPS_FIELD))),
        }
    }
    Ok(false)
}

pub async fn ensure(cx: &Context<'_>, networking: &Networking, is_missing: bool) -> StepResult<()> {
    let pass = cx.input.pass;
    let group = &named(cx);
    let node_ports = &NodePortRules::new(pass, networking);
    if is_missing {
        let ingress = &ingress(cx, networking);
        let made = pass.ensure(group, &GroupSpec { group, ingress, node_ports: Some(node_ports) }).await?;
        ingress.settle(&cx.input, &present(&made));
        return Ok(());
    }
    let mut own = find_own(cx).await?;
    if own.len() > 1 && own.iter().all(|found| cx.has_made(found)) {
        // The machine controller finds the group by its name, so only one can stay.
        if let Some(kept) = pass.about(group.label(), cx.session.choose(&cx.mark, own.clone()).await)? {
            group.remove_duplicates(&kept).await?;
            own = vec![kept];
        }
    }
    for found in &own {
        follow_spec(cx, networking, node_ports, found).await?;
    }
    node_ports.are_in_place();
    Ok(())
}

fn ingress(cx: &Context<'_>, networking: &Networking) -> Ingress {
    Ingress::new(networking, networking.families.iter().copied().map(Some), cx.input.cluster.annotation(ADOPTED_RULES))
}

async fn follow_spec(
    cx: &Context<'_>,
    networking: &Networking,
    node_ports: &NodePortRules<'_>,
    found: &SecurityGroup,
) -> StepResult<()> {
    let pass = cx.input.pass;
    let rules = present(found);
    // Kubermatic makes the group before the subnet and the router, and may have been stopped in between.
    let skips_router = cx.input.cluster.annotation(SKIP_ROUTER).eq_ignore_ascii_case("true");
    let has_subnet = !cx.stored(subnet_field(Family::Ipv4)).is_empty();
    let has_run = has_subnet && (skips_router || !cx.stored(ROUTER_FIELD).is_empty());
    let is_unfinished = rules.is_empty() && !has_run;
    let mut ingress = ingress(cx, networking);
    if !cx.has_made(found) && !is_unfinished {
        ingress = ingress.sparing();
    }
    let group = &Named::of(cx, found);
    let spec = GroupSpec { group, ingress: &ingress, node_ports: Some(node_ports) };
    if ingress.is_kubermatics(&rules) && ingress.stale(&rules).is_empty() {
        // The spec takes nothing away, so this only puts back what Kubermatic would leave missing.
        pass.keep(group, found.clone(), true);
        let differences = ingress.diff(&rules);
        if !differences.is_empty() {
            cx.optional_write(found, Action::Update, differences, async { spec.update(found).await.map(drop) }).await?;
        }
    } else {
        pass.ensure(group, &spec).await?;
    }
    ingress.settle(&cx.input, &rules);
    Ok(())
}

/// Kubermatic's first numbered migration. As when it was written in 2020, it applies to the user's groups too.
pub async fn allow_icmp(cx: &Context<'_>) -> StepResult<()> {
    if cx.input.draft.field(SECURITY_GROUPS_FIELD).is_empty() {
        return Ok(());
    }
    let mut found = Vec::new();
    for named in listed(cx).await? {
        let any = || async { Ok(named.visible().await?.into_iter().next()) };
        cx.input.pass.about(named.label(), cx.look(&named.name, true, any).await)?;
        found.extend(cx.input.pass.about(named.label(), named.visible().await)?);
    }
    let allow = async |found| {
        let group = &Named::of(cx, found);
        let spec = GroupSpec { group, ingress: &Ingress::only_icmp(), node_ports: None };
        cx.input.pass.ensure(group, &spec).await.map(drop)
    };
    all(found.iter().filter(|group| cx.session.is_in_project(group.identity())).map(allow).collect()).await
}

/// An older Cluster may name several, with commas. A group may also have a comma in its name.
async fn listed<'a>(cx: &'a Context<'a>) -> StepResult<Vec<Named<'a, SecurityGroup>>> {
    let whole = named(cx);
    if !whole.name.contains(',') || !cx.about::<SecurityGroup, _>(&whole.name, whole.visible().await)?.is_empty() {
        return Ok(vec![whole]);
    }
    let names = whole.name.split(',').map(str::trim).filter(|name| !name.is_empty());
    Ok(names.map(|name| Named::new(cx, name.to_owned())).collect())
}

struct GroupSpec<'a> {
    group: &'a Named<'a, SecurityGroup>,
    ingress: &'a Ingress,
    /// This is `None` if the ingress does not cover the node ports.
    node_ports: Option<&'a NodePortRules<'a>>,
}

impl GroupSpec<'_> {
    async fn add_rules(&self, found: &SecurityGroup, rules: &[(Opening, Option<&str>)]) -> Result<Vec<Rule>> {
        let cx = self.group.cx;
        let write = create_rules(cx, found, rules);
        let lacks_node_ports = |group: &SecurityGroup| self.ingress.lacks_node_ports(&present(group));
        // The rules must show in the list that the next pass will read.
        let are_visible = || async {
            let listed = self.group.visible().await?;
            Ok(listed.iter().any(|group| group.id() == found.id() && !lacks_node_ports(group)))
        };
        match self.node_ports {
            Some(node_ports) if lacks_node_ports(found) => node_ports.add(write, are_visible).await,
            _ => write.await,
        }
    }
}

impl Spec<Named<'_, SecurityGroup>> for GroupSpec<'_> {
    fn diff(&self, found: Option<&SecurityGroup>) -> Vec<Difference> {
        self.ingress.diff(&found.map(present).unwrap_or_default())
    }

    async fn create(&self) -> Result<SecurityGroup> {
        let cx = self.group.cx;
        cx.session.create_marked(&cx.mark, json!({"name": self.group.name, "description": DESCRIPTION})).await
    }

    async fn update(&self, found: &SecurityGroup) -> Result<SecurityGroup> {
        let cx = self.group.cx;
        let present = present(found);
        // The new rules are added first, so that a source that both the old and the new allow is never shut out.
        let missing = self.ingress.missing(&present);
        let mut updated = found.clone();
        if !missing.is_empty() {
            updated.rules.extend(self.add_rules(found, &missing).await?);
        }
        let stale = self.ingress.stale(&present);
        for rule in found.rules.iter().filter(|rule| stale.iter().any(|stale| stale.id == rule.id())) {
            match cx.session.delete(rule).await {
                Err(error) if error.kind == Kind::Gone => {}
                result => result?,
            }
        }
        Ok(updated)
    }

    fn planned(&self, found: Option<SecurityGroup>) -> SecurityGroup {
        found.unwrap_or(SecurityGroup { identity: Identity::planned(&self.group.name), rules: Vec::new() })
    }
}

/// Creates the rules in one request or, if Neutron refuses its form, one by one as Kubermatic does.
async fn create_rules(cx: &Context<'_>, group: &SecurityGroup, rules: &[(Opening, Option<&str>)]) -> Result<Vec<Rule>> {
    let all = rules.iter().map(|(opening, description)| fields(group, *opening, *description, "ipv6-icmp"));
    match cx.session.create_rules_at_once(&Vec::from_iter(all)).await {
        Ok(created) => return Ok(created),
        Err(error) if error.kind == Kind::Exists => {
            return Err(Kind::Waiting.because("waiting for Neutron to show a rule that it says exists"));
        }
        Err(error) if error.kind != Kind::Configuration => return Err(error),
        Err(_) => {}
    }
    let mut created = Vec::new();
    for (opening, description) in rules {
        let current_form = fields(group, *opening, *description, "ipv6-icmp");
        // Neutron before Mitaka has no descriptions, and knows ICMPv6 by another name.
        let old_form = fields(group, *opening, None, "icmpv6");
        let has_old_form = old_form != current_form;
        let mut result = cx.session.create::<Rule>(current_form).await;
        if has_old_form && result.as_ref().is_err_and(|error| error.kind == Kind::Configuration) {
            result = cx.session.create(old_form).await;
        }
        match result {
            Ok(rule) => created.push(rule),
            Err(error) if error.kind == Kind::Exists => {}
            Err(error) => return Err(error),
        }
    }
    Ok(created)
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
        "port_range_min": ports.map(|PortRange(first, _)| first),
        "port_range_max": ports.map(|PortRange(_, last)| last),
        "remote_group_id": members,
        "remote_ip_prefix": range,
        "description": description,
    }))
}

/// The group's inbound rules, without those of a kind that we never make.
fn present(group: &SecurityGroup) -> Vec<Present> {
    let read = |rule: &Rule| {
        let family = if rule.ethertype == "IPv6" { Family::Ipv6 } else { Family::Ipv4 };
        let source = match rule.remote_group() {
            Some(id) if id == group.id() => Source::Members(Some(family)),
            Some(_) => return None,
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
