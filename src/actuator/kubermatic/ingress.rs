//! What the nodes' security group lets in, on AWS and OpenStack alike.
//!
//! Missing rules are added. A rule is removed only if it is known to be the cluster's own: it has
//! our description, or an earlier pass found it to be exactly what the spec asked for.
//!
//! On OpenStack Kubermatic writes a group's rules only once, so a port that is shut in its group may
//! be meant to be. There a port is opened to everybody only when the spec changes to say so.

use std::mem::discriminant;

use ipnet::IpNet;
use trowel_api::v1::Difference;
use trowel_kubermatic::{Family, Networking, PortRange, annotation::ADOPTED_RULES};

use super::{
    input::Input,
    opening::{Opening, Source, Traffic},
    rule_note::RuleNote,
};

const NODE_PORTS_DESCRIPTION: &str = "Kubernetes node ports, kept by Trowel";
const MEMBERS_DESCRIPTION: &str = "Between Kubernetes nodes, kept by Trowel";
const SSH: PortRange = PortRange(22, 22);

/// A rule in the cloud.
#[derive(Clone, Debug)]
pub struct Present {
    pub opening: Opening,
    pub description: String,
    /// Empty on AWS.
    pub id: String,
}

/// The rules that a Cluster's spec asks for.
#[derive(Default)]
pub struct Ingress {
    /// Traffic between the members of the group, SSH and ICMP.
    basic: Vec<Opening>,
    node_ports: Vec<Opening>,
    families: Vec<Family>,
    sources: Vec<IpNet>,
    /// What the last pass has noted. If it is `None`, no rule is ever removed.
    note: Option<RuleNote>,
    /// See [`Self::sparing`].
    respects_shut_ports: bool,
}

impl Ingress {
    /// `note` is the annotation of the last pass, which [`Input::networking`] has checked.
    pub fn new(networking: &Networking, members: impl Iterator<Item = Option<Family>>, note: &str) -> Self {
        let Networking { families, node_ports: ports, node_port_sources: sources } = networking;
        let mut basic: Vec<_> = members.map(|family| Opening(Traffic::All, Source::Members(family))).collect();
        for anywhere in families.iter().map(|family| Source::Range(family.anywhere())) {
            basic.extend([Opening(Traffic::Tcp(SSH), anywhere), Opening(Traffic::Icmp, anywhere)]);
        }
        let mut node_ports = Vec::new();
        for source in sources {
            for traffic in [Traffic::Tcp(*ports), Traffic::Udp(*ports)] {
                let opening = Opening(traffic, Source::Range(*source));
                if !basic.contains(&opening) {
                    node_ports.push(opening);
                }
            }
        }
        let note = RuleNote::parse(note).ok();
        Self {
            basic,
            node_ports,
            families: families.clone(),
            sources: sources.clone(),
            note,
            respects_shut_ports: false,
        }
    }

    /// The first numbered migration: ICMP of both families, whatever the cluster has.
    pub fn only_icmp() -> Self {
        let basic = Family::BOTH.map(|family| Opening(Traffic::Icmp, Source::Range(family.anywhere()))).into();
        Self { basic, ..Self::default() }
    }

    /// For a cloud where Kubermatic writes the rules only once. A port that is shut there may be meant to be.
    pub fn sparing(self) -> Self {
        Self { respects_shut_ports: true, ..self }
    }

    /// The rules to add, each with the description that it is to have.
    pub fn missing(&self, present: &[Present]) -> Vec<(Opening, Option<&'static str>)> {
        let description = |opening: &Opening| match opening.1 {
            // With our description, Kubermatic's group would pass for ours from then on.
            Source::Members(_) if self.is_kubermatics(present) => None,
            Source::Members(_) => Some(MEMBERS_DESCRIPTION),
            Source::Range(_) if self.basic.contains(opening) => None,
            Source::Range(_) => Some(NODE_PORTS_DESCRIPTION),
        };
        self.lacking(present)
            .filter(|opening| !self.leaves_shut(opening, present))
            .map(|opening| (*opening, description(opening)))
            .collect()
    }

    /// Whether a rule for the node ports is among those to be added.
    pub fn lacks_node_ports(&self, present: &[Present]) -> bool {
        self.missing(present).iter().any(|(opening, _)| !self.basic.contains(opening))
    }

