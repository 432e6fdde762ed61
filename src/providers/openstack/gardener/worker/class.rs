//! A pool's MachineClass, as the Go extension renders it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use trowel_api::{
    json::{self, FieldError},
    patch,
};
use trowel_cloud::{Error, Kind, Result};
use trowel_gardener::{
    Cluster, Extension,
    machine::CLASS_LABEL,
    worker::{Image, MachineType, Pool, disk_size},
};

use super::config::WorkerConfig;
use crate::gardener::GoExtension;

/// Which fields MCM's OpenStack driver knows. The Go extension deploys the driver, so its release decides.
#[derive(Clone, Copy, PartialEq)]
pub struct DriverFields {
    /// Whether a single subnet goes in the older `subnetID` rather than in `subnetIDs`.
    one_subnet: bool,
    /// Whether a single pod range goes in the older `podNetworkCidr` rather than in `podNetworkCIDRs`.
    one_pod_range: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map")]
struct NodeStatus<'a> {
    #[serde(borrow)]
    key_name: Option<&'a str>,
}

/// What all of a Worker's classes share.
pub struct SharedFields<'a> {
    cluster_name: &'a str,
    region: &'a str,
    network: &'a str,
    /// The IDs of the nodes' subnets, with IPv4 first.
    subnets: Vec<&'a str>,
    security_group: &'a str,
    key_name: &'a str,
    pod_ranges: Vec<String>,
    root_disk_zone: Option<&'a str>,
}

impl DriverFields {
    /// Chooses the fields of the release that the settings name, or else those of the classes that the driver reads
    /// already. With no class, the Infrastructure's status tells which release it was written for.
    pub fn choose(reader: GoExtension, classes: &[&Value], worker: &Extension) -> Self {
        if reader.is_named() {
            return Self { one_subnet: !reader.is_at_least(55), one_pod_range: !reader.is_at_least(42) };
        }
        let networks = &worker.spec.infrastructure_provider_status["networks"];
        // Every release reports the router, so a status without one was written by hand.
        if classes.is_empty() && networks["router"].is_object() {
            let one_subnet = networks["subnets"][0]["cidr"].is_null();
            return Self { one_subnet, one_pod_range: one_subnet && networks["router"]["externalFixedIP"].is_null() };
        }
        let in_use = |field| classes.iter().any(|class| class["providerSpec"]["spec"][field].is_string());
        Self { one_subnet: in_use("subnetID"), one_pod_range: in_use("podNetworkCidr") }
    }
}

