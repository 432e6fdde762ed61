//! A Gardener Infrastructure on OpenStack. Start reading at `reconcile.rs` and `delete.rs`.
//!
//! ```text
//! floating pool ── router ──┐
//! network ── subnets ───────┴─ router interfaces       security group       key pair
//!            └─ share network
//! ```
//!
//! Every resource is named after the cluster's namespace, exactly as Gardener's Go extension and
//! Terraformer named it, so that either can take over from the other.

pub mod state;

mod blame;
mod blockers;
mod config;
mod context;
mod delete;
mod dual_stack;
mod in_use;
mod interface;
mod key_pair;
mod keys;
mod load_balancer;
mod network;
mod own;
pub mod pattern;
mod project;
mod provider;
mod prune;
mod purpose;
mod reconcile;
mod router;
mod security_group;
mod status;
mod supplied;
mod terraform;

pub use provider::Infrastructures;
pub use status::{Form, Status};
