//! The result of an operation on one object, and how it is printed.

use std::{collections::BTreeMap, time::Duration};

use console::style;
use serde::Serialize;
use serde_json::Value;
use trowel_api::{
    Actuator, Operation,
    json::text_at,
    memory::Memory,
    v1::{Change, ChangeRecord, CloudChange, Failure, change, cloud_change::Action},
};

use super::terminal::{safe, say};

/// What an operation on one object came to. This is also the JSON output.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub succeeded: bool,
    pub failure: Option<Failure>,
    /// What only a cluster's own controllers could bring about, and so ended the operation early.
    pub awaited: Option<String>,
    pub cloud_changes: Vec<CloudChange>,
    pub changes: Vec<Change>,
    pub records: Vec<ChangeRecord>,
    pub warnings: Vec<String>,
    /// The object with its new status, for the next operation.
    pub object: Value,
    #[serde(skip)]
    pub took: Duration,
}

impl Summary {
    pub fn is_done(&self) -> bool {
        self.succeeded && self.awaited.is_none()
    }

    /// The object as it now is or, after a dry run, would be.
    pub fn outcome(&self) -> Value {
        let mut memory = Memory::new(self.object.clone(), []);
        // Changes to other objects fail, and do not matter here.
        for change in &self.changes {
            let _ = memory.change(change);
        }
        memory.subject
    }

    pub fn print(&self, operation: Operation, dry_run: bool) {
        list_differences(self, dry_run);
        list_changes(self);
        list_entries(self);
        for warning in &self.warnings {
            say(format_args!("  {} {}", style("warning:").yellow(), safe(warning)));
        }
        verdict(self, operation, dry_run);
    }
}

/// A dry run shows the fields of every change. A real run shows only those that it has repaired.
fn list_differences(summary: &Summary, dry_run: bool) {
    for change in &summary.cloud_changes {
        if (dry_run || change.action() == Action::Update) && !change.differences.is_empty() {
            say(safe(&format!("  {} {}", change.kind, change.name)));
            for difference in &change.differences {
                say(style(safe(&format!("    {difference}"))).dim());
            }
        }
    }
}

/// The writes that a shim would make, other than to the object itself.
fn list_changes(summary: &Summary) {
    const LISTED: usize = 12;
    let kind = |change: &Change| change.target.as_ref().map(|target| target.kind.clone()).unwrap_or_default();
    let changes: Vec<_> = summary.changes.iter().filter(|change| kind(change) != summary.kind).collect();
    if !changes.is_empty() {
        say("  in the seed cluster:");
    }
    for alike in changes.chunk_by(|a, b| kind(a) == kind(b) && a.reason == b.reason) {
        for change in alike.iter().take(LISTED) {
            let what = change.to_string().replace(&format!(" {}/", summary.namespace), " ");
            say(format_args!("    {} {}", safe(&what), style(format_args!("({})", safe(&change.reason))).dim()));
        }
        if alike.len() > LISTED {
            say(format_args!("    and {} more alike", alike.len() - LISTED));
        }
    }
}

/// What a Kubermatic Cluster must record: without it, nothing says what is the cluster's own.
fn list_entries(summary: &Summary) {
    if summary.kind != Actuator::Cluster.kind() {
        return;
    }
    let mut entries = BTreeMap::new();
    for change in &summary.changes {
        if let Some(change::Action::Patch(patch)) = &change.action {
            collect_entries("", &patch.body(), &mut entries);
        }
    }
    if !entries.is_empty() {
        say("  in the Cluster:");
    }
    for (field, value) in entries {
        let text = |value: &Value| value.as_str().map_or("none".to_owned(), safe);
        let value = match value.as_array().map(Vec::as_slice) {
            Some(items @ [_, ..]) => items.iter().map(|item| format!("\n      {}", text(item))).collect(),
            _ if value.is_number() => format!(" {value}"),
            _ => format!(" {}", text(&value)),
        };
        say(style(format_args!("    {}:{value}", safe(field.trim_start_matches('.')))).dim());
    }
}

fn collect_entries(field: &str, merge: &Value, entries: &mut BTreeMap<String, Value>) {
    if let Some(fields) = merge.as_object() {
        for (key, value) in fields {
            collect_entries(&format!("{field}.{key}"), value, entries);
        }
    } else {
        entries.insert(field.to_owned(), merge.clone());
    }
}

/// Such as "2 created, 1 deleted".
fn count_cloud_changes(changes: &[CloudChange], dry_run: bool) -> String {
    let mut counts = Vec::new();
    for action in [Action::Create, Action::Update, Action::Delete] {
        let count = changes.iter().filter(|change| change.action() == action).count();
        let (verb, _, past) = action.words();
        if count > 0 {
            counts.push(if dry_run { format!("{count} to {verb}") } else { format!("{count} {past}") });
        }
    }
    if counts.is_empty() { "no change in the cloud".to_owned() } else { counts.join(", ") }
}

fn verdict(summary: &Summary, operation: Operation, dry_run: bool) {
    let counts = count_cloud_changes(&summary.cloud_changes, dry_run);
    let took = format!("{:.1} s", summary.took.as_secs_f32());
    if let Some(awaited) = &summary.awaited {
        return say(format_args!("{} after {took}, with {counts}: {}", style("Waiting").cyan().bold(), safe(awaited)));
    }
    let Some(failure) = &summary.failure else {
        let address = text_at(&summary.object, "/status/egressCIDRs/0");
        let shown = !address.is_empty() && !dry_run && matches!(operation, Operation::Reconcile | Operation::Restore);
        let egress = if shown { format!("; egress from {}", safe(address)) } else { String::new() };
        return say(format_args!("{} in {took}: {counts}{egress}", style("Done").green().bold()));
    };
    say(format_args!("{} after {took}, with {counts}: {}", style("Failed").red().bold(), safe(&failure.message)));
    if !failure.codes.is_empty() {
        say(format_args!("  codes: {}", safe(&failure.codes.join(", "))));
    }
}
