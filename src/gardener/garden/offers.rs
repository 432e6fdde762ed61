//! The versions that a CloudProfile offers, and which of them suit a pool.

use jiff::Timestamp;
use semver::{Prerelease, Version, VersionReq};
use serde_json::Value;
use trowel_api::json::text_at;

use super::{items, named};

/// A CloudProfile's `spec`, as it stands at one time.
#[derive(Clone, Copy)]
pub struct Offers<'a> {
    pub profile: &'a Value,
    pub now: Timestamp,
}

/// One version of Kubernetes or of an image.
#[derive(Clone)]
pub struct Offer<'a> {
    pub text: &'a str,
    pub version: Version,
    /// `preview`, `supported`, `deprecated`, `expired` or `unavailable`.
    pub classification: &'a str,
}

impl<'a> Offers<'a> {
    pub fn kubernetes(self) -> Vec<Offer<'a>> {
        items(&self.profile["kubernetes"]["versions"]).iter().filter_map(|entry| self.offer(entry)).collect()
    }

    /// The highest supported version that begins with these numbers.
    pub fn latest_kubernetes(self, start: &str) -> Option<&'a str> {
        let mut offers = self.kubernetes();
        offers.retain(|offer| offer.classification == "supported" && begins_with(&offer.version, start));
        highest(offers.iter())
    }

    /// The version of `image` for a pool that names none, or only the first numbers of one.
    pub fn latest_image(self, image: &'a Value, worker: &Value, start: &str) -> Option<&'a str> {
        let entries = items(&image["versions"]).iter().filter(|entry| {
            self.fits_the_machine(entry, worker)
                && (!is_in_place(worker) || entry["inPlaceUpdates"]["supported"] == true)
        });
        let mut offers = Vec::from_iter(entries.filter_map(|entry| self.offer(entry)));
        offers.retain(|offer| offer.classification != "preview" && begins_with(&offer.version, start));
        best(&offers)
    }

    /// The versions of the pool's image that maintenance chooses from. `None` if a constraint cannot be read.
    pub fn for_maintenance(self, worker: &Value, kubernetes: &Version) -> Option<Vec<Offer<'a>>> {
        let mut offers = Vec::new();
        for entry in items(&self.image_of(worker)["versions"]) {
            let allows_the_kubelet = match entry["kubeletVersionConstraint"].as_str() {
                Some(constraint) => meets(kubernetes, constraint)?,
                None => true,
            };
            if allows_the_kubelet
                && self.fits_the_machine(entry, worker)
                && has_the_runtime(entry, worker)
                && can_be_updated_to(entry, worker)
            {
                offers.extend(self.offer(entry));
            }
        }
        Some(offers)
    }

    /// The CloudProfile's entry for the pool's image, or `Null`.
    pub fn image_of(self, worker: &Value) -> &'a Value {
        named(items(&self.profile["machineImages"]), &worker["machine"]["image"]["name"]).unwrap_or(&Value::Null)
    }

    fn offer(self, entry: &'a Value) -> Option<Offer<'a>> {
        let has_come =
            |time: &Value| time.as_str().and_then(|text| text.parse().ok()).map(|time: Timestamp| time <= self.now);
        let stages = items(&entry["lifecycle"]);
        let classification = if !stages.is_empty() {
            let current = stages.iter().rfind(|stage| has_come(&stage["startTime"]).unwrap_or(true));
            current.map_or("unavailable", |stage| text_at(stage, "/classification"))
        } else if has_come(&entry["expirationDate"]) == Some(true) {
            "expired"
        } else {
            entry["classification"].as_str().unwrap_or("supported")
        };
        let text = entry["version"].as_str()?;
        Some(Offer { text, version: parse(text)?, classification })
    }

    fn fits_the_machine(self, entry: &Value, worker: &Value) -> bool {
        let architecture = &worker["machine"]["architecture"];
        let definitions = items(&self.profile["machineCapabilities"]);
        let flavors = items(&entry["capabilityFlavors"]);
        if definitions.is_empty() {
            let listed = items(&entry["architectures"]);
            return listed.contains(architecture) || (listed.is_empty() && architecture == "amd64");
        }
        let machine_type =
            named(items(&self.profile["machineTypes"]), &worker["machine"]["type"]).unwrap_or(&Value::Null);
        // Whoever does not mention a capability has all of its values.
        let is_shared = |flavor: &Value, definition: &Value| {
            let name = text_at(definition, "/name");
            let of_machine = items(machine_type["capabilities"].get(name).unwrap_or(&definition["values"]));
            items(flavor.get(name).unwrap_or(&definition["values"])).iter().any(|value| of_machine.contains(value))
        };
        flavors.is_empty()
            || flavors.iter().any(|flavor| definitions.iter().all(|definition| is_shared(flavor, definition)))
    }
}