    /// The cluster's own rules that the spec no longer asks for.
    pub fn stale<'p>(&self, present: &'p [Present]) -> Vec<&'p Present> {
        present.iter().filter(|rule| !self.wants(rule) && self.is_own(rule)).collect()
    }

    pub fn diff(&self, present: &[Present]) -> Vec<Difference> {
        let added = self.missing(present).into_iter().map(|(opening, _)| Difference::between("rule", "", opening));
        let removed = self.stale(present).into_iter().map(|rule| Difference::between("rule", rule.opening, ""));
        added.chain(removed).flatten().collect()
    }

    /// Runs once the group matches the spec. It notes Kubermatic's rules as the cluster's own, and warns of others that
    /// open the node ports wider than the spec does.
    pub fn settle(&self, input: &Input<'_>, present: &[Present]) {
        input.draft.annotate(ADOPTED_RULES, &self.next_note(present).to_string());
        for opening in self
            .lacking(present)
            .filter(|opening| self.leaves_shut(opening, present) && self.node_ports.contains(opening))
        {
            input.pass.warn(format!(
                "Kubermatic's security group has no rule {opening}, and Trowel opens no port to everybody there; \
                 add it by hand, or narrow nodePortsAllowedIPRanges"
            ));
        }
        let opens_node_ports = |rule: &&Present| {
            matches!(rule.opening.1, Source::Range(_))
                && self.node_ports.iter().any(|wanted| wanted.0 == rule.opening.0)
        };
        for rule in present.iter().filter(opens_node_ports).filter(|rule| !self.wants(rule) && !self.is_own(rule)) {
            let opening = rule.opening;
            input.pass.warn(format!("the spec does not ask for the rule {opening}; it may be the user's, and stays"));
        }
    }

    fn lacking(&self, present: &[Present]) -> impl Iterator<Item = &Opening> {
        self.basic.iter().chain(&self.node_ports).filter(|wanted| present.iter().all(|rule| rule.opening != **wanted))
    }

    /// Whether these are the rules of a group that Kubermatic wrote once and then left to the user.
    pub fn is_kubermatics(&self, present: &[Present]) -> bool {
        let mut between_members = present.iter().filter(|rule| matches!(rule.opening.1, Source::Members(_))).peekable();
        let is_ours =
            between_members.peek().is_some() && between_members.all(|rule| rule.description == MEMBERS_DESCRIPTION);
        self.respects_shut_ports && !is_ours
    }

    /// Whether a missing rule is left out, because it would open a port to everybody unasked.
    fn leaves_shut(&self, opening: &Opening, present: &[Present]) -> bool {
        let Opening(Traffic::Tcp(_) | Traffic::Udp(_), Source::Range(source)) = *opening else { return false };
        if !is_everybody(source) || !self.is_kubermatics(present) {
            return false;
        }
        let is_asked_for = self.has_changed_to(source, present) || self.only_moves(opening, present);
        !(self.node_ports.contains(opening) && is_asked_for)
    }

    /// Whether the spec did not have this source, which stands for everybody, in the last pass.
    fn has_changed_to(&self, everybody: IpNet, present: &[Present]) -> bool {
        let Some(note) = &self.note else { return false };
        if !note.sources.is_empty() {
            return !note.sources.contains(&everybody);
        }
        // With no sources noted, the only proof is that everybody has replaced all of the narrower ones.
        let is_of_family = |source: &IpNet| Family::of(*source) == Family::of(everybody);
        let own_rules = present.iter().filter(|rule| self.is_own(rule)).map(|rule| &rule.opening);
        let earlier: Vec<IpNet> = own_rules.chain(&note.adopted).filter_map(range).filter(is_of_family).collect();
        let is_only_source = self.sources.iter().copied().filter(is_of_family).all(is_everybody);
        is_only_source && !earlier.is_empty() && !earlier.contains(&everybody)
    }

    /// Whether it takes the place of a rule of the cluster's that differs only in its ports.
    fn only_moves(&self, opening: &Opening, present: &[Present]) -> bool {
        let has_protocol = |rule: &&Present| discriminant(&rule.opening.0) == discriminant(&opening.0);
        self.stale(present).into_iter().filter(has_protocol).any(|rule| rule.opening.1 == opening.1)
    }

    fn next_note(&self, present: &[Present]) -> RuleNote {
        let is_unmarked =
            |opening: &Opening| present.iter().any(|rule| rule.opening == *opening && rule.description.is_empty());
        let adopted = self.node_ports.iter().copied().filter(is_unmarked).collect();
        // The default sources need no note, since no change can make them any wider. After a change back to the default
        // they are noted all the same, or a stale read of the former rules would look like that change happening again.
        let was_noted = self.note.as_ref().is_some_and(|note| !note.sources.is_empty());
        let is_default = self.sources.iter().copied().eq(self.families.iter().map(|family| family.anywhere()));
        let sources =
            if self.is_kubermatics(present) && (was_noted || !is_default) { self.sources.clone() } else { Vec::new() };
        RuleNote { adopted, sources }
    }

    fn wants(&self, rule: &Present) -> bool {
        self.basic.contains(&rule.opening) || self.node_ports.contains(&rule.opening)
    }

    fn is_own(&self, rule: &Present) -> bool {
        self.note.as_ref().is_some_and(|note| match rule.description.as_str() {
            "" => note.adopted.contains(&rule.opening),
            description => description == NODE_PORTS_DESCRIPTION,
        })
    }
}

