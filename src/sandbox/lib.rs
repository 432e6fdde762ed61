//! Simulated clouds, for trying Trowel without an account and for testing it against failures.
//!
//! A simulator follows the cloud's published API and its real server, never Trowel's client: this
//! crate must not depend on the client, or the two could share a mistake. It ships in the product,
//! so no request may make it panic.

pub mod mcm;
pub mod openstack;
