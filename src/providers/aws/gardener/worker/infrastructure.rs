//! What the classes take from the Infrastructure's status, which gardenlet copies into the Worker.

use serde::Deserialize;
use trowel_api::json;
use trowel_cloud::{Error, Kind, Result};
use trowel_gardener::Extension;

const FIELD: &str = "spec.infrastructureProviderStatus";
const NODES: &str = "nodes";

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an InfrastructureStatus")]
pub struct Infrastructure {
    ec2: Ec2,
    iam: Iam,
    vpc: Vpc,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map")]
struct Ec2 {
    key_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map")]
struct Iam {
    instance_profiles: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map")]
struct Vpc {
    subnets: Vec<Entry>,
    security_groups: Vec<Entry>,
}

/// A subnet, a security group or an instance profile. Each has only some of the fields.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map")]
struct Entry {
    purpose: String,
    id: String,
    name: String,
    zone: String,
}

impl Infrastructure {
    pub fn of(worker: &Extension) -> Result<Self> {
        let status = &worker.spec.infrastructure_provider_status;
        Ok(json::decode_skipping_nulls::<Option<Self>>(FIELD, status).map_err(Error::platform)?.unwrap_or_default())
    }

    /// `None` for a Shoot without SSH access.
    pub fn key_name(&self) -> Option<&str> {
        Some(self.ec2.key_name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn security_group(&self) -> Result<&str> {
        let group = for_nodes(&self.vpc.security_groups).next();
        required(group.map(|group| &group.id), "security group for nodes")
    }

    pub fn instance_profile(&self) -> Result<&str> {
        let profile = for_nodes(&self.iam.instance_profiles).next();
        required(profile.map(|profile| &profile.name), "instance profile for nodes")
    }

    pub fn subnet(&self, zone: &str) -> Result<&str> {
        let subnet = for_nodes(&self.vpc.subnets).find(|subnet| subnet.zone == zone);
        required(subnet.map(|subnet| &subnet.id), &format!("subnet for nodes in the zone {zone:?}"))
    }
}

fn for_nodes(entries: &[Entry]) -> impl Iterator<Item = &Entry> {
    entries.iter().filter(|entry| entry.purpose == NODES)
}

fn required<'a>(found: Option<&'a String>, what: &str) -> Result<&'a str> {
    let found = found.map(String::as_str).filter(|text| !text.is_empty());
    found.ok_or_else(|| Kind::Platform.in_field(FIELD, format!("has no {what}")))
}
