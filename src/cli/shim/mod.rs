//! `trowel shim`, and the flags that all platforms share.
//!
//! Where a platform's Go controller has a flag for the same thing, ours has its name.

mod gardener;
mod kubermatic;

use std::time::Duration;

use clap::ArgAction;
use prometheus_client::registry::Registry;
use trowel_api::{
    budget::{BudgetSize, MemoryBudget},
    client::Client,
    time::go_duration,
};
use trowel_shim::{Election, RetryTimings, SeedClient};

use super::{daemon::Daemon, kubeconfig::Kubeconfig, link::Calling, memory};

const MAX_INTERVAL_SECONDS: u64 = 720 * 3600;

#[derive(clap::Subcommand)]
pub enum Platform {
    /// Handle Gardener's Infrastructure and Worker resources in a seed cluster
    #[command(after_help = super::help::SHIM_GARDENER)]
    Gardener(gardener::Args),
    /// Prepare and clean up the clouds of Kubermatic's Cluster resources in a seed cluster
    #[command(after_help = super::help::SHIM_KUBERMATIC)]
    Kubermatic(kubermatic::Args),
}

#[derive(clap::Args)]
struct Common {
    /// The service, such as https://trowel:50051. Each address of the name is a replica; commas join several URLs
    #[arg(long, env = "TROWEL_SERVICE", value_name = "URL")]
    service: String,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    /// Work only while holding a Lease
    #[arg(long, env = "TROWEL_LEADER_ELECTION", value_name = "BOOL", default_value_t = true)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    leader_election: bool,
    /// That Lease's name [default: trowel-leader-election, or for Kubermatic trowel-kubermatic[-<worker name>]]
    #[arg(long, env = "TROWEL_LEADER_ELECTION_ID", value_name = "NAME", value_parser = name)]
    leader_election_id: Option<String>,
    /// That Lease's namespace [default: LEADER_ELECTION_NAMESPACE, or the shim's own]
    #[arg(long, env = "TROWEL_LEADER_ELECTION_NAMESPACE", value_name = "NAME", value_parser = name)]
    leader_election_namespace: Option<String>,
    /// How long to hold off if the service does not record an unanswered cloud write, and asks for a pause instead
    #[arg(long, env = "TROWEL_SETTLE_SECONDS", value_name = "N", default_value_t = 30)]
    settle_seconds: u16,
    /// How long an unreachable service is retried before it is reported in the status
    #[arg(long, env = "TROWEL_QUIET_SECONDS", value_name = "N", default_value_t = 120)]
    quiet_seconds: u16,
    /// The most memory to take, such as 1Gi; runs beyond it wait their turn
    #[arg(long, env = "TROWEL_MEMORY_BUDGET", value_name = "SIZE", default_value_t)]
    memory_budget: BudgetSize,
    /// Plan each object once in this time, such as 1h, and report drift without repairing it [default: never]
    #[arg(long, env = "TROWEL_DRIFT_INTERVAL", value_name = "DURATION", value_parser = interval)]
    drift_interval: Option<Duration>,
    #[command(flatten)]
    link: Calling,
    #[command(flatten)]
    daemon: Daemon,
}

pub async fn run(platform: Platform) -> anyhow::Result<()> {
    match platform {
        Platform::Gardener(args) => gardener::run(args).await,
        Platform::Kubermatic(args) => kubermatic::run(args).await,
    }
}

impl Common {
    async fn connect(&self, metrics: &mut Registry) -> anyhow::Result<(SeedClient, Client)> {
        let budget = MemoryBudget::new(self.memory_budget);
        memory::register(&budget, metrics);
        let service = self.link.client(&self.service, metrics)?;
        Ok((self.kubeconfig.connect().await?.within(budget), service))
    }

    fn lease_namespace(&self, seed: &SeedClient) -> String {
        let from_chart = std::env::var("LEADER_ELECTION_NAMESPACE").ok().filter(|namespace| !namespace.is_empty());
        self.leader_election_namespace.clone().or(from_chart).unwrap_or_else(|| seed.default_namespace().to_owned())
    }

    fn election(&self, seed: &SeedClient, default_name: &str) -> Option<Election> {
        let name = self.leader_election_id.as_deref().unwrap_or(default_name).to_owned();
        self.leader_election.then(|| Election { namespace: self.lease_namespace(seed), name })
    }

    fn timings(&self) -> RetryTimings {
        RetryTimings { settle_time: seconds(self.settle_seconds), quiet_time: seconds(self.quiet_seconds) }
    }
}

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    let interval = go_duration(text).and_then(|nanos| nanos.try_into().ok()).map(Duration::from_nanos);
    interval
        .filter(|interval| (1..=MAX_INTERVAL_SECONDS).contains(&interval.as_secs()))
        .ok_or("expected a duration such as 1h, from 1s to 720h")
}

fn seconds(count: u16) -> Duration {
    Duration::from_secs(count.into())
}

pub fn name(text: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    let valid = text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed);
    if valid { Ok(text.to_owned()) } else { Err("expected a Kubernetes name: lower-case letters, digits, '-' and '.'") }
}
