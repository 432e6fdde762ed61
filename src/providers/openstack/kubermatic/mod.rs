//! A Kubermatic Cluster on OpenStack. Start reading at `reconcile.rs` and `delete.rs`.
//!
//! ```text
//! floating IP pool ── router ──┐
//! network ── subnets ──────────┴─ router interfaces       security group
//! ```
//!
//! A resource is the cluster's own if the Cluster has its finalizer. What Trowel makes also says so
//! in its description, which lets a manifest with no finalizers find it again, and proves a duplicate.

mod context;
mod delete;
mod interface;
mod login;
mod named;
mod network;
mod part;
mod project;
mod provider;
mod prune;
mod reconcile;
mod router;
mod security_group;
mod topology;

pub use provider::Clusters;
