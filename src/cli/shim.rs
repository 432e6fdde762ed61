//! `trowel shim`.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{ArgAction, value_parser};
use prometheus_client::registry::Registry;
use trowel_api::Actuator;
use trowel_shim::{
    Election,
    gardener::{Duty, Heartbeat, Options, Shim},
};

use super::{Plaintext, daemon::Daemon};

#[derive(clap::Subcommand)]
pub enum Platform {
    /// Handle Gardener's Infrastructure and Worker resources in a seed cluster
    Gardener(Gardener),
}

// Where Gardener's Go extensions have a flag for the same thing, it has their name.
#[derive(clap::Args)]
pub struct Gardener {
    /// The service, such as http://127.0.0.1:50051
    #[arg(long, env = "TROWEL_SERVICE", value_name = "URL")]
    service: String,
    /// The seed cluster [default: KUBECONFIG, ~/.kube/config, or the pod's own]
    #[arg(long, env = "TROWEL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The values of spec.type to handle [default: all that the service offers]
    #[arg(long, env = "TROWEL_TYPES", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,
    /// The kinds to leave to another controller
    #[arg(long, env = "TROWEL_DISABLE_CONTROLLERS", value_name = "KIND", value_delimiter = ',')]
    #[arg(value_parser = Actuator::ALL.map(Actuator::name))]
    disable_controllers: Vec<String>,
    /// The values of spec.class to handle
    #[arg(long, env = "TROWEL_EXTENSION_CLASSES", value_delimiter = ',', default_value = "shoot")]
    #[arg(value_name = "CLASS", value_parser = ["shoot", "seed", "garden"])]
    extension_classes: Vec<String>,
    /// Also reconcile at start-up and whenever a spec changes
    #[arg(long, env = "TROWEL_IGNORE_OPERATION_ANNOTATION", value_name = "BOOL", default_value_t = false)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    ignore_operation_annotation: bool,
    /// How many Infrastructures are worked on at once; one that waits does not count
    #[arg(long, env = "TROWEL_INFRASTRUCTURE_MAX_CONCURRENT_RECONCILES", value_name = "N", default_value = "50")]
    infrastructure_max_concurrent_reconciles: NonZeroUsize,
    /// The same for Workers
    #[arg(long, env = "TROWEL_WORKER_MAX_CONCURRENT_RECONCILES", value_name = "N", default_value = "20")]
    worker_max_concurrent_reconciles: NonZeroUsize,
    /// Work only while holding a Lease
    #[arg(long, env = "TROWEL_LEADER_ELECTION", value_name = "BOOL", default_value_t = true)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    leader_election: bool,
    /// That Lease's name
    #[arg(long, env = "TROWEL_LEADER_ELECTION_ID", default_value = "trowel-leader-election")]
    #[arg(value_name = "NAME", value_parser = name)]
    leader_election_id: String,
    /// That Lease's namespace [default: LEADER_ELECTION_NAMESPACE, or the shim's own]
    #[arg(long, env = "TROWEL_LEADER_ELECTION_NAMESPACE", value_name = "NAME", value_parser = name)]
    leader_election_namespace: Option<String>,
    /// The namespace of the heartbeat Lease [default: as for leader election]
    #[arg(long, env = "TROWEL_HEARTBEAT_NAMESPACE", value_name = "NAME", value_parser = name)]
    heartbeat_namespace: Option<String>,
    /// How often the heartbeat is renewed
    #[arg(long, env = "TROWEL_HEARTBEAT_RENEW_INTERVAL_SECONDS", value_name = "N", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    heartbeat_renew_interval_seconds: u16,
    /// How long to hold off after losing touch with a call, whose last cloud write may still land
    #[arg(long, env = "TROWEL_SETTLE_SECONDS", value_name = "N", default_value_t = 30)]
    settle_seconds: u16,
    /// How long an unreachable service is retried before it is reported in lastError
    #[arg(long, env = "TROWEL_QUIET_SECONDS", value_name = "N", default_value_t = 120)]
    quiet_seconds: u16,
    #[command(flatten)]
    plaintext: Plaintext,
    #[command(flatten)]
    daemon: Daemon,
}

pub async fn run(Platform::Gardener(args): Platform) -> anyhow::Result<()> {
    let slots = [args.infrastructure_max_concurrent_reconciles, args.worker_max_concurrent_reconciles];
    let enabled = Actuator::ALL
        .into_iter()
        .zip(slots)
        .filter(|(it, _)| args.disable_controllers.iter().all(|name| name != it.name()));
    let duties: Vec<_> =
        enabled.map(|(actuator, concurrency)| Duty { actuator, types: args.types.clone(), concurrency }).collect();
    anyhow::ensure!(!duties.is_empty(), "--disable-controllers leaves nothing to do");
    let service = args.plaintext.client(&args.service)?;
    let shutdown = args.daemon.start()?;
    let seed = trowel_shim::connect(args.kubeconfig.as_deref()).await?;

    let from_chart = std::env::var("LEADER_ELECTION_NAMESPACE").ok().filter(|namespace| !namespace.is_empty());
    let namespace =
        args.leader_election_namespace.or(from_chart).unwrap_or_else(|| seed.default_namespace().to_owned());
    let seconds = |count: u16| Duration::from_secs(count.into());
    let options = Options {
        duties,
        classes: args.extension_classes,
        ignore_operation_annotation: args.ignore_operation_annotation,
        settle_time: seconds(args.settle_seconds),
        quiet_time: seconds(args.quiet_seconds),
        heartbeat: Heartbeat {
            namespace: args.heartbeat_namespace.unwrap_or_else(|| namespace.clone()),
            interval: seconds(args.heartbeat_renew_interval_seconds),
        },
        election: args.leader_election.then_some(Election { namespace, name: args.leader_election_id }),
    };
    let mut metrics = Registry::default();
    let shim = Shim::new(seed, service, options, &mut metrics);
    args.daemon.serve_metrics(metrics, shutdown.clone()).await?;
    Ok(shim.run(shutdown).await?)
}

fn name(text: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    let valid = text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed);
    valid.then(|| text.to_owned()).ok_or("expected a Kubernetes name: lower-case letters, digits, '-' and '.'")
}
