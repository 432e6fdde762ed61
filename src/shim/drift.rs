//! The optional timer that plans each object, repairs nothing, and reports what it has found.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};
use trowel_api::{Actuator, client::Client, plan::Plan, text::printable};

use crate::{SeedClient, attempt::Trouble, metrics::Metrics, queue::Key, view};

/// The condition's type. Neither Gardener nor Kubermatic gives it a meaning.
pub const CONDITION: &str = "Drifted";
/// How many checks run at once. If more are due, a round takes longer than its interval.
const AT_ONCE: usize = 8;
const MAX_MESSAGE: usize = 1000;
/// The longest wait before the objects are listed again after an error.
const LIST_RETRY: Duration = Duration::from_secs(60);

/// What a condition says.
pub struct Finding {
    pub status: &'static str,
    pub reason: &'static str,
    pub message: String,
}

impl Finding {
    /// `context` is Gardener's Cluster, or Kubermatic's Seed.
    pub async fn check(
        seed: &SeedClient,
        service: &Client,
        actuator: Actuator,
        subject: Value,
        context: &Value,
    ) -> Result<Self, Trouble> {
        Ok(Self::of(&view::plan(seed, service, actuator, subject, context).await?))
    }

    /// For a check that did not get as far as a plan.
    pub fn unknown(trouble: Trouble) -> Self {
        Self { status: "Unknown", reason: "CheckFailed", message: printable(&trouble.to_string(), MAX_MESSAGE) }
    }

    fn of(plan: &Plan) -> Self {
        let in_cloud = plan.cloud_changes.iter().map(|change| (change.action(), &change.kind, &change.name));
        let in_seed = plan.kubernetes_changes.iter().map(|change| (change.action, &change.kind, &change.name));
        // The changes are sorted, so that the same drift gives the same message and needs no new write.
        let mut changes = Vec::from_iter(
            in_cloud.chain(in_seed).map(|(action, kind, name)| format!("{} {kind} {name}", action.words().0)),
        );
        changes.sort();
        let under_way = plan.under_way();
        let (status, reason, message) = match &plan.failure {
            Some(failure) => ("Unknown", "CheckFailed", failure.message.clone()),
            None if plan.has_changes() => {
                ("True", "ChangesPlanned", format!("A reconcile would {}", changes.join(", ")))
            }
            None if !under_way.is_empty() => {
                ("Unknown", "NotAtRest", format!("Earlier work has not ended: {}", under_way.join("; ")))
            }
            None => ("False", "NothingToChange", "A reconcile would change nothing".to_owned()),
        };
        Self { status, reason, message: printable(&message, MAX_MESSAGE) }
    }
}

/// Checks every object once in each interval, evenly spread over it. `check` gives `None` for one that
/// is not at rest, or not ours. Never returns.
pub async fn watch(
    seed: &SeedClient,
    metrics: &Metrics,
    actuator: Actuator,
    interval: Option<Duration>,
    check: impl AsyncFn(&Key) -> Result<Option<Finding>, Trouble>,
) {
    let Some(interval) = interval else { return std::future::pending().await };
    loop {
        let began = Instant::now();
        let keys = match seed.keys(actuator.into(), "").await {
            Ok(keys) => keys,
            Err(error) => {
                tracing::warn!("no drift check: {error}");
                sleep(interval.min(LIST_RETRY)).await;
                continue;
            }
        };
        metrics.forget_drift(actuator, |key| keys.binary_search(key).is_err());
        let check_when_due = async |(index, key): (usize, &Key)| {
            sleep_until(began + interval.mul_f64(index as f64 / keys.len() as f64)).await;
            match seed.memory_share().scope(check(key)).await {
                Ok(Some(finding)) => metrics.note_drift(actuator, key, finding.reason, finding.status == "True"),
                Ok(None) => {}
                Err(trouble) => {
                    tracing::warn!(namespace = %key.namespace, name = %key.name, "no drift check: {trouble}")
                }
            }
        };
        stream::iter(keys.iter().enumerate()).for_each_concurrent(AT_ONCE, &check_when_due).await;
        sleep_until(began + interval).await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use trowel_api::v1::Pool;

    use super::*;

    #[test]
    fn a_roll_or_a_create_under_way_is_not_reported_as_no_drift() {
        let rolling = Plan { pools: vec![Pool { outdated: 1, ..Pool::default() }], ..Plan::default() };
        let subject = json!({"metadata": {"annotations": {"trowel/pending-create.1": "{}"}}});
        let plans = [rolling, Plan { subject, ..Plan::default() }, Plan::default()];
        assert_eq!(plans.map(|plan| Finding::of(&plan).status), ["Unknown", "Unknown", "False"]);
    }
}
