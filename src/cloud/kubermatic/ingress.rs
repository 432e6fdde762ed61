//! What the nodes' security group lets in, on AWS and OpenStack alike.
//!
//! Missing rules are added. A rule is removed only if it is known to be the cluster's own: it has
//! our description, or an earlier pass found it to be exactly what the spec asked for.

use std::fmt;

use ipnet::IpNet;
use itertools::Itertools;
use trowel_api::v1::Difference;
use trowel_kubermatic::{Family, Networking, PortRange, annotation::ADOPTED_RULES};

use super::Input;

const MARK: &str = "Kubernetes node ports, kept by Trowel";
const MEMBERS: &str = "Between Kubernetes nodes, kept by Trowel";
const SSH: PortRange = PortRange(22, 22);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening(pub Traffic, pub Source);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    All,
    Icmp,
    Tcp(PortRange),
    Udp(PortRange),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The group's own. OpenStack needs a rule for each family.
    Members(Option<Family>),
    Range(IpNet),
}

/// A rule in the cloud.
#[derive(Clone, Debug)]
pub struct Present {
    pub opening: Opening,
    pub description: String,
    /// Empty on AWS.
    pub id: String,
}

#[derive(Default)]
pub struct Ingress {
    basic: Vec<Opening>,
    node_ports: Vec<Opening>,
    /// `None`: no rule is ever removed.
    adopted: Option<String>,
    is_sparing: bool,
}

impl Ingress {
    pub fn new(networking: &Networking, members: impl Iterator<Item = Option<Family>>, adopted: &str) -> Self {
        let Networking { families, node_ports: ports, node_port_sources: sources } = networking;
        let mut basic: Vec<_> = members.map(|family| Opening(Traffic::All, Source::Members(family))).collect();
        for anywhere in families.iter().map(|family| Source::Range(family.anywhere())) {
            basic.extend([Opening(Traffic::Tcp(SSH), anywhere), Opening(Traffic::Icmp, anywhere)]);
        }
        let from = |range: &IpNet| [Traffic::Tcp, Traffic::Udp].map(|it| Opening(it(*ports), Source::Range(*range)));
        let node_ports = sources.iter().flat_map(from).filter(|opening| !basic.contains(opening)).collect();
        Self { basic, node_ports, adopted: Some(adopted.to_owned()), is_sparing: false }
    }

    /// The first numbered migration: ICMP of both families, whatever the cluster has.
    pub fn only_icmp() -> Self {
        let basic = Family::BOTH.map(|family| Opening(Traffic::Icmp, Source::Range(family.anywhere()))).into();
        Self { basic, ..Self::default() }
    }

    /// For a cloud where Kubermatic writes the rules only once. A port that is shut there may be meant to be.
    pub fn sparing(self) -> Self {
        Self { is_sparing: true, ..self }
    }

    /// With the description that each is to have.
    pub fn missing(&self, present: &[Present]) -> Vec<(Opening, Option<&'static str>)> {
        let description = |opening: &Opening| match opening.1 {
            Source::Members(_) => Some(MEMBERS),
            _ => self.node_ports.contains(opening).then_some(MARK),
        };
        self.lacking(present).filter(|it| !self.spares(it, present)).map(|it| (*it, description(it))).collect()
    }

