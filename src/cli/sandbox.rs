//! `trowel sandbox`, and the same inside `trowel serve`.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, anyhow};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use trowel_sandbox::{Fault, Options, Simulator};
use trowel_service::Settings;

use super::daemon::Daemon;

/// Where the files in `examples/` expect the simulated clouds.
pub const ADDRESS: &str = "127.0.0.1:5080";

#[derive(clap::Args)]
pub struct Args {
    /// Serve the simulated clouds here
    #[arg(long, env = "TROWEL_LISTEN", value_name = "ADDR", default_value = ADDRESS)]
    listen: SocketAddr,
    /// Add this many milliseconds to every request
    #[arg(long, env = "TROWEL_LATENCY_MS", value_name = "N", default_value_t = 0)]
    latency_ms: u16,
    #[command(flatten)]
    daemon: Daemon,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (shutdown, _traces) = args.daemon.start("trowel-sandbox")?;
    let simulator = start(args.listen, Duration::from_millis(args.latency_ms.into())).await?;
    let (mut metrics, requests) = (Registry::default(), Family::<_, Counter>::default());
    metrics.register("trowel_sandbox_requests", "Requests to the simulated clouds, by service", requests.clone());
    simulator.intercept(move |request| {
        requests.get_or_create(&[("service", format!("{:?}", request.service))]).inc();
        Fault::None
    });
    args.daemon.serve_metrics(metrics, shutdown.clone()).await?;
    shutdown.cancelled().await;
    Ok(())
}

pub async fn start(listen: SocketAddr, latency: Duration) -> anyhow::Result<Simulator> {
    let started = Simulator::start(Options { listen, latency, ..Options::default() }).await;
    let simulator = started.with_context(|| format!("the simulated clouds cannot listen on {listen}"))?;
    tracing::info!("simulating OpenStack at {}", simulator.auth_url());
    tracing::info!("simulating metal-stack at {}", simulator.metal_url());
    tracing::info!("simulating AWS at {}, and Azure at {}", simulator.aws_url(), simulator.azure_url());
    Ok(simulator)
}

/// No manifest says where AWS and Azure are, so the settings must. Those that are made already stay.
pub fn point_at(simulator: &Simulator, Settings { aws, azure, .. }: &mut Settings) -> anyhow::Result<()> {
    let of_aws = [&mut aws.ec2, &mut aws.iam, &mut aws.sts].map(|endpoint| (endpoint, simulator.aws_url()));
    let of_azure = [&mut azure.login, &mut azure.resource_manager].map(|endpoint| (endpoint, simulator.azure_url()));
    for (endpoint, url) in of_aws.into_iter().chain(of_azure).filter(|(endpoint, _)| endpoint.is_none()) {
        *endpoint = Some(url.try_into().map_err(|cause| anyhow!("--sandbox-listen: {cause}"))?);
    }
    Ok(())
}
