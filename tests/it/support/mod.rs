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

/// Upstream's recordings and samples, which are not ours to ship. If they are missing, this says so.
pub fn upstream_data(relative: &str) -> Option<PathBuf> {
    let root = std::env::var_os("TROWEL_TEST_DATA").map_or(repository().join("../shared/data"), PathBuf::from);
    let path = root.join(relative);
    if !path.exists() {
        let test = std::thread::current();
        let line = format!("{}, which needs {relative}\n", test.name().unwrap_or("a test"));
        // For the summary of scripts/test, or else straight to stderr, which the runner does not capture.
        match std::env::var_os("TROWEL_TEST_LEFT_OUT") {
            Some(list) => File::options().create(true).append(true).open(list).unwrap().write_all(line.as_bytes()),
            None => write!(std::io::stderr(), "left out: {line}"),
        }
        .unwrap();
    }
    path.exists().then_some(path)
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
    let (text, part) = (text.as_ref(), part.as_ref());
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
