//! What an object says of itself that its planned changes do not show.

use serde::Serialize;
use serde_json::Value;
use trowel_api::{Actuator, is_deleting, json::text_at, plan::pending_creates, text::printable};
use trowel_kubermatic::Cluster;

const KUBERMATICS_CONDITION: &str = "CloudControllerReconciledSuccessfully";
const MAX_MESSAGE: usize = 1000;

#[derive(Serialize)]
pub struct Notice {
    pub topic: Topic,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Topic {
    LastOperationFailed,
    /// An operation, a deletion or a create has begun and has not ended.
    Unfinished,
    /// No controller works on it for now.
    Paused,
    /// By `trowel pause`, which only Trowel heeds.
    PausedByOperator,
    /// An edit may do more than the plan shows.
    CannotTell,
    /// How an edit was read, or when it takes effect.
    AboutTheEdit,
}

impl Notice {
    pub fn new(topic: Topic, message: &str) -> Self {
        Self { topic, message: printable(message.trim_end_matches([':', ' ']), MAX_MESSAGE) }
    }
}

/// `object` must be whole, since the excerpt of a Kubermatic Cluster has no conditions.
/// `context` is Gardener's Cluster, or Kubermatic's Seed.
pub fn about(object: &Value, context: &Value) -> Vec<Notice> {
    let mut notices = match Actuator::of(object) {
        Some(Actuator::Cluster) => of_kubermatic(object),
        _ => of_gardener(object, context),
    };
    if is_deleting(object) {
        notices.push(Notice::new(Topic::Unfinished, "it is being deleted"));
    }
    notices.extend(pending_creates(object).map(|sentence| Notice::new(Topic::Unfinished, &sentence)));
    notices
}

fn of_gardener(object: &Value, cluster: &Value) -> Vec<Notice> {
    let mut notices = Vec::new();
    let last = &object["status"]["lastOperation"];
    let operation = text_at(last, "/type");
    let description = text_at(last, "/description");
    match text_at(last, "/state") {
        "" | "Succeeded" => {}
        "Processing" | "Pending" => {
            notices.push(Notice::new(Topic::Unfinished, &format!("its {operation} is under way: {description}")));
        }
        _ => {
            let cause = object["status"]["lastError"]["description"].as_str().unwrap_or(description);
            notices.push(Notice::new(Topic::LastOperationFailed, &format!("its last {operation} failed: {cause}")));
        }
    }
    notices.extend(trowel_gardener::Cluster(cluster).pause().as_deref().map(paused_by_operator));
    if trowel_gardener::Cluster(cluster).shoot_failed() {
        notices.push(Notice::new(Topic::Paused, "nothing is done until the failed Shoot is retried"));
    }
    notices
}

fn of_kubermatic(object: &Value) -> Vec<Notice> {
    let mut notices = Vec::new();
    let condition = &object["status"]["conditions"][KUBERMATICS_CONDITION];
    let message = text_at(condition, "/message");
    if condition["reason"] == "InProgress" {
        notices.push(Notice::new(Topic::Unfinished, &format!("a pass is under way: {message}")));
    } else if condition["status"] == "False" {
        notices.push(Notice::new(Topic::LastOperationFailed, &format!("its last pass failed: {message}")));
    }
    notices.extend(object["status"]["conditions"]["Paused"]["message"].as_str().map(paused_by_operator));
    if Cluster(object).is_paused() {
        notices.push(Notice::new(Topic::Paused, "nothing is done while the Cluster is paused"));
    }
    notices
}

fn paused_by_operator(reason: &str) -> Notice {
    Notice::new(Topic::PausedByOperator, &format!("the operator has paused it ({reason})"))
}
