//! `trowel status`, `trowel pause` and `trowel resume`. They use only Kubernetes, and call no cloud.

pub mod pause;
pub mod status;

mod detail;
mod groups;
mod table;

use std::time::Duration;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use serde_json::Value;
use trowel_kubermatic::DEFAULT_NAMESPACE;
use trowel_shim::{
    SeedClient,
    fleet::{Overview, Scope},
};

use super::{Output, kubeconfig::Kubeconfig, selector::Selector, shim::name};

/// A command that looks again and again rests this many times as long as a look takes, to spare the API server.
const REST_FACTOR: u32 = 5;

/// The flags that choose clusters.
#[derive(clap::Args)]
pub struct Selection {
    /// One cluster: a Shoot's namespace, or the namespace or name of Kubermatic's Cluster
    #[arg(short, long, env = "TROWEL_NAMESPACE", value_name = "NAME", value_parser = name)]
    namespace: Option<String>,
    /// The clusters with these labels on their objects or on a Shoot's namespace, as for kubectl
    #[arg(short = 'l', long, env = "TROWEL_SELECTOR", value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Every cluster on the seed, whatever -n says
    #[arg(short = 'A', long, env = "TROWEL_ALL_NAMESPACES", value_parser = BoolishValueParser::new())]
    all_namespaces: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    /// Kubermatic's namespace, if no shim says which it is
    #[arg(long, env = "TROWEL_KUBERMATIC_NAMESPACE", value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = name)]
    kubermatic_namespace: String,
    /// The format of the result
    #[arg(short, long, env = "TROWEL_OUTPUT", value_enum, default_value_t = Output::Text)]
    output: Output,
}

impl Selection {
    fn namespace(&self) -> Option<&str> {
        if self.all_namespaces { None } else { self.namespace.as_deref() }
    }

    fn selector(&self) -> Option<&Selector> {
        self.selector.as_ref().filter(|selector| !selector.is_empty())
    }

    fn is_whole_seed(&self) -> bool {
        self.namespace().is_none() && self.selector().is_none()
    }

    async fn read(&self, seed: &SeedClient) -> anyhow::Result<Overview> {
        let matches = |object: &Value| self.selector().is_none_or(|selector| selector.matches(object));
        let scope = Scope {
            namespace: self.namespace(),
            selector: self.selector().map(|_| &matches as &dyn Fn(&Value) -> bool),
            kubermatic_namespace: &self.kubermatic_namespace,
        };
        Ok(seed.overview(scope).await?)
    }

    /// Fails if nothing is selected, unless that is a whole seed on which Trowel has been installed.
    async fn read_some(&self, seed: &SeedClient) -> anyhow::Result<Overview> {
        let overview = self.read(seed).await?;
        if overview.clusters.is_empty() {
            if let Some(selector) = self.selector() {
                return Err(selector.matches_nothing());
            }
            let place = self.namespace().unwrap_or("this Kubernetes cluster");
            ensure!(
                self.is_whole_seed() && !overview.shims.is_empty(),
                "{place} holds no Infrastructure, Worker or Kubermatic Cluster"
            );
        }
        Ok(overview)
    }
}

async fn rest_after(look_took: Duration, at_least: Duration) {
    tokio::time::sleep(at_least.max(look_took * REST_FACTOR)).await;
}
