//! `trowel serve`.

use std::net::SocketAddr;

use anyhow::{Context, anyhow, ensure};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use trowel_sandbox::{Options, Simulator};
use trowel_service::{Service, Settings};

use super::{Plaintext, daemon::Daemon, settings};

/// Where the files in `examples/` expect the simulated clouds.
pub const SANDBOX_ADDRESS: &str = "127.0.0.1:5080";

#[derive(clap::Args)]
pub struct Args {
    /// Serve gRPC here
    #[arg(long, env = "TROWEL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    listen: SocketAddr,
    #[command(flatten)]
    settings: settings::Files,
    /// Also start the simulated clouds that the examples point at, and use them in place of AWS and Azure
    #[arg(long, env = "TROWEL_SANDBOX", value_parser = clap::builder::BoolishValueParser::new())]
    sandbox: bool,
    /// Serve the simulated clouds here
    #[arg(long, env = "TROWEL_SANDBOX_LISTEN", value_name = "ADDR", default_value = SANDBOX_ADDRESS)]
    sandbox_listen: SocketAddr,
    #[command(flatten)]
    plaintext: Plaintext,
    #[command(flatten)]
    daemon: Daemon,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    ensure!(
        args.listen.ip().is_loopback() || args.plaintext.allow_plaintext,
        "--listen {}: calls would carry credentials over the network unencrypted; pass --allow-plaintext if that is meant",
        args.listen
    );
    let mut settings = args.settings.read()?;
    let shutdown = args.daemon.start()?;
    let listener = TcpListener::bind(args.listen).await.with_context(|| format!("--listen {}", args.listen))?;
    let sandbox = if args.sandbox { Some(sandbox(args.sandbox_listen).await?) } else { None };
    sandbox.iter().try_for_each(|simulator| point_at(simulator, &mut settings))?;

    let mut metrics = Registry::default();
    let service = Service::new(settings, &mut metrics);
    args.daemon.serve_metrics(metrics, shutdown.clone()).await?;
    tracing::info!("serving gRPC on {}", listener.local_addr()?);
    Ok(service.serve(listener, shutdown).await?)
}

async fn sandbox(listen: SocketAddr) -> anyhow::Result<Simulator> {
    let started = Simulator::start(Options { listen, ..Options::default() }).await;
    let simulator = started.with_context(|| format!("--sandbox-listen {listen}"))?;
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
