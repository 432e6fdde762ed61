//! Logs and traces. Spans at the level `trace` are for traces alone.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    io::IsTerminal,
    time::Duration,
};

use anyhow::Context;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithTonicConfig, tonic_types::transport::ClientTlsConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::{Level, Metadata};
use tracing_subscriber::{
    Layer,
    filter::{LevelFilter, Targets, filter_fn},
    fmt,
    prelude::*,
};
use trowel_api::record;

use super::log_writer::{self, LogWriter};

/// How long the last spans may take to be sent. It is short, because a deposed leader must not linger.
const FLUSH_TIME: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Telemetry {
    /// How much Trowel logs
    #[arg(long, env = "TROWEL_LOG_LEVEL", default_value = "info", value_parser = ["error", "warn", "info", "debug"])]
    log_level: String,
    /// JSON is one object on each line
    #[arg(long, env = "TROWEL_LOG_FORMAT", value_enum, default_value_t = super::Output::Text)]
    log_format: super::Output,
    /// Send traces to this collector, by OTLP over gRPC, such as http://127.0.0.1:4317
    #[arg(long, env = "TROWEL_OTLP_ENDPOINT", value_name = "URL")]
    otlp_endpoint: Option<reqwest::Url>,
}

/// Sends the last spans when it is dropped.
pub struct Traces(Option<SdkTracerProvider>);

impl Telemetry {
    pub fn start(&self, name: &'static str) -> anyhow::Result<Traces> {
        log_writer::start().context("cannot write to standard error")?;
        let lines = fmt::layer().with_target(false).with_writer(|| LogWriter);
        let lines = match self.log_format {
            super::Output::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
            super::Output::Text => {
                lines.with_ansi(std::io::stderr().is_terminal() && console::colors_enabled_stderr()).boxed()
            }
        };
        // Libraries stay quiet at every level: at theirs, they log what goes over the wire. kube's errors repeat ours.
        let level = Targets::new()
            .with_default(Level::ERROR)
            .with_target("kube_client", LevelFilter::OFF)
            .with_target(record::LOG_TARGET, Level::INFO)
            .with_target("trowel", self.log_level.parse::<Level>()?);

        let provider =
            self.otlp_endpoint.as_ref().map(|url| exporting(url, name)).transpose().context("--otlp-endpoint")?;
        let is_traced = |metadata: &Metadata<'_>| {
            metadata.target().starts_with("trowel") && (metadata.is_span() || *metadata.level() <= Level::INFO)
        };
        let spans = provider.as_ref().map(|provider| {
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("trowel"));
            layer
                .with_location(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_filter(filter_fn(is_traced))
        });
        tracing_subscriber::registry().with(lines.with_filter(level)).with(spans).init();
        // The default hook writes to standard error itself, and would wait for its reader.
        std::panic::set_hook(Box::new(|panic| {
            let backtrace = Backtrace::capture();
            match backtrace.status() {
                BacktraceStatus::Captured => tracing::error!("{panic}\n{backtrace}"),
                _ => tracing::error!("{panic}"),
            }
        }));
        Ok(Traces(provider))
    }
}

/// OpenTelemetry's own variables apply, such as `OTEL_TRACES_SAMPLER` and `OTEL_EXPORTER_OTLP_HEADERS`.
fn exporting(url: &reqwest::Url, name: &'static str) -> anyhow::Result<SdkTracerProvider> {
    let exporter = SpanExporter::builder().with_tonic().with_endpoint(url.as_str());
    let exporter = match url.scheme() {
        "http" => exporter,
        "https" => exporter.with_tls_config(ClientTlsConfig::new().with_native_roots()),
        _ => anyhow::bail!("expected a URL such as http://127.0.0.1:4317"),
    };
    let resource = Resource::builder().with_service_name(name).build();
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter.build()?).with_resource(resource).build())
}

impl Drop for Traces {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            let _ = provider.shutdown_with_timeout(FLUSH_TIME);
        }
    }
}
