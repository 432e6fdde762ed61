//! The CloudProfile's `providerConfig`: the operator's description of the cloud.

use std::net::IpAddr;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use trowel_api::json::{self, or_default};
use trowel_cloud::{Kind, Result};
use trowel_gardener::Cluster;

pub const FIELD: &str = "CloudProfile spec.providerConfig";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    #[serde(rename = "keystoneURL")]
    keystone_url: Option<String>,
    #[serde(rename = "keystoneCACert")]
    keystone_ca_cert: Option<String>,
    #[serde(rename = "keystoneURLs", deserialize_with = "or_default")]
    keystone_urls: Vec<RegionalKeystone>,
    #[serde(deserialize_with = "or_default")]
    pub keystone_force_insecure: bool,
    #[serde(rename = "useSNAT")]
    pub use_snat: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    dns_servers: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    constraints: Constraints,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RegionalKeystone {
    #[serde(deserialize_with = "or_default")]
    region: String,
    #[serde(deserialize_with = "or_default")]
    url: String,
    ca_cert: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Constraints {
    #[serde(deserialize_with = "or_default")]
    floating_pools: Vec<FloatingPool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FloatingPool {
    #[serde(deserialize_with = "or_default")]
    name: String,
    region: Option<String>,
    default_floating_subnet: Option<String>,
    #[serde(deserialize_with = "or_default")]
    non_constraining: bool,
}

impl Profile {
    pub fn of(cluster: Cluster<'_>) -> Result<Self> {
        Self::decode(cluster.profile_config())
    }

    /// Reads only what a login needs, so that no other mistake blocks a deletion.
    pub fn for_login(cluster: Cluster<'_>) -> Result<Self> {
        let fields = cluster.profile_config().as_object().into_iter().flatten();
        let keystone_fields = fields.filter(|(key, _)| key.starts_with("keystone"));
        Self::decode(&keystone_fields.map(|(key, value)| (key, value.clone())).collect())
    }

    fn decode(config: &Value) -> Result<Self> {
        let profile: Option<Self> = json::decode(FIELD, config).map_err(|error| Kind::Platform.because(error))?;
        Ok(profile.unwrap_or_default())
    }

    pub fn keystone_url(&self, region: &str) -> Result<&str> {
        let url = self.regional(region).map(|entry| &entry.url).or(self.keystone_url.as_ref());
        url.map(String::as_str).filter(|url| !url.is_empty()).ok_or_else(|| {
            Kind::Platform.because(format!("{FIELD} has no keystoneURL, and no keystoneURLs entry for {region:?}"))
        })
    }

    pub fn ca_bundle(&self, region: &str) -> Option<&str> {
        let regional = self.regional(region).and_then(|entry| entry.ca_cert.as_deref());
        [regional, self.keystone_ca_cert.as_deref()].into_iter().flatten().find(|bundle| !bundle.is_empty())
    }

    /// Neutron refuses a DNS server of the other family, and one that is named twice.
    pub fn dns_servers(&self, ipv6: bool) -> Vec<String> {
        let of_family = |server: &&String| server.parse::<IpAddr>().is_ok_and(|address| address.is_ipv6() == ipv6);
        self.dns_servers.iter().filter(of_family).unique().cloned().collect()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unusable = self.dns_servers.iter().filter(|server| server.parse::<IpAddr>().is_err());
        unusable.map(|server| format!("{FIELD}.dnsServers: {server:?} is not an IP address, and is left out"))
    }

    pub fn default_floating_subnet(&self, pool: &str, region: &str) -> Option<&str> {
        self.floating_pool(pool, region)?.default_floating_subnet.as_deref()
    }

    /// The entry for this very region that fits the name best. Constraining entries come first, then the most
    /// specific, and then the first in the list.
    fn floating_pool(&self, name: &str, region: &str) -> Option<&FloatingPool> {
        let pools = self.constraints.floating_pools.iter().filter(|pool| pool.region.as_deref() == Some(region));
        let scored = pools.filter_map(|pool| Some((pool, specificity(&pool.name, name).filter(|score| *score > 0)?)));
        scored.min_by_key(|(pool, score)| (pool.non_constraining, std::cmp::Reverse(*score))).map(|(pool, _)| pool)
    }

    fn regional(&self, region: &str) -> Option<&RegionalKeystone> {
        self.keystone_urls.iter().find(|entry| entry.region == region)
    }
}

/// The length of the pattern's literal part, if it is the name, `prefix*` or `*suffix`.
fn specificity(pattern: &str, name: &str) -> Option<usize> {
    let exact = (pattern == name).then_some(pattern);
    let prefix = pattern.strip_suffix('*').filter(|prefix| name.starts_with(prefix));
    let suffix = pattern.strip_prefix('*').filter(|suffix| name.ends_with(suffix));
    exact.or(prefix).or(suffix).map(str::len)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn profile(config: Value) -> Profile {
        Profile::deserialize(config).unwrap()
    }

    #[test]
    fn the_most_specific_constraining_pool_of_the_region_names_the_subnet() {
        let pool = |name, region, loose| json!({"name": name, "region": region, "nonConstraining": loose, "defaultFloatingSubnet": name});
        let chosen = |pools: &[Value]| {
            let profile = profile(json!({"constraints": {"floatingPools": pools}}));
            profile.default_floating_subnet("ext-1", "eu").map(str::to_owned)
        };
        let eu = Some("eu");
        let us = Some("us");
        assert_eq!(chosen(&[pool("e*", eu, false), pool("*t-1", eu, false)]).unwrap(), "*t-1");
        assert_eq!(chosen(&[pool("ex*", eu, false), pool("*-1", eu, false)]).unwrap(), "ex*");
        assert_eq!(chosen(&[pool("ext-1", eu, true), pool("e*", eu, false)]).unwrap(), "e*");
        assert_eq!(chosen(&[pool("ext-1", eu, true), pool("*", eu, false)]).unwrap(), "ext-1");
        assert_eq!(chosen(&[pool("ext-1", us, false), pool("ext-1", None, false), pool("e*1", eu, false)]), None);
    }

    #[test]
    fn a_regions_own_keystone_and_ca_win() {
        let profile = profile(json!({
            "keystoneURL": "default", "keystoneCACert": "default CA",
            "keystoneURLs": [{"region": "eu", "url": "eu", "caCert": "eu CA"}, {"region": "us", "url": "us", "caCert": ""}],
        }));
        let of = |region| (profile.keystone_url(region).unwrap(), profile.ca_bundle(region).unwrap());
        assert_eq!([of("eu"), of("us"), of("ap")], [("eu", "eu CA"), ("us", "default CA"), ("default", "default CA")]);
    }
}
