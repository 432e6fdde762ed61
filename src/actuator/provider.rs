//! What one cloud offers, and the list of all clouds.

use serde_json::Value;
use trowel_gardener::Cluster;

use crate::{infrastructure::InfrastructureProvider, kubermatic::ClusterProvider, worker::WorkerProvider};

/// One cloud. It fills in what it serves, and leaves the rest as [`Provider::named`] sets it.
pub struct Provider {
    /// Gardener's `spec.type`, and the key in Kubermatic's `spec.cloud`.
    pub name: &'static str,
    pub infrastructure: Option<Box<dyn InfrastructureProvider>>,
    pub worker: Option<Box<dyn WorkerProvider>>,
    pub cluster: Option<Box<dyn ClusterProvider>>,
    /// What else the names of a Shoot's resources may call it, given its technical ID. An inventory goes by this.
    pub other_cluster_name: fn(Cluster<'_>, &str) -> Option<String>,
    pub manifests: ManifestRules,
}

/// What the command line must know of a provider when it works from files, where no shim's policy applies.
pub struct ManifestRules {
    /// The API version and the kind of each further object that its calls read.
    pub kinds: &'static [(&'static str, &'static str)],
    /// The further Secrets that a Worker reads.
    pub secrets: &'static [SecretRule],
    pub worker_reads_infrastructure: bool,
    /// Removes from an object the secrets that no operation reads, since some outputs repeat their input.
    pub hide_secrets: fn(&mut Value),
}

pub struct SecretRule {
    /// The Secret has all of these.
    pub labels: &'static [(&'static str, &'static str)],
    /// The only key that is read, or `None` if all are.
    pub key: Option<&'static str>,
}

pub struct Providers(Vec<Provider>);

impl Provider {
    /// A provider that serves nothing yet.
    pub fn named(name: &'static str) -> Self {
        let manifests =
            ManifestRules { kinds: &[], secrets: &[], worker_reads_infrastructure: false, hide_secrets: |_| {} };
        Self { name, infrastructure: None, worker: None, cluster: None, other_cluster_name: |_, _| None, manifests }
    }
}

impl Providers {
    pub fn new(all: Vec<Provider>) -> Self {
        Self(all)
    }

    pub fn get(&self, name: &str) -> Option<&Provider> {
        self.iter().find(|provider| provider.name == name)
    }

    /// All that the resources of a Shoot of this type may call it, beside its namespace.
    pub fn aliases(&self, r#type: &str, cluster: Cluster<'_>, namespace: &str) -> Vec<String> {
        let usual = [cluster.technical_id(), cluster.shoot_uid()].into_iter().flatten().map(str::to_owned);
        let name = cluster.technical_id().unwrap_or(namespace);
        let other = self.get(r#type).and_then(|provider| (provider.other_cluster_name)(cluster, name));
        usual.chain(other).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Provider> {
        self.0.iter()
    }
}
