//! The examples do what their text says, and stay on this machine.

use futures::FutureExt;
use tokio::{net::TcpListener, process::Command};

use crate::support::{
    assert_contains,
    process::{Daemon, Sandbox, run, trowel},
    repository,
};

const ON_AWS_AND_AZURE: [&str; 4] =
    ["-f", "examples/kubermatic/seed.yaml", "examples/kubermatic/aws.yaml", "examples/kubermatic/azure.yaml"];

/// A proxy that forwards nothing. A request for a real cloud ends here, and is seen.
struct DeadEnd(TcpListener);

impl DeadEnd {
    async fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    fn trowel(&self, args: &[&str]) -> Command {
        let url = format!("http://{}", self.0.local_addr().unwrap());
        let mut command = trowel(args);
        command.env("HTTPS_PROXY", &url).env("HTTP_PROXY", &url);
        command
    }

    async fn stays_unused<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            biased;
            () = self.0.accept().map(drop) => panic!("an example set out for a real cloud"),
            result = work => result,
        }
    }
}

#[tokio::test]
async fn with_no_service_the_kubermatic_examples_go_to_the_sandbox() {
    let sandbox = Sandbox::start(&[]).await;
    let url = sandbox.daemon.said("simulating OpenStack at http://").await;
    let address = url.split('/').next().unwrap();
    let outside = DeadEnd::new().await;
    for (command, code, saying) in [
        ("plan", 2, "+ resource group"),
        ("reconcile", 0, "7 created"),
        ("inventory", 0, "owns"),
        ("delete", 0, "6 deleted"),
    ] {
        let mut command = outside.trowel(&[command, "--sandbox-listen", address]);
        let ran = outside.stays_unused(run(command.args(ON_AWS_AND_AZURE), "")).await;
        assert_contains(ran.exited(code).stdout, saying);
    }
}

#[tokio::test]
async fn a_service_for_the_real_clouds_refuses_the_kubermatic_examples() {
    let outside = DeadEnd::new().await;
    let service = Daemon::start(&mut outside.trowel(&["serve", "--listen", "127.0.0.1:0"]));
    let address = service.said("serving gRPC on ").await;
    for command in ["plan", "reconcile", "delete"] {
        let mut command = outside.trowel(&[command, "-o", "json", "--service", &address]);
        let output = outside.stays_unused(run(command.args(ON_AWS_AND_AZURE), "")).await.exited(1).json();
        for index in [0, 1] {
            assert_contains(output["results"][index]["failure"].to_string(), "the sandbox's credentials");
        }
    }
}

#[tokio::test]
async fn the_readmes_reconcile_calls_the_service_that_it_has_started() {
    let sandbox = Sandbox::start(&["--metrics-listen", "127.0.0.1:0"]).await;
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let line = readme.lines().find_map(|line| line.strip_prefix("trowel reconcile ")).unwrap();
    let line = line.replace("127.0.0.1:50051", &sandbox.address);
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("examples")).unwrap();
    for file in line.split(' ').filter(|word| word.starts_with("examples/")) {
        std::fs::write(folder.path().join(file), sandbox.example(file)).unwrap();
    }
    run(trowel(&["reconcile"]).args(line.split(' ')).current_dir(&folder), "").await.exited(0);
    assert_contains(
        sandbox.daemon.probe("/metrics").await,
        r#"kind="Infrastructure",operation="reconcile",result="done""#,
    );
}
