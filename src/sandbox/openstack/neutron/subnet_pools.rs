//! Subnet pools, from which a subnet takes its range.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::addresses::{after, cidr, overlap, version};
use super::errors::{bad_request, error};
use super::kind::Kind;
use super::store::Neutron;
use super::subnets::parse_cidr;
use crate::json::{Fields, overlay, plain};
use crate::openstack::call::Caller;
use crate::reply::{Outcome, Reply};

impl Neutron {
    pub(super) fn create_subnet_pool(&mut self, fields: &Value) -> Outcome<Value> {
        let prefixes = prefixes(fields)?;
        let Some(first) = prefixes.first() else {
            return Err(error(400, "EmptySubnetPoolPrefixList", "Empty subnet pool prefix list."));
        };
        let ip_version = version(first.addr());
        if prefixes.iter().any(|prefix| version(prefix.addr()) != ip_version) {
            let message = "Cannot mix IPv4 and IPv6 prefixes in a subnet pool.";
            return Err(error(400, "PrefixVersionMismatch", message));
        }
        let min = length(&fields["min_prefixlen"]).unwrap_or(if ip_version == 4 { 8 } else { 64 });
        let max = length(&fields["max_prefixlen"]).unwrap_or(first.max_prefix_len());
        let default = length(&fields["default_prefixlen"]).unwrap_or(min);
        if ![min, default, max, first.max_prefix_len()].is_sorted() {
            let message = format!("Illegal prefix bounds: min={min}, default={default}, max={max}.");
            return Err(error(400, "IllegalSubnetPoolPrefixBounds", message));
        }
        let defaults = json!({
            "name": "",
            "shared": false,
            "is_default": false,
            "default_quota": null,
            "address_scope_id": null,
            "revision_number": 0,
        });
        // Neutron shows the lengths as strings.
        let settled = json!({
            "ip_version": ip_version,
            "prefixes": prefixes,
            "min_prefixlen": min.to_string(),
            "max_prefixlen": max.to_string(),
            "default_prefixlen": default.to_string(),
        });
        Ok(self.insert(Kind::SubnetPool, &overlay(overlay(defaults, fields), &settled)))
    }

    pub(super) fn release_subnet_pool(&self, id: &str) -> Outcome<()> {
        if self.all_with(Kind::Subnet, "subnetpool_id", id).next().is_some() {
            let message = "Unable to delete subnet pool: Subnet pool has existing allocations.";
            return Err(error(400, "SubnetPoolDeleteError", message));
        }
        Ok(())
    }

    /// The range that was `asked` for, or else the lowest free one of the wanted length.
    pub(super) fn allocate_prefix(
        &self,
        caller: &Caller,
        pool_id: &str,
        subnet: &Value,
        asked: Option<IpNet>,
        asked_length: Option<Value>,
    ) -> Outcome<IpNet> {
        let pool = self.find(Kind::SubnetPool, caller, pool_id)?;
        let wanted = &subnet["ip_version"];
        let offered = &pool["ip_version"];
        if wanted != offered {
            let reason = format!("Cannot allocate IPv{wanted} subnet from IPv{offered} subnet pool");
            return Err(bad_request("subnets", reason));
        }
        let length = match asked {
            Some(range) => range.prefix_len(),
            None => length(asked_length.as_ref().unwrap_or(&pool["default_prefixlen"])).unwrap_or(u8::MAX),
        };
        check_bounds(pool, length)?;

        let taken: Vec<_> = self.all_with(Kind::Subnet, "subnetpool_id", pool_id).map(cidr).collect();
        let prefixes = prefixes(pool)?;
        let is_free = |range: &IpNet| {
            prefixes.iter().any(|prefix| prefix.contains(range)) && !taken.iter().any(|&used| overlap(used, *range))
        };
        if let Some(range) = asked {
            let reason = "Cannot allocate requested subnet from the available set of prefixes";
            return if is_free(&range) { Ok(range) } else { Err(exhausted(reason)) };
        }
        // The lowest free range starts a prefix or follows a taken range. Trying only those avoids walking an IPv6
        // pool.
        let block_at = |start| IpNet::new(start, length).ok().map(|block| block.trunc());
        let following = taken.iter().filter_map(|used| after(block_at(used.broadcast())?.broadcast()));
        let starts = prefixes.iter().map(IpNet::network).chain(following);
        starts
            .filter_map(block_at)
            .filter(is_free)
            .min()
            .ok_or_else(|| exhausted(&format!("Insufficient prefix space to allocate subnet size /{length}")))
    }
}

fn prefixes(pool: &Value) -> Outcome<Vec<IpNet>> {
    let prefixes = pool.items("prefixes").iter().map(parse_cidr).collect::<Outcome<_>>()?;
    Ok(IpNet::aggregate(&prefixes))
}

fn length(value: &Value) -> Option<u8> {
    plain(value).parse().ok()
}

fn check_bounds(pool: &Value, wanted: u8) -> Outcome<()> {
    let (type_name, bound, limit) = match (length(&pool["min_prefixlen"]), length(&pool["max_prefixlen"])) {
        (Some(min), _) if wanted < min => ("MinPrefixSubnetAllocationError", "minimum", min),
        (_, Some(max)) if wanted > max => ("MaxPrefixSubnetAllocationError", "maximum", max),
        _ => return Ok(()),
    };
    let message = format!("Unable to allocate subnet with prefix length {wanted}, {bound} allowed prefix is {limit}.");
    Err(error(400, type_name, message))
}

/// Neutron answers with a 500, although trying again cannot help.
fn exhausted(reason: &str) -> Reply {
    error(500, "SubnetAllocationError", format!("Failed to allocate subnet: {reason}."))
}
