//! Reads a Worker's pools, with the checks that hold for any provider.

use std::collections::BTreeSet;

use serde_json::Value;
use trowel_api::json::{self, FieldError};
use trowel_gardener::{
    Cluster,
    worker::{Pool, hash::Hashes},
};

pub fn read(spec: &Value, cluster: Cluster<'_>) -> Result<Vec<Pool>, FieldError> {
    let pools: Vec<Pool> = json::decode::<Option<_>>("spec.pools", spec)?.unwrap_or_default();
    let mut names = BTreeSet::new();
    for (index, pool) in pools.iter().enumerate() {
        let refuse = |field: &str, cause: &str| Err(FieldError::new(format!("spec.pools[{index}].{field}"), cause));
        if !is_valid_name(&pool.name) {
            return refuse("name", "must be lower-case letters, digits and '-'");
        }
        if !names.insert(&pool.name) {
            return refuse("name", "is that of an earlier pool too");
        }
        if pool.maximum < pool.minimum {
            return refuse("maximum", "is less than minimum");
        }
        if Hashes::of(pool, cluster).is_none() {
            return refuse("kubernetesVersion", "is required");
        }
    }
    Ok(pools)
}

fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
}
