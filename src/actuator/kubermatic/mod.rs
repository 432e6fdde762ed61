//! Reconcile and Delete for a Kubermatic Cluster, and what their work has in common on every cloud.
//!
//! A pass first looks. It then claims what is missing with a finalizer, and creates it only once the Cluster
//! holds that claim. What it has not claimed is the user's, and is only read.

pub mod ingress;
pub mod location;
pub mod opening;

mod call;
mod credentials;
mod draft;
mod input;
mod known_missing;
mod node_ports;
mod operations;
mod passes;
mod provider;
mod rule_note;

pub(crate) use call::KubermaticCall;
pub use credentials::Credentials;
pub use draft::ClusterDraft;
pub use input::{Input, blame, irreplaceable, missing};
pub use known_missing::KNOWN_MISSING;
pub use node_ports::NodePortRules;
pub(crate) use operations::run;
pub use provider::ClusterProvider;
