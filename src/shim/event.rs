//! Kubernetes events about an object. Each is a line in the log too.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use serde_json::{Value, json};
use tracing::Instrument;
use trowel_api::{json::text_at, names, text::printable};

use crate::{kinds::EVENT, seed::SeedClient};

const MAX_MESSAGE: usize = 1000;
/// How long the last events get at shutdown. After the runs' 20 s, that leaves time to release the Lease before
/// Kubernetes kills the pod.
const GRACE: Duration = Duration::from_secs(3);

impl SeedClient {
    /// Writes an event in the background, since nothing depends on it. One that cannot be written is only logged.
    pub(crate) fn event(&self, object: &Value, r#type: &str, reason: &str, message: &str) {
        let message = printable(message, MAX_MESSAGE);
        match r#type {
            "Normal" => tracing::info!("{message}"),
            _ => tracing::warn!("{message}"),
        }
        let (namespace, name) = names(object);
        let text = |pointer| Some(text_at(object, pointer).to_owned());
        let now = Some(Time(Timestamp::now()));
        let event = json!(Event {
            metadata: ObjectMeta { generate_name: Some(format!("{name}-")), ..ObjectMeta::default() },
            involved_object: ObjectReference {
                api_version: text("/apiVersion"),
                kind: text("/kind"),
                namespace: text("/metadata/namespace"),
                name: text("/metadata/name"),
                uid: text("/metadata/uid"),
                ..ObjectReference::default()
            },
            type_: Some(r#type.to_owned()),
            reason: Some(reason.to_owned()),
            action: Some("Reconciling".to_owned()),
            message: Some(message),
            source: Some(EventSource { component: Some("trowel".to_owned()), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Event::default()
        });
        // Kubernetes wants the events of a cluster-scoped object in the default namespace.
        let namespace = if namespace.is_empty() { "default" } else { namespace }.to_owned();
        let seed = self.clone();
        let write = async move {
            if let Err(error) = seed.create(EVENT.at(&namespace, ""), event).await {
                tracing::warn!("{error}");
            }
        };
        self.event_writes.spawn(write.in_current_span());
    }

    /// Waits for the events being written. A write that an exit cuts off loses its event, and its run's trace too.
    pub(crate) async fn flush_events(&self) {
        self.event_writes.close();
        if tokio::time::timeout(GRACE, self.event_writes.wait()).await.is_err() {
            tracing::warn!(events = self.event_writes.len(), "the API server has not taken the last events in time");
        }
    }
}
