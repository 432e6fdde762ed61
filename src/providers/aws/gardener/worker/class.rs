//! A pool's MachineClass, as the Go extension renders it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trowel_api::{json::FieldError, patch};
use trowel_cloud::Result;
use trowel_gardener::{
    Cluster, Extension,
    worker::{Image, NodeTemplate, Pool},
};

use super::{
    config::{CpuOptions, WorkerConfig},
    disks::block_devices,
    infrastructure::Infrastructure,
    interfaces::{Network, network_interfaces},
};

/// What all of a Worker's classes share.
pub struct SharedFields<'a> {
    region: &'a str,
    infrastructure: Infrastructure,
    has_ipv6: bool,
    is_ipv6_only: bool,
}

/// A pool whose configuration has been read, and whose image has been chosen.
pub struct Checked<'a> {
    /// Its place in `spec.pools`.
    pub index: usize,
    pub pool: &'a Pool,
    pub config: WorkerConfig,
    pub image: Image,
}

impl<'a> SharedFields<'a> {
    pub fn read(worker: &'a Extension, cluster: Cluster<'_>) -> Result<Self> {
        let families = cluster.networking()["ipFamilies"].as_array().map_or(&[][..], Vec::as_slice);
        let has_ipv6 = families.iter().any(|family| family == "IPv6");
        Ok(Self {
            region: &worker.spec.region,
            infrastructure: Infrastructure::of(worker)?,
            has_ipv6,
            is_ipv6_only: has_ipv6 && families.len() == 1,
        })
    }

    pub fn class(&self, checked: &Checked<'_>, zone: &str, cluster_name: &str) -> Result<Value> {
        let Checked { index, pool, config, image } = checked;
        let within = |error| in_pool(*index, error);
        let network = Network {
            subnet: self.infrastructure.subnet(zone)?,
            security_group: self.infrastructure.security_group()?,
            has_ipv6: self.has_ipv6,
        };
        let mut labels = image.labels();
        labels.insert("failure-domain.beta.kubernetes.io/zone", zone.to_owned());
        Ok(patch::without_nulls(&json!({
            "metadata": {"labels": labels},
            "provider": "AWS",
            "nodeTemplate": self.node_template(pool, config, zone),
            "providerSpec": {
                "ami": image.ami,
                "region": self.region,
                "machineType": pool.machine_type,
                "keyName": self.infrastructure.key_name(),
                // A node forwards its pods' packets.
                "srcAndDstChecksEnabled": false,
                "iam": self.instance_profile(checked)?,
                "tags": tags(pool, cluster_name),
                "blockDevices": block_devices(pool, config).map_err(within)?,
                "networkInterfaces": network_interfaces(&config.network_interfaces, &network).map_err(within)?,
                "instanceMetadataOptions": self.metadata_options(config),
                "cpuOptions": config.cpu_options.as_ref().map(cpu_options),
                "capacityReservation": config.capacity_reservation,
                "instanceMarketOptions": config.instance_market_options,
                "placement": config.placement,
            },
        })))
    }

    fn instance_profile(&self, checked: &Checked<'_>) -> Result<Value> {
        let Some(profile) = &checked.config.iam_instance_profile else {
            return Ok(json!({"name": self.infrastructure.instance_profile()?}));
        };
        match (&profile.name, &profile.arn) {
            (Some(name), _) => Ok(json!({"name": name})),
            (None, Some(arn)) => Ok(json!({"arn": arn})),
            (None, None) => {
                let error = FieldError::new("providerConfig.iamInstanceProfile", "must have a name or an arn");
                Err(in_pool(checked.index, error).into())
            }
        }
    }

    /// A config with this block gets none of the defaults, not even `httpTokens: required`. That is a trap, but the
    /// class must be the Go extension's.
    fn metadata_options(&self, config: &WorkerConfig) -> Value {
        let mut options = match &config.instance_metadata_options {
            Some(options) => json!(options),
            None => json!({"httpTokens": "required", "httpPutResponseHopLimit": 2}),
        };
        options["httpProtocolIpv6"] = json!(self.is_ipv6_only.then_some("enabled"));
        options
    }

    /// The config's amounts are laid over the pool's. A template without any capacity is not valid, so there is none then.
    fn node_template(&self, pool: &Pool, config: &WorkerConfig, zone: &str) -> Option<Value> {
        let mut template: NodeTemplate = pool.node_template.clone().unwrap_or_default();
        template.capacity.extend(config.capacity().map(|(name, amount)| (name.clone(), amount.clone())));
        template.virtual_capacity.extend(config.virtual_capacity().cloned().unwrap_or_default());
        let mut rendered = template.for_class(pool, self.region);
        rendered["zone"] = json!(zone);
        (!template.capacity.is_empty()).then_some(rendered)
    }
}

/// Gives a field of a pool its whole path.
pub fn in_pool(index: usize, error: FieldError) -> FieldError {
    FieldError::new(format!("spec.pools[{index}].{}", error.field), error.cause)
}

/// MCM finds the cluster's instances by the first two. A label of the pool wins over them.
fn tags(pool: &Pool, cluster_name: &str) -> BTreeMap<String, String> {
    let own = [format!("kubernetes.io/cluster/{cluster_name}"), "kubernetes.io/role/node".to_owned()];
    own.map(|key| (key, "1".to_owned())).into_iter().chain(pool.labels.clone()).collect()
}

/// The two counts are passed on only together.
fn cpu_options(options: &CpuOptions) -> Value {
    let (cores, threads) = options.core_count.zip(options.threads_per_core).unzip();
    json!({"coreCount": cores, "threadsPerCore": threads, "amdSevSnp": options.amd_sev_snp})
}
