//! What Trowel reads of metal-api's replies.

use std::collections::BTreeMap;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::Deserialize;
use trowel_api::json::or_default;

use super::tag::{CLUSTER, Owner};

#[derive(Clone, Default, Deserialize)]
pub struct Network {
    pub id: String,
    #[serde(rename = "projectid", default, deserialize_with = "or_default")]
    pub project: String,
    #[serde(rename = "partitionid", default, deserialize_with = "or_default")]
    pub partition: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default")]
    pub prefixes: Vec<String>,
    pub created: Option<Timestamp>,
    #[serde(default, deserialize_with = "or_default")]
    pub usage: Usage,
}

#[derive(Clone, Default, Deserialize)]
pub struct Usage {
    /// It counts the reserved addresses too.
    #[serde(default, deserialize_with = "or_default")]
    pub used_ips: u64,
}

#[derive(Clone, Deserialize)]
pub struct Ip {
    #[serde(rename = "ipaddress")]
    pub address: String,
    #[serde(rename = "projectid")]
    pub project: String,
    #[serde(rename = "networkid", default, deserialize_with = "or_default")]
    pub network: String,
    /// `static` or `ephemeral`. As in Go, one that does not say counts as static.
    pub r#type: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Vec<String>,
}

/// A firewall. Its user data hold tokens, and are never decoded.
#[derive(Clone, Deserialize)]
pub struct Machine {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub size: Reference,
    #[serde(default, deserialize_with = "or_default")]
    pub partition: Reference,
    #[serde(default, deserialize_with = "or_default")]
    pub allocation: Allocation,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Allocation {
    pub name: String,
    pub project: String,
    #[serde(deserialize_with = "or_default")]
    pub image: Reference,
    #[serde(deserialize_with = "or_default")]
    pub ssh_pub_keys: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub id: String,
}

impl Network {
    pub fn is_of(&self, owner: Owner<'_>) -> bool {
        self.labels.get(CLUSTER).is_some_and(|uid| uid == owner.uid())
    }

    pub fn has(&self, prefix: &str) -> bool {
        self.prefixes.iter().any(|own| own.parse::<IpNet>().is_ok_and(|own| prefix.parse() == Ok(own)))
    }

    /// The first IPv4 prefix, or else the first IPv6 one. metal-api lists the two families in either order.
    pub fn node_range(&self) -> Option<&str> {
        self.prefixes.iter().min_by_key(|prefix| prefix.contains(':')).map(String::as_str)
    }
}

impl Ip {
    pub fn is_ephemeral(&self) -> bool {
        self.r#type.as_deref() == Some("ephemeral")
    }
}

impl Machine {
    /// The machine's name, which its Firewall object has too.
    pub fn name(&self) -> &str {
        &self.allocation.name
    }
}
