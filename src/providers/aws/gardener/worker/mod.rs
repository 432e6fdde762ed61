//! A Gardener Worker on AWS: each pool's AMI and MachineClasses. It makes no request to AWS, since the instances are
//! made by machine-controller-manager.
//!
//! Start reading at `pools.rs`. `hash/` decides whether a pool rolls.

mod class;
mod config;
mod disks;
mod hash;
mod hooks;
mod infrastructure;
mod interfaces;
mod machine_error;
mod pools;
mod shown;
mod status;

pub use hooks::Workers;
