//! A process whose standard error nobody reads goes on working.

use std::process::Stdio;

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, ChildStderr, Command},
};
use trowel_api::{Operation::Reconcile, client::Client};

use crate::support::{
    assert_contains,
    process::{run, trowel},
    world::{Replica, World},
};

/// A process whose log is read only when the test says so.
pub struct Piped {
    child: Child,
    log: BufReader<ChildStderr>,
}

impl Piped {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.args(["--log-level", "debug"]).stderr(Stdio::piped()).spawn().unwrap();
        Self { log: BufReader::new(child.stderr.take().unwrap()), child }
    }

    /// Reads up to a line with this text, and returns the rest of that line.
    pub async fn said(&mut self, text: &str) -> String {
        loop {
            let mut line = String::new();
            assert!(self.log.read_line(&mut line).await.unwrap() > 0, "it ended without saying {text:?}");
            if let Some((_, rest)) = line.split_once(text) {
                return rest.trim_end().to_owned();
            }
        }
    }

    pub async fn terminate(&self) {
        run(Command::new("sh").args(["-c", &format!("kill {}", self.child.id().unwrap())]), "").await.exited(0);
    }

    pub async fn exits_well(&mut self) -> bool {
        self.child.wait().await.unwrap().success()
    }

    pub async fn rest_of_log(&mut self) -> String {
        let mut rest = String::new();
        self.log.read_to_string(&mut rest).await.unwrap();
        rest
    }
}

#[tokio::test]
async fn the_service_drops_and_counts_lines_and_still_says_its_last() {
    let mut service = Piped::start(&mut trowel(&["serve", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]));
    let metrics = service.said("metrics and probes on ").await + "/metrics";
    let url = format!("http://{}", service.said("serving gRPC on ").await);
    let mut world = World::simulated().await;
    world.service = Replica { client: Client::new(&url, false).unwrap(), url, ..world.service.clone() };

    // The log names the URL of each request, so a long one fills it quickly.
    let mut noisy = world.neighbour();
    noisy.shoot.config(serde_json::json!({"floatingPoolName": "x".repeat(30_000)}));
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let has_dropped = async || {
        let page = http.get(&metrics).send().await.unwrap().text().await.unwrap();
        !page.contains("trowel_log_lines_dropped_total 0")
    };
    for _ in 0..2000 {
        noisy.call(Reconcile).await;
        if has_dropped().await {
            break;
        }
    }
    assert!(has_dropped().await);
    world.reconcile().await;

    service.said("log lines, because standard error was not read").await;
    service.terminate().await;
    assert_contains(service.rest_of_log().await, "shutting down");
    assert!(service.exits_well().await);
}
