//! `trowel serve`: runs the gRPC service.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use trowel_api::{budget::BudgetSize, tls::Tls};
use trowel_service::ClientAuth;

use super::{daemon::Daemon, link::Serving, memory, sandbox, settings};

#[derive(clap::Args)]
pub struct Args {
    /// Serve gRPC here
    #[arg(long, env = "TROWEL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    listen: SocketAddr,
    #[command(flatten)]
    settings: settings::Files,
    /// The most memory to take, such as 1Gi; calls beyond it wait their turn [default: memoryBudget of the settings, or 512Mi]
    #[arg(long, env = "TROWEL_MEMORY_BUDGET", value_name = "SIZE")]
    memory_budget: Option<BudgetSize>,
    /// Also start the simulated clouds that the examples point at, and use them in place of AWS and Azure
    #[arg(long, env = "TROWEL_SANDBOX", value_parser = clap::builder::BoolishValueParser::new())]
    sandbox: bool,
    /// Serve the simulated clouds here
    #[arg(long, env = "TROWEL_SANDBOX_LISTEN", value_name = "ADDR", default_value = sandbox::ADDRESS)]
    sandbox_listen: SocketAddr,
    #[command(flatten)]
    link: Serving,
    #[command(flatten)]
    daemon: Daemon,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (shutdown, _traces) = args.daemon.start("trowel-service")?;
    let mut metrics = Registry::default();
    let client_auth = args.link.client_auth(args.listen, &mut metrics)?;
    let mut settings = args.settings.read()?;
    settings.service.memory_budget = args.memory_budget.unwrap_or(settings.service.memory_budget);
    let listener = TcpListener::bind(args.listen).await.with_context(|| format!("--listen {}", args.listen))?;
    let sandbox = if args.sandbox { Some(sandbox::start(args.sandbox_listen, Duration::ZERO).await?) } else { None };
    if let Some(simulator) = &sandbox {
        sandbox::point_at(simulator, &mut settings)?;
    }
    settings::complete_from_environment(&mut settings)?;

    let readiness = certificate_check(client_auth.as_ref().map(ClientAuth::tls), args.link.tls_server_name.clone());
    let service = settings.service(&mut metrics).behind(client_auth);
    memory::register(service.memory_budget(), &mut metrics);
    args.daemon.serve_metrics(metrics, readiness, shutdown.clone()).await?;
    tracing::info!("serving gRPC on {}", listener.local_addr()?);
    Ok(service.serve(listener, shutdown).await?)
}

fn certificate_check(tls: Option<Arc<Tls>>, name: Option<String>) -> impl Fn() -> Result<(), String> + Clone {
    move || tls.as_ref().map_or(Ok(()), |tls| tls.identity().can_serve_as(name.as_deref()))
}
