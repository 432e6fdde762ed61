//! Kubernetes events about an object. Each is a line in the log too.

use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::Instrument;
use trowel_api::{names, text::printable};

use crate::{kinds::EVENT, seed::Seed};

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
        tokio::spawn(write.in_current_span());
    }
}
