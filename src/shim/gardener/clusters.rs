//! Hears when a Cluster changes, so that an object that waits notices a hibernation, a forced deletion or a
//! retry of its Shoot, and every object a pause. Only metadata are read, and only the pauses are kept.

use std::pin::pin;

use futures::StreamExt;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;
use trowel_api::names;
use trowel_gardener::Cluster;

use super::Shim;
use crate::{kinds::CLUSTER, watch};

#[derive(Clone)]
pub struct ClusterChange {
    /// The Cluster's name, which is the namespace of its objects.
    pub namespace: String,
    /// A deletion counts as later than any generation.
    pub generation: i64,
    pub has_pause_changed: bool,
}

pub fn generation(cluster: &Value) -> i64 {
    cluster["metadata"]["generation"].as_i64().unwrap_or(0)
}

/// Tells each listener of every change. Without the right to watch it keeps trying, and waits end by their timers.
pub async fn announce(shim: &Shim, listeners: &[UnboundedSender<ClusterChange>]) {
    let mut clusters = pin!(watch::metadata(&shim.seed, CLUSTER.at("", "")));
    while let Some((cluster, is_gone)) = clusters.next().await {
        let generation = if is_gone { i64::MAX } else { generation(&cluster) };
        let namespace = names(&cluster).1;
        let has_pause_changed = shim.pauses.set(namespace, Cluster(&cluster).pause().filter(|_| !is_gone));
        for listener in listeners {
            let _ = listener.send(ClusterChange { namespace: namespace.to_owned(), generation, has_pause_changed });
        }
    }
    // A watch never ends.
    std::future::pending().await
}
