//! The Gardener objects that Trowel reads, and the rules of Gardener's extension contract.
//!
//! Plain data and pure functions, shared by the service and the shim. Each type holds only the
//! fields that are used and ignores the rest, since Gardener adds fields all the time.

pub mod footprint;
pub mod garden;
pub mod machine;
pub mod terraformer;
pub mod worker;

mod cluster;
mod code;
mod excerpt;
mod extension;
mod go_time;
mod maintenance;
mod quantity;
mod version;

pub use cluster::{Cluster, Networking, PAUSE_ANNOTATION};
pub use code::Code;
pub use excerpt::{cluster_fields, excerpt};
pub use extension::{
    API_VERSION, Extension, LastError, LastOperation, Metadata, OPERATION_ANNOTATION, OperationType, Requested, State,
    TIMESTAMP_ANNOTATION,
};
pub use go_time::{GoDuration, go_time};
pub use quantity::Quantity;
pub use version::Version;

/// The settings of every property test here.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
