//! What the command line and the integration tests share: the list of providers, and a service that has them all.

pub mod registry;
