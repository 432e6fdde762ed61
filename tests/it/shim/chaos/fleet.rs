//! Three replicas and two shims over mutual TLS, what befalls them, and a kubelet that restarts them.

use std::{collections::HashMap, path::Path, time::Duration};

use serde_json::json;
use tempfile::NamedTempFile;
use tokio::{
    process::Command,
    time::{Instant, sleep},
};

use crate::support::{
    assert_contains,
    aws::Aws,
    certificates::{Authority, CALLER, TlsFiles},
    process::{Daemon, run, trowel},
    repository,
    seed::Seed,
};

/// On addresses of their own, so that no other test takes the port of one that is down.
const REPLICAS: [&str; 3] = ["127.0.7.1:25051", "127.0.7.2:25051", "127.0.7.3:25051"];
/// Long enough for a caller to give a replica up, and for a Lease to expire.
const FREEZE: Duration = Duration::from_secs(22);
/// For a blow to have run its course.
const EXIT_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Debug)]
pub enum Blow {
    Replica(&'static str),
    Leader(&'static str),
    ApiServer,
}

pub struct Fleet<'a> {
    seed: &'a Seed,
    tls_files: [TlsFiles; 2],
    settings: NamedTempFile,
    /// The replicas, and then the shims.
    pods: Vec<Daemon>,
    /// Pods that are not yet over a blow. They are spared another, which would hide what the first one does.
    struck: HashMap<usize, (Blow, Instant)>,
    earlier_logs: String,
}

impl Blow {
    pub const ALL: [Self; 10] = [
        Self::Replica("KILL"),
        Self::Replica("KILL"),
        Self::Replica("KILL"),
        Self::Replica("TERM"),
        Self::Replica("TERM"),
        Self::Replica("STOP"),
        Self::Leader("KILL"),
        Self::Leader("TERM"),
        Self::Leader("STOP"),
        Self::ApiServer,
    ];
}

impl<'a> Fleet<'a> {
    pub async fn start(seed: &'a Seed, aws: &Aws) -> Self {
        let authority = Authority::new();
        let tls_files = ["service.trowel", CALLER].map(|name| authority.issue(name));
        let settings = NamedTempFile::new().unwrap();
        // Somewhat more than the delays in `weather.rs`. With the defaults, each blow could cost three minutes.
        let values = json!({"lateWriteLimit": "10s", "staleReadLimit": "3s", "aws": aws.endpoints()});
        std::fs::write(&settings, values.to_string()).unwrap();
        let mut fleet =
            Self { seed, tls_files, settings, pods: Vec::new(), struck: HashMap::new(), earlier_logs: String::new() };
        fleet.pods = (0..REPLICAS.len() + 2).map(|index| fleet.launch(index)).collect();
        fleet
    }

    pub async fn strike(&mut self, blow: Blow) {
        let (replica, leader) = self.until_busy().await;
        println!("{:.3}: {blow:?}", jiff::Timestamp::now());
        let (index, signal) = match blow {
            Blow::Replica(signal) => (replica, signal),
            Blow::Leader(signal) => (leader, signal),
            Blow::ApiServer => return restart_api_server().await,
        };
        self.struck.insert(index, (blow, Instant::now()));
        self.pods[index].signal(signal).await;
    }

    /// A replica that is in the middle of a cloud request, and the leader.
    async fn until_busy(&mut self) -> (usize, usize) {
        let began = Instant::now();
        loop {
            assert!(began.elapsed() < Duration::from_secs(300), "nothing is being done");
            let mut replica = None;
            let mut leader = None;
            for (index, pod) in self.pods.iter().enumerate().filter(|(index, _)| !self.struck.contains_key(index)) {
                let metrics = pod.try_probe("/metrics").await.unwrap_or_default();
                let is_up =
                    |name| metrics.lines().any(|line| line.strip_prefix(name).is_some_and(|value| value != " 0"));
                replica = is_up("trowel_cloud_requests_in_flight").then_some(index).or(replica);
                leader = is_up("trowel_shim_leader").then_some(index).or(leader);
            }
            match replica.zip(leader) {
                Some(both) => return both,
                None => self.tend_for(Duration::from_millis(100)).await,
            }
        }
    }

    pub async fn tend_for(&mut self, time: Duration) {
        let until = Instant::now() + time;
        while Instant::now() < until {
            sleep(Duration::from_millis(100)).await;
            for index in 0..self.pods.len() {
                self.tend(index).await;
            }
        }
    }

    /// Restarts a pod that has ended, and thaws one that is due. A thawed replica goes on; a thawed leader must end.
    async fn tend(&mut self, index: usize) {
        if self.pods[index].has_ended() {
            let log = self.pods[index].log();
            if let Some((Blow::Leader("STOP"), _)) = self.struck.remove(&index) {
                assert_contains(&log, "lost the leader's Lease");
            }
            self.earlier_logs += &log;
            self.pods[index] = self.launch(index);
        }
        let Some(&(blow, since)) = self.struck.get(&index) else { return };
        assert!(since.elapsed() < EXIT_TIMEOUT, "it still runs after {blow:?}");
        if matches!(blow, Blow::Replica("STOP") | Blow::Leader("STOP")) && since.elapsed() >= FREEZE {
            self.pods[index].signal("CONT").await;
            if matches!(blow, Blow::Replica(_)) {
                self.struck.remove(&index);
            }
        }
    }

    /// Whatever is frozen first gets to do its worst. Returns all logs.
    pub async fn stop(mut self) -> String {
        while !self.struck.is_empty() {
            self.tend_for(Duration::from_secs(2)).await;
        }
        self.pods.iter().fold(self.earlier_logs, |logs, pod| logs + &pod.log())
    }

    fn launch(&self, index: usize) -> Daemon {
        let urls = REPLICAS.map(|address| format!("https://{address}")).join(",");
        let settings = self.settings.path().to_str().unwrap();
        let mut command = match REPLICAS.get(index) {
            Some(address) => trowel(&["serve", "--listen", address, "--allowed-callers", CALLER, "--config", settings]),
            None => trowel(&["shim", "gardener", "--service", &urls, "--tls-server-name=service.trowel"]),
        };
        command
            .args(self.tls_files[index / REPLICAS.len()].flags())
            .env("KUBECONFIG", self.seed.shim_kubeconfig.path());
        Daemon::logging(command.arg("--metrics-listen=127.0.0.1:0"), "info")
    }
}

async fn restart_api_server() {
    let kubeconfig = std::env::var("TROWEL_TEST_KUBECONFIG").unwrap();
    let mut lab = Command::new(repository().join("scripts/lab/kubernetes.sh"));
    run(lab.arg("restart").arg(Path::new(&kubeconfig).parent().unwrap()), "").await.exited(0);
}
