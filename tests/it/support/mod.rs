//! The fixtures and helpers that the integration tests share.

pub mod aws;
pub mod azure;
pub mod certificates;
pub mod cloud;
pub mod collector;
pub mod faults;
pub mod inventory;
pub mod kubermatic;
pub mod mcm;
pub mod metal;
pub mod nodes;
pub mod process;
pub mod seed;
pub mod shoot;
pub mod swagger;
pub mod world;

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde_json::Value;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The path of one of upstream's recordings or samples, which are not ours to ship.
///
/// If it is missing, the test is reported with [`leave_out`] and gets `None`.
pub fn upstream_data(relative: &str) -> Option<PathBuf> {
    let root = std::env::var_os("TROWEL_TEST_DATA").map_or(repository().join("../shared/data"), PathBuf::from);
    let path = root.join(relative);
    if path.exists() {
        return Some(path);
    }
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    leave_out(&format!("{test}, which needs {} (set TROWEL_TEST_DATA)", path.display()));
    None
}

/// Reports a check that cannot be made here. In CI it fails the test, because nobody reads a run that passes.
pub fn leave_out(what: &str) {
    let is_ci = std::env::var("CI").is_ok_and(|value| value == "true");
    assert!(!is_ci, "CI=true allows no check to be left out: {what}");

    // A single write, so that the lines of parallel tests do not mix.
    let line = format!("{what}\n");
    if let Some(path) = std::env::var_os("TROWEL_TEST_LEFT_OUT") {
        // scripts/test prints this list at its end.
        let mut list = File::options().create(true).append(true).open(path).unwrap();
        list.write_all(line.as_bytes()).unwrap();
    } else {
        // The test runner would hide the output of `eprintln!` unless the test failed.
        write!(std::io::stderr(), "left out: {line}").unwrap();
    }
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn merged(mut object: Value, patch: Value) -> Value {
    trowel_api::patch::apply(&mut object, &patch);
    object
}

/// Polls until the probe succeeds. The limit only keeps a broken test from hanging.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return value,
            Err(last) => assert!(started.elapsed() < Duration::from_secs(180), "waited in vain for {what}: {last}"),
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: impl AsRef<str>) {
    let text = text.as_ref();
    let part = part.as_ref();
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
