//! Kubernetes events about an object.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use serde_json::{Value, json};
use tracing::Instrument;
use trowel_api::{json::text_at, names, text::printable, v1::ChangeRecord};

use crate::{kinds::EVENT, seed::SeedClient};

/// The source of Trowel's events.
pub const COMPONENT: &str = "trowel";
/// On an event about a change: its record, in JSON.
pub const RECORD_ANNOTATION: &str = "trowel/record";
/// Keeps a record well within the limit of an object's annotations. The log has all its fields.
const MAX_FIELDS: usize = 50;
const MAX_MESSAGE: usize = 1000;
/// How long the last events get at shutdown. After the runs' 20 s, that leaves time to release the Lease before
/// Kubernetes kills the pod.
const GRACE: Duration = Duration::from_secs(3);

impl SeedClient {
    /// Logs the message, and writes it as an event.
    pub(crate) fn event(&self, object: &Value, r#type: &str, reason: &str, message: &str) {
        let message = printable(message, MAX_MESSAGE);
        match r#type {
            "Normal" => tracing::info!("{message}"),
            _ => tracing::warn!("{message}"),
        }
        self.post_event(object, r#type, reason, message, None);
    }

    /// Writes the event for a change that has been made. Whoever made the change has logged it.
    pub fn record_event(&self, object: &Value, record: &ChangeRecord) {
        let reason = match record.action.as_str() {
            "replace" => "FirewallReplaced",
            "roll" => "PoolRolled",
            _ if record.kind.ends_with("pool") => "PoolChanged",
            _ => "CloudChanged",
        };
        let mut whole = record.clone();
        whole.fields.truncate(MAX_FIELDS);
        let annotations = [(RECORD_ANNOTATION.to_owned(), json!(whole).to_string())].into();
        let r#type = if record.unfinished { "Warning" } else { "Normal" };
        self.post_event(object, r#type, reason, printable(&record.to_string(), MAX_MESSAGE), Some(annotations));
    }

    /// Tells of a pause that has just begun or ended. `reason` is `None` if there is none now.
    pub(crate) fn pause_event(&self, object: &Value, was_paused: bool, reason: Option<&str>) {
        match reason {
            Some(reason) if !was_paused => {
                self.event(object, "Normal", "Paused", &format!("The operator has paused Trowel: {reason}"))
            }
            None if was_paused => self.event(object, "Normal", "Resumed", "The operator has resumed Trowel"),
            _ => {}
        }
    }

    /// Writes an event in the background, since nothing depends on it. One that cannot be written is only logged.
    fn post_event(
        &self,
        object: &Value,
        r#type: &str,
        reason: &str,
        message: String,
        annotations: Option<BTreeMap<String, String>>,
    ) {
        let (namespace, name) = names(object);
        let text = |pointer| Some(text_at(object, pointer).to_owned());
        let now = Some(Time(Timestamp::now()));
        let event = json!(Event {
            metadata: ObjectMeta { generate_name: Some(format!("{name}-")), annotations, ..ObjectMeta::default() },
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
            source: Some(EventSource { component: Some(COMPONENT.to_owned()), host: None }),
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
    pub async fn flush_events(&self) {
        self.event_writes.close();
        if tokio::time::timeout(GRACE, self.event_writes.wait()).await.is_err() {
            tracing::warn!(events = self.event_writes.len(), "the API server has not taken the last events in time");
        }
    }
}
