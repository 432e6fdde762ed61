//! `trowel plan` and `trowel inventory`, which look at any number of clusters and change nothing, and `trowel prune`,
//! which deletes what an inventory has found.

pub mod inventory;
pub mod plan;
pub mod prune;

mod answer;
mod coverage;
mod diff;
mod edit;
mod garden;
mod living;
mod notice;
mod readings;
mod sources;
mod tally;

use std::{num::NonZeroUsize, path::PathBuf};

pub use answer::Answer;
use clap::ArgGroup;
pub use diff::effect;
pub use notice::Topic;
pub use sources::{Question, Sources};
use trowel_api::{Operation, call_loop::CallLoop, client::Client, plan::Plan};
use trowel_gardener::garden::Remarks;
use trowel_kubermatic::DEFAULT_NAMESPACE;

use super::{Output, kubeconfig::Kubeconfig, manifests::Target, selector::Selector, service, shim::name};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").required(true).multiple(true)))]
pub struct Args {
    /// Manifests. Alone they stand for a seed cluster; beside -n or -A they take the place of its objects
    #[arg(short, long, env = "TROWEL_FILENAME", value_name = "FILE", num_args = 1.., group = "what")]
    filename: Vec<PathBuf>,
    /// One cluster: a Shoot's namespace, or the namespace or name of Kubermatic's Cluster
    #[arg(short, long, env = "TROWEL_NAMESPACE", value_name = "NAME", value_parser = name, group = "what")]
    namespace: Option<String>,
    /// Every cluster on the seed, whatever -n says
    #[arg(short = 'A', long, env = "TROWEL_ALL_NAMESPACES", group = "what")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    all_namespaces: bool,
    /// Only the Infrastructures, Workers and Kubermatic Clusters with these labels, as for kubectl
    #[arg(short = 'l', long, env = "TROWEL_SELECTOR", value_name = "SELECTOR")]
    selector: Option<Selector>,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    /// Where Kubermatic's Seed is
    #[arg(long, env = "TROWEL_KUBERMATIC_NAMESPACE", value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = name)]
    kubermatic_namespace: String,
    /// How many clusters are looked at at once
    #[arg(long, env = "TROWEL_CONCURRENCY", value_name = "N", default_value = "16")]
    concurrency: NonZeroUsize,
    /// The format of the result
    #[arg(short, long, env = "TROWEL_OUTPUT", value_enum, default_value_t = Output::Text)]
    output: Output,
    #[command(flatten)]
    service: service::Choice,
}

/// Plans an operation on objects from files, and prints that.
pub async fn show(service: &Client, operation: Operation, targets: impl Iterator<Item = &Target>) {
    let mut answers = Vec::new();
    for target in targets {
        answers.push(answer(service, operation, target).await);
    }
    plan::show(&answers);
}

/// The same for the reconcile of a Worker that has been derived from an edit, with these remarks.
pub async fn show_edit(service: &Client, worker: &Target, remarks: Remarks) {
    let mut answers = [answer(service, Operation::Reconcile, worker).await];
    garden::amend(&mut answers, remarks);
    plan::show(&answers);
}

async fn answer(service: &Client, operation: Operation, target: &Target) -> Answer {
    let call_loop = CallLoop::new(target.actuator, operation, target.context.as_ref());
    let plan = Plan::of(call_loop, service, &target.objects).await;
    Answer { operation: Some(operation.as_str()), plan, ..Answer::about(&target.objects.subject) }
}

impl Args {
    /// As in kubectl, `-A` overrules `-n`, which may well come from the environment.
    fn namespace(&self) -> Option<&str> {
        if self.all_namespaces { None } else { self.namespace.as_deref() }
    }

    fn is_live(&self) -> bool {
        self.all_namespaces || self.namespace.is_some()
    }
}
