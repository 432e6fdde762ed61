//! `trowel plan` and `trowel inventory`: they look at any number of clusters, and change nothing.

pub mod inventory;
pub mod plan;

mod diff;
mod edit;
mod page;
mod sources;

use std::{num::NonZeroUsize, path::PathBuf};

use clap::ArgGroup;
use trowel_api::{Operation, client::Client, plan::Plan, step::Step};
use trowel_kubermatic::DEFAULT_NAMESPACE;
use trowel_service::{Service, Settings};

use super::{Output, kubeconfig::Kubeconfig, link::Calling, manifests::Namespace, settings, shim::name};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").required(true).multiple(true)))]
pub struct Args {
    /// Manifests. Alone they stand for a seed cluster; beside -n or -A they take the place of its objects
    #[arg(short, long, env = "TROWEL_FILENAME", value_name = "FILE", num_args = 1.., group = "what")]
    filename: Vec<PathBuf>,
    /// One cluster: a Shoot's namespace, or the namespace or name of Kubermatic's Cluster
    #[arg(short, long, env = "TROWEL_NAMESPACE", value_name = "NAME", value_parser = name, group = "what")]
    namespace: Option<String>,
    /// Every cluster on the seed
    #[arg(short = 'A', long, env = "TROWEL_ALL_NAMESPACES", group = "what", conflicts_with = "namespace")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    all_namespaces: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    /// Where Kubermatic's Seed is
    #[arg(long, env = "TROWEL_KUBERMATIC_NAMESPACE", value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = name)]
    kubermatic_namespace: String,
    /// The service, such as http://127.0.0.1:50051 [default: one inside this process]
    #[arg(long, env = "TROWEL_SERVICE", value_name = "URL", conflicts_with_all = ["config", "metal_config"])]
    service: Option<String>,
    #[command(flatten)]
    settings: settings::Files,
    /// How many clusters are looked at at once
    #[arg(long, env = "TROWEL_CONCURRENCY", value_name = "N", default_value = "16")]
    concurrency: NonZeroUsize,
    /// The format of the result
    #[arg(short, long, env = "TROWEL_OUTPUT", value_enum, default_value_t = Output::Text)]
    output: Output,
    #[command(flatten)]
    link: Calling,
}

/// Plans one object's reconcile and prints that, for the demo.
pub async fn show(service: &Client, namespace: &Namespace) {
    let step = Step::new(namespace.actuator, Operation::Reconcile, namespace.context.as_ref());
    let plan = Plan::of(step, service, &namespace.objects).await;
    plan::show(sources::Answer { plan, ..sources::Answer::about(&namespace.objects.subject) });
}

impl Args {
    fn service(&self) -> anyhow::Result<Client> {
        if let Some(address) = &self.service {
            return self.link.client(address, &mut Default::default());
        }
        // Each cluster comes up once, so only the tokens of those in hand are worth keeping.
        let (settings, in_hand) = (self.settings.read()?, self.concurrency.saturating_add(self.concurrency.get()));
        Ok(Service::new(Settings { max_tokens: settings.max_tokens.min(in_hand), ..settings }, &mut Default::default())
            .in_process())
    }
}
