//! One object's plan, as a diff.

use console::Style;
use itertools::Itertools;
use trowel_api::{
    UNKNOWN,
    v1::{Difference, Pool, Quota, cloud_change::Action, pool::Effect},
};

use super::answer::Answer;
use crate::cli::page::{Page, count};

/// How many changes are shown of those that differ only in their object, as those of a thousand Machines do.
const ALIKE: usize = 5;

pub fn show(page: &mut Page, answer: &Answer) {
    let plan = &answer.plan;
    heading(page, answer);
    for change in &plan.cloud_changes {
        let id = if change.id == UNKNOWN || change.id == change.name { "" } else { &change.id };
        entry(page, change.action(), &format!("{} {}", change.kind, change.name), id, &change.differences);
    }
    for alike in
        plan.kubernetes_changes.chunk_by(|a, b| (a.action, &a.kind, &a.reason) == (b.action, &b.kind, &b.reason))
    {
        for edit in alike.iter().take(ALIKE) {
            entry(
                page,
                edit.action,
                &format!("{} {}", edit.kind, edit.name),
                &format!("({})", edit.reason),
                &edit.differences,
            );
        }
        if alike.len() > ALIKE {
            page.text(4, &format!("and {} more alike", alike.len() - ALIKE), Style::new().dim());
        }
    }
    for pool in &plan.pools {
        show_pool(page, pool);
    }
    show_quotas(page, answer);
    if !answer.is_news() && answer.skipped.is_none() {
        page.text(2, "no changes", Style::new().dim());
    }
    remarks(page, answer);
    page.blank();
}

/// Says whether the new machines fit, with the surge of each roll. A quota that is too small has a warning too.
fn show_quotas(page: &mut Page, answer: &Answer) {
    let plan = &answer.plan;
    let describe = |quota: &Quota| match quota.limit {
        Some(limit) => format!("{} +{} ({} of {limit} in use)", quota.what, quota.needed, quota.used),
        None => format!("{} +{} (no limit)", quota.what, quota.needed),
    };
    let fits = |quota: &Quota| quota.limit.is_none_or(|limit| quota.needed <= limit.saturating_sub(quota.used));
    let needs = plan.quotas.iter().map(describe).join(", ");
    let rolls = plan.pools.iter().any(|pool| pool.effect() == Effect::Roll && pool.affected > 0);
    if plan.quotas.iter().any(|quota| !fits(quota)) {
        page.text(2, &format!("! the quota does not hold this: {needs}"), Style::new().red().bold());
    } else if !plan.quotas.is_empty() {
        page.text(2, &format!("· the quota holds this: {needs}"), Style::new().dim());
    } else if rolls {
        page.text(2, "· Trowel cannot tell whether the cloud has room for the surge", Style::new().yellow());
    }
}

fn show_pool(page: &mut Page, pool: &Pool) {
    let loses_machines = matches!(pool.effect(), Effect::Roll | Effect::Delete | Effect::Unknown) || pool.outdated > 0;
    let (mark, style) = match pool.effect() {
        _ if loses_machines => ("  ! ", Style::new().red().bold()),
        Effect::None => ("  · ", Style::new().dim()),
        _ => ("  · ", Style::new().yellow()),
    };
    page.line((mark, style.clone()), &[(&format!("pool {} {}", pool.name, state_of(pool)), style)]);
    for cause in &pool.causes {
        show_cause(page, cause);
    }
}

/// What goes on already, and then what the operation would add to that.
fn state_of(pool: &Pool) -> String {
    if pool.outdated == 0 {
        return effect(pool);
    }
    let rolling = format!("is rolling: {}", roll_progress(pool));
    match pool.effect() {
        Effect::None | Effect::Unspecified => rolling,
        Effect::Scale => format!("{rolling}; it also goes from {} to {}", pool.machines, pool.machines_after),
        _ => format!("{rolling}; besides, it {}", effect(pool)),
    }
}

pub fn roll_progress(pool: &Pool) -> String {
    // A roll's surge can leave more old machines than the pool is to have.
    let machines = pool.machines.max(pool.outdated);
    format!("{} of {} still on an older class", pool.outdated, count(machines, "machine"))
}