impl<'a> SharedFields<'a> {
    pub fn read(worker: &'a Extension, cluster: Cluster<'a>, cluster_name: &'a str) -> Result<Self> {
        let status = &worker.spec.infrastructure_provider_status;
        let with_purpose = |list: &'a Value, purpose: &'a str, field: &'a str| {
            let entries = list.as_array().into_iter().flatten().filter(move |entry| entry["purpose"] == purpose);
            entries.filter_map(move |entry| entry[field].as_str())
        };
        let lacks = |what| Kind::Platform.in_field("spec.infrastructureProviderStatus", format!("has no {what}"));
        let subnets = |purpose| with_purpose(&status["networks"]["subnets"], purpose, "id");
        subnets("nodes").next().ok_or_else(|| lacks("subnet for nodes"))?;
        let node: Option<NodeStatus<'a>> =
            json::decode("spec.infrastructureProviderStatus.node", &status["node"]).map_err(Error::platform)?;
        Ok(Self {
            cluster_name,
            region: &worker.spec.region,
            network: status["networks"]["id"].as_str().ok_or_else(|| lacks("network"))?,
            subnets: subnets("nodes").chain(subnets("nodes-ipv6")).collect(),
            security_group: with_purpose(&status["securityGroups"], "nodes", "name")
                .next()
                .ok_or_else(|| lacks("security group for nodes"))?,
            key_name: node.and_then(|node| node.key_name).unwrap_or_default(),
            pod_ranges: cluster.pod_ranges(),
            root_disk_zone: cluster.profile_config()["rootDiskAvailabilityZone"].as_str(),
        })
    }

    /// The pool's class for any zone. A `null` in it stands for a field that is left out.
    pub fn class(
        &self,
        pool: &Pool,
        config: &WorkerConfig,
        machine_type: &MachineType,
        image: &Image,
        driver: DriverFields,
    ) -> Result<Value, FieldError> {
        if pool.zones.is_empty() {
            return Err(FieldError::new("zones", "must name at least one zone"));
        }
        let (disk_size, disk_type) = root_disk(pool, machine_type)?;
        let extra_groups = config.additional_security_groups.iter().map(String::as_str);
        let image_name = if image.id.is_none() { image.image.as_ref() } else { None };
        let mut spec = json!({
            "region": self.region,
            "flavorName": pool.machine_type,
            "keyName": self.key_name,
            "imageID": image.id,
            "imageName": image_name,
            "networkID": self.network,
            "rootDiskSize": disk_size,
            "rootDiskType": disk_type,
            "rootDiskAvailabilityZone": disk_type.and(self.root_disk_zone),
            "securityGroups": Vec::from_iter([self.security_group].into_iter().chain(extra_groups)),
            "tags": self.tags(pool, config),
        });
        match self.subnets.as_slice() {
            [only] if driver.one_subnet => spec["subnetID"] = json!(only),
            _ => spec["subnetIDs"] = json!(self.subnets),
        }
        match self.pod_ranges.as_slice() {
            [only] if driver.one_pod_range => spec["podNetworkCidr"] = json!(only),
            _ => spec["podNetworkCIDRs"] = json!(self.pod_ranges),
        }
        let (key, value) = CLASS_LABEL;
        let mut labels = image.labels();
        labels.insert(key, value.to_owned());
        Ok(json!({
            "metadata": {"labels": labels},
            "provider": "OpenStack",
            "nodeTemplate": self.node_template(pool, config),
            "providerSpec": {"apiVersion": "openstack.machine.gardener.cloud/v1alpha1", "kind": "MachineProviderConfig", "spec": spec},
        }))
    }

    /// Nova allows few characters in metadata keys, so the others are replaced. If keys become equal, the last wins.
    fn tags(&self, pool: &Pool, config: &WorkerConfig) -> BTreeMap<String, String> {
        let labels = pool.labels.iter().chain(config.machine_labels.iter().map(|label| (&label.name, &label.value)));
        let allowed = |key: &str| key.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_:. ".contains(c), "-");
        // MCM finds the cluster's servers by these.
        let own = [format!("kubernetes.io-cluster-{}", self.cluster_name), "kubernetes.io-role-node".to_owned()];
        labels.map(|(key, value)| (allowed(key), value.clone())).chain(own.map(|key| (key, "1".to_owned()))).collect()
    }

    fn node_template(&self, pool: &Pool, config: &WorkerConfig) -> Option<Value> {
        let mut template = pool.node_template.clone()?;
        let extra = config.node_template.clone();
        template.capacity.extend(extra.capacity);
        template.virtual_capacity.extend(extra.virtual_capacity);
        Some(template.for_class(pool, self.region))
    }
}

pub fn in_zone(class: &Value, zone: &str, server_group: Option<&str>) -> Value {
    let node_template = class["nodeTemplate"].is_object().then(|| json!({"zone": zone}));
    let spec = json!({"availabilityZone": zone, "serverGroupID": server_group});
    let mut class = class.clone();
    patch::apply(&mut class, &json!({"nodeTemplate": node_template, "providerSpec": {"spec": spec}}));
    class
}

/// The root disk's size and type. If the pool names no type, the machine type's storage fills in what is missing.
fn root_disk<'a>(pool: &'a Pool, machine_type: &'a MachineType) -> Result<(Option<u32>, Option<&'a str>), FieldError> {
    let mut size = None;
    if let Some(volume) = &pool.volume {
        let malformed = || FieldError::new("volume.size", format!("{:?} is not a size such as 50Gi", volume.size));
        size = Some(disk_size(&volume.size).ok_or_else(malformed)?);
    }
    let size = size.filter(|size| *size > 0);
    let insisted = machine_type.storage.as_ref().filter(|storage| !matches!(storage.r#type.as_str(), "" | "default"));
    Ok(match (pool.volume.as_ref().and_then(|volume| volume.r#type.as_deref()), insisted) {
        (None, Some(storage)) => {
            let insisted_size =
                storage.size.as_ref().and_then(|size| disk_size(size.as_str())).filter(|size| *size > 0);
            (size.or(insisted_size), Some(&storage.r#type))
        }
        (r#type, _) => (size, r#type.filter(|name| !name.is_empty())),
    })
}
