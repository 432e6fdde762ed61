//! The Go extension's part of the pool hash. One byte of difference would replace every node of a pool.
//!
//! Each list begins with the pool's volumes. What follows stands for the `providerConfig`: its text up to Kubernetes
//! 1.33, and the values of its fields from 1.34 on.

mod fields;
mod former;
mod text;

use trowel_gardener::{
    Version,
    worker::{Pool, hash::Additions},
};

use super::config::WorkerConfig;

const FIELDS_FROM: Version = Version(1, 34);

pub fn additions(pool: &Pool, config: &WorkerConfig) -> Additions {
    let after_volumes = |items: Vec<String>| [volumes(pool), items].concat();
    let of_config =
        if hashes_fields(pool) { fields::all(config) } else { text::without_virtual_capacity(pool, config) };
    let former = if pool.is_in_place() {
        // v1.62 began without a list of its own for these pools, so a name made from all the volumes counts too. It can
        // hide no change, since it covers all that today's does.
        vec![volumes(pool)]
    } else {
        former::of_config(pool, config).into_iter().map(after_volumes).collect()
    };
    Additions {
        rolling: after_volumes(of_config),
        first: [text::whole(pool), volumes(pool)].concat(),
        in_place: Vec::from_iter(root_encryption(pool)),
        former,
    }
}

/// Only the pool's own version counts, and never the Shoot's.
fn hashes_fields(pool: &Pool) -> bool {
    pool.kubernetes_version.is_some_and(|version| version >= FIELDS_FROM)
}

/// The data volumes are in the order of the spec, although the class has them by name.
fn volumes(pool: &Pool) -> Vec<String> {
    let mut items = Vec::from_iter(root_encryption(pool));
    for volume in &pool.data_volumes {
        items.push(volume.size.clone());
        items.extend(volume.r#type.clone());
        items.extend(item(&volume.encrypted));
    }
    items
}

fn root_encryption(pool: &Pool) -> Option<String> {
    item(&pool.volume.as_ref()?.encrypted)
}

/// A value that is absent adds nothing.
fn item(value: &Option<impl ToString>) -> Option<String> {
    value.as_ref().map(ToString::to_string)
}
