//! Moving Infrastructures and Workers between the Go extension and Trowel, so that only one of them works on each.
//!
//! The operator's switch is the label `trowel/wanted` on a Shoot's namespace. The lock is the label `trowel/owned` on
//! each object, which the shim sets. An admission policy, `charts/trowel/templates/takeover-policy.yaml`, goes by the
//! two. Gardener's reconcilers write `Processing` before they do any work, so refusing that write keeps them out.
//!
//! `../ownership.rs` puts these parts together for each run. `docs/reference/takeover.md` describes the whole.

pub(super) mod admission;
pub(super) mod go_pass;
pub(super) mod marker;
pub(super) mod namespaces;

mod labels;
mod mode;
mod release;
mod shoot;

pub use admission::policy_locking_every_shoot;
pub(super) use labels::{WANTED, is_owned_in, is_undecided, take};
pub use labels::{is_owned, is_wanted};
pub use mode::{Mode, Report};
pub use release::{creates_in_doubt_for, release};
pub use shoot::Shoot;
