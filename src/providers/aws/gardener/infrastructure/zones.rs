//! The suffixes in the names of a zone's resources, and those names.

use std::collections::BTreeMap;

use super::{config::Purpose, context::Context, keys};
use crate::client::{Object, Subnet};

/// The suffix of each zone that has one, such as `z0`: from the state, or else from the names of its subnets.
pub fn known_suffixes(cx: &Context<'_>, subnets: &[Subnet]) -> BTreeMap<String, String> {
    let mut suffixes = BTreeMap::new();
    for (key, suffix) in cx.pass.recall_all() {
        if let Some((zone, keys::SUFFIX)) = key.strip_prefix(keys::ZONES).and_then(|rest| rest.split_once('/')) {
            suffixes.insert(zone.to_owned(), suffix);
        }
    }
    let own = subnets.iter().filter(|subnet| cx.owns(&subnet.tags));
    let mut named =
        Vec::from_iter(own.filter_map(|subnet| Some((subnet_number(cx, subnet.name())?, &subnet.availability_zone))));
    named.sort();
    for (number, zone) in named {
        suffixes.entry(zone.clone()).or_insert(format!("z{number}"));
    }
    suffixes
}

/// Gives each zone without a suffix the lowest that is free, and stores all of them.
pub fn assign_suffixes<'a>(cx: &Context<'_>, zones: impl Iterator<Item = &'a str>, subnets: &[Subnet]) -> Vec<String> {
    let mut known = known_suffixes(cx, subnets);
    let mut assigned = Vec::new();
    for zone in zones {
        let free = (0..).map(|number| format!("z{number}")).find(|suffix| known.values().all(|taken| taken != suffix));
        let suffix = known.entry(zone.to_owned()).or_insert(free.unwrap_or_default());
        cx.pass.remember(&keys::of_zone(zone, keys::SUFFIX), suffix);
        assigned.push(suffix.clone());
    }
    assigned
}

/// The number at the end of a name that is the namespace, `part` and a suffix.
pub fn number_in(cx: &Context<'_>, name: &str, part: &str) -> Option<u32> {
    name.strip_prefix(&cx.named(part))?.strip_prefix("-z")?.parse().ok()
}

/// `None` unless it is a name that Gardener gives a subnet of this cluster.
pub fn subnet_number(cx: &Context<'_>, name: &str) -> Option<u32> {
    Purpose::ALL.iter().find_map(|purpose| number_in(cx, name, purpose.name()))
}
