//! Building and describing the messages of a reply.

use std::{collections::BTreeSet, fmt};

use crate::v1::{Blocker, CloudChange, Difference, Event, blocker::Party, cloud_change::Action, event::Kind};

/// How many blockers a status names.
const MAX_BLOCKERS_IN_STATUS: usize = 10;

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
        let before = before.to_string();
        let after = after.to_string();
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

impl Blocker {
    /// The party that must act is set later, by the error or the wait that the blocker belongs to.
    pub fn new(kind: &str, id: &str, owner: impl ToString) -> Self {
        Self { kind: kind.to_owned(), id: id.to_owned(), owner: owner.to_string(), party: 0 }
    }

    /// Sets the party that must act.
    pub fn up_to(self, party: Party) -> Self {
        Self { party: party.into(), ..self }
    }

    /// Lists blockers for a status, which has room for only a few.
    pub fn list(blockers: &[Self]) -> String {
        Self::list_at_most(blockers, MAX_BLOCKERS_IN_STATUS)
    }

    pub fn list_at_most(blockers: &[Self], shown: usize) -> String {
        let named = Vec::from_iter(blockers.iter().take(shown).map(Self::to_string)).join(", ");
        let more = if blockers.len() > shown { format!(" and {} more", blockers.len() - shown) } else { String::new() };
        let parties = BTreeSet::from_iter(blockers.iter().map(|blocker| blocker.party().words()));
        format!("{named}{more} (to act: {})", Vec::from_iter(parties).join(" and "))
    }
}

impl Party {
    pub fn words(self) -> &'static str {
        match self {
            Self::ProjectOwner => "the owner of the cloud project",
            Self::CloudOperator => "the cloud's operator, if it lasts",
            Self::PlatformOperator | Self::Unspecified => "the platform's operator",
        }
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
