//! IPs and their tags.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::body::{agrees, includes, required};
use super::errors::{bad_request, not_found, refusal, unprocessable};
use super::{Metal, catalog, change, entity, prefixes};
use crate::json::{Fields, new_uuid, pick};
use crate::reply::Outcome;

const MACHINE_KEY: &str = "machine.metal-stack.io/id";

impl Metal {
    pub(super) fn ip(&mut self, address: &str) -> Outcome<&mut Value> {
        self.ips.iter_mut().find(|ip| ip["ipaddress"] == address).ok_or_else(|| not_found("ip", address))
    }

    pub(super) fn addresses_in(&self, prefix: IpNet) -> impl Iterator<Item = IpAddr> {
        self.ips.iter().filter_map(address).filter(move |address| prefix.contains(address))
    }

    pub(super) fn find_ips(&self, query: &Value) -> Outcome<Value> {
        let family = prefixes::asked_family(query)?;
        let query_tags = json!({"tags": tags(query)});
        let is_in = |ip: &Value, wanted: &str| {
            let mut held = self.network(ip.text("networkid")).into_iter().flat_map(prefixes::of);
            held.any(|prefix| {
                prefix.to_string() == wanted && address(ip).is_some_and(|address| prefix.contains(&address))
            })
        };
        let found = self.ips.iter().filter(|ip| {
            agrees(ip, query, &["ipaddress", "allocationuuid", "name", "projectid", "networkid", "type"])
                && includes(ip, &query_tags, "tags")
                && query["networkprefix"].as_str().is_none_or(|prefix| is_in(ip, prefix))
                && family.is_none_or(|family| address(ip).map(prefixes::family) == Some(family))
        });
        Ok(found.cloned().collect())
    }

    pub(super) fn allocate_ip(&mut self, asked: &Value, specific: Option<&str>) -> Outcome<Value> {
        let network = required(asked, "networkid")?;
        let project = required(asked, "projectid")?;
        let network = self.network(network)?;
        let family = prefixes::asked_family(asked)?;
        if let Some(family) = family.filter(|family| prefixes::of_family(network, family).next().is_none()) {
            let id = network.id();
            return Err(bad_request(format!(
                "there is no prefix for the given addressfamily:{family} present in network:{id}"
            )));
        }
        if family.is_some() && specific.is_some() {
            return Err(bad_request("it is not possible to specify specificIP and addressfamily"));
        }
        catalog::project(project)?;
        let owner = network.text("projectid");
        if !network.flag("shared") && !network.text("parentnetworkid").is_empty() && owner != project {
            return Err(unprocessable(format!(
                "can not allocate ip for project {project:?} because network belongs to {owner:?} and the network is not shared"
            )));
        }
        let address = match specific {
            Some(address) => self.claim(network, address)?,
            None => self.lowest_free(network, family)?,
        };
        let ip = entity(json!({
            "ipaddress": address, "allocationuuid": new_uuid(),
            "name": asked.text("name"), "description": asked.text("description"),
            "projectid": project, "networkid": network["id"],
            "type": if asked["type"] == "static" { "static" } else { "ephemeral" },
            "tags": tags(asked),
        }));
        self.ips.push(ip.clone());
        Ok(ip)
    }

    pub(super) fn update_ip(&mut self, asked: &Value) -> Outcome<Value> {
        let ip = self.ip(asked.text("ipaddress"))?;
        match (ip.text("type"), asked.text("type")) {
            ("static", "ephemeral") => {
                return Err(bad_request("cannot change type of ip address from static to ephemeral"));
            }
            (_, "static") => ip["type"] = json!("static"),
            _ => {}
        }
        if asked.get("tags").is_some() {
            ip["tags"] = json!(tags(&pick(asked, &["tags"])));
        }
        Ok(change(ip, &pick(asked, &["name", "description"])))
    }

    pub(super) fn free_ip(&mut self, address: &str) -> Outcome<Value> {
        let ip = self.ip(address)?.clone();
        if serves_a_machine(&ip) {
            return Err(bad_request("ip with machine scope can not be deleted"));
        }
        self.ips.retain(|other| other["ipaddress"] != address);
        Ok(ip)
    }

    /// Takes the machine's tag off its IPs, and frees the ephemeral ones that no other machine has.
    pub(super) fn release_ips_of(&mut self, machine: &str) {
        let tag = machine_tag(machine);
        self.ips.retain_mut(|ip| {
            let (own, others): (Vec<_>, Vec<_>) = ip.items("tags").iter().cloned().partition(|other| *other == tag);
            if own.is_empty() {
                return true;
            }
            change(ip, &json!({"tags": others}));
            ip["type"] == "static" || serves_a_machine(ip)
        });
    }

    fn claim(&self, network: &Value, address: &str) -> Outcome<IpAddr> {
        let address: IpAddr = address.parse().map_err(|_| unprocessable("unable to parse specific ip"))?;
        let prefix = prefixes::of(network).find(|prefix| prefix.contains(&address));
        let prefix = prefix.ok_or_else(|| unprocessable("specific ip not contained in any of the defined prefixes"))?;
        if is_reserved(prefix, address) || self.addresses_in(prefix).any(|taken| taken == address) {
            return Err(refusal(409, "Conflict ip already allocated"));
        }
        Ok(address)
    }

    /// If the request names no family, a dual-stack network gives an IPv4 address.
    fn lowest_free(&self, network: &Value, family: Option<&str>) -> Outcome<IpAddr> {
        let family = family.or(prefixes::of(network).map(|prefix| prefixes::family(prefix.addr())).min());
        let free = prefixes::of_family(network, family.unwrap_or_default()).find_map(|prefix| {
            let taken: BTreeSet<_> = self.addresses_in(prefix).collect();
            prefix.hosts().find(|&address| !is_reserved(prefix, address) && !taken.contains(&address))
        });
        free.ok_or_else(|| refusal(500, "Internal cannot allocate free ip in ipam, no ips left"))
    }
}

fn is_reserved(prefix: IpNet, address: IpAddr) -> bool {
    address == prefix.network() || (address.is_ipv4() && address == prefix.broadcast())
}

fn address(ip: &Value) -> Option<IpAddr> {
    ip.text("ipaddress").parse().ok()
}

/// A request's `machineid` is short for a tag.
fn tags(body: &Value) -> BTreeSet<String> {
    body.texts("tags").map(String::from).chain(body["machineid"].as_str().map(machine_tag)).collect()
}

fn machine_tag(id: &str) -> String {
    format!("{MACHINE_KEY}={id}")
}

fn serves_a_machine(ip: &Value) -> bool {
    ip.texts("tags").any(|tag| tag.starts_with(MACHINE_KEY))
}
