//! The simulated cloud's bad day.

use std::time::Duration;

use serde_json::json;
use trowel_sandbox::{Fault, Simulator};

use crate::support::faults::reply;

pub struct Weather<'a>(&'a Simulator);

/// One request in about thirty goes wrong.
pub fn start(simulator: &Simulator, mut dice: fastrand::Rng) -> Weather<'_> {
    simulator.configure(|options| options.latency = Duration::from_millis(50));
    simulator.intercept(move |_| {
        // Shorter than the shim's --settle-seconds, which is what that flag promises to cover.
        let stall = Box::pin(tokio::time::sleep(Duration::from_millis(dice.u64(..3000))));
        let headers = vec![("retry-after".to_owned(), dice.u8(1..5).to_string())];
        match dice.u8(..180) {
            0 => Fault::Reply { status: 429, headers, body: String::new() },
            1 => reply(500, &json!("<html>Internal Server Error</html>")),
            2 => reply(503, &json!("no healthy upstream")),
            3 => Fault::LoseReply,
            4 => Fault::HoldRequest(stall),
            5 => Fault::HoldReply(stall),
            _ => Fault::None,
        }
    });
    Weather(simulator)
}

impl Weather<'_> {
    pub fn clear(&self) {
        self.0.clear_intercept();
    }
}
