//! Building and describing the messages of a reply.

use std::fmt;

use crate::v1::{Blocker, CloudChange, Difference, Event, cloud_change::Action, event::Kind};

impl From<Kind> for Event {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl Action {
    /// The verb in the infinitive, the present participle and the past.
    pub fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Create => ("create", "creating", "created"),
            Self::Update => ("update", "updating", "updated"),
            Self::Delete => ("delete", "deleting", "deleted"),
            Self::Unspecified => ("change", "changing", "changed"),
        }
    }
}

impl Difference {
    /// `None` if nothing differs.
    pub fn between(field: &str, before: impl ToString, after: impl ToString) -> Option<Self> {
        let (before, after) = (before.to_string(), after.to_string());
        (before != after).then(|| Self { field: field.to_owned(), before, after })
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.before.as_str(), self.after.as_str()) {
            ("", after) => write!(f, "{}: {after}", self.field),
            (before, "") => write!(f, "{}: {before} -> none", self.field),
            (before, after) => write!(f, "{}: {before} -> {after}", self.field),
        }
    }
}

impl fmt::Display for CloudChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.action().words().2, self.kind, self.name)
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.owner.as_str() {
            "" => write!(f, "{} {}", self.kind, self.id),
            owner => write!(f, "{} {} ({owner})", self.kind, self.id),
        }
    }
}
