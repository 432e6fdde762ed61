//! A Shoot's network, roles and key pair.
//!
//! `reconcile.rs` has the order of the steps, and `delete/mod.rs` that of a deletion. `own.rs` finds, creates and tags
//! any of EC2's resources, and the other files say what is particular to each.

pub mod state;

mod config;
mod context;
mod delete;
mod endpoints;
mod file_system;
mod iam;
mod ipv6;
mod key_pair;
mod keys;
mod login;
mod nat;
mod own;
mod preflight;
mod provider;
mod prune;
mod reconcile;
mod routes;
mod rules;
mod security_group;
mod status;
mod subnets;
mod supplied;
mod surplus;
mod survey;
mod tags;
mod users_subnets;
mod validate;
mod vpc;
mod zones;

pub use provider::Infrastructures;
