//! Puts the findings that have one cause together, so that a dead cloud is one line.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use trowel_shim::fleet::{ClusterStatus, Controller, Finding, State};

/// So many hexadecimal digits in a row are part of an ID, and no word.
const ID_DIGITS: usize = 8;

/// This is also the JSON output.
#[derive(Serialize)]
pub struct Group<'a> {
    /// That of the first cluster, with the earliest time of all.
    #[serde(flatten)]
    pub finding: Finding,
    pub controller: Controller,
    pub clusters: Vec<&'a str>,
}

/// By state, and within one the largest group first. With `each`, no two clusters share a group.
pub fn of(clusters: &[ClusterStatus], each: bool) -> Vec<Group<'_>> {
    let mut groups = BTreeMap::<_, Group<'_>>::new();
    for cluster in clusters {
        for finding in &cluster.findings {
            // A roll's progress is its own cluster's.
            let alone = (each || finding.state == State::Rolling).then_some(&cluster.name);
            let key =
                (finding.state, alone, cluster.controller, &finding.codes, cause(&finding.message, &cluster.name));
            let new = || Group { finding: finding.clone(), controller: cluster.controller, clusters: Vec::new() };
            let group = groups.entry(key).or_insert_with(new);
            group.finding.since = earlier(group.finding.since, finding.since);
            if group.clusters.last() != Some(&cluster.name.as_str()) {
                group.clusters.push(&cluster.name);
            }
        }
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| (group.finding.state, std::cmp::Reverse(group.clusters.len()), group.clusters[0]));
    groups
}

fn earlier(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}

/// Gardener's extensions begin each error with such words as "Error reconciling Worker: ".
pub fn without_preface(message: &str) -> &str {
    match message.split_once(": ") {
        Some((preface, rest)) if preface.starts_with("Error ") && preface.split(' ').count() == 3 => rest,
        _ => message,
    }
}

/// The message without what differs between clusters that have the same trouble: names, IDs, times and source ports.
/// Hosts stay, since two clouds are two causes.
fn cause(message: &str, cluster: &str) -> String {
    let is_part_of_a_word = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let mut cause = String::new();
    let mut rest = without_preface(message);
    while !rest.is_empty() {
        let (word, after) = rest.split_at(rest.find(|c| !is_part_of_a_word(c)).unwrap_or(rest.len()));
        let is_id = word.split('-').any(|part| part.len() >= ID_DIGITS && part.bytes().all(|c| c.is_ascii_hexdigit()));
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        let is_time_or_port = is_number && (after.starts_with(" s") || after.starts_with('>'));
        let names_the_cluster = format!("-{word}-").contains(&format!("-{cluster}-"));
        cause += if is_id || is_time_or_port || names_the_cluster { "*" } else { word };

        let (between, next) = after.split_at(after.find(is_part_of_a_word).unwrap_or(after.len()));
        cause += between;
        rest = next;
    }
    cause
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_same_trouble_in_two_clusters_has_one_cause() {
        for (first, second) in [
            (
                "Error reconciling Worker: no answer from http://keystone:5000",
                "Error deleting Infrastructure: no answer from http://keystone:5000",
            ),
            ("router shoot--a--one: quota (req-0a1b2c3d-1111)", "router shoot--a--two: quota (req-ffffeeee-2222)"),
            ("no progress after 301 s: shoot--a--one-cpu-z1", "no progress after 317 s: shoot--a--two-cpu-z1"),
            ("read tcp 10.0.0.1:50001->10.0.0.2:443: reset", "read tcp 10.0.0.1:50777->10.0.0.2:443: reset"),
        ] {
            assert_eq!(cause(first, "shoot--a--one"), cause(second, "shoot--a--two"));
        }
    }

    #[test]
    fn another_cloud_or_another_status_is_another_cause() {
        assert_ne!(
            cause("no answer from http://10.0.0.1:5000", "a"),
            cause("no answer from http://10.0.0.2:5000", "b")
        );
        assert_ne!(cause("Neutron answered 500", "a"), cause("Neutron answered 503", "b"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_cause_does_not_depend_on_the_clusters_name(before: String, after: String) {
            let of = |name: &str| cause(&format!("{before} {name} {after}"), name);
            prop_assert_eq!(of("shoot--dev--one"), of("shoot--prod--two"));
        }
    }
}
