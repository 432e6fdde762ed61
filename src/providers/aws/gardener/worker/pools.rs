//! Checks a Worker's pools, and turns them into a blueprint for each zone.

use std::collections::HashMap;

use itertools::Itertools;
use trowel_actuator::worker::Naming;
use trowel_api::json::FieldError;
use trowel_cloud::{Error, Result};
use trowel_gardener::{
    Cluster, Extension,
    worker::{Blueprint, Image, Images, MachineType, Pool, Zone},
};

use super::{
    class::{Checked, SharedFields, in_pool},
    hash, shown,
    status::WorkerStatus,
};
use crate::gardener::API_VERSION;

/// Older volumes are bound to their zone by the first, which is the EBS driver's own.
const ZONE_LABELS: [&str; 2] = ["topology.ebs.csi.aws.com/zone", "topology.kubernetes.io/zone"];

/// A Worker's pools, checked.
pub struct Pools<'a> {
    technical_id: &'a str,
    namespace: &'a str,
    shared: SharedFields<'a>,
    pools: Vec<Checked<'a>>,
}

impl<'a> Pools<'a> {
    pub fn check(worker: &'a Extension, cluster: Cluster<'a>, pools: &'a [Pool]) -> Result<Self> {
        let used_before = WorkerStatus::of(worker)?.machine_images;
        let images = Images::read(worker, cluster, used_before).map_err(Error::platform)?;
        let mut checked = Vec::new();
        for (index, pool) in pools.iter().enumerate() {
            let within = |error| in_pool(index, error);
            if pool.zones.is_empty() {
                return Err(within(FieldError::new("zones", "must name at least one zone")).into());
            }
            // Admission has accepted the pool's type and image, so it is the CloudProfile that must be fixed.
            let image = choose_image(&images, cluster, pool).map_err(within).map_err(Error::platform)?;
            checked.push(Checked { index, pool, config: pool.config(API_VERSION).map_err(within)?, image });
        }
        let namespace = &worker.metadata.namespace;
        Ok(Self {
            technical_id: cluster.technical_id().unwrap_or(namespace),
            namespace,
            shared: SharedFields::read(worker, cluster)?,
            pools: checked,
        })
    }

    pub fn status(&self) -> WorkerStatus {
        WorkerStatus { machine_images: self.pools.iter().map(|checked| checked.image.clone()).unique().collect() }
    }

    pub fn blueprints(&self, naming: Naming<'_>) -> Result<Vec<Blueprint<'a>>> {
        let mut blueprints = Vec::new();
        for checked in &self.pools {
            for (index, zone) in (0..).zip(&checked.pool.zones) {
                blueprints.push(self.blueprint(checked, index, zone, naming)?);
            }
        }
        Ok(blueprints)
    }

    fn blueprint(&self, checked: &Checked<'a>, index: u32, zone: &str, naming: Naming<'_>) -> Result<Blueprint<'a>> {
        let Checked { pool, config, .. } = checked;
        let name_in = |cluster_name: &str| format!("{cluster_name}-{}-z{}", pool.name, index + 1);
        // Before v1.67, the Go extension went by the namespace, which differs for a Shoot that hosts itself. A new name
        // would replace the nodes, and a new tag would hide them from MCM.
        let runs_in = |cluster_name: &&str| naming.running(&name_in(cluster_name)).is_some();
        let cluster_name = [self.technical_id, self.namespace].into_iter().find(runs_in).unwrap_or(self.technical_id);
        let name = name_in(cluster_name);

        let class = self.shared.class(checked, zone, cluster_name)?;
        let mut hashed = hash::additions(pool, config);
        // Older hashes leave out some settings, so a change to one of those would pass for an older hash.
        if naming.running_class(&name).is_some_and(|running| !shown::has_same_settings(&running, &class, config)) {
            hashed.former.clear();
        }
        let topology = ZONE_LABELS.map(|key| (key.to_owned(), zone.to_owned()));
        Ok(Blueprint {
            name,
            pool,
            zone: Zone { index, of: pool.zones.len() as u32 },
            strategy: pool.update_strategy,
            node_labels: pool.labels.clone().into_iter().chain(topology).collect(),
            class,
            secret_values: HashMap::new(),
            hashed,
            pinned_hash: None,
        })
    }
}

fn choose_image(images: &Images<'_>, cluster: Cluster<'_>, pool: &Pool) -> Result<Image, FieldError> {
    let image = images.choose(pool, &MachineType::of(cluster, pool)?)?;
    let lacks = |what| {
        let cause = format!("the CloudProfile states no {what} for {} {}", image.name, image.version);
        Err(FieldError::new("machineImage", cause))
    };
    if image.ami.as_deref().is_none_or(str::is_empty) {
        return lacks("AMI");
    }
    // Such a flavor fits every machine type, whatever it was built for.
    if !image.states_architecture() {
        return lacks("architecture");
    }
    Ok(image)
}
