//! Pausing a cluster: where the operator says so, and how a shim that is in the middle of a call hears of it.
//!
//! A run reads the pause live before it calls the service. What the watch shows only wakes objects and ends calls.

use std::{collections::HashMap, time::Duration};

use serde_json::{Map, Value, json};
use tokio::sync::watch;
use trowel_gardener::PAUSE_ANNOTATION;
use trowel_kubermatic::pause;

use crate::{
    SeedClient,
    kinds::{CLUSTER, NAMESPACE},
    seed::Error,
};

/// The condition by which a shim confirms that it has stopped. Its message is the operator's reason.
pub const CONDITION: &str = "Paused";
pub const CONDITION_REASON: &str = "PausedByOperator";
/// A paused object that may have work to do is looked at again after this long, in case the watch is down.
pub const LOOK_AGAIN: Duration = Duration::from_secs(300);
/// After a call has been ended, the next run reads the pause live.
pub const AFTER_INTERRUPTION: Duration = Duration::from_secs(1);

/// The reason of each paused cluster, by its name.
pub type Reasons = HashMap<String, String>;

/// The paused clusters, as a watch shows them.
#[derive(Clone, Debug, Default)]
pub struct Pauses(watch::Sender<Reasons>);

/// Whether one cluster is paused.
#[derive(Clone, Copy)]
pub struct Pause<'a> {
    pauses: &'a Pauses,
    cluster: &'a str,
}

impl Pauses {
    pub fn of<'a>(&'a self, cluster: &'a str) -> Pause<'a> {
        Pause { pauses: self, cluster }
    }

    pub fn reasons(&self) -> Reasons {
        self.0.borrow().clone()
    }

    /// Returns whether that is news.
    pub fn set(&self, cluster: &str, reason: Option<String>) -> bool {
        self.0.send_if_modified(|paused| match reason {
            Some(reason) => paused.insert(cluster.to_owned(), reason.clone()) != Some(reason),
            None => paused.remove(cluster).is_some(),
        })
    }

    /// After a live read has shown no pause where the watch still did. Otherwise a watch that is down would end every
    /// call.
    pub fn correct(&self, cluster: &str) {
        self.set(cluster, None);
    }

    /// Returns the clusters for which that is news.
    pub fn set_all(&self, reasons: Reasons) -> Vec<String> {
        let before = self.0.send_replace(reasons.clone());
        let all = before.keys().chain(reasons.keys());
        all.filter(|cluster| before.get(*cluster) != reasons.get(*cluster)).cloned().collect()
    }
}

impl Pause<'_> {
    pub fn is_on(self) -> bool {
        self.pauses.0.borrow().contains_key(self.cluster)
    }

    pub async fn until_on(self) {
        // This holds the sender, so the wait cannot fail.
        let _ = self.pauses.0.subscribe().wait_for(|paused| paused.contains_key(self.cluster)).await;
    }
}

impl SeedClient {
    /// Pauses a Shoot for this reason, or with `None` resumes it.
    pub async fn pause_shoot(&self, namespace: &str, reason: Option<&str>) -> Result<(), Error> {
        let merge = json!({"metadata": {"annotations": {PAUSE_ANNOTATION: reason}}});
        self.patch_and_forget(CLUSTER.at("", namespace), "", &merge).await
    }

    /// The same for Kubermatic's Clusters, each by its name, in one write to Kubermatic's `namespace`.
    pub async fn pause_clusters(&self, namespace: &str, reasons: &[(&str, Option<&str>)]) -> Result<(), Error> {
        let annotations: Map<String, Value> =
            reasons.iter().map(|(cluster, reason)| (pause::annotation(cluster), json!(reason))).collect();
        self.patch_and_forget(NAMESPACE.at("", namespace), "", &json!({"metadata": {"annotations": annotations}})).await
    }

    /// Reads the pauses of Kubermatic's Clusters from its `namespace`.
    pub async fn kubermatic_pauses(&self, namespace: &str) -> Result<Reasons, Error> {
        Ok(pause::reasons(&self.read(NAMESPACE.at("", namespace), true).await?.unwrap_or_default()))
    }
}
