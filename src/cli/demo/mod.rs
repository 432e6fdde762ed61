//! `trowel demo`: an example cluster's whole life, over gRPC, on a simulated cloud.

mod metal;
mod openstack;

use std::time::Duration;

use anyhow::{Context, ensure};
use console::style;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use trowel_api::{Actuator, Operation, client::Client, memory::Memory};
use trowel_sandbox::{Options, Simulator, fcm, mcm};
use trowel_service::{Service, Settings};

use super::{
    display::{Display, say},
    documents,
    manifests::{Manifests, Namespace},
    operate::Job,
    serve::SANDBOX_ADDRESS,
};

/// Enough to see which steps run side by side.
const LATENCY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// The cloud to simulate
    #[arg(value_enum, default_value_t = Cloud::Openstack)]
    cloud: Cloud,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Cloud {
    Openstack,
    Metal,
}

struct Demo {
    cloud: Simulator,
    service: Client,
    infrastructure: Namespace,
    worker: Namespace,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    match args.cloud {
        Cloud::Openstack => openstack::run().await,
        Cloud::Metal => metal::run().await,
    }
}

fn job(operation: Operation) -> Job {
    Job { operation, dry_run: false, force: false }
}

impl Demo {
    /// On ports of its own, so that it runs beside `serve --sandbox`.
    async fn start(example: &str, settings: Settings) -> anyhow::Result<Self> {
        let cloud = Simulator::start(Options { record: true, latency: LATENCY, ..Options::default() }).await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(Service::new(settings, &mut Default::default()).serve(listener, CancellationToken::new()));
        say(format_args!(
            "The service is on {address}. The cloud is simulated, and takes {LATENCY:?} for each request."
        ));

        let example = example
            .replace(&format!("http://{SANDBOX_ADDRESS}/identity/v3"), &cloud.auth_url())
            .replace(&format!("http://{SANDBOX_ADDRESS}/metal"), &cloud.metal_url());
        let manifests = Manifests::new(documents::parse("examples", example.as_bytes())?)?;
        let [(_, infrastructure), (_, worker)] =
            manifests.namespaces()?.try_into().ok().context("the examples have changed")?;
        Ok(Self { cloud, service: Client::new(&address.to_string(), false)?, infrastructure, worker })
    }

    async fn show(&mut self, title: &str, kind: Actuator, job: Job) -> anyhow::Result<()> {
        let display = Display::new();
        say("");
        display.heading(title);
        let namespace = if kind == Actuator::Worker { &mut self.worker } else { &mut self.infrastructure };
        let controllers = |objects: &mut Memory| {
            mcm::play(objects);
            fcm::play(objects, &self.cloud);
        };
        let summary = job.perform(&self.service, namespace, display, Some(&controllers)).await;
        ensure!(summary.succeeded, "the demo cannot go on");
        let requests = self.cloud.take_requests();
        let writes = requests.iter().filter(|request| request.is_write()).count();
        say(style(format_args!("Cloud requests: {}, of which writes: {writes}", requests.len())).dim());
        Ok(())
    }
}
