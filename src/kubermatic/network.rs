//! A Cluster's IP families, its node ports, and who may reach them.

use std::{fmt, str::FromStr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use itertools::Itertools;
use serde_json::Value;
use trowel_api::json::{self, FieldError};

use crate::{Cloud, Cluster, Datacenter};

const SOURCE: &str = "nodePortsAllowedIPRange";
const SOURCES: &str = "nodePortsAllowedIPRanges";
/// The most ranges in one list. It is the most that Azure allows in a security group, and far more than the other
/// clouds do by default.
const MAX_RANGES: usize = 4000;
const DEFAULT_NODE_PORTS: &str = "30000-32767";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Ipv4,
    Ipv6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortRange(pub u16, pub u16);

#[derive(Debug, PartialEq)]
pub struct Networking {
    /// Never empty. IPv4 comes first.
    pub families: Vec<Family>,
    pub node_ports: PortRange,
    /// Never empty. In the user's order, each once, without host bits.
    pub node_port_sources: Vec<IpNet>,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::Ipv4, Self::Ipv6];

    pub fn of(range: IpNet) -> Self {
        if range.addr().is_ipv4() { Self::Ipv4 } else { Self::Ipv6 }
    }

    pub fn anywhere(self) -> IpNet {
        if self == Self::Ipv4 { Ipv4Net::default().into() } else { Ipv6Net::default().into() }
    }
}

impl Networking {
    pub fn of(cluster: Cluster<'_>, datacenter: Datacenter<'_>, cloud: Cloud) -> Result<Self, FieldError> {
        cluster.check_sections()?;
        let spec = &cluster.0["spec"];
        // The families follow from the pods' ranges and not from `ipFamily`, as they do in Kubermatic.
        let pods = cidr_blocks("spec.clusterNetwork.pods", &spec["clusterNetwork"]["pods"])?;
        let is_used = |family: &Family| match pods.as_slice() {
            [] => *family == Family::Ipv4,
            pods => pods.iter().any(|range| Family::of(*range) == *family),
        };
        let families: Vec<_> = Family::BOTH.into_iter().filter(is_used).collect();

        const PORTS: &str = "spec.componentsOverride.apiserver.nodePortRange";
        let ports = optional_text(PORTS, &spec["componentsOverride"]["apiserver"]["nodePortRange"])?;
        let node_ports = ports.unwrap_or(DEFAULT_NODE_PORTS).parse().map_err(|cause| FieldError::new(PORTS, cause))?;

        let root = format!("spec.cloud.{}", cloud.key());
        refuse_misspelt_sources(&root, &spec["cloud"][cloud.key()], &[SOURCE, SOURCES])?;
        let field = format!("{root}.{SOURCE}");
        let mut listed = cidr_blocks(&format!("{field}s"), cluster.field(cloud, SOURCES))?;
        if let Some(text) = optional_text(&field, cluster.field(cloud, SOURCE))? {
            listed.push(Self::range(&field, text)?);
        }
        if listed.is_empty() && cloud == Cloud::OpenStack {
            let root = datacenter.section_path(cloud);
            refuse_misspelt_sources(&root, datacenter.section(cloud), &[SOURCE])?;
            listed = cidr_blocks(&format!("{root}.{SOURCE}"), &datacenter.section(cloud)[SOURCE])?;
        }
        if listed.is_empty() {
            listed = families.iter().map(|family| family.anywhere()).collect();
        }
        Ok(Self { families, node_ports, node_port_sources: listed.into_iter().unique().collect() })
    }

    /// Parses a CIDR and clears its host bits.
    pub fn range(field: &str, text: &str) -> Result<IpNet, FieldError> {
        let range = text.parse().map(|range: IpNet| range.trunc());
        range.map_err(|_| FieldError::new(field, format!("{text:?} is not a CIDR such as 192.0.2.0/24")))
    }
}

/// The API server prunes a misspelt key, but in a file it would go unnoticed and leave the node ports open to
/// everybody.
fn refuse_misspelt_sources(root: &str, section: &Value, known: &[&str]) -> Result<(), FieldError> {
    for key in section.as_object().into_iter().flat_map(|fields| fields.keys()) {
        let spelling = key.to_lowercase().replace(['_', '-'], "");
        let is_about_sources = spelling.starts_with("nodeportsallowed") || spelling.starts_with("nodeportallowed");
        if is_about_sources && !known.contains(&key.as_str()) {
            let cause = format!("is not a known field; write {}", known.join(" or "));
            return Err(FieldError::new(format!("{root}.{key}"), cause));
        }
    }
    Ok(())
}

