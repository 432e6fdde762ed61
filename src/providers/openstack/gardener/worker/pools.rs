//! Checks a Worker's pools, and turns them into a blueprint for each zone.

use std::collections::HashMap;

use serde_json::Value;
use trowel_api::json::FieldError;
use trowel_cloud::{Error, Kind, Result};
use trowel_gardener::{
    Cluster, Extension,
    worker::{Blueprint, Image, Images, MachineType, Pool, Zone},
};

use super::{
    class::{self, DriverFields, SharedFields},
    config::WorkerConfig,
    status::WorkerStatus,
};
use crate::gardener::{API_VERSION, GoExtension};

/// A Worker's pools, checked. Only their server groups' IDs are not yet known.
pub struct Pools<'a> {
    /// The start of every name.
    cluster_name: &'a str,
    pub pools: Vec<Checked<'a>>,
}

pub struct Checked<'a> {
    pub pool: &'a Pool,
    pub config: WorkerConfig,
    image: Image,
    /// The pool's MachineClass, without what depends on the zone.
    class: Value,
}

impl<'a> Pools<'a> {
    pub fn check(worker: &'a Extension, cluster: Cluster<'a>, pools: &'a [Pool], driver: DriverFields) -> Result<Self> {
        let cluster_name = cluster.technical_id().unwrap_or(&worker.metadata.namespace);
        // The status must be readable even with no pool, since it is written anew and may name server groups.
        let status = WorkerStatus::of(worker)?;
        let mut checked = Vec::new();
        if !pools.is_empty() {
            let shared = SharedFields::read(worker, cluster, cluster_name)?;
            let images =
                Images::read(worker, cluster, status.machine_images).map_err(|error| Kind::Platform.because(error))?;
            for (index, pool) in pools.iter().enumerate() {
                let within =
                    |error: FieldError| FieldError::new(format!("spec.pools[{index}].{}", error.field), error.cause);
                // Admission has accepted the pool's type and image, so it is the CloudProfile that must be fixed.
                let machine_type = MachineType::of(cluster, pool).map_err(within).map_err(Error::platform)?;
                let image = images.choose(pool, &machine_type).map_err(within).map_err(Error::platform)?;
                let config = pool.config(API_VERSION).map_err(within)?;
                let class = shared.class(pool, &config, &machine_type, &image, driver).map_err(within)?;
                checked.push(Checked { pool, config, image, class });
            }
        }
        Ok(Self { cluster_name, pools: checked })
    }

    /// `status` must have each pool's server group by now.
    pub fn blueprints(&self, status: &WorkerStatus) -> Vec<Blueprint<'a>> {
        self.pools
            .iter()
            .flat_map(|checked| self.blueprints_of(checked, status.server_group(&checked.pool.name)))
            .collect()
    }

    /// Notes the images that are now in use, and returns the value of `status.providerStatus`.
    pub fn record_images(&self, status: &mut WorkerStatus, reader: GoExtension) -> Value {
        status.set_images(self.pools.iter().map(|checked| &checked.image), reader);
        status.to_value()
    }

    /// The blueprints of one pool's zones. The server group is ignored if the pool wants none.
    pub fn blueprints_of(&self, checked: &Checked<'a>, server_group: Option<&str>) -> Vec<Blueprint<'a>> {
        let pool = checked.pool;
        let server_group = if checked.config.policy().is_some() { server_group } else { None };
        let blueprint = |(index, zone): (u32, &String)| {
            let topology =
                ["cinder", "manila"].map(|driver| (format!("topology.{driver}.csi.openstack.org/zone"), zone.clone()));
            Blueprint {
                name: format!("{}-{}-z{}", self.cluster_name, pool.name, index + 1),
                pool,
                zone: Zone { index, of: pool.zones.len() as u32 },
                strategy: pool.update_strategy,
                node_labels: pool.labels.clone().into_iter().chain(topology).collect(),
                class: class::in_zone(&checked.class, zone, server_group),
                secret_values: HashMap::new(),
                hashed: checked.config.hashed(server_group),
                pinned_hash: None,
            }
        };
        (0..).zip(&pool.zones).map(blueprint).collect()
    }
}
