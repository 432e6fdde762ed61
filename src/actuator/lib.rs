//! What Reconcile, Delete, Migrate and Restore do, for any provider. It names no provider, and knows nothing of gRPC.
//!
//! A provider's crate implements [`infrastructure::InfrastructureProvider`], [`worker::WorkerProvider`] or
//! [`kubermatic::ClusterProvider`], and offers them as a [`Provider`]. The service hands each request to
//! [`Actuators`], which checks it and runs the sequence for its kind of object.

pub mod infrastructure;
pub mod kubermatic;
pub mod worker;

mod call;
mod check;
pub mod code;
mod dispatch;
mod footprint;
mod handle;
mod observed;
mod origin;
mod outcome;
mod pending;
mod provider;
mod settings;

pub use call::GardenerCall;
pub use dispatch::{Actuators, CheckedCall, Summary};
pub use handle::CallHandle;
pub use observed::Observed;
pub use outcome::presentable;
pub use provider::{ManifestRules, Provider, Providers, SecretRule};
pub use settings::{Settings, WorkerSettings};

/// The settings of every property test here.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
