//! Trowel's wire contract, generated from `proto/`, and the calling side of it.
//!
//! The service and every caller meet here, so this crate names neither a Kubernetes client nor a cloud client.
//! [`client::Client`] makes calls, and [`call_loop`] runs a caller's loop over a set of objects.

pub mod address;
pub mod budget;
pub mod call_loop;
pub mod client;
pub mod codec;
pub mod footprint;
pub mod json;
pub mod memory;
pub mod patch;
pub mod pause;
pub mod plan;
pub mod record;
pub mod text;
pub mod time;
pub mod tls;
pub mod trace;
pub mod wording;

mod event;
mod filter;
mod kubernetes;
mod parts;
mod replicas;
mod request;
mod secret;
mod strict;
mod wire_struct;

pub use filter::FieldFilter;
pub use kubernetes::{
    Found, LAST_APPLIED, WEBHOOK_API_VERSION, WEBHOOK_KINDS, finalizers, finalizers_after, is_deleting, names, owner,
    place_in,
};
pub use parts::request_footprint;
pub use request::{Actuator, KUBERMATIC_API_VERSIONS, Request, Wire};

/// The messages and services of `trowel.v1`.
#[allow(clippy::all, clippy::unwrap_used, clippy::panic)]
pub mod v1 {
    tonic::include_proto!("trowel.v1");
    tonic::include_proto!("trowel.v1.serde");
}

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The largest message that either side accepts. tonic's 4 MiB would not hold 1,000 Machines.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// How many strings and nested messages a message may hold. An object's field takes up to four, and a Machine about
/// 100.
pub const MAX_MESSAGE_PARTS: usize = 2_000_000;

/// What a dry run writes in place of an ID or address that the cloud has yet to choose.
pub const UNKNOWN: &str = "(known after apply)";

/// Begins the key of each annotation that stands for a create whose outcome is not known yet.
pub const PENDING_CREATE_PREFIX: &str = "trowel/pending-create.";

/// The calls of an actuator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Reconcile,
    Delete,
    Migrate,
    Restore,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reconcile => "reconcile",
            Self::Delete => "delete",
            Self::Migrate => "migrate",
            Self::Restore => "restore",
        }
    }
}

impl std::fmt::Display for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}
