//! One MachineClass for each pool. Nothing in it enters the pool's hash, so a new image ID, tag or
//! SSH key rolls no node.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use trowel_actuator::worker::Phrases;
use trowel_api::{
    json::{self, or_default},
    patch,
    text::from_base64,
    v1::Secret,
};
use trowel_cloud::{Kind, Result};
use trowel_gardener::{
    machine::CLASS_LABEL,
    worker::{Blueprint, Pool, Strategy, Zone, hash::Additions},
};

use super::Site;
use crate::{
    client::CREDENTIAL_KEYS,
    gardener::{API_VERSION, config::Image},
};

/// The keys of a credentials Secret that say who calls.
pub const IDENTITY_KEYS: [&str; 2] = CREDENTIAL_KEYS;

/// What machine-controller-manager says of a machine that metal-api refused.
pub const FAILURES: Phrases = Phrases(&[
    (Kind::Unavailable, &["timestamp", "connection refused", "deadline exceeded", "[502]", "[503]", "[504]"]),
    (Kind::Quota, &["quota for machines reached"]),
    (Kind::Unauthenticated, &["wrong hmac", "token is expired"]),
    (Kind::Unauthorized, &["you are not member"]),
    (Kind::Depleted, &["no machine available", "no ips left"]),
    (Kind::RetryableConfiguration, &["requires zero voluntary evictions"]),
    // The CloudProfile and --metal-config offer these, so the operator must fix them.
    (Kind::Platform, &["no size with id", "no image for ", "no partition with id"]),
]);

/// Each pool's image, in the order of the pools.
pub struct Images(Vec<Image>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkerStatus {
    #[serde(rename = "apiVersion")]
    _api_version: String,
    #[serde(rename = "kind")]
    _kind: String,
    #[serde(deserialize_with = "or_default")]
    machine_images: Vec<Image>,
}

impl Images {
    /// The value of `status.providerStatus`. It lets a pool keep an image that the operator has
    /// stopped offering.
    pub fn status(&self) -> Value {
        let images = self.0.iter().unique().collect_vec();
        patch::pruned(&json!({"apiVersion": API_VERSION, "kind": "WorkerStatus", "machineImages": images}))
    }
}

impl Site<'_> {
    pub fn images(&self, pools: &[Pool]) -> Result<Images> {
        let status =
            json::decode_strictly::<Option<WorkerStatus>>("status.providerStatus", &self.worker.status.provider_status);
        let in_use = status.map_err(|error| Kind::Platform.because(error))?.unwrap_or_default().machine_images;
        let mut images = Vec::new();
        for (index, pool) in pools.iter().enumerate() {
            let name = &pool.machine_image.name;
            let version = &pool.machine_image.version;
            let mut known = self.settings.machine_images.iter().chain(&in_use);
            let Some(image) = known.find(|image| image.name == *name && image.version == *version) else {
                let unknown =
                    format!("{name:?} in version {version:?} is not among the machineImages of --metal-config");
                return Err(Kind::Platform.in_field(&format!("spec.pools[{index}].machineImage"), unknown));
            };
            images.push(image.clone());
        }
        Ok(Images(images))
    }

    pub fn blueprints<'p>(
        &self,
        pools: &'p [Pool],
        network: &str,
        credentials: Option<&Secret>,
    ) -> Result<Vec<Blueprint<'p>>> {
        let images = self.images(pools)?;
        let ssh_key = self.ssh_key()?;
        // As in Go, both keys are there, and one is empty.
        let copied =
            IDENTITY_KEYS.map(|key| (key, credentials.and_then(|secret| secret.value(key)).unwrap_or_default()));
        let values = copied.into_iter().chain([("metalAPIURL", self.control_plane.endpoint.as_bytes())]);
        let secret_values: HashMap<_, _> = values.map(|(key, value)| (key.to_owned(), value.to_vec())).collect();
        let blueprint = |(pool, image): (&'p Pool, &Image)| Blueprint {
            name: format!("{}-{}", self.worker.metadata.namespace, pool.name),
            pool,
            zone: Zone { index: 0, of: 1 },
            strategy: Strategy::Rolling,
            node_labels: pool.labels.clone(),
            class: self.class(pool, image, network, &ssh_key),
            secret_values: secret_values.clone(),
            hashed: Additions::default(),
            pinned_hash: None,
        };
        Ok(pools.iter().zip(&images.0).map(blueprint).collect())
    }

    fn class(&self, pool: &Pool, image: &Image, network: &str, ssh_key: &str) -> Value {
        let entries =
            |key: &str, servers: &[String]| Value::from_iter(servers.iter().map(|server| json!({key: server})));
        let spec = json!({
            "partition": self.home.partition,
            "project": self.home.project,
            "size": pool.machine_type,
            "image": image.image,
            "network": network,
            "sshKeys": [ssh_key],
            "tags": self.tags(pool),
            "dnsServers": self.isolation().map(|isolation| entries("ip", &isolation.dns_servers)),
            "ntpServers": self.isolation().map(|isolation| entries("address", &isolation.ntp_servers)),
        });
        let node_template = pool.node_template.as_ref().map(|template| {
            let mut template = template.for_class(pool, &self.worker.spec.region);
            template["zone"] = json!(self.home.partition);
            template
        });
        let metadata = json!({"labels": Value::from_iter([CLASS_LABEL])});
        json!({"metadata": metadata, "provider": "metal", "providerSpec": spec, "nodeTemplate": node_template})
    }

    fn tags(&self, pool: &Pool) -> Vec<String> {
        let namespace = self.worker.metadata.namespace.as_str();
        let fixed = [
            ("kubernetes.io/cluster", namespace),
            ("kubernetes.io/role", "node"),
            ("node.kubernetes.io/instance-type", &pool.machine_type),
            ("topology.kubernetes.io/region", &self.worker.spec.region),
            ("topology.kubernetes.io/zone", &self.home.partition),
            ("cluster.metal-stack.io/id", self.owner.uid()),
            ("cluster.metal-stack.io/name", namespace),
            ("cluster.metal-stack.io/project", &self.home.project),
        ];
        let labels = pool.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        fixed.into_iter().chain(labels).map(|(key, value)| format!("{key}={value}")).collect()
    }

    fn ssh_key(&self) -> Result<String> {
        let bytes = from_base64(self.worker.spec.ssh_public_key.as_deref().unwrap_or_default());
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        text.ok_or_else(|| Kind::Platform.in_field("spec.sshPublicKey", "is not text in base64"))
    }
}
