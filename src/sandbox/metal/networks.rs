//! Networks: finding them, and cutting children from a partition's super network.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::body::{agrees, required};
use super::errors::{bad_request, not_found, refusal, unprocessable};
use super::{Metal, catalog, entity, prefixes};
use crate::json::{Fields, new_uuid, overlay, pick};
use crate::reply::Outcome;

impl Metal {
    pub(super) fn network(&self, id: &str) -> Outcome<&Value> {
        self.networks.iter().find(|network| network.id() == id).ok_or_else(|| not_found("network", id))
    }

    pub(super) fn find_networks(&self, query: &Value) -> Outcome<Value> {
        const EQUAL: &[&str] =
            &["id", "name", "projectid", "partitionid", "parentnetworkid", "vrf", "nat", "privatesuper", "underlay"];
        let own = prefixes::parse_all(query, "prefixes")?;
        let destinations = prefixes::parse_all(query, "destinationprefixes")?;
        let family = prefixes::asked_family(query)?;
        let found = self.networks.iter().filter(|network| {
            let mut labels = query["labels"].as_object().into_iter().flatten();
            agrees(network, query, EQUAL)
                && labels.all(|(key, value)| network["labels"][key] == *value)
                && has_prefixes(network, "prefixes", &own)
                && has_prefixes(network, "destinationprefixes", &destinations)
                && family.is_none_or(|family| prefixes::of_family(network, family).next().is_some())
        });
        Ok(found.map(|network| self.with_usage(network)).collect())
    }

    pub(super) fn allocate_network(&mut self, asked: &Value) -> Outcome<Value> {
        let project = required(asked, "projectid")?;
        let partition = required(asked, "partitionid")?;
        catalog::project(project)?;
        catalog::partition(partition)?;
        prefixes::parse_all(asked, "destinationprefixes")?;
        let parent =
            self.networks.iter().find(|network| network["partitionid"] == partition && network.flag("privatesuper"));
        let parent = parent.ok_or_else(|| refusal(404, "NotFound no network found"))?;
        let children = lengths(parent, asked)?.into_iter().map(|(family, length)| self.carve(parent, family, length));
        let fields = json!({
            "id": new_uuid(),
            "prefixes": children.collect::<Outcome<Vec<_>>>()?,
            "parentnetworkid": parent["id"],
            "vrf": self.last_vrf + 1,
            "networktype": if asked.flag("shared") { "child-shared" } else { "child" },
            "nattype": if asked.flag("nat") { "ipv4-masq" } else { "none" },
        });
        self.last_vrf += 1;
        let given =
            ["name", "description", "projectid", "partitionid", "labels", "shared", "nat", "destinationprefixes"];
        let network = new_network(&overlay(pick(asked, &given), &fields));
        self.networks.push(network.clone());
        Ok(self.with_usage(&network))
    }

    pub(super) fn free_network(&mut self, id: &str) -> Outcome<Value> {
        let network = self.network(id)?.clone();
        for prefix in prefixes::of(&network) {
            let obstacle = match network.text("parentnetworkid") {
                "" => "is no child prefix",
                _ if self.addresses_in(prefix).next().is_some() => "has ips, deletion not possible",
                _ => continue,
            };
            let message = format!("error releasing child prefix in ipam: invalid_argument: prefix {prefix} {obstacle}");
            return Err(unprocessable(message));
        }
        self.networks.retain(|other| other.id() != id);
        Ok(network)
    }

    pub(super) fn with_usage(&self, network: &Value) -> Value {
        let [ipv6, ipv4] = prefixes::FAMILIES.map(|family| {
            let prefix = prefixes::of_family(network, family).next()?;
            // The IPAM caps its counts, and takes the network and broadcast addresses for itself.
            let size = 2u64.saturating_pow((prefix.max_prefix_len() - prefix.prefix_len()).into()).min(i32::MAX as u64);
            let used = self.addresses_in(prefix).count() + if family == "IPv4" { 2 } else { 1 };
            let children = self.networks.iter().filter(|child| child["parentnetworkid"] == network["id"]);
            Some(usage(size, used, children.flat_map(|child| prefixes::of_family(child, family)).count()))
        });
        let summary = ipv4.as_ref().unwrap_or(&network["usage"]);
        overlay(network.clone(), &json!({"usage": summary, "consumption": {"ipv4": ipv4, "ipv6": ipv6}}))
    }

    fn carve(&self, parent: &Value, family: &str, length: u8) -> Outcome<IpNet> {
        let children = self.networks.iter().filter(|child| child["parentnetworkid"] == parent["id"]);
        let taken: Vec<_> = children.flat_map(prefixes::of).chain(self.leaked_prefixes.iter().copied()).collect();
        let mut message = format!("one of the given parent prefixes in ipam: {}", parent["prefixes"]);
        for prefix in prefixes::of_family(parent, family) {
            match prefixes::carve(prefix, &taken, length) {
                Ok(child) => return Ok(child),
                Err(why) => {
                    message = format!("ipam: error creating new prefix from:{prefix} in ipam: invalid_argument: {why}")
                }
            }
        }
        Err(unprocessable(format!("cannot allocate free child prefix in {message}")))
    }
}

pub fn new_network(fields: &Value) -> Value {
    let blank = json!({
        "name": "", "description": "", "partitionid": "", "projectid": "", "parentnetworkid": "",
        "labels": {}, "destinationprefixes": [], "defaultchildprefixlength": null,
        "shared": false, "nat": false, "privatesuper": false, "underlay": false,
        "vrf": 0, "vrfshared": null, "nattype": "none",
        "usage": usage(0, 0, 0), "consumption": {"ipv4": null, "ipv6": null},
    });
    entity(overlay(blank, fields))
}

fn usage(size: u64, ips: usize, prefixes: usize) -> Value {
    json!({"available_ips": size, "used_ips": ips, "available_prefixes": size / 4, "used_prefixes": prefixes})
}

/// The prefix length for each address family in which the child gets a prefix.
fn lengths(parent: &Value, asked: &Value) -> Outcome<Vec<(&'static str, u8)>> {
    let mut lengths = parent["defaultchildprefixlength"].clone();
    for (family, bits) in asked["length"].as_object().into_iter().flatten() {
        lengths = overlay(lengths, &json!({prefixes::parse_family(family)?: bits}));
    }
    let length = |family| Some((family, lengths[family].as_u64()?.try_into().ok()?));
    match prefixes::asked_family(asked)? {
        None => Ok(prefixes::FAMILIES.into_iter().filter_map(length).collect()),
        Some(family) => length(family).map(|only| vec![only]).ok_or_else(|| {
            bad_request(format!("addressfamily {family} specified, but no childprefixlength for this addressfamily"))
        }),
    }
}

/// The server searches for the address and the length separately, so they may match in two different prefixes.
fn has_prefixes(network: &Value, name: &str, wanted: &[IpNet]) -> bool {
    let held = prefixes::parse_all(network, name).unwrap_or_default();
    wanted.iter().all(|wanted| {
        held.iter().any(|prefix| prefix.addr() == wanted.addr())
            && held.iter().any(|prefix| prefix.prefix_len() == wanted.prefix_len())
    })
}
