//! `trowel demo`: an example cluster's whole life, over gRPC, on a simulated cloud.

mod aws;
mod kubermatic;
mod metal;
mod openstack;

use std::time::Duration;

use anyhow::{Context, ensure};
use console::style;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use trowel::registry::Settings;
use trowel_api::{Actuator, client::Client, memory::Memory};
use trowel_sandbox::{Options, Simulator, fcm, mcm};

use super::{
    display::Display,
    documents,
    job::Job,
    manifests::{Manifests, Target},
    sandbox::{ADDRESS, point_at},
    terminal::say,
};

/// The time that each cloud request takes, which is enough to see which steps run side by side.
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
    Aws,
    Metal,
    Kubermatic,
}

/// The service and the simulated clouds.
struct Environment {
    cloud: Simulator,
    service: Client,
}

/// The environment and one Shoot's objects.
struct Demo {
    env: Environment,
    infrastructure: Target,
    worker: Target,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    match args.cloud {
        Cloud::Openstack => openstack::run().await,
        Cloud::Aws => aws::run().await,
        Cloud::Metal => metal::run().await,
        Cloud::Kubermatic => kubermatic::run().await,
    }
}

impl Environment {
    /// Listens on ports of its own, so that it runs beside `serve --sandbox`.
    async fn start(mut settings: Settings) -> anyhow::Result<Self> {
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

    fn read<const N: usize>(&self, example: &str) -> anyhow::Result<[Target; N]> {
        let example = example
            .replace(&format!("http://{ADDRESS}/identity/v3"), &self.cloud.auth_url())
            .replace(&format!("http://{ADDRESS}/metal"), &self.cloud.metal_url());
        let manifests = Manifests::new(documents::parse("examples", example.as_bytes())?)?;
        let targets = Vec::from_iter(manifests.targets()?.into_iter().map(|(_, target)| target));
        targets.try_into().ok().context("the examples have changed")
    }

    async fn show(&self, title: &str, target: &mut Target, job: Job) -> anyhow::Result<()> {
        let display = Display::new();
        say("");
        display.heading(title);
        let controllers = |objects: &mut Memory| {
            mcm::play(objects);
            fcm::play(objects, &self.cloud);
        };
        let summary = job.perform(&self.service, target, display, Some(&controllers)).await;
        ensure!(summary.succeeded, "the demo cannot go on");
        // A creation or a deletion has a record for each of the lines above.
        if let [record] = summary.records.as_slice() {
            say(style(format_args!("The record, for the log and an event: {record}")).dim());
        }
        let requests = self.cloud.take_requests();
        let writes = requests.iter().filter(|request| request.is_write()).count();
        say(style(format_args!("Cloud requests: {}, of which writes: {writes}", requests.len())).dim());
        Ok(())
    }
}

impl Demo {
    async fn start(example: &str, settings: Settings) -> anyhow::Result<Self> {
        let env = Environment::start(settings).await?;
        let [infrastructure, worker] = env.read(example)?;
        Ok(Self { env, infrastructure, worker })
    }

    async fn show(&mut self, title: &str, kind: Actuator, job: Job) -> anyhow::Result<()> {
        let target = if kind == Actuator::Worker { &mut self.worker } else { &mut self.infrastructure };
        self.env.show(title, target, job).await
    }
}
