//! Simulated clouds, for trying Trowel without an account and for testing it against failures.
//!
//! A simulator follows the cloud's published API and its real server, never Trowel's client: this
//! crate must not depend on the client, or the two could share a mistake. It ships in the product,
//! so no request may make it panic.
//!
//! ```text
//! Simulator ── server: records, delays, injects faults ─┬─ /aws         aws
//!                                                       ├─ /azure       azure
//!                                                       ├─ /metal       metal
//!                                                       └─ other paths  openstack
//! ```

pub mod aws;
pub mod azure;
mod controller;
mod endpoint;
mod fault;
pub mod fcm;
mod json;
pub mod mcm;
pub mod metal;
pub mod openstack;
mod options;
mod reply;
mod request;
mod server;
mod simulator;
mod ssh;
mod staleness;

pub use fault::Fault;
pub use options::{Options, Tls};
pub use request::{Request, Service};
pub use simulator::Simulator;
pub use staleness::Snapshot;
