//! The four operations on a Gardener Infrastructure, for any provider.
//!
//! A forced deletion, Migrate and the takeover from Terraformer are the same everywhere, and are all in
//! `operations.rs`. A provider brings only its passes over the cloud, and the format of its state.

pub mod stored;

mod operations;
mod passes;
mod provider;
mod prune;
mod terraformer;

pub(crate) use operations::run;
pub use provider::{InfrastructureProvider, Input, StoredState};
pub use terraformer::Terraformer;
