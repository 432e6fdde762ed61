//! The record of a change, as a sentence and as a line of the log.

use std::fmt;

use crate::{
    text::printable,
    v1::{ChangeRecord, Difference, change_record::Field},
};

/// The target of a record's log line, which is written at every log level.
pub const LOG_TARGET: &str = "trowel_record";
const MAX_TEXT: usize = 300;

/// The values of a request's `cause`.
pub mod cause {
    pub const SPEC: &str = "spec";
    pub const DRIFT: &str = "drift";
    pub const TAKEOVER: &str = "takeover";
    pub const DELETION: &str = "deletion";
    pub const MIGRATION: &str = "migration";
    pub const PRUNE: &str = "prune";
}

impl ChangeRecord {
    /// What has changed. [`Self::within`] adds where and why. The texts are made printable, because anybody can choose
    /// a name in a cloud.
    pub fn new(action: &str, kind: &str, name: &str, id: &str, differences: &[Difference]) -> Self {
        let field = |difference: &Difference| Field {
            name: printable(&difference.field, MAX_TEXT),
            before: printable(&difference.before, MAX_TEXT),
            after: printable(&difference.after, MAX_TEXT),
        };
        Self {
            action: action.to_owned(),
            kind: kind.to_owned(),
            name: printable(name, MAX_TEXT),
            id: printable(id, MAX_TEXT),
            fields: differences.iter().map(field).collect(),
            ..Self::default()
        }
    }

    /// Takes the fields that all records of one call share from that call's `origin`.
    pub fn within(self, origin: &Self) -> Self {
        let Self { cluster, cause, generation, version, .. } = origin.clone();
        Self { cluster, cause, generation, version, ..self }
    }

    pub fn log(&self) {
        tracing::info!(
            target: LOG_TARGET,
            cluster = %self.cluster,
            action = %self.action,
            resource = self.kind,
            name = self.name,
            id = self.id,
            changes = self.changes(),
            cause = %self.cause,
            generation = self.generation,
            request_ids = self.request_ids.join(" "),
            version = %self.version,
            unfinished = self.unfinished,
            "{}",
            self.headline()
        );
    }

    /// Such as "created network shoot--dev--demo".
    pub fn headline(&self) -> String {
        let verb = match self.action.as_str() {
            action if self.unfinished => format!("tried to {action}"),
            "roll" => "rolled".to_owned(),
            action => format!("{action}d"),
        };
        let machines = if self.machines > 0 { format!(", with {} machine(s)", self.machines) } else { String::new() };
        format!("{verb} {} {}{machines}", self.kind, self.name)
    }

    /// Such as "size: 1 → 2; image: a → b".
    pub fn changes(&self) -> String {
        Vec::from_iter(self.fields.iter().map(Field::to_string)).join("; ")
    }

    /// The cause in words.
    pub fn reason(&self) -> String {
        match self.cause.as_str() {
            cause::SPEC if self.generation > 0 => format!("generation {} of the spec", self.generation),
            cause::SPEC => "the spec".to_owned(),
            cause::DRIFT => cause::DRIFT.to_owned(),
            other => format!("a {other}"),
        }
    }
}

/// The fields come last, since an event has room for only so many.
impl fmt::Display for ChangeRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.headline())?;
        if !self.id.is_empty() && self.id != self.name {
            write!(f, " ({})", self.id)?;
        }
        write!(f, " because of {} [Trowel {}", self.reason(), self.version)?;
        if let Some(first) = self.request_ids.first() {
            write!(f, ", request {first}")?;
        }
        if self.request_ids.len() > 1 {
            write!(f, " and {} more", self.request_ids.len() - 1)?;
        }
        write!(f, "]")?;
        if !self.fields.is_empty() {
            write!(f, ": {}", self.changes())?;
        }
        Ok(())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.before.as_str(), self.after.as_str()) {
            ("", after) => write!(f, "{}: {after}", self.name),
            (before, "") => write!(f, "{}: {before} → none", self.name),
            (before, after) => write!(f, "{}: {before} → {after}", self.name),
        }
    }
}
