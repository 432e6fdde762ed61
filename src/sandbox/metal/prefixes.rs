//! Address families, and how the server's IPAM cuts a child prefix from its parent.

use std::cmp::Reverse;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::errors::bad_request;
use crate::json::Fields;
use crate::reply::Outcome;

/// The real server orders a dual-stack network's prefixes at random. IPv6 comes first here, to expose a client that
/// simply takes the first prefix.
pub const FAMILIES: [&str; 2] = ["IPv6", "IPv4"];

pub fn family(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "IPv4" } else { "IPv6" }
}

pub fn parse_family(name: &str) -> Outcome<&'static str> {
    let found = FAMILIES.into_iter().find(|family| family.eq_ignore_ascii_case(name));
    found.ok_or_else(|| bad_request(format!("given addressfamily:{name:?} is invalid")))
}

pub fn asked_family(body: &Value) -> Outcome<Option<&'static str>> {
    body["addressfamily"].as_str().map(parse_family).transpose()
}

/// Parses the list of prefixes in the field `name`.
pub fn parse_all(body: &Value, name: &str) -> Outcome<Vec<IpNet>> {
    let invalid = |text| bad_request(format!("given prefix {text} is not a valid ip with mask"));
    body.texts(name).map(|text| text.parse().map_err(|_| invalid(text))).collect()
}

pub fn of(network: &Value) -> impl Iterator<Item = IpNet> {
    network.texts("prefixes").filter_map(|prefix| prefix.parse().ok())
}

pub fn of_family(network: &Value, wanted: &str) -> impl Iterator<Item = IpNet> {
    of(network).filter(move |prefix| family(prefix.addr()) == wanted)
}

/// The start of the smallest free block that fits, the lowest of them on a tie.
pub fn carve(parent: IpNet, taken: &[IpNet], length: u8) -> Result<IpNet, String> {
    if length <= parent.prefix_len() {
        return Err(format!("given length:{length} must be greater than prefix length:{}", parent.prefix_len()));
    }
    let fitting = free_blocks(parent, taken).into_iter().filter(|block| block.prefix_len() <= length);
    let block = fitting.min_by_key(|block| (Reverse(block.prefix_len()), block.addr()));
    let child = block.and_then(|block| IpNet::new(block.addr(), length).ok());
    child.ok_or_else(|| format!("no prefix found in {parent} with length:{length}"))
}

fn free_blocks(block: IpNet, taken: &[IpNet]) -> Vec<IpNet> {
    let inside: Vec<_> = taken.iter().copied().filter(|prefix| block.contains(prefix)).collect();
    if inside.is_empty() {
        return vec![block];
    }
    if inside.contains(&block) {
        return Vec::new();
    }
    let halves = block.subnets(block.prefix_len() + 1);
    halves.into_iter().flatten().flat_map(|half| free_blocks(half, &inside)).collect()
}
