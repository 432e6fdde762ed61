//! Kubernetes events about an object. Each is a line in the log too.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::Instrument;
use trowel_api::{names, text::printable};

use crate::{kinds::EVENT, seed::Seed};

/// At shutdown. With the runs' 20 s, that leaves time to release the Lease before Kubernetes kills the pod.
const GRACE: Duration = Duration::from_secs(3);

impl Seed {
    /// It is written in the background, since nothing depends on it. One that cannot be written is only logged.
    pub(crate) fn event(&self, object: &Value, r#type: &str, reason: &str, message: &str) {
        let message = printable(message, 1000);
        match r#type {
            "Normal" => tracing::info!("{message}"),
            _ => tracing::warn!("{message}"),
        }
        let ((namespace, name), now) = (names(object), format!("{:.0}", Timestamp::now()));
        let event = json!({
            "metadata": {"generateName": format!("{name}-")},
            "involvedObject": {
                "apiVersion": object["apiVersion"],
                "kind": object["kind"],
                "namespace": namespace,
                "name": name,
                "uid": object["metadata"]["uid"],
            },
            "type": r#type,
            "reason": reason,
            "action": "Reconciling",
            "message": message,
            "source": {"component": "trowel"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        // That is where Kubernetes wants the events of a cluster-scoped object.
        let (seed, namespace) = (self.clone(), if namespace.is_empty() { "default" } else { namespace }.to_owned());
        let write = async move {
            if let Err(error) = seed.create(EVENT.at(&namespace, ""), event).await {
                tracing::warn!("{error}");
            }
        };
        self.event_writes.spawn(write.in_current_span());
    }

    /// A write that an exit cuts off loses its event, and the trace of its run too.
    pub(crate) async fn flush_events(&self) {
        self.event_writes.close();
        if tokio::time::timeout(GRACE, self.event_writes.wait()).await.is_err() {
            tracing::warn!(events = self.event_writes.len(), "the API server has not taken the last events in time");
        }
    }
}
