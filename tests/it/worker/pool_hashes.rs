//! Holds Trowel's pool hashes to Gardener's. A hash that differs would replace every node of a pool.
//!
//! The inputs are our own, so these tests need none of upstream's files. `go/platformtest/pool_hash_test.go` checks
//! the expected values against Gardener's library. The older hashes, which that library can no longer compute, are
//! checked against upstream's values in `vectors.rs`.

use serde::Deserialize;
use serde_json::{Value, json};
use trowel_gardener::{
    Cluster,
    worker::{
        Pool,
        hash::{Additions, Hashes},
    },
};

use crate::support::{merged, read_json, repository};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vectors {
    base_pool: Value,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Case {
    name: String,
    /// The fields that differ from the base pool.
    pool: Value,
    shoot: Value,
    /// What a provider adds to the hash of a rolling pool.
    #[serde(default)]
    additional_data: Vec<String>,
    /// What a provider adds to the hash of an in-place pool.
    #[serde(default)]
    additional_data_in_place: Vec<String>,
    class_hash: String,
    /// Only an in-place pool has one.
    status_hash: Option<String>,
}

#[test]
fn the_pool_hashes_are_those_that_gardeners_library_computes() {
    let file = read_json(repository().join("tests/data/pool-hashes.json"));
    let vectors = Vectors::deserialize(file).unwrap();
    assert!(!vectors.cases.is_empty());

    for case in vectors.cases {
        let pool = Pool::deserialize(merged(vectors.base_pool.clone(), case.pool)).unwrap();
        let cluster = json!({"spec": {"shoot": case.shoot}});
        let hashes = Hashes::of(&pool, Cluster(&cluster)).unwrap();

        let added =
            Additions { in_place: case.additional_data_in_place, ..Additions::to_rolling_pools(case.additional_data) };
        assert_eq!(hashes.current(&added), case.class_hash, "the class's hash for {:?}", case.name);

        if pool.is_in_place() {
            assert_eq!(Some(hashes.status()), case.status_hash, "the status's hash for {:?}", case.name);
        }
    }
}
