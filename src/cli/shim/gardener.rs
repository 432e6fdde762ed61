//! `trowel shim gardener`: its flags, and the options that they give the shim.

use std::{num::NonZeroUsize, time::Duration};

use clap::{ArgAction, value_parser};
use prometheus_client::registry::Registry;
use trowel_api::Actuator;
use trowel_shim::{
    Heartbeat,
    gardener::{ControllerOptions, HEARTBEAT, Options, Shim, takeover::Mode},
};

use super::{Common, interval, name, seconds};

#[derive(clap::Args)]
pub struct Args {
    /// Which Shoots to serve: all, or per-shoot for those whose namespace has the label trowel/wanted=true
    #[arg(long, env = "TROWEL_TAKEOVER", value_name = "MODE", default_value = "all")]
    takeover: Mode,
    /// Plan the Go extension's Shoots after each of its reconciles, and record whether Trowel agrees. Needs per-shoot
    #[arg(long, env = "TROWEL_SHADOW", value_parser = clap::builder::BoolishValueParser::new())]
    shadow: bool,
    /// The longest that a pass of the Go extension runs. An object that it has left in Processing is taken after this
    #[arg(long, env = "TROWEL_GO_PASS_LIMIT", value_name = "DURATION", default_value = "21m", value_parser = interval)]
    go_pass_limit: Duration,
    /// The values of spec.type to handle [default: all that the service offers]
    #[arg(long, env = "TROWEL_TYPES", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,
    /// The kinds to leave to another controller
    #[arg(long, env = "TROWEL_DISABLE_CONTROLLERS", value_name = "KIND", value_delimiter = ',')]
    #[arg(value_parser = Actuator::GARDENER.map(Actuator::name))]
    disable_controllers: Vec<String>,
    /// The values of spec.class to handle
    #[arg(long, env = "TROWEL_EXTENSION_CLASSES", value_delimiter = ',', default_value = "shoot")]
    #[arg(value_name = "CLASS", value_parser = ["shoot", "seed", "garden"])]
    extension_classes: Vec<String>,
    /// Also reconcile at start-up and whenever a spec changes
    #[arg(long, env = "TROWEL_IGNORE_OPERATION_ANNOTATION", value_name = "BOOL", default_value_t = false)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    ignore_operation_annotation: bool,
    /// How many Infrastructures are worked on at once; one that waits, or that a slow cloud holds up, does not count
    #[arg(long, env = "TROWEL_INFRASTRUCTURE_MAX_CONCURRENT_RECONCILES", value_name = "N", default_value = "50")]
    infrastructure_max_concurrent_reconciles: NonZeroUsize,
    /// The same for Workers
    #[arg(long, env = "TROWEL_WORKER_MAX_CONCURRENT_RECONCILES", value_name = "N", default_value = "10")]
    worker_max_concurrent_reconciles: NonZeroUsize,
    /// The namespace of the heartbeat Lease [default: as for leader election]
    #[arg(long, env = "TROWEL_HEARTBEAT_NAMESPACE", value_name = "NAME", value_parser = name)]
    heartbeat_namespace: Option<String>,
    /// How often the heartbeat is renewed
    #[arg(long, env = "TROWEL_HEARTBEAT_RENEW_INTERVAL_SECONDS", value_name = "N", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    heartbeat_renew_interval_seconds: u16,
    #[command(flatten)]
    common: Common,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut controllers = Vec::new();
    for (actuator, concurrency) in [
        (Actuator::Infrastructure, args.infrastructure_max_concurrent_reconciles),
        (Actuator::Worker, args.worker_max_concurrent_reconciles),
    ] {
        if args.disable_controllers.iter().all(|name| name != actuator.name()) {
            controllers.push(ControllerOptions { actuator, types: args.types.clone(), concurrency });
        }
    }
    anyhow::ensure!(!controllers.is_empty(), "--disable-controllers leaves nothing to do");
    anyhow::ensure!(
        !args.shadow || args.takeover == Mode::PerShoot,
        "--shadow needs --takeover per-shoot, since otherwise no Shoot is the Go extension's"
    );
    let (shutdown, _traces) = args.common.daemon.start("trowel-shim")?;
    let mut metrics = Registry::default();
    let (seed, service) = args.common.connect(&mut metrics).await?;
    let options = Options {
        controllers,
        classes: args.extension_classes,
        ignore_operation_annotation: args.ignore_operation_annotation,
        takeover: args.takeover,
        go_pass_limit: args.go_pass_limit,
        shadow: args.shadow,
        timings: args.common.timings(),
        drift_interval: args.common.drift_interval,
        heartbeat: Heartbeat {
            namespace: args.heartbeat_namespace.unwrap_or_else(|| args.common.lease_namespace(&seed)),
            name: HEARTBEAT.to_owned(),
            interval: seconds(args.heartbeat_renew_interval_seconds),
        },
        election: args.common.election(&seed, "trowel-leader-election"),
    };
    let shim = Shim::new(seed, service, options, &mut metrics);
    let readiness = shim.readiness.clone();
    args.common.daemon.serve_metrics(metrics, move || readiness.get(), shutdown.clone()).await?;
    Ok(shim.run(shutdown).await?)
}
