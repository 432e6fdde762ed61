//! What a virtual network, its subnets and a route table must satisfy.

use ipnet::IpNet;
use serde_json::Value;

use super::errors::{bad_request, malformed};
use super::ids::same;
use super::kind::children;
use crate::json::{Fields, plain};
use crate::reply::Outcome;

pub fn check_network(network: &Value) -> Outcome<()> {
    let space = network["properties"]["addressSpace"].items("addressPrefixes");
    let space = space.iter().map(|prefix| parse(network, prefix)).collect::<Outcome<Vec<_>>>()?;
    if space.is_empty() || overlap(space.clone()) {
        let message = format!("The address space of virtual network {} is empty or overlaps itself.", network.id());
        return Err(bad_request("NetcfgInvalidAddressSpace", message));
    }
    let mut taken = Vec::new();
    for subnet in children(network) {
        let own = prefixes(subnet)?;
        let fits = |prefix: &IpNet| {
            let has_size = if prefix.addr().is_ipv4() { prefix.prefix_len() <= 29 } else { prefix.prefix_len() == 64 };
            has_size && space.iter().any(|range| range.contains(prefix))
        };
        taken.extend(&own);
        // Newer reports from Azure's users show two codes here: NetcfgSubnetRangeOutsideVnet and
        // NetcfgSubnetRangesOverlap.
        if !own.iter().all(fits) || overlap(taken.clone()) {
            let subnet = subnet.text("name");
            let network = network.text("name");
            let message = format!("Subnet '{subnet}' is not valid in virtual network '{network}'.");
            return Err(bad_request("NetcfgInvalidSubnet", message));
        }
    }
    Ok(())
}

/// A subnet's prefixes, from whichever of the two properties the client used.
pub fn prefixes(subnet: &Value) -> Outcome<Vec<IpNet>> {
    let one = &subnet["properties"]["addressPrefix"];
    let several = subnet["properties"].items("addressPrefixes");
    match (one.is_null() || one == "", several.is_empty()) {
        (false, true) => Ok(vec![parse(subnet, one)?]),
        (true, false) => several.iter().map(|prefix| parse(subnet, prefix)).collect(),
        _ => Err(malformed(format!("Subnet {} needs exactly one of AddressPrefix and AddressPrefixes.", subnet.id()))),
    }
}

pub fn check_routes(table: &Value) -> Outcome<()> {
    const HOPS: [&str; 5] = ["VirtualNetworkGateway", "VnetLocal", "Internet", "VirtualAppliance", "None"];
    for route in children(table) {
        let field = |name| route["properties"].text(name);
        if field("addressPrefix").is_empty() || !HOPS.iter().any(|hop| same(hop, field("nextHopType"))) {
            return Err(malformed(format!("Route {} needs an AddressPrefix and a valid NextHopType.", route.id())));
        }
    }
    Ok(())
}

pub fn overlap(mut prefixes: Vec<IpNet>) -> bool {
    prefixes.sort_by_key(|prefix| (prefix.network(), prefix.prefix_len()));
    prefixes.array_windows().any(|[earlier, later]| earlier.contains(later))
}

fn parse(owner: &Value, prefix: &Value) -> Outcome<IpNet> {
    let owner = owner.id();
    let prefix = plain(prefix);
    let (code, fault) = match prefix.parse::<IpNet>() {
        Ok(parsed) if parsed == parsed.trunc() => return Ok(parsed),
        Ok(_) => ("InvalidCIDRNotation", "has an invalid CIDR notation"),
        Err(_) => ("InvalidAddressPrefixFormat", "is not formatted correctly"),
    };
    Err(bad_request(code, format!("The address prefix {prefix} in resource {owner} {fault}.")))
}
