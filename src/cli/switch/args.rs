//! The flags that both commands share, and the Shoots that they select.

use std::{num::NonZeroUsize, time::Duration};

use anyhow::ensure;
use clap::{ArgGroup, builder::BoolishValueParser};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use trowel_shim::{ClusterRef, SeedClient, fleet::with_labels_of_namespace, gardener::takeover::Shoot};

use crate::cli::{
    confirm,
    kubeconfig::Kubeconfig,
    page::progress_bar,
    selector::Selector,
    service,
    shim::{interval, name},
    survey::{Answer, Question, Sources},
};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("which").required(true).multiple(true)))]
pub struct Common {
    /// One Shoot, by its namespace in the seed
    #[arg(short, long, env = "TROWEL_NAMESPACE", value_name = "NAME", value_parser = name, group = "which")]
    namespace: Option<String>,
    /// The Shoots with these labels on their namespace, Infrastructure or Worker, as for kubectl
    #[arg(short = 'l', long, env = "TROWEL_SELECTOR", value_name = "SELECTOR", group = "which")]
    selector: Option<Selector>,
    /// Every Shoot on the seed, whatever -n says
    #[arg(short = 'A', long, env = "TROWEL_ALL_NAMESPACES", group = "which", value_parser = BoolishValueParser::new())]
    all_namespaces: bool,
    /// Do not ask first. It is required if there is no terminal
    #[arg(short, long, env = "TROWEL_YES", value_parser = BoolishValueParser::new())]
    yes: bool,
    /// How long to wait for a Shoot to change hands
    #[arg(long, env = "TROWEL_TIMEOUT", value_name = "DURATION", default_value = "30m", value_parser = interval)]
    pub timeout: Duration,
    #[command(flatten)]
    pub kubeconfig: Kubeconfig,
    /// How many Shoots are planned at once
    #[arg(long, env = "TROWEL_CONCURRENCY", value_name = "N", default_value = "16")]
    pub concurrency: NonZeroUsize,
    #[command(flatten)]
    pub service: service::Choice,
}

impl Common {
    /// The selected Shoots, in the order of their names.
    pub async fn shoots(&self, seed: &SeedClient) -> anyhow::Result<Vec<Shoot>> {
        let namespace = if self.all_namespaces { None } else { self.namespace.as_deref() };
        let selector = self.selector.clone().unwrap_or_default();
        // An unset variable in a script must not select the whole seed.
        ensure!(
            self.all_namespaces || namespace.is_some() || !selector.is_empty(),
            "-l is empty; use -A to select every Shoot"
        );
        let namespace_labels = if selector.is_empty() { Default::default() } else { seed.namespace_labels().await? };
        let is_selected = |object: &Value| selector.matches(&with_labels_of_namespace(object, &namespace_labels));
        let mut clusters = seed.clusters(namespace, is_selected).await?;
        clusters.retain(|cluster| matches!(cluster, ClusterRef::Shoot(_)));
        if clusters.is_empty() {
            ensure!(selector.is_empty(), selector.matches_nothing());
            anyhow::bail!("{} holds no Infrastructure or Worker", namespace.unwrap_or("the seed cluster"));
        }
        let shoots = stream::iter(&clusters).map(|cluster| Shoot::read(seed, cluster.name()));
        Ok(shoots.buffered(self.concurrency.get()).try_collect().await?)
    }

    /// Plans the next operation of each Shoot. The results are in the same order.
    pub async fn plan(&self, sources: &Sources, shoots: &[Shoot]) -> Vec<Vec<Answer>> {
        let bar = progress_bar(shoots.len());
        let plan = async |shoot: &Shoot| {
            let answers = sources.ask(&ClusterRef::Shoot(shoot.name.clone()), Question::Next).await;
            bar.inc(1);
            answers
        };
        let plans = stream::iter(shoots).map(&plan).buffered(self.concurrency.get()).collect().await;
        bar.finish_and_clear();
        plans
    }

    /// Fails unless the answer is yes.
    pub async fn confirm(&self, question: &str) -> anyhow::Result<()> {
        if self.yes { Ok(()) } else { confirm::require_yes(question).await }
    }
}
