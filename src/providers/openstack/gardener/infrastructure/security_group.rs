//! The nodes' security group and its rules. Rules that anybody else added stay.

use ipnet::{IpNet, Ipv4Net};
use serde_json::{Value, json};
use trowel_api::v1::Difference;
use trowel_cloud::{
    Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::{blame::blame_operator, context::Context, own::Own, supplied};
use crate::client::{Identity, Object, Rule, SecurityGroup};

const FIRST_NODE_PORT: u32 = 30000;
const LAST_NODE_PORT: u32 = 32767;
const FROM_PODS: &str = "incoming traffic from the pod network (overlay disabled)";

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Ipv4,
    Ipv6,
}

#[derive(Clone, Copy)]
enum Traffic<'a> {
    Outgoing,
    WithinGroup,
    NodePorts(&'static str),
    FromPods(&'a str),
}

const INCOMING: [Traffic<'_>; 3] = [Traffic::WithinGroup, Traffic::NodePorts("tcp"), Traffic::NodePorts("udp")];

#[derive(Clone, Copy)]
struct WantedRule<'a> {
    family: Family,
    traffic: Traffic<'a>,
}

/// `pods` are the ranges to let in.
pub async fn ensure(cx: &Context<'_>, dual_stack: bool, pods: &[String]) -> StepResult<SecurityGroup> {
    if let Some(id) = &cx.supplied.security_group {
        return supplied::required_security_group(cx, id).await;
    }
    let ipv4 = |traffic| WantedRule { family: Family::Ipv4, traffic };
    let ipv6 = |traffic| WantedRule { family: Family::Ipv6, traffic };
    let mut rules = vec![ipv4(Traffic::Outgoing), ipv6(Traffic::Outgoing)];
    rules.extend(INCOMING.map(ipv4));
    if dual_stack {
        rules.extend(INCOMING.map(ipv6));
    }
    for cidr in pods {
        let family = if cidr.parse::<Ipv4Net>().is_ok() { Family::Ipv4 } else { Family::Ipv6 };
        rules.push(WantedRule { family, traffic: Traffic::FromPods(cidr) });
    }
    let spec = GroupSpec { cx, rules, pod_ranges: pods.join(", ") };
    let group = cx.pass.ensure(&Own::security_group(cx), &spec).await?;
    cx.pass.pending_creates().resolve(spec.rules_for_pods());

    // A rule for pods goes when the overlay is back or their range has changed.
    for rule in &group.rules {
        let is_wanted = spec.rules.iter().any(|wanted| wanted.is_met_by(rule, &group));
        if !is_wanted && rule.identity.description.ends_with(FROM_PODS) {
            let description = rule.identity.description.clone();
            cx.pass.remove(&OwnRule { cx, id: rule.id(), description }, Some(rule)).await?;
        }
    }
    Ok(group)
}

/// Removes the rules that dual stack needed. Only our own description marks a rule as ours.
pub async fn close_ipv6(cx: &Context<'_>, group: &SecurityGroup) -> StepResult<()> {
    for traffic in INCOMING {
        let wanted = WantedRule { family: Family::Ipv6, traffic };
        let description = wanted.description();
        let ours = |rule: &&Rule| wanted.is_met_by(rule, group) && rule.identity.description == description;
        if let Some(rule) = group.rules.iter().find(ours) {
            cx.pass.remove(&OwnRule { cx, id: rule.id(), description }, Some(rule)).await?;
        }
    }
    Ok(())
}

impl WantedRule<'_> {
    fn ethertype(self) -> &'static str {
        if self.family == Family::Ipv4 { "IPv4" } else { "IPv6" }
    }

    /// The Go extension's wording.
    fn description(self) -> String {
        let traffic = match self.traffic {
            Traffic::Outgoing => "outgoing traffic".to_owned(),
            Traffic::WithinGroup => "incoming traffic within the same security group".to_owned(),
            Traffic::FromPods(_) => FROM_PODS.to_owned(),
            Traffic::NodePorts(protocol) => {
                format!("incoming {protocol} traffic with port range {FIRST_NODE_PORT}-{LAST_NODE_PORT}")
            }
        };
        format!("{}: allow all {traffic}", self.ethertype())
    }

    fn fields(self, group: &SecurityGroup) -> Value {
        let mut fields = match self.traffic {
            Traffic::Outgoing => json!({"direction": "egress"}),
            Traffic::WithinGroup => json!({"direction": "ingress", "remote_group_id": group.id()}),
            Traffic::FromPods(cidr) => json!({"direction": "ingress", "remote_ip_prefix": cidr}),
            Traffic::NodePorts(protocol) => json!({
                "direction": "ingress",
                "protocol": protocol,
                "port_range_min": FIRST_NODE_PORT,
                "port_range_max": LAST_NODE_PORT,
                "remote_ip_prefix": if self.family == Family::Ipv4 { "0.0.0.0/0" } else { "::/0" },
            }),
        };
        fields["security_group_id"] = json!(group.id());
        fields["ethertype"] = json!(self.ethertype());
        fields["description"] = json!(self.description());
        fields
    }

    /// Compares as Neutron does when it refuses a duplicate: it ignores the description, and how "any" is spelled.
    fn is_met_by(self, rule: &Rule, group: &SecurityGroup) -> bool {
        let pods = if let Traffic::FromPods(cidr) = self.traffic { cidr.parse::<IpNet>().ok() } else { None };
        let source = pods.map(|cidr| cidr.trunc()).filter(|cidr| cidr.prefix_len() > 0);
        let same_source = rule.remote_range() == source && rule.remote_address_group_id.is_none();
        let direction = if matches!(self.traffic, Traffic::Outgoing) { "egress" } else { "ingress" };
        let protocol = if let Traffic::NodePorts(protocol) = self.traffic { Some(protocol) } else { None };
        let ports = matches!(self.traffic, Traffic::NodePorts(_)).then_some((FIRST_NODE_PORT, LAST_NODE_PORT));
        let remote_group = matches!(self.traffic, Traffic::WithinGroup).then_some(group.id());
        same_source
            && rule.ethertype == self.ethertype()
            && rule.direction == direction
            && rule.protocol().as_deref() == protocol
            && rule.ports() == ports
            && rule.remote_group() == remote_group
    }
}

