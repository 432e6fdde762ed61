//! The `trowel` program, run as users run it.

use std::{
    path::Path,
    process::{ExitStatus, Stdio},
    sync::Mutex,
};

use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use super::{eventually, repository};

/// Where the files in `examples/` expect the simulated cloud.
const SANDBOX_URL: &str = "http://127.0.0.1:5080";

const PROBES: &str = "metrics and probes on ";

/// A command that has ended.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A service or a shim. When dropped it is killed, and its log joins the test's output.
pub struct Daemon {
    child: Mutex<Child>,
    /// The log goes to a file, because a reader of a pipe would lag behind the process.
    log: NamedTempFile,
}

/// `serve --sandbox` on ports of its own.
pub struct Sandbox {
    pub daemon: Daemon,
    pub address: String,
    auth_url: String,
}

pub fn trowel(args: &[&str]) -> Command {
    let mut command = program(env!("CARGO_BIN_EXE_trowel"));
    command.args(args);
    command
}

/// The command gets none of the developer's variables, which could point it at a real cluster or proxy.
pub fn program(path: impl AsRef<Path>) -> Command {
    let mut command = Command::new(path.as_ref());
    command.env_clear().current_dir(repository()).kill_on_drop(true);
    command
}

pub async fn run(command: &mut Command, input: &str) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // A command that refuses its input may not read all of it.
    let feed = async move { stdin.write_all(input.as_bytes()).await.is_ok() };
    let output = tokio::join!(child.wait_with_output(), feed).0.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code(), stdout, stderr }
}

impl Ran {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Daemon {
    /// Starts it at the most verbose log level, so that a leaked secret would show.
    pub fn start(command: &mut Command) -> Self {
        Self::logging(command, "debug")
    }

    pub fn logging(command: &mut Command, level: &str) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.args(["--log-level", level]).stderr(log.reopen().unwrap()).spawn().unwrap();
        Self { child: Mutex::new(child), log }
    }

    /// Starts the service, and returns it with its address.
    pub async fn service(listen: &str, flags: &[&str]) -> (Self, String) {
        let daemon = Self::start(trowel(&["serve", "--listen", listen]).args(flags));
        let address = daemon.said("serving gRPC on ").await;
        (daemon, address)
    }

    /// Every whole line that it has written by now.
    pub fn log(&self) -> String {
        let mut log = std::fs::read(self.log.path()).unwrap();
        log.truncate(log.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        String::from_utf8(log).unwrap()
    }

    /// Waits for a log line with this text, and returns the rest of the line.
    pub async fn said(&self, text: &str) -> String {
        let rest = |log: &str| rest_of_line(log, text);
        eventually(text, async || {
            let ended = self.has_ended();
            let log = self.log();
            assert!(!ended || rest(&log).is_some(), "it ended without saying {text:?}");
            rest(&log).ok_or(log)
        })
        .await
    }

    /// The body at this path of `--metrics-listen`.
    pub async fn probe(&self, path: &str) -> String {
        self.said(PROBES).await;
        self.try_probe(path).await.unwrap()
    }

    /// `None` if it does not answer, or not yet.
    pub async fn try_probe(&self, path: &str) -> Option<String> {
        self.get(path).await?.error_for_status().ok()?.text().await.ok()
    }

    async fn get(&self, path: &str) -> Option<reqwest::Response> {
        let url = rest_of_line(&self.log(), PROBES)? + path;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        client.get(url).send().await.ok()
    }

    pub async fn until_ready(&self) {
        eventually("readiness", async || self.try_probe("/readyz").await.ok_or_else(|| self.log())).await;
    }

    /// Waits until `/readyz` fails with this cause.
    pub async fn until_unready(&self, cause: &str) {
        eventually(cause, async || {
            let reply = self.get("/readyz").await.filter(|reply| reply.status() == 503).ok_or_else(|| self.log())?;
            let said = reply.text().await.unwrap();
            if said.contains(cause) { Ok(()) } else { Err(said) }
        })
        .await
    }

    /// Waits until `/metrics` has this line.
    pub async fn until_metric(&self, line: &str) {
        eventually(line, async || {
            let metrics = self.probe("/metrics").await;
            if metrics.lines().any(|metric| metric == line) { Ok(()) } else { Err(metrics) }
        })
        .await
    }

    /// The most resident memory that it has had.
    #[cfg(target_os = "linux")]
    pub fn peak_memory_mib(&self) -> u64 {
        let id = self.child.lock().unwrap().id().unwrap();
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let kib: u64 = rest_of_line(&status, "VmHWM:").unwrap().trim_end_matches("kB").trim().parse().unwrap();
        kib / 1024
    }

    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.lock().unwrap().id().unwrap());
        run(Command::new("sh").args(["-c", &kill]), "").await.exited(0);
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the process to exit", async || self.status().ok_or_else(String::new)).await
    }

    pub fn has_ended(&self) -> bool {
        self.status().is_some()
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    pub async fn kill(&mut self) {
        self.child.get_mut().unwrap().kill().await.unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        eprint!("{}", String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap_or_default()));
    }
}

/// The rest of the first line that contains `text`. The log may be text or JSON.
fn rest_of_line(log: &str, text: &str) -> Option<String> {
    log.lines().find_map(|line| Some(line.split_once(text)?.1.trim_end_matches("\"}").to_owned()))
}

impl Sandbox {
    pub async fn start(flags: &[&str]) -> Self {
        let flags = [&["--sandbox", "--sandbox-listen", "127.0.0.1:0"], flags].concat();
        let (daemon, address) = Daemon::service("127.0.0.1:0", &flags).await;
        Self { auth_url: daemon.said("simulating OpenStack at ").await, daemon, address }
    }

    /// A file of the repository, with nothing changed but the simulated cloud's port.
    pub fn example(&self, path: impl AsRef<Path>) -> String {
        let origin = self.auth_url.strip_suffix("/identity/v3").unwrap();
        std::fs::read_to_string(repository().join(path)).unwrap().replace(SANDBOX_URL, origin)
    }
}