fn cidr_blocks(field: &str, ranges: &Value) -> Result<Vec<IpNet>, FieldError> {
    // A bare list, a string or a misspelt key would otherwise read as "no limit".
    let is_usable = ranges.as_object().is_some_and(|keys| keys.is_empty() || keys.contains_key("cidrBlocks"));
    if !ranges.is_null() && !is_usable {
        return Err(FieldError::new(field, "must be a map with the key cidrBlocks"));
    }
    let field = format!("{field}.cidrBlocks");
    let texts: Option<Vec<&str>> = json::decode(&field, &ranges["cidrBlocks"])?;
    if texts.as_ref().is_some_and(|texts| texts.len() > MAX_RANGES) {
        return Err(FieldError::new(field, format!("has more than {MAX_RANGES} ranges")));
    }
    let parse = |(index, text)| Networking::range(&format!("{field}[{index}]"), text);
    texts.into_iter().flatten().enumerate().map(parse).collect()
}

fn optional_text<'a>(field: &str, value: &'a Value) -> Result<Option<&'a str>, FieldError> {
    Ok(json::decode::<Option<&str>>(field, value)?.filter(|text| !text.is_empty()))
}

/// As kube-apiserver reads it: `first-last`, `first+more` or one port.
impl FromStr for PortRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match port_bounds(text.trim()) {
            Some((first, last)) if (1..=last).contains(&first) => Ok(Self(first, last)),
            _ => Err(format!("{text:?} is not a port range such as 30000-32767")),
        }
    }
}

fn port_bounds(text: &str) -> Option<(u16, u16)> {
    if let Some((first, last)) = text.split_once('-') {
        return Some((port(first)?, port(last)?));
    }
    if let Some((first, more)) = text.split_once('+') {
        let first = port(first)?;
        return Some((first, first.checked_add(port(more)?)?));
    }
    let only = port(text)?;
    Some((only, only))
}

fn port(text: &str) -> Option<u16> {
    // Rust's parser would accept a leading plus sign.
    if text.starts_with('+') { None } else { text.parse().ok() }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == self.1 { write!(f, "{}", self.0) } else { write!(f, "{}-{}", self.0, self.1) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn sources(pods: &[&str], own: Value, datacenters: Value) -> Result<String, String> {
        let network = json!({"pods": {"cidrBlocks": pods}});
        let cluster = json!({"spec": {"clusterNetwork": network, "cloud": {"dc": "d", "openstack": own}}});
        let section = json!({"nodePortsAllowedIPRange": {"cidrBlocks": datacenters}});
        let seed = json!({"spec": {"datacenters": {"d": {"spec": {"openstack": section}}}}});
        let datacenter = Datacenter::of(Cluster(&cluster), &seed).unwrap();
        let networking =
            Networking::of(Cluster(&cluster), datacenter, Cloud::OpenStack).map_err(|error| error.field)?;
        Ok(Vec::from_iter(networking.node_port_sources.iter().map(IpNet::to_string)).join(" "))
    }

    #[test]
    fn sources_are_the_clusters_or_the_datacenters_or_everywhere() {
        let both = json!({
            "nodePortsAllowedIPRanges": {"cidrBlocks": ["10.0.0.1/8", "fd00::/8"]},
            "nodePortsAllowedIPRange": "10.0.0.0/8",
        });
        assert_eq!(sources(&[], both, json!(["192.0.2.0/24"])).unwrap(), "10.0.0.0/8 fd00::/8");
        assert_eq!(sources(&[], json!({"nodePortsAllowedIPRange": "10.0.0.0/8"}), json!(null)).unwrap(), "10.0.0.0/8");
        assert_eq!(sources(&[], json!({}), json!(["192.0.2.0/24"])).unwrap(), "192.0.2.0/24");
        assert_eq!(sources(&["fd01::/48", "172.25.0.0/16"], json!({}), json!([])).unwrap(), "0.0.0.0/0 ::/0");
        assert_eq!(sources(&["fd01::/48"], json!({}), json!([])).unwrap(), "::/0");
    }

    #[test]
    fn a_mistake_never_opens_the_node_ports() {
        let field = |own| sources(&[], own, json!([])).unwrap_err();
        const ROOT: &str = "spec.cloud.openstack.nodePortsAllowedIPRanges";
        assert_eq!(field(json!({"nodePortsAllowedIPRanges": ["10.0.0.0/8"]})), ROOT);
        let malformed = json!({"nodePortsAllowedIPRanges": {"cidrBlocks": ["10.0.0.0/8", "10.0.0.0/33"]}});
        assert_eq!(field(malformed), format!("{ROOT}.cidrBlocks[1]"));
    }

    #[test]
    fn a_port_range_has_three_spellings() {
        let parsed = [" 1-2 ", "30000+10", "80"].map(str::parse);
        assert_eq!(parsed, [Ok(PortRange(1, 2)), Ok(PortRange(30000, 30010)), Ok(PortRange(80, 80))]);
        let malformed = ["2-1", "0-5", "1-65536", "65535+1", "1-+2", "-1", "1-", "1:2", "high"];
        assert!(malformed.iter().all(|text| text.parse::<PortRange>().is_err()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_port_range_that_parses_is_in_order_and_reads_back(text in "[0-9]{0,5}[-+ ]?[0-9]{0,5}") {
            if let Ok(range) = text.parse::<PortRange>() {
                prop_assert!(0 < range.0 && range.0 <= range.1);
                prop_assert_eq!(range.to_string().parse(), Ok(range));
            }
        }
    }
}
