//! Waiting for firewall-controller-manager (FCM).

use serde_json::Value;
use trowel_actuator::worker::{Flow, POLL, Phase, WorkerContext};

use crate::gardener::fcm::Fcm;

/// The phase of any wait for FCM.
pub const FIREWALL: Phase<'static> = Phase::Provider("firewall");

/// `to` says what FCM should do. If that is to remove objects, they are `leaving`.
pub fn wait_for_fcm(cx: &WorkerContext<'_>, to: &str, leaving: &[&Value]) -> Flow {
    let if_down = if Fcm::of(cx.call).is_down() { "; it has no ready replica" } else { "" };
    let message = format!("waiting for firewall-controller-manager to {to}{if_down}");
    cx.wait_for_removal(FIREWALL, &message, POLL, leaving.iter().copied())
}
