//! The flags that choose the seed cluster, as they do for kubectl.

use std::path::PathBuf;

use anyhow::Context;
use trowel_shim::SeedClient;

#[derive(clap::Args)]
pub struct Kubeconfig {
    /// The seed cluster [default: KUBECONFIG, ~/.kube/config, or the pod's own]
    #[arg(long, env = "TROWEL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, env = "TROWEL_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl Kubeconfig {
    /// An empty one counts as none, as in kubectl.
    pub fn context(&self) -> Option<&str> {
        self.context.as_deref().filter(|name| !name.is_empty())
    }

    pub async fn connect(&self) -> anyhow::Result<SeedClient> {
        let seed = trowel_shim::connect(self.kubeconfig.as_deref(), self.context()).await;
        match self.context() {
            Some(name) => seed.with_context(|| format!("--context {name}")),
            None => Ok(seed?),
        }
    }
}
