//! Everything that talks to a cloud. Nothing here may name a Kubernetes client.
//!
//! A provider describes its resources once, as plain async code over [`resource::Resource`] and
//! [`resource::Spec`]. A [`Pass`] runs that description for real or as a dry run, and collects
//! what changed, what failed and what must be stored.

pub mod aws;
pub mod azure;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub mod kubermatic;
pub mod metal;
pub mod openstack;

mod absence;
mod account;
mod budget;
mod error;
mod guard;
mod http;
mod metrics;
mod onlooker;
mod pass;
mod pending;
mod phrases;
mod preflight;
mod reads;
mod resource;

pub use budget::{Allowance, Budget, Limits};
pub use error::{Error, Kind, Result};
pub use guard::Endpoint;
pub use http::Transport;
pub use onlooker::Onlooker;
pub use pass::{Caller, Input, Pass, Record, State, Step};
pub use pending::{Delays, PendingCreates};
pub use phrases::Phrases;

/// The settings of every property test here.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
