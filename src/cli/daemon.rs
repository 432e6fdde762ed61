//! What the service and the shim share as processes: logs, signals, metrics and probes.

use std::{io::IsTerminal, net::SocketAddr, sync::Arc};

use anyhow::Context;
use axum::{Router, http::StatusCode, routing::get};
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
pub struct Daemon {
    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, env = "TROWEL_METRICS_LISTEN", value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    /// How much Trowel logs
    #[arg(long, env = "TROWEL_LOG_LEVEL", default_value = "info", value_parser = ["error", "warn", "info", "debug"])]
    log_level: String,
}

impl Daemon {
    /// Starts logging. The token is cancelled by SIGTERM or Ctrl-C; a second one ends the process.
    pub fn start(&self) -> anyhow::Result<CancellationToken> {
        // Libraries stay quiet at every level: at theirs, they log what goes over the wire.
        let filter = EnvFilter::new(format!("error,trowel={}", self.log_level));
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
        logs.with_ansi(std::io::stderr().is_terminal() && console::colors_enabled_stderr()).init();

        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let shutdown = CancellationToken::new();
        let token = shutdown.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                if token.is_cancelled() {
                    std::process::exit(1);
                }
                tracing::info!("shutting down");
                token.cancel();
            }
        });
        Ok(shutdown)
    }

    pub async fn serve_metrics(&self, metrics: Registry, shutdown: CancellationToken) -> anyhow::Result<()> {
        let Some(address) = self.metrics_listen else { return Ok(()) };
        let listener = TcpListener::bind(address).await.with_context(|| format!("--metrics-listen {address}"))?;
        tracing::info!("metrics and probes on http://{}", listener.local_addr()?);
        let metrics = Arc::new(metrics);
        let render = move || {
            let mut text = String::new();
            let status = encode(&mut text, &metrics).map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK);
            let format = [("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")];
            std::future::ready((status, format, text))
        };
        let ready = move || {
            std::future::ready(if shutdown.is_cancelled() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK })
        };
        let routes = Router::new()
            .route("/metrics", get(render))
            .route("/readyz", get(ready))
            .route("/healthz", get(StatusCode::OK));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(())
    }
}
