//! What every cloud's provider is built on. It knows no cloud and no platform, and must never name a Kubernetes client.
//!
//! A provider describes its resources once, as plain async code over [`resource::Resource`] and
//! [`resource::Spec`]. A [`Pass`] runs that description for real or as a dry run, and collects
//! what changed, what failed and what must be stored.
//!
//! A provider's client sends every request with [`http::send`], which applies the [`Budget`] and the retries. It maps
//! the cloud's error replies to a [`Kind`], and may share tokens through [`account`] and reads through [`reads`].

pub mod account;
pub mod budget;
pub mod guard;
pub mod http;
pub mod inventory;
pub mod pass;
pub mod preflight;
pub mod reads;
pub mod resource;

mod absence;
mod create;
mod error;
mod intent;
mod label;
mod life;
mod metrics;
mod pending;
mod recording;
mod reply;
mod route;

pub use budget::{Allowance, Budget, Limits};
pub use error::{Error, Kind, Result};
pub use guard::Endpoint;
pub use http::Transport;
pub use inventory::InventoryCollector;
pub use pass::{Caller, Pass, Record, State, StepResult};
pub use pending::{Delays, PendingCreates};

/// The settings of every property test here.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
