//! The virtual network's and the subnet's ranges. A family that has a range keeps it, whatever it is.

use ipnet::IpNet;
use serde_json::{Value, json};
use trowel_api::{json::text_at, patch, v1::Difference};
use trowel_kubermatic::Family;

const SUBNET_IPV6: &str = "fd00::/64";

pub fn mend_vnet(vnet: &mut Value, families: &[Family]) -> Vec<Difference> {
    let before = prefixes(&vnet["properties"]["addressSpace"], "addressPrefix");
    let after = completed(&before, families, "fd00::/48");
    patch::apply(vnet, &json!({"properties": {"addressSpace": {"addressPrefixes": after}}}));
    Difference::between("addressPrefixes", before.join(", "), after.join(", ")).into_iter().collect()
}

/// Kubernetes writes the routes to the pods into that table.
pub fn mend_subnet(subnet: &mut Value, families: &[Family], route_table: &str) -> Vec<Difference> {
    let before = prefixes(&subnet["properties"], "addressPrefix");
    let after = completed(&before, families, SUBNET_IPV6);
    let ranges = Difference::between("addressPrefixes", before.join(", "), after.join(", "));
    if ranges.is_some() {
        patch::apply(subnet, &json!({"properties": as_prefixes("addressPrefix", &after)}));
    }
    let linked = text_at(subnet, "/properties/routeTable/id");
    let link =
        Difference::between("routeTable", linked, route_table).filter(|_| !linked.eq_ignore_ascii_case(route_table));
    patch::apply(subnet, &json!({"properties": {"routeTable": {"id": route_table}}}));
    ranges.into_iter().chain(link).collect()
}

/// Whether a new subnet's ranges lie in this virtual network, and are free there.
pub fn has_room_for_subnet(vnet: &Value, families: &[Family]) -> bool {
    let parsed = |prefixes: Vec<String>| Vec::from_iter(prefixes.iter().filter_map(|it| it.parse::<IpNet>().ok()));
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

fn completed(prefixes: &[String], families: &[Family], ipv6: &str) -> Vec<String> {
    let is_lacking =
        |family: &&Family| prefixes.iter().all(|prefix| prefix.contains(':') != (**family == Family::Ipv6));
    let added =
        families.iter().filter(is_lacking).map(|family| if *family == Family::Ipv4 { "10.0.0.0/16" } else { ipv6 });
    prefixes.iter().cloned().chain(added.map(str::to_owned)).collect()
}
