//! Gives every write to a cloud a record.
//!
//! A step says what it is about to change, and `http.rs` reports each write request that it sends. A request outside
//! any step gets a record of its own, so that none can be forgotten.

use std::cell::RefCell;

use trowel_api::{
    text::printable,
    v1::{ChangeRecord, Difference, cloud_change::Action},
};
use url::Url;

use crate::{Pass, Result, label::Label, route::Route};

const MAX_ID: usize = 300;

tokio::task_local! {
    /// The step that is being polled. Steps that run side by side each have their own.
    static STEP: RefCell<Step>;
}

struct Step {
    record: ChangeRecord,
    has_written: bool,
}

/// A write request that the cloud has carried out, or may have.
pub(crate) struct Write<'a> {
    pub route: &'a Route,
    pub url: &'a Url,
    pub request_id: Option<String>,
    pub has_succeeded: bool,
}

impl Pass<'_> {
    /// Runs the writes that make one change, and hands the caller its record if any of them may have had an effect.
    /// `id` is empty if it is not known yet.
    pub async fn recording<T>(
        &self,
        label: Label<'_>,
        action: Action,
        id: &str,
        differences: &[Difference],
        writes: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let record = ChangeRecord::new(action.words().0, label.kind, label.name, id, differences);
        let step = async {
            let result = writes.await;
            let record = STEP.with(|step| {
                let step = step.borrow();
                step.has_written.then(|| step.record.clone())
            });
            if let Some(record) = record {
                self.caller().record(ChangeRecord { unfinished: result.is_err(), ..record });
            }
            result
        };
        Box::pin(STEP.scope(RefCell::new(Step { record, has_written: false }), step)).await
    }

    /// Within [`Self::recording`]: gives the record an ID that was not known before, unless that is empty.
    pub fn record_id(&self, id: &str) {
        if !id.is_empty() {
            let _ = STEP.try_with(|step| step.borrow_mut().record.id = printable(id, MAX_ID));
        }
    }

    /// For a write that the cloud has accepted, and that has then failed in the background.
    pub fn record_late_failure(&self, label: Label<'_>, action: &str, id: &str) {
        let record = ChangeRecord::new(action, label.kind, label.name, id, &[]);
        self.caller().record(ChangeRecord { unfinished: true, ..record });
    }

    pub(crate) fn record_write(&self, write: Write<'_>) {
        let request_ids = Vec::from_iter(write.request_id.map(|id| printable(&id, MAX_ID)));
        let added_to_step = STEP.try_with(|step| {
            let mut step = step.borrow_mut();
            step.has_written = true;
            step.record.request_ids.extend_from_slice(&request_ids);
        });
        if added_to_step.is_err() {
            let Route { service, operation, .. } = write.route;
            let record = ChangeRecord::new("update", service, operation, write.url.path(), &[]);
            self.caller().record(ChangeRecord { request_ids, unfinished: !write.has_succeeded, ..record });
        }
    }
}