    pub fn stale<'p>(&self, present: &'p [Present]) -> Vec<&'p Present> {
        present.iter().filter(|rule| !self.wants(rule) && self.is_own(rule)).collect()
    }

    pub fn diff(&self, present: &[Present]) -> Vec<Difference> {
        let added = self.missing(present).into_iter().map(|(opening, _)| Difference::between("rule", "", opening));
        let removed = self.stale(present).into_iter().map(|rule| Difference::between("rule", rule.opening, ""));
        added.chain(removed).flatten().collect()
    }

    /// After the group has been brought in line: notes Kubermatic's rules as the cluster's own, and
    /// warns of others that open the node ports wider than the spec does.
    pub fn settle(&self, input: &Input<'_>, present: &[Present]) {
        input.ledger.annotate(ADOPTED_RULES, &self.adoptions(present));
        for opening in self.lacking(present).filter(|it| self.spares(it, present) && self.node_ports.contains(it)) {
            input.pass.warn(format!(
                "Kubermatic's security group has no rule {opening}, and Trowel opens no port to everybody there; \
                 add it by hand, or narrow nodePortsAllowedIPRanges"
            ));
        }
        let opens_node_ports = |rule: &&Present| {
            matches!(rule.opening.1, Source::Range(_)) && self.node_ports.iter().any(|it| it.0 == rule.opening.0)
        };
        for rule in present.iter().filter(opens_node_ports).filter(|rule| !self.wants(rule) && !self.is_own(rule)) {
            let opening = rule.opening;
            input.pass.warn(format!("the spec does not ask for the rule {opening}; it may be the user's, and stays"));
        }
    }

    fn lacking(&self, present: &[Present]) -> impl Iterator<Item = &Opening> {
        self.basic.iter().chain(&self.node_ports).filter(|it| present.iter().all(|rule| rule.opening != **it))
    }

    /// No port is opened to everybody in a group that Kubermatic has made, unless the spec has since
    /// changed the node ports' sources.
    fn spares(&self, opening: &Opening, present: &[Present]) -> bool {
        let is_kubermatics =
            present.iter().any(|it| matches!(it.opening.1, Source::Members(_)) && it.description.is_empty());
        let follows_spec = self.node_ports.contains(opening) && present.iter().any(|rule| self.is_own(rule));
        let is_wide = matches!(opening, Opening(Traffic::Tcp(_) | Traffic::Udp(_), Source::Range(range)) if range.prefix_len() == 0);
        self.is_sparing && is_wide && is_kubermatics && !follows_spec
    }

    fn adoptions(&self, present: &[Present]) -> String {
        let is_unmarked =
            |it: &&Opening| present.iter().any(|rule| rule.opening == **it && rule.description.is_empty());
        self.node_ports.iter().filter(is_unmarked).map(Opening::to_string).join(", ")
    }

    fn wants(&self, rule: &Present) -> bool {
        self.basic.contains(&rule.opening) || self.node_ports.contains(&rule.opening)
    }

    fn is_own(&self, rule: &Present) -> bool {
        self.adopted.as_ref().is_some_and(|adopted| match rule.description.as_str() {
            "" => adopted.split(", ").any(|noted| noted == rule.opening.to_string()),
            description => description == MARK,
        })
    }
}

impl fmt::Display for Opening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Traffic::All => write!(f, "everything"),
            Traffic::Icmp => write!(f, "icmp"),
            Traffic::Tcp(ports) => write!(f, "tcp {ports}"),
            Traffic::Udp(ports) => write!(f, "udp {ports}"),
        }?;
        match self.1 {
            Source::Members(Some(Family::Ipv6)) => write!(f, " from the group, over IPv6"),
            Source::Members(_) => write!(f, " from the group"),
            Source::Range(range) => write!(f, " from {range}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_set, prelude::*};

    use super::*;

    fn ingress(sources: impl IntoIterator<Item = u8>, adopted: &str) -> Ingress {
        let node_port_sources = sources.into_iter().map(|n| format!("10.{n}.0.0/16").parse().unwrap()).collect();
        let networking = Networking { families: vec![Family::Ipv4], node_ports: PortRange(1, 9), node_port_sources };
        Ingress::new(&networking, [None].into_iter(), adopted)
    }

    fn rules(openings: Vec<(Opening, Option<&str>)>, description: Option<&str>) -> Vec<Present> {
        let rule = |(opening, own): (Opening, Option<&str>)| Present {
            opening,
            description: description.or(own).unwrap_or_default().to_owned(),
            id: String::new(),
        };
        openings.into_iter().map(rule).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_rules_follow_the_spec_from_kubermatics_on_and_the_users_stay(
            specs in proptest::collection::vec(btree_set(0..6u8, 1..4), 1..5),
            users in btree_set(6..9u8, 0..3),
        ) {
            let made_by_go = rules(ingress(specs[0].clone(), "").missing(&[]), Some(""));
            let by_hand = rules(ingress(users, "").missing(&made_by_go), Some(""));
            let (mut present, mut adopted) = ([made_by_go, by_hand.clone()].concat(), String::new());
            for sources in specs {
                let ingress = ingress(sources, &adopted);
                let stale: Vec<_> = ingress.stale(&present).iter().map(|rule| rule.opening).collect();
                present.extend(rules(ingress.missing(&present), None));
                present.retain(|rule| !stale.contains(&rule.opening));
                adopted = ingress.adoptions(&present);

                prop_assert_eq!(ingress.diff(&present), []);
                prop_assert_eq!(present.len(), ingress.missing(&[]).len() + by_hand.len());
            }
        }
    }
}
