//! What the service and the shim share as processes: telemetry, signals, metrics and probes.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use axum::{Router, http::StatusCode, routing::get};
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use trowel_api::VERSION;

use super::{
    log_writer,
    telemetry::{Telemetry, Traces},
};

#[derive(clap::Args)]
pub struct Daemon {
    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, env = "TROWEL_METRICS_LISTEN", value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    telemetry: Telemetry,
}

impl Daemon {
    /// Starts logging. The token is cancelled by SIGTERM or Ctrl-C; a second one ends the process.
    pub fn start(&self, name: &'static str) -> anyhow::Result<(CancellationToken, Traces)> {
        let traces = self.telemetry.start(name)?;
        tracing::info!(version = %VERSION, "{name} {VERSION} is starting");
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let shutdown = CancellationToken::new();
        let token = shutdown.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                if token.is_cancelled() {
                    log_writer::finish(|| {});
                    std::process::exit(1);
                }
                tracing::info!("shutting down");
                token.cancel();
            }
        });
        Ok((shutdown, traces))
    }

    /// `readiness` says why the process cannot work, if it cannot.
    pub async fn serve_metrics(
        &self,
        mut metrics: Registry,
        readiness: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
        shutdown: CancellationToken,
    ) -> anyhow::Result<()> {
        let Some(address) = self.metrics_listen else { return Ok(()) };
        let listener = TcpListener::bind(address).await.with_context(|| format!("--metrics-listen {address}"))?;
        tracing::info!("metrics and probes on http://{}", listener.local_addr()?);
        let help = "Log lines that were dropped because standard error was not read";
        metrics.register("trowel_log_lines_dropped", help, log_writer::dropped_lines());
        let build_info = Family::<[(&str, &str); 1], Gauge>::default();
        build_info.get_or_create(&[("version", VERSION)]).set(1);
        metrics.register("trowel_build_info", "Always 1, with the version of this process", build_info);
        let metrics = Arc::new(metrics);
        let render = move || {
            let mut text = String::new();
            let status = encode(&mut text, &metrics).map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK);
            let format = [("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")];
            std::future::ready((status, format, text))
        };
        let ready = move || {
            let readiness = if shutdown.is_cancelled() { Err("it is shutting down".to_owned()) } else { readiness() };
            std::future::ready(readiness.map_err(|cause| (StatusCode::SERVICE_UNAVAILABLE, cause)))
        };
        let routes = Router::new()
            .route("/metrics", get(render))
            .route("/readyz", get(ready))
            .route("/healthz", get(StatusCode::OK));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(())
    }
}
