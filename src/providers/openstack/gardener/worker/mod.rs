//! A Gardener Worker on OpenStack: each pool's image, server group and MachineClasses. The servers
//! themselves are made by machine-controller-manager.

pub mod server_group;

mod class;
mod config;
mod hooks;
mod loss;
mod machine_error;
mod pools;
mod status;

pub use hooks::Workers;
