//! Tells the caller how a pass is doing, and what to write to the Infrastructure's status.

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use trowel_api::{
    patch,
    v1::{Change, Checkpoint, Progress, event::Kind},
};
use trowel_cloud::{Caller, State, openstack::GoExtension};

use crate::{call::Call, calls::Line};

pub struct Reporter<'a> {
    object: &'a Value,
    pub line: &'a Line,
    reader: GoExtension,
    /// Every state that the caller may hold by now: the request's, then each checkpoint's.
    states: Mutex<Vec<Value>>,
}

impl<'a> Reporter<'a> {
    pub fn new(call: &'a Call, line: &'a Line, reader: GoExtension) -> Self {
        Self { object: &call.object, line, reader, states: Mutex::new(vec![call.subject.status.state.clone()]) }
    }

    pub fn has_checkpointed(&self) -> bool {
        self.states.lock().len() > 1
    }

    /// The change that replaces the state and these other fields of the status, if any differs.
    pub fn store(&self, state: Option<&State>, fields: Value) -> Option<Change> {
        let mut status = Map::new();
        for (field, wanted) in fields.as_object().into_iter().flatten() {
            status
                .extend(patch::replacing(&[&self.object["status"][field]], wanted).map(|patch| (field.clone(), patch)));
        }
        if let Some(state) = state {
            let patch = patch::replacing(&Vec::from_iter(self.states.lock().iter()), &self.reader.state(state));
            status.extend(patch.map(|patch| ("state".to_owned(), patch)));
        }
        let reason = format!("store {}", Vec::from_iter(status.keys().map(String::as_str)).join(", "));
        (!status.is_empty()).then(|| Change::patch(self.object, "status", &json!({"status": status}), &reason))
    }
}

impl Caller for Reporter<'_> {
    fn progress(&self, progress: Progress) {
        self.line.progress(progress);
    }

    fn checkpoint(&self, state: &State) {
        let stored = self.reader.state(state);
        if self.states.lock().last() != Some(&stored) {
            let changes = self.store(Some(state), json!({})).into_iter().collect();
            self.states.lock().push(stored);
            self.line.send(Kind::Checkpoint(Checkpoint { changes }));
        }
    }

    fn interruption(&self) -> Option<&'static str> {
        self.line.interruption()
    }
}