/// The times at which any version in a CloudProfile's `spec` changes its classification.
pub fn dates(profile: &Value) -> Vec<Timestamp> {
    let of_images = items(&profile["machineImages"]).iter().flat_map(|image| items(&image["versions"]));
    let mut times = Vec::new();
    for entry in of_images.chain(items(&profile["kubernetes"]["versions"])) {
        times.push(&entry["expirationDate"]);
        times.extend(items(&entry["lifecycle"]).iter().map(|stage| &stage["startTime"]));
    }
    times.into_iter().filter_map(|time| time.as_str()?.parse().ok()).collect()
}

pub fn architecture_of(machine_type: &Value) -> &str {
    match items(&machine_type["capabilities"]["architecture"]) {
        [Value::String(only)] => only,
        _ => machine_type["architecture"].as_str().unwrap_or("amd64"),
    }
}

pub fn is_in_place(worker: &Value) -> bool {
    text_at(worker, "/updateStrategy").contains("InPlace")
}

/// The highest that is not deprecated, or else the highest.
pub fn best<'a>(offers: &[Offer<'a>]) -> Option<&'a str> {
    highest(offers.iter().filter(|offer| offer.classification != "deprecated")).or(highest(offers.iter()))
}

pub fn highest<'a: 'o, 'o>(offers: impl Iterator<Item = &'o Offer<'a>>) -> Option<&'a str> {
    offers.max_by(|a, b| a.version.cmp(&b.version)).map(|offer| offer.text)
}

/// As leniently as Gardener does, for which `22.04` is a version.
pub fn parse(text: &str) -> Option<Version> {
    let text = text.trim_start_matches('v').split('+').next()?;
    let (numbers, prerelease) = text.split_once('-').unwrap_or((text, ""));
    let numbers: Vec<u64> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let number = |index| numbers.get(index).copied().unwrap_or(0);
    let version = Version { pre: Prerelease::new(prerelease).ok()?, ..Version::new(number(0), number(1), number(2)) };
    (numbers.len() <= 3).then_some(version)
}

fn begins_with(version: &Version, start: &str) -> bool {
    let asked = start.trim_start_matches('v').split('.').filter(|number| !number.is_empty());
    asked.zip([version.major, version.minor]).all(|(asked, number)| asked.parse() == Ok(number))
}

/// Only comparisons such as `>= 1.30` mean the same to Gardener's library and to ours.
fn meets(version: &Version, constraint: &str) -> Option<bool> {
    let is_plain = constraint.split(',').all(|part| part.trim_start().starts_with(['<', '>']));
    Some(VersionReq::parse(constraint).ok().filter(|_| is_plain)?.matches(version))
}

fn has_the_runtime(entry: &Value, worker: &Value) -> bool {
    let wanted = &worker["cri"];
    let name = wanted["name"].as_str().unwrap_or("containerd");
    let further = items(&wanted["containerRuntimes"]);
    let has_all = |cri: &Value| {
        further
            .iter()
            .all(|runtime| items(&cri["containerRuntimes"]).iter().any(|offered| offered["type"] == runtime["type"]))
    };
    match items(&entry["cri"]) {
        [] => name == "containerd" && further.is_empty(),
        offered => offered.iter().any(|cri| cri["name"] == name && has_all(cri)),
    }
}

fn can_be_updated_to(entry: &Value, worker: &Value) -> bool {
    let current = text_at(worker, "/machine/image/version");
    let lowest = parse(text_at(entry, "/inPlaceUpdates/minVersionForUpdate"));
    let is_reachable = entry["version"] == current || lowest.is_some_and(|lowest| Some(lowest) <= parse(current));
    !is_in_place(worker) || (entry["inPlaceUpdates"]["supported"] == true && is_reachable)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn versions_are_read_as_leniently_as_gardener_reads_them() {
        assert_eq!(parse("22.04"), Some(Version::new(22, 4, 0)));
        assert_eq!(parse("v1877.5.0+lts"), Some(Version::new(1877, 5, 0)));
        assert!(parse("1.2.3-rc.1") < parse("1.2.3"));
        for wrong in ["", "latest", "1.2.3.4", "1..2"] {
            assert_eq!(parse(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_constraint_that_may_mean_something_else_to_gardener_is_not_judged() {
        let version = Version::new(1, 31, 4);
        assert_eq!(meets(&version, ">= 1.30, < 1.32"), Some(true));
        assert_eq!(meets(&version, "< 1.31"), Some(false));
        assert_eq!(meets(&version, "1.30"), None);
        assert_eq!(meets(&version, "< 1.20 || > 1.30"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn versions_are_ordered_by_their_numbers(a: (u16, u16, u16), b: (u16, u16, u16), noise: String) {
            let read = |(major, minor, patch)| parse(&format!("{major}.{minor}.{patch}"));
            prop_assert_eq!(read(a).cmp(&read(b)), a.cmp(&b));
            prop_assert_eq!(parse(&format!("x{noise}")), None);
        }
    }
}
