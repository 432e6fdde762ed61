//! The last release creates clusters, and this build takes them on: alone, or with the release's
//! service or shim beside it, as during a rolling upgrade.

mod gardener;
mod kubermatic;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::Command;
use trowel_sandbox::Simulator;

use crate::support::{
    process::{Daemon, program, trowel},
    seed::Seed,
};

#[derive(Clone, Copy)]
enum Build {
    Release,
    Current,
}

/// Which build each of the two processes is.
#[derive(Clone, Copy)]
struct Pair {
    service: Build,
    shim: Build,
}

const RELEASE: Pair = Pair { service: Build::Release, shim: Build::Release };
const UPGRADED: Pair = Pair { service: Build::Current, shim: Build::Current };
const SERVICE_FIRST: Pair = Pair { service: Build::Current, shim: Build::Release };
const SHIM_FIRST: Pair = Pair { service: Build::Release, shim: Build::Current };

/// A pair that is running.
struct Installation {
    shim: Daemon,
    service: Daemon,
    _settings: NamedTempFile,
}

impl Build {
    fn command(self, args: &[&str]) -> Command {
        match self {
            Self::Current => trowel(args),
            Self::Release => {
                let path =
                    std::env::var_os("TROWEL_TEST_RELEASE").expect("needs TROWEL_TEST_RELEASE: run scripts/test");
                let mut command = program(path);
                command.args(args);
                command
            }
        }
    }
}

impl Pair {
    /// `platform` is the shim's subcommand, with the flags that it requires.
    async fn start(self, seed: &Seed, platform: &[&str], settings: &Value) -> Installation {
        let mut settings = settings.clone();
        // The simulator's reads are never stale, so a deletion need not wait to be sure of them.
        if matches!(self.service, Build::Current) {
            settings["staleReadLimit"] = json!("100ms");
        }
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, settings.to_string()).unwrap();
        let mut serve = self.service.command(&["serve", "--listen", "127.0.0.1:0"]);
        serve.args(["--metal-config", "examples/settings/metal.yaml", "--config"]).arg(file.path());
        let service = Daemon::logging(&mut serve, "info");
        let url = format!("http://{}", service.said("serving gRPC on ").await);

        let mut shim = self.shim.command(&["shim"]);
        shim.args(platform).args(["--service", &url, "--leader-election=false"]);
        let shim = Daemon::logging(shim.env("KUBECONFIG", seed.shim_kubeconfig.path()), "info");
        shim.said("watching ").await;
        Installation { shim, service, _settings: file }
    }
}

impl Installation {
    /// As Kubernetes stops a pod.
    async fn stop(mut self) {
        for daemon in [&mut self.shim, &mut self.service] {
            daemon.signal("TERM").await;
            assert!(daemon.exit().await.success());
        }
    }
}

/// Since the last look at the simulator's requests. A pass that never reached the cloud would prove nothing.
#[track_caller]
fn assert_only_read(cloud: &Simulator) {
    let requests = cloud.take_requests();
    assert!(!requests.is_empty(), "the cloud was not asked at all");
    let writes = requests.iter().filter(|request| request.is_write());
    let writes = Vec::from_iter(writes.map(|write| format!("{} {} {}", write.method, write.path, write.text)));
    assert_eq!(writes, [""; 0]);
}

macro_rules! for_each_platform {
    ($($name:ident: $pair:expr),* $(,)?) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            #[ignore = "needs Kubernetes and the last release: run scripts/test"]
            async fn gardener() {
                gardener::take_on_the_releases_clusters($pair).await;
            }

            #[tokio::test]
            #[ignore = "needs Kubernetes and the last release: run scripts/test"]
            async fn kubermatic() {
                kubermatic::take_on_the_releases_clusters($pair).await;
            }
        }
    )*};
}

for_each_platform!(
    new_service_and_new_shim: UPGRADED,
    new_service_and_old_shim: SERVICE_FIRST,
    old_service_and_new_shim: SHIM_FIRST,
);
