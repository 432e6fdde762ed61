//! What an operation already knows to be missing.
//!
//! A Cluster names and claims a resource before it is made, and goes on naming it after it has been
//! deleted. Without this note, each call in between would wait to be sure that its read is not stale.

use trowel_cloud::pass::Label;

use super::input::Input;

/// A key in a pass's state. Its value has one line for each resource.
pub const KNOWN_MISSING: &str = "known to be missing";

impl Input<'_> {
    pub fn is_known_missing(&self, label: Label<'_>) -> bool {
        self.pass.recall(KNOWN_MISSING).is_some_and(|known| known.lines().any(|line| line == label.to_string()))
    }

    pub fn note_missing(&self, label: Label<'_>) {
        if !self.is_known_missing(label) {
            let known = self.pass.recall(KNOWN_MISSING).unwrap_or_default();
            self.pass.remember(KNOWN_MISSING, &format!("{known}{label}\n"));
        }
    }

    /// Must be called before a create is sent, and once the resource has been seen.
    pub fn forget_missing(&self, label: Label<'_>) {
        let known = self.pass.recall(KNOWN_MISSING).unwrap_or_default();
        let others: String = known.split_inclusive('\n').filter(|line| *line != format!("{label}\n")).collect();
        let value = if others.is_empty() { None } else { Some(others.as_str()) };
        self.pass.remember_or_forget(KNOWN_MISSING, value);
    }
}
