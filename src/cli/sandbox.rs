//! `trowel sandbox`, and the same inside `trowel serve`.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, anyhow};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use trowel::registry::{self, Settings};
use trowel_actuator::kubermatic::Credentials;
use trowel_api::{Actuator, v1::Secret};
use trowel_kubermatic::{Cluster, Datacenter};
use trowel_sandbox::{Fault, Options, Simulator};

use super::{
    daemon::Daemon,
    manifests::{Manifests, Target},
};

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
    let mut metrics = Registry::default();
    let requests = Family::<_, Counter>::default();
    metrics.register("trowel_sandbox_requests", "Requests to the simulated clouds, by service", requests.clone());
    simulator.intercept(move |request| {
        requests.get_or_create(&[("service", format!("{:?}", request.service))]).inc();
        Fault::None
    });
    args.daemon.serve_metrics(metrics, || Ok(()), shutdown.clone()).await?;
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

/// Whether the manifests have clusters on AWS or Azure, and all of those have the sandbox's credentials.
pub fn is_meant_by(manifests: &Manifests) -> bool {
    let targets = manifests.targets().unwrap_or_default();
    let verdicts = Vec::from_iter(targets.iter().filter_map(|(_, target)| has_sandbox_credentials(target)));
    !verdicts.is_empty() && !verdicts.contains(&false)
}

/// `None` unless it is a cluster on a cloud whose address no manifest states.
fn has_sandbox_credentials(target: &Target) -> Option<bool> {
    if target.actuator != Actuator::Cluster {
        return is_sandboxs_shoot(target);
    }
    let cluster = Cluster(&target.objects.subject);
    let cloud = Datacenter::provider_of(cluster, target.context.as_ref()?)?.cloud()?;
    let provider = registry::providers().get(cloud.key())?.cluster.as_ref()?;
    if provider.sandbox_credentials().is_empty() {
        return None;
    }
    let secret = target.objects.of_kind("Secret").next().and_then(|secret| Secret::from_object(secret).ok());
    Some(provider.are_sandbox_credentials(Credentials { cluster, cloud, secret: secret.as_ref() }))
}

fn is_sandboxs_shoot(target: &Target) -> Option<bool> {
    let provider = registry::providers().get(target.objects.subject["spec"]["type"].as_str()?)?;
    let (key, value) = provider.infrastructure.as_ref()?.sandbox_credential()?;
    let mut secrets = target.objects.of_kind("Secret").filter_map(|secret| Secret::from_object(secret).ok());
    Some(secrets.any(|secret| secret.value(key).map(<[u8]>::trim_ascii) == Some(value.as_bytes())))
}

pub fn point_at(simulator: &Simulator, settings: &mut Settings) -> anyhow::Result<()> {
    point_at_urls(&simulator.aws_url(), &simulator.azure_url(), settings)
}

/// For a sandbox in another process.
pub fn point_at_address(address: SocketAddr, settings: &mut Settings) -> anyhow::Result<()> {
    point_at_urls(&format!("http://{address}/aws"), &format!("http://{address}/azure"), settings)
}

/// No manifest says where AWS and Azure are, so the settings must. Endpoints that are already set stay.
fn point_at_urls(aws_url: &str, azure_url: &str, Settings { aws, azure, .. }: &mut Settings) -> anyhow::Result<()> {
    let of_aws = aws.each().map(|(endpoint, _)| (endpoint, aws_url));
    let of_azure = [&mut azure.login, &mut azure.resource_manager].map(|endpoint| (endpoint, azure_url));
    for (endpoint, url) in of_aws.into_iter().chain(of_azure).filter(|(endpoint, _)| endpoint.is_none()) {
        *endpoint = Some(url.to_owned().try_into().map_err(|cause| anyhow!("--sandbox-listen: {cause}"))?);
    }
    Ok(())
}
