//! The virtual network's and the subnet's ranges. A family that has a range keeps it, whatever it is.

use ipnet::IpNet;
use serde_json::{Value, json};
use trowel_api::{json::text_at, patch, v1::Difference};
use trowel_kubermatic::Family;

/// Kubermatic's default ranges. The virtual network and the subnet have the same one for IPv4.
const DEFAULT_IPV4: &str = "10.0.0.0/16";
const VNET_IPV6: &str = "fd00::/48";
const SUBNET_IPV6: &str = "fd00::/64";

pub fn repair_vnet(vnet: &mut Value, families: &[Family]) -> Vec<Difference> {
    let before = prefixes(&vnet["properties"]["addressSpace"], "addressPrefix");
    let after = completed(&before, families, VNET_IPV6);
    patch::apply(vnet, &json!({"properties": {"addressSpace": {"addressPrefixes": after}}}));
    Difference::between("addressPrefixes", before.join(", "), after.join(", ")).into_iter().collect()
}

/// Adds missing ranges, and links the route table into which Kubernetes writes the routes to the pods.
pub fn repair_subnet(subnet: &mut Value, families: &[Family], route_table: &str) -> Vec<Difference> {
    let before = prefixes(&subnet["properties"], "addressPrefix");
    let after = completed(&before, families, SUBNET_IPV6);
    let ranges = Difference::between("addressPrefixes", before.join(", "), after.join(", "));
    if ranges.is_some() {
        patch::apply(subnet, &json!({"properties": as_prefixes("addressPrefix", &after)}));
    }
    let linked = text_at(subnet, "/properties/routeTable/id");
    let link = if linked.eq_ignore_ascii_case(route_table) {
        None
    } else {
        Difference::between("routeTable", linked, route_table)
    };
    patch::apply(subnet, &json!({"properties": {"routeTable": {"id": route_table}}}));
    ranges.into_iter().chain(link).collect()
}

/// Whether a new subnet's ranges lie in this virtual network, and are free there.
pub fn has_room_for_subnet(vnet: &Value, families: &[Family]) -> bool {
    let parsed =
        |prefixes: Vec<String>| Vec::from_iter(prefixes.iter().filter_map(|prefix| prefix.parse::<IpNet>().ok()));
    let space = parsed(prefixes(&vnet["properties"]["addressSpace"], "addressPrefix"));
    let subnets = vnet["properties"]["subnets"].as_array().into_iter().flatten();
    let taken = parsed(subnets.flat_map(|subnet| prefixes(&subnet["properties"], "addressPrefix")).collect());
    parsed(completed(&[], families, SUBNET_IPV6)).iter().all(|range| {
        let is_free = taken.iter().all(|other| !other.contains(range) && !range.contains(other));
        is_free && space.iter().any(|outer| outer.contains(range))
    })
}

/// Azure has a field for one prefix, and its plural for several.
pub fn prefixes(properties: &Value, field: &str) -> Vec<String> {
    let several = properties[format!("{field}es")].as_array().into_iter().flatten();
    let all = several.chain([&properties[field]]).filter_map(Value::as_str);
    all.filter(|prefix| !prefix.is_empty()).map(str::to_owned).collect()
}

/// The merge patch that sets the one field and removes the other.
pub fn as_prefixes(field: &str, prefixes: &[String]) -> Value {
    match prefixes {
        [one] => json!({field: one, format!("{field}es"): null}),
        several => json!({field: null, format!("{field}es"): several}),
    }
}

/// Adds the default range of each family that has no range yet.
fn completed(prefixes: &[String], families: &[Family], default_ipv6: &str) -> Vec<String> {
    let mut completed = prefixes.to_vec();
    for family in families {
        let is_ipv6 = *family == Family::Ipv6;
        let has_range = prefixes.iter().any(|prefix| prefix.contains(':') == is_ipv6);
        if !has_range {
            let default = if is_ipv6 { default_ipv6 } else { DEFAULT_IPV4 };
            completed.push(default.to_owned());
        }
    }
    completed
}