struct GroupSpec<'a> {
    cx: &'a Context<'a>,
    rules: Vec<WantedRule<'a>>,
    pod_ranges: String,
}

impl GroupSpec<'_> {
    fn rules_for_pods(&self) -> Label<'_> {
        Label { kind: "rules for the pods in", name: &self.pod_ranges }
    }

    fn missing(&self, group: Option<&SecurityGroup>) -> Vec<WantedRule<'_>> {
        let Some(group) = group else { return self.rules.clone() };
        let is_met = |wanted: &WantedRule| group.rules.iter().any(|rule| wanted.is_met_by(rule, group));
        self.rules.iter().copied().filter(|wanted| !is_met(wanted)).collect()
    }
}

// Its name is never repaired: machine classes refer to the group by the name in the status.
impl Spec<Own<'_, SecurityGroup>> for GroupSpec<'_> {
    fn diff(&self, found: Option<&SecurityGroup>) -> Vec<Difference> {
        self.missing(found).into_iter().filter_map(|rule| Difference::between("rule", "", rule.description())).collect()
    }

    async fn create(&self) -> Result<SecurityGroup> {
        let fields = json!({"name": self.cx.name, "description": "Cluster Nodes"});
        self.cx.session.create_marked(&self.cx.mark, fields).await.map_err(blame_operator)
    }

    async fn update(&self, group: &SecurityGroup) -> Result<SecurityGroup> {
        let missing = self.missing(Some(group));
        let create = self.cx.session.create_rules(missing.iter().map(|rule| rule.fields(group)).collect());
        // A rule for pods is tracked if its outcome is unknown. The overlay may be back by the time that it lands,
        // and no pass would be left to remove it.
        let created = if missing.iter().any(|rule| matches!(rule.traffic, Traffic::FromPods(_))) {
            self.cx.pass.send_unannounced(self.rules_for_pods(), create).await
        } else {
            create.await
        };
        let mut group = group.clone();
        group.rules.extend(created.map_err(blame_operator)?);
        Ok(group)
    }

    fn planned(&self, found: Option<SecurityGroup>) -> SecurityGroup {
        found.unwrap_or(SecurityGroup { identity: Identity::planned(self.cx.name), rules: Vec::new() })
    }
}

struct OwnRule<'a> {
    cx: &'a Context<'a>,
    id: &'a str,
    description: String,
}

impl Resource for OwnRule<'_> {
    type Found = Rule;

    fn label(&self) -> Label<'_> {
        Label { kind: Rule::KIND, name: &self.description }
    }

    fn id(rule: &Rule) -> &str {
        rule.id()
    }

    async fn find(&self) -> Result<Option<Rule>> {
        self.cx.session.get_object(self.id).await
    }

    async fn delete(&self, rule: &Rule) -> Result<()> {
        self.cx.session.delete(rule).await
    }
}
