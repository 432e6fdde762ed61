//! A Gardener Worker on OpenStack: each pool's image, server group and MachineClasses. The servers
//! themselves are made by machine-controller-manager.

pub mod server_group;

mod class;
mod config;
mod hooks;
mod image;
mod loss;
mod machine_error;
mod status;

pub use class::Spelling;
use config::WorkerConfig;
pub use hooks::Workers;
pub use loss::{Loss, group_of};
use serde_json::Value;
pub use status::WorkerStatus;
use trowel_api::json::FieldError;
use trowel_cloud::{Error, Result};
use trowel_gardener::{
    Cluster, Extension,
    worker::{Blueprint, Pool, Zone},
};

use super::GoExtension;

/// A Worker's pools, checked. Only their server groups' IDs are still open.
pub struct Pools<'a> {
    /// The start of every name.
    cluster_name: &'a str,
    pools: Vec<Checked<'a>>,
}

struct Checked<'a> {
    pool: &'a Pool,
    config: WorkerConfig,
    image: image::Image,
    /// For any zone.
    class: Value,
}

impl<'a> Pools<'a> {
    pub fn check(worker: &'a Extension, cluster: Cluster<'a>, pools: &'a [Pool], spelling: Spelling) -> Result<Self> {
        let cluster_name = cluster.technical_id().unwrap_or(&worker.metadata.namespace);
        // Even with no pool, since the status is written anew and may name server groups.
        WorkerStatus::of(worker)?;
        let mut checked = Vec::new();
        if !pools.is_empty() {
            let surroundings = class::Surroundings::read(worker, cluster, cluster_name)?;
            let images = image::Images::read(worker, cluster)?;
            for (index, pool) in pools.iter().enumerate() {
                let within =
                    |error: FieldError| FieldError::new(format!("spec.pools[{index}].{}", error.field), error.cause);
                // Admission has accepted the pool's type and image, so it is the CloudProfile that must be mended.
                let machine_type = class::machine_type(cluster, pool).map_err(within).map_err(Error::platform)?;
                let image = images.choose(pool, &machine_type).map_err(within).map_err(Error::platform)?;
                let config = WorkerConfig::read(pool).map_err(within)?;
                let class = surroundings.class(pool, &config, &machine_type, &image, spelling).map_err(within)?;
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

    fn blueprints_of(&self, checked: &Checked<'a>, server_group: Option<&str>) -> Vec<Blueprint<'a>> {
        let pool = checked.pool;
        let server_group = server_group.filter(|_| checked.config.policy().is_some());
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
                secret_values: Default::default(),
                hashed: checked.config.hashed(server_group),
                pinned_hash: None,
            }
        };
        (0..).zip(&pool.zones).map(blueprint).collect()
    }
}