pub fn heading(page: &mut Page, answer: &Answer) {
    let slash = if answer.namespace.is_empty() { "" } else { "/" };
    let title = format!("{} {}{slash}{}", answer.kind, answer.namespace, answer.name);
    let operation = match answer.operation {
        None | Some("reconcile") => String::new(),
        Some(other) => format!(" ({other})"),
    };
    page.text(0, &format!("{}{operation}", title.trim_start()), Style::new().bold());
}

/// Why it was skipped, its notices and warnings, and its failure.
pub fn remarks(page: &mut Page, answer: &Answer) {
    if let Some(reason) = &answer.skipped {
        page.line(("  skipped: ", Style::new().dim()), &[(reason, Style::new().dim())]);
    }
    for notice in &answer.notices {
        page.line(("  note: ", Style::new().yellow()), &[(&notice.message, Style::new())]);
    }
    for warning in &answer.plan.warnings {
        page.line(("  warning: ", Style::new().yellow()), &[(warning, Style::new())]);
    }
    if let Some(cause) = failure(answer) {
        page.line(("  error: ", Style::new().red().bold()), &[(&cause, Style::new())]);
    }
}

pub fn failure(answer: &Answer) -> Option<String> {
    let place = answer.source.as_ref().map(|source| format!("{source}: ")).unwrap_or_default();
    answer.plan.failure.as_ref().map(|failure| format!("{place}{}", failure.message))
}

pub fn effect(pool: &Pool) -> String {
    let Pool { machines, machines_after: after, affected, .. } = *pool;
    let scales = if machines == after { String::new() } else { format!(", and goes from {machines} to {after}") };
    match pool.effect() {
        Effect::Roll => format!("rolls: {} to replace{scales}", count(affected, "machine")),
        Effect::UpdateInPlace => format!("is updated in place: {}{scales}", count(affected, "machine")),
        Effect::Held => format!("is held: {} would be replaced or updated{scales}", count(affected, "machine")),
        Effect::Delete => format!("is deleted, with {}", count(machines, "machine")),
        Effect::Scale => format!("does not roll, and goes from {machines} to {}", count(after, "machine")),
        Effect::Unknown => format!("may roll: Trowel cannot tell; it has {}{scales}", count(machines, "machine")),
        Effect::None | Effect::Unspecified => format!("does not roll, and keeps its {}", count(machines, "machine")),
    }
}

fn entry(page: &mut Page, action: Action, what: &str, aside: &str, differences: &[Difference]) {
    let (mark, style) = match action {
        Action::Create => ("  + ", Style::new().green()),
        Action::Delete => ("  - ", Style::new().red()),
        Action::Update | Action::Unspecified => ("  ~ ", Style::new().yellow()),
    };
    let aside = if aside.is_empty() { String::new() } else { format!(" {aside}") };
    page.line((mark, style.clone()), &[(what, style), (&aside, Style::new().dim())]);
    for difference in differences {
        show_difference(page, difference);
    }
}

fn show_difference(page: &mut Page, Difference { field, before, after }: &Difference) {
    let label = format!("{field}: ");
    let label = (label.as_str(), Style::new());
    let old = (before.as_str(), Style::new().red());
    let new = (after.as_str(), Style::new().green());
    if before.is_empty() {
        page.line(("      + ", Style::new().green()), &[label, new]);
    } else if after.is_empty() {
        page.line(("      - ", Style::new().red()), &[label, old]);
    } else {
        page.line(("      ~ ", Style::new().yellow()), &[label, old, (" → ", Style::new()), new]);
    }
}

/// Shows a difference that makes a pool roll, or would.
fn show_cause(page: &mut Page, Difference { field, before, after }: &Difference) {
    let label = format!("because of {field}: ");
    let mut parts = vec![(label.as_str(), Style::new())];
    if before.is_empty() {
        parts.push((after, Style::new().green()));
    } else {
        let after = if after.is_empty() { "none" } else { after };
        parts.push((before, Style::new().red()));
        parts.push((" → ", Style::new()));
        parts.push((after, Style::new().green()));
    }
    page.line(("      ", Style::new()), &parts);
}
