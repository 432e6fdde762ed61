//! Somebody who runs Trowel's commands with one of the roles in `examples`, and no other right.

use serde_json::json;
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::support::{
    process::{Ran, run, trowel},
    seed::Seed,
};

/// It holds the kubeconfig.
pub struct Operator(pub NamedTempFile);

impl Operator {
    /// For a test of Shoots. It removes the Kubermatic Clusters of other tests, which `-A` would see.
    pub async fn with_role(command: &str, seed: &Seed) -> Self {
        seed.clear("/apis/kubermatic.k8c.io/v1/clusters").await;
        seed.clear("/apis/kubermatic.k8c.io/v1/seeds").await;
        Self::new(command, seed).await
    }

    /// For a test of Kubermatic's Clusters. It removes the Shoots of other tests.
    pub async fn on_kubermatic(command: &str, seed: &Seed) -> Self {
        seed.clear("/apis/extensions.gardener.cloud/v1alpha1/infrastructures").await;
        seed.clear("/apis/extensions.gardener.cloud/v1alpha1/workers").await;
        Self::new(command, seed).await
    }

    async fn new(command: &str, seed: &Seed) -> Self {
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "trowel", "name": command}});
        let role = format!("trowel-{command}");
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": role},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": "trowel", "name": command}],
        });
        for object in [account, binding] {
            if seed.get(&object).await.is_null() {
                seed.create(&object).await;
            }
        }
        Self(seed.kubeconfig_of("trowel", command).await)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = trowel(args);
        command.env("KUBECONFIG", self.0.path());
        command
    }

    pub async fn run(&self, args: &[&str], input: &str) -> Ran {
        run(&mut self.command(args), input).await
    }
}
