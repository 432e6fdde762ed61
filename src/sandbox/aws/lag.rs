//! Eventual consistency: a new resource exists at once, but callers cannot see it yet.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::call::Call;

/// The resources that are too new to be seen.
#[derive(Clone, Default)]
pub struct Young {
    created: BTreeMap<String, Instant>,
    /// Whether the present call came through the back door, which knows no lag.
    is_bypassed: bool,
}

impl Young {
    /// Prepares for a call, and forgets the resources that have grown old enough.
    pub fn settle(&mut self, call: &Call) {
        self.is_bypassed = call.is_back_door;
        self.created.retain(|_, created| created.elapsed() < call.options.new_resource_lag);
    }

    pub fn add(&mut self, id: &str) {
        if !self.is_bypassed {
            self.created.insert(id.into(), Instant::now());
        }
    }

    pub fn hides(&self, id: &str) -> bool {
        !self.is_bypassed && self.created.contains_key(id)
    }
}