fn range(opening: &Opening) -> Option<IpNet> {
    match opening.1 {
        Source::Range(range) => Some(range),
        Source::Members(_) => None,
    }
}

fn is_everybody(source: IpNet) -> bool {
    source.prefix_len() == 0
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_set, prelude::*, sample::subsequence};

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
        fn kubermatics_group_is_opened_to_everybody_only_by_a_change_of_the_sources(
            specs in prop::collection::vec(subsequence(vec!["0.0.0.0/0", "::/0", "10.0.0.0/8", "fd00::/8"], 1..4), 1..6),
            is_removed in prop::collection::vec(any::<bool>(), 12),
        ) {
            let ingress = |sources: &[&str], note: &str| {
                let node_port_sources = sources.iter().map(|source| source.parse().unwrap()).collect();
                let families = Family::BOTH.into();
                let networking = Networking { families, node_ports: PortRange(1, 9), node_port_sources };
                Ingress::new(&networking, Family::BOTH.map(Some).into_iter(), note).sparing()
            };
            let whole = Ingress { respects_shut_ports: false, ..ingress(&specs[0], "") };
            let mut present = rules(whole.missing(&[]), Some(""));
            let mut is_removed = is_removed.into_iter();
            present.retain(|_| !is_removed.next().unwrap());

            let mut note = String::new();
            for (before, sources) in specs[..1].iter().chain(&specs).zip(&specs) {
                let first = ingress(sources, &note);
                for opening in first.lacking(&present).filter(|opening| matches!(opening.0, Traffic::Tcp(_) | Traffic::Udp(_))) {
                    let source = range(opening).unwrap();
                    let is_new = opening.0 != Traffic::Tcp(SSH) && !before.contains(&source.to_string().as_str());
                    prop_assert_eq!(first.leaves_shut(opening, &present), is_everybody(source) && !is_new);
                }
                let stale: Vec<_> = first.stale(&present).iter().map(|rule| rule.opening).collect();
                present.extend(rules(first.missing(&present), None));
                present.retain(|rule| !stale.contains(&rule.opening));
                note = first.next_note(&present).to_string();

                let second = ingress(sources, &note);
                prop_assert_eq!(second.diff(&present), []);
                prop_assert_eq!(second.next_note(&present).to_string(), note.clone());
            }
        }

        #[test]
        fn the_rules_follow_the_spec_from_kubermatics_on_and_the_users_stay(
            specs in proptest::collection::vec(btree_set(0..6u8, 1..4), 1..5),
            users in btree_set(6..9u8, 0..3),
        ) {
            let made_by_go = rules(ingress(specs[0].clone(), "").missing(&[]), Some(""));
            let by_hand = rules(ingress(users, "").missing(&made_by_go), Some(""));
            let mut present = [made_by_go, by_hand.clone()].concat();
            let mut adopted = String::new();
            for sources in specs {
                let ingress = ingress(sources, &adopted);
                let stale: Vec<_> = ingress.stale(&present).iter().map(|rule| rule.opening).collect();
                present.extend(rules(ingress.missing(&present), None));
                present.retain(|rule| !stale.contains(&rule.opening));
                adopted = ingress.next_note(&present).to_string();

                prop_assert_eq!(ingress.diff(&present), []);
                prop_assert_eq!(present.len(), ingress.missing(&[]).len() + by_hand.len());
            }
        }
    }
}
