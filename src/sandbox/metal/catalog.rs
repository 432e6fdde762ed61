//! The fixed data that no request changes: projects, partitions, sizes and images.

use serde_json::{Value, json};

use super::errors::{not_found, refusal};
use crate::reply::Outcome;

pub const PROJECTS: [&str; 2] = ["00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000002"];
const PARTITIONS: [&str; 4] = ["part-a", "part-dual", "part-tiny", "part-bare"];
const SIZES: [&str; 2] = ["c1-small-x86", "c1-xlarge-x86"];
const IMAGES: [&str; 4] = [
    "firewall-ubuntu-3.0.20240101",
    "firewall-ubuntu-3.0.20240201",
    "firewall-ubuntu-3.1.20250101",
    "ubuntu-24.4.20250101",
];

pub fn project(id: &str) -> Outcome<&str> {
    known("project", &PROJECTS, id)
}

pub fn partition(id: &str) -> Outcome<Value> {
    known("partition", &PARTITIONS, id).map(|id| json!({"id": id, "name": id, "bootconfig": {}}))
}

pub fn size(id: &str) -> Outcome<Value> {
    known("size", &SIZES, id).map(|id| json!({"id": id, "name": id, "constraints": [], "labels": {}}))
}

/// An ID without a patch number stands for the newest patch of its minor version.
pub fn image(id: &str) -> Outcome<Value> {
    let wanted = release(id);
    let fits = |image: &&str| match (wanted, release(image)) {
        (Some((os, [major, minor, 0])), Some((its_os, its))) => (os, major, minor) == (its_os, its[0], its[1]),
        (wanted, its) => wanted == its,
    };
    let found = IMAGES.into_iter().filter(fits).max_by_key(|image| release(image));
    let found = found.ok_or_else(|| refusal(404, format!("NotFound no image for id:{id} found")))?;
    let feature = if found.starts_with("firewall") { "firewall" } else { "machine" };
    Ok(json!({
        "id": found, "name": found, "features": [feature],
        "classification": "supported", "expirationDate": "2099-01-01T00:00:00Z",
    }))
}

/// The operating system and its version, in which a missing number is 0.
fn release(id: &str) -> Option<(&str, [u64; 3])> {
    let (os, version) = id.rsplit_once('-')?;
    let mut numbers = [0; 3];
    for (at, number) in version.split('.').enumerate() {
        *numbers.get_mut(at)? = number.parse().ok()?;
    }
    Some((os, numbers))
}

fn known<'a>(kind: &str, ids: &[&str], id: &'a str) -> Outcome<&'a str> {
    if ids.contains(&id) { Ok(id) } else { Err(not_found(kind, id)) }
}
