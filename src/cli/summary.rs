//! What is said once an operation has ended.

use std::collections::BTreeMap;

use console::style;
use serde_json::Value;
use trowel_api::{
    Actuator, Operation,
    json::text_at,
    v1::{Change, CloudChange, change, cloud_change::Action},
};

use super::{
    display::{safe, say},
    operate::{Job, Summary},
};

pub fn print(job: Job, summary: &Summary) {
    // What a new resource was given is of interest beforehand, and what was repaired afterwards too.
    let explained = |change: &&CloudChange| job.dry_run || change.action() == Action::Update;
    for change in summary.cloud_changes.iter().filter(explained).filter(|change| !change.differences.is_empty()) {
        say(safe(&format!("  {} {}", change.kind, change.name)));
        change.differences.iter().for_each(|difference| say(style(safe(&format!("    {difference}"))).dim()));
    }
    list_changes(summary);
    list_entries(summary);
    summary.warnings.iter().for_each(|warning| say(format_args!("  {} {}", style("warning:").yellow(), safe(warning))));
    verdict(job, summary);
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
    let mut entries = BTreeMap::new();
    for change in summary.changes.iter().filter(|_| summary.kind == Actuator::Cluster.kind()) {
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
    match merge.as_object() {
        Some(fields) => {
            fields.iter().for_each(|(key, value)| collect_entries(&format!("{field}.{key}"), value, entries))
        }
        None => drop(entries.insert(field.to_owned(), merge.clone())),
    }
}

fn verdict(job: Job, summary: &Summary) {
    let counts = [Action::Create, Action::Update, Action::Delete].into_iter().filter_map(|action| {
        let count = summary.cloud_changes.iter().filter(|change| change.action() == action).count();
        let (verb, _, past) = action.words();
        (count > 0).then(|| if job.dry_run { format!("{count} to {verb}") } else { format!("{count} {past}") })
    });
    let counts = counts.reduce(|all, next| format!("{all}, {next}")).unwrap_or("no change in the cloud".to_owned());
    let took = format!("{:.1} s", summary.took.as_secs_f32());
    if let Some(awaited) = &summary.awaited {
        return say(format_args!("{} after {took}, with {counts}: {}", style("Waiting").cyan().bold(), safe(awaited)));
    }
    let Some(failure) = &summary.failure else {
        let address = text_at(&summary.object, "/status/egressCIDRs/0");
        let shown =
            !address.is_empty() && !job.dry_run && matches!(job.operation, Operation::Reconcile | Operation::Restore);
        let egress = if shown { format!("; egress from {}", safe(address)) } else { String::new() };
        return say(format_args!("{} in {took}: {counts}{egress}", style("Done").green().bold()));
    };
    say(format_args!("{} after {took}, with {counts}: {}", style("Failed").red().bold(), safe(&failure.message)));
    if !failure.codes.is_empty() {
        say(format_args!("  codes: {}", safe(&failure.codes.join(", "))));
    }
}
