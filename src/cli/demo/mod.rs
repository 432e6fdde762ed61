//! `trowel demo`: an example cluster's whole life, over gRPC, on a simulated cloud.

mod kubermatic;
mod metal;
mod openstack;

use std::time::Duration;

use anyhow::{Context, ensure};
use console::style;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use trowel::registry::Settings;
use trowel_api::{Actuator, Operation, client::Client, memory::Memory};
use trowel_sandbox::{Options, Simulator, fcm, mcm};

use super::{
    display::{Display, say},
    documents,
    manifests::{Manifests, Namespace},
    operate::Job,
    sandbox::{ADDRESS, point_at},
};

/// Enough to see which steps run side by side.
const LATENCY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// One of Gardener's clouds, or all three of Kubermatic's
    #[arg(value_enum, default_value_t = Cloud::Openstack)]
    cloud: Cloud,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Cloud {
    Openstack,
    Metal,
    Kubermatic,
}

/// The service and the simulated clouds.
struct Stage {
    cloud: Simulator,
    service: Client,
}

/// A Shoot on the stage.
struct Demo {
    stage: Stage,
    infrastructure: Namespace,
    worker: Namespace,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    match args.cloud {
        Cloud::Openstack => openstack::run().await,
        Cloud::Metal => metal::run().await,
        Cloud::Kubermatic => kubermatic::run().await,
    }
}

fn job(operation: Operation) -> Job {
    Job { operation, dry_run: false, force: false }
}

impl Stage {
    /// On ports of its own, so that it runs beside `serve --sandbox`.
    async fn set(mut settings: Settings) -> anyhow::Result<Self> {
        let cloud = Simulator::start(Options { record: true, latency: LATENCY, ..Options::default() }).await?;
        point_at(&cloud, &mut settings)?;
        // This cloud's reads are never stale, and making sure that all has gone would take a minute.
        settings.service.stale_read_limit = LATENCY;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(settings.service(&mut Default::default()).serve(listener, CancellationToken::new()));
        say(format_args!(
            "The service is on {address}. The cloud is simulated, and takes {LATENCY:?} for each request."
        ));
        Ok(Self { cloud, service: Client::new(&address.to_string(), false)? })
    }

    fn read<const N: usize>(&self, example: &str) -> anyhow::Result<[Namespace; N]> {
        let example = example
            .replace(&format!("http://{ADDRESS}/identity/v3"), &self.cloud.auth_url())
            .replace(&format!("http://{ADDRESS}/metal"), &self.cloud.metal_url());
        let manifests = Manifests::new(documents::parse("examples", example.as_bytes())?)?;
        let namespaces = Vec::from_iter(manifests.namespaces()?.into_iter().map(|(_, namespace)| namespace));
        namespaces.try_into().ok().context("the examples have changed")
    }

    async fn show(&self, title: &str, namespace: &mut Namespace, job: Job) -> anyhow::Result<()> {
        let display = Display::new();
        say("");
        display.heading(title);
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

impl Demo {
    async fn start(example: &str, settings: Settings) -> anyhow::Result<Self> {
        let stage = Stage::set(settings).await?;
        let [infrastructure, worker] = stage.read(example)?;
        Ok(Self { stage, infrastructure, worker })
    }

    async fn show(&mut self, title: &str, kind: Actuator, job: Job) -> anyhow::Result<()> {
        let namespace = if kind == Actuator::Worker { &mut self.worker } else { &mut self.infrastructure };
        self.stage.show(title, namespace, job).await
    }
}
