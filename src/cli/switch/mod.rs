//! `trowel take` and `trowel hand-back`: they move Shoots between the Go extension and Trowel.
//!
//! Both only set or remove a namespace's label, and then watch the shim do the rest.

pub mod hand_back;
pub mod take;

mod args;
mod refusal;
mod shims;
mod wait;
