//! `trowel shim kubermatic`: its flags, and the options that they give the shim.

use std::{num::NonZeroUsize, time::Duration};

use prometheus_client::registry::Registry;
use trowel_kubermatic::{DEFAULT_NAMESPACE, Interval};
use trowel_shim::{
    Heartbeat,
    kubermatic::{Options, Shim},
};

use super::{Common, name};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The Seed that describes this seed cluster's datacenters
    #[arg(long, env = "TROWEL_SEED_NAME", value_name = "NAME", value_parser = name)]
    seed_name: String,
    /// Kubermatic's namespace, with the Seed, the CA bundle and the credentials
    #[arg(long, visible_alias = "namespace", env = "TROWEL_KUBERMATIC_NAMESPACE", value_name = "NAME")]
    #[arg(default_value = DEFAULT_NAMESPACE, value_parser = name)]
    kubermatic_namespace: String,
    /// Handle the Clusters with this worker-name label [default: those with none]
    #[arg(long, env = "TROWEL_WORKER_NAME", value_name = "NAME")]
    worker_name: Option<String>,
    /// How many Clusters are worked on at once; one that waits, or that a slow cloud holds up, does not count
    #[arg(long, env = "TROWEL_WORKER_COUNT", value_name = "N", default_value = "50")]
    worker_count: NonZeroUsize,
    /// The version to write in the condition [default: the one that Kubermatic states]
    #[arg(long, env = "TROWEL_KUBERMATIC_VERSION", value_name = "VERSION")]
    kubermatic_version: Option<String>,
    /// Run beside Kubermatic's own controller, and only repair, in datacenters whose interval is negative
    #[arg(long, env = "TROWEL_SIDE_BY_SIDE", value_parser = clap::builder::BoolishValueParser::new())]
    side_by_side: bool,
    /// Write nothing. Plan each Cluster after a pass of Kubermatic's own controller, and record whether Trowel agrees
    #[arg(long, env = "TROWEL_SHADOW", value_parser = clap::builder::BoolishValueParser::new())]
    shadow: bool,
    /// The time between full passes where a datacenter states none, and when side by side
    #[arg(long, env = "TROWEL_PROVIDER_RECONCILIATION_INTERVAL", value_name = "DURATION", default_value = "6h")]
    #[arg(allow_hyphen_values = true)]
    provider_reconciliation_interval: Interval,
    #[command(flatten)]
    common: Common,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    anyhow::ensure!(
        !args.shadow || (!args.side_by_side && args.common.drift_interval.is_none()),
        "--shadow writes nothing, so it goes with neither --side-by-side nor --drift-interval"
    );
    let (shutdown, _traces) = args.common.daemon.start("trowel-shim")?;
    let mut metrics = Registry::default();
    if std::env::var("TROWEL_NAMESPACE").is_ok_and(|other| other != args.kubermatic_namespace) {
        tracing::warn!(
            "TROWEL_NAMESPACE is for plan and inventory; Kubermatic's namespace is {}, and TROWEL_KUBERMATIC_NAMESPACE sets it",
            args.kubermatic_namespace
        );
    }
    let (seed, service) = args.common.connect(&mut metrics).await?;
    let worker_name = args.worker_name.unwrap_or_default();
    // Shims for different workers must not wait for one another.
    let lease = format!("trowel-kubermatic-{}", worker_name.to_lowercase().replace('_', "-"));
    let lease = lease.trim_end_matches('-');
    let heartbeat = Heartbeat {
        namespace: args.common.lease_namespace(&seed),
        name: format!("{lease}.heartbeat"),
        interval: HEARTBEAT_INTERVAL,
    };
    let options = Options {
        election: args.common.election(&seed, lease),
        heartbeat,
        timings: args.common.timings(),
        drift_interval: args.common.drift_interval,
        namespace: args.kubermatic_namespace,
        seed_name: args.seed_name,
        worker_name,
        concurrency: args.worker_count,
        kubermatic_version: args.kubermatic_version.filter(|version| !version.is_empty()),
        side_by_side: args.side_by_side,
        shadow: args.shadow,
        interval: args.provider_reconciliation_interval,
    };
    let shim = Shim::new(seed, service, options, &mut metrics);
    let readiness = shim.readiness.clone();
    args.common.daemon.serve_metrics(metrics, move || readiness.get(), shutdown.clone()).await?;
    Ok(shim.run(shutdown).await?)
}
