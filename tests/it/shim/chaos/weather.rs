//! The faults of the simulated cloud.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;
use tokio::time::sleep;
use trowel_sandbox::{Fault, Simulator, Snapshot};

use crate::support::faults::reply;

pub struct Weather<'a> {
    simulator: &'a Simulator,
    /// What stale reads are answered from.
    replica: Arc<Mutex<Snapshot>>,
}

/// One request in about twenty goes wrong.
pub fn start(simulator: &Simulator, mut dice: fastrand::Rng) -> Weather<'_> {
    let weather = Weather { simulator, replica: Arc::new(Mutex::new(simulator.snapshot())) };
    let replica = weather.replica.clone();
    simulator.configure(|options| options.latency = Duration::from_millis(50));
    simulator.intercept(move |request| {
        let stall = Box::pin(sleep(Duration::from_millis(dice.u64(..3000))));
        let headers = vec![("retry-after".to_owned(), dice.u8(1..5).to_string())];
        match dice.u8(..180) {
            0 => Fault::Reply { status: 429, headers, body: String::new() },
            1 => reply(500, &json!("<html>Internal Server Error</html>")),
            2 => reply(503, &json!("no healthy upstream")),
            3 => Fault::LoseReply,
            4 => Fault::HoldRequest(stall),
            5 => Fault::HoldReply(stall),
            6 => Fault::Stale(replica.lock().unwrap().clone()),
            7..=10 if request.method == "POST" && request.is_write() => Fault::ActLate(504, stall),
            _ => Fault::None,
        }
    });
    weather
}

impl Weather<'_> {
    /// Never returns.
    pub async fn keep_the_replica_behind(&self) {
        loop {
            sleep(Duration::from_secs(2)).await;
            let snapshot = self.simulator.snapshot();
            *self.replica.lock().unwrap() = snapshot;
        }
    }

    pub fn clear(&self) {
        self.simulator.clear_intercept();
    }
}
