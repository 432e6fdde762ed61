//! `trowel serve`.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use trowel_api::json;
use trowel_sandbox::{Options, Simulator};
use trowel_service::{Service, Settings};

use super::{Plaintext, daemon::Daemon, documents};

/// Where the files in `examples/` expect the simulated OpenStack.
pub const SANDBOX_ADDRESS: &str = "127.0.0.1:5080";

#[derive(clap::Args)]
pub struct Args {
    /// Serve gRPC here
    #[arg(long, env = "TROWEL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    listen: SocketAddr,
    /// The service's settings, in YAML or JSON
    #[arg(long, env = "TROWEL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also start the simulated cloud that the examples point at
    #[arg(long, env = "TROWEL_SANDBOX", value_parser = clap::builder::BoolishValueParser::new())]
    sandbox: bool,
    /// Serve the simulated cloud here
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
    let settings = settings(args.config.as_deref())?;
    let shutdown = args.daemon.start()?;
    let listener = TcpListener::bind(args.listen).await.with_context(|| format!("--listen {}", args.listen))?;
    let _sandbox = if args.sandbox { Some(sandbox(args.sandbox_listen).await?) } else { None };

    let mut metrics = Registry::default();
    let service = Service::new(settings, &mut metrics);
    args.daemon.serve_metrics(metrics, shutdown.clone()).await?;
    tracing::info!("serving gRPC on {}", listener.local_addr()?);
    Ok(service.serve(listener, shutdown).await?)
}

pub fn settings(file: Option<&Path>) -> anyhow::Result<Settings> {
    let Some(file) = file else { return Ok(Settings::default()) };
    match documents::read(file)?.as_slice() {
        [] => Ok(Settings::default()),
        [document] => json::decode("", &document.value).with_context(|| document.source.clone()),
        [_, second, ..] => bail!("{}: the settings must be one document", second.source),
    }
}

async fn sandbox(listen: SocketAddr) -> anyhow::Result<Simulator> {
    let started = Simulator::start(Options { listen, ..Options::default() }).await;
    let simulator = started.with_context(|| format!("--sandbox-listen {listen}"))?;
    tracing::info!("simulating OpenStack at {}", simulator.auth_url());
    Ok(simulator)
}
