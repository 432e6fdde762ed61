//! The CloudProfile's `providerConfig`: the operator's description of each metal-api.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trowel_api::json::{self, FieldError, or_default};
use trowel_cloud::{Kind, Result, guard};
use trowel_gardener::Cluster;
use url::Url;

use super::version;
use crate::client::Home;

const FIELD: &str = "CloudProfile spec.providerConfig.metalControlPlanes";

/// The entry that serves a cluster's partition. Only its endpoint is read up front, so that no
/// other mistake blocks a deletion.
pub struct ControlPlane<'a> {
    pub endpoint: &'a str,
    pub url: Url,
    field: String,
    entry: &'a Value,
}

/// What the CloudProfile offers to a firewall in the cluster's partition.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Offer {
    #[serde(deserialize_with = "or_default")]
    firewall_controller_versions: Vec<Download>,
    #[serde(deserialize_with = "or_default")]
    pub nftables_exporter: Download,
    #[serde(skip)]
    pub partition: Partition,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Download {
    #[serde(deserialize_with = "or_default")]
    pub version: String,
    #[serde(deserialize_with = "or_default")]
    pub url: String,
    classification: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Partition {
    #[serde(deserialize_with = "or_default")]
    pub network_isolation: Isolation,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Isolation {
    #[serde(deserialize_with = "or_default")]
    pub allowed_networks: AllowedNetworks,
    #[serde(deserialize_with = "or_default")]
    pub dns_servers: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub ntp_servers: Vec<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct AllowedNetworks {
    #[serde(deserialize_with = "or_default")]
    ingress: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub egress: Vec<String>,
}

impl<'a> ControlPlane<'a> {
    pub fn of(cluster: Cluster<'a>, home: &Home) -> Result<Self> {
        let all = cluster.profile_config()["metalControlPlanes"].as_object();
        let all = all.ok_or_else(|| Kind::Platform.because(format!("{FIELD}: is required")))?;
        let serving = all.iter().filter(|(_, entry)| entry["partitions"].get(&home.partition).is_some());
        let mut by_endpoint: BTreeMap<_, _> =
            serving.map(|(name, entry)| (json::text_at(entry, "/endpoint"), (name, entry))).collect();
        let Some((endpoint, (name, entry))) = by_endpoint.pop_first() else {
            let unknown = format!("{:?} is no partition of the CloudProfile's metalControlPlanes", home.partition);
            // Admission has checked the partition, and lets nobody change it.
            return Err(Kind::Platform.because(format!("{}.partitionID: {unknown}", home.field)));
        };
        // Asking the wrong one would find nothing, and take the cluster for new or for deleted.
        if let Some((_, (other, _))) = by_endpoint.pop_first() {
            return Err(Kind::Platform.because(format!("{FIELD}: both {name} and {other} have {:?}", home.partition)));
        }
        let field = format!("{FIELD}.{name}");
        let url =
            guard::endpoint(endpoint).map_err(|fault| Kind::Platform.because(format!("{field}.endpoint {fault}")))?;
        Ok(Self { endpoint, url, field, entry })
    }

    pub fn offer(&self, home: &Home) -> Result<Offer> {
        let read = || {
            let field = format!("{}.partitions.{}", self.field, home.partition);
            let partition: Option<_> = json::decode(&field, &self.entry["partitions"][&home.partition])?;
            Ok(Offer { partition: partition.unwrap_or_default(), ..json::decode(&self.field, self.entry)? })
        };
        read().map_err(|error: FieldError| Kind::Platform.because(error))
    }
}

impl Offer {
    /// `auto`, or nothing, is the highest supported version.
    pub fn controller(&self, wanted: &str) -> Result<&Download, String> {
        let mut offered = self.firewall_controller_versions.iter();
        if !matches!(wanted, "" | "auto") {
            let unknown = || format!("{wanted:?} is not among the CloudProfile's firewallControllerVersions");
            return offered.find(|download| download.version == wanted).ok_or_else(unknown);
        }
        let supported = offered.filter(|download| download.classification.as_deref() == Some("supported"));
        let versioned = supported.filter_map(|download| Some((version::parse(&download.version)?, download)));
        let highest = versioned.max_by(|(a, _), (b, _)| a.cmp(b));
        let none = || "is automatic, but none of the CloudProfile's firewallControllerVersions is supported".to_owned();
        highest.map(|(_, download)| download).ok_or_else(none)
    }
}
