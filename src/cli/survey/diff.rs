//! One object's plan, as a diff.

use console::Style;
use trowel_api::{
    UNKNOWN,
    v1::{Difference, Pool, cloud_change::Action, pool::Effect},
};

use super::{
    page::{Page, count},
    sources::Answer,
};

/// Of changes that differ only in their object, as those of a thousand Machines do.
const ALIKE: usize = 5;

pub fn show(page: &mut Page, answer: &Answer) {
    let plan = &answer.plan;
    heading(page, answer);
    for change in &plan.cloud_changes {
        let id = Some(change.id.as_str()).filter(|id| ![UNKNOWN, &change.name].contains(id)).unwrap_or_default();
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
    plan.pools.iter().for_each(|pool| show_pool(page, pool));
    if !answer.is_news() && answer.skipped.is_none() {
        page.text(2, "no changes", Style::new().dim());
    }
    remarks(page, answer);
    page.blank();
}

fn show_pool(page: &mut Page, pool: &Pool) {
    let loses_machines = matches!(pool.effect(), Effect::Roll | Effect::Delete) || pool.outdated > 0;
    let (mark, style) = match pool.effect() {
        _ if loses_machines => ("  ! ", Style::new().red().bold()),
        Effect::None => ("  · ", Style::new().dim()),
        _ => ("  · ", Style::new().yellow()),
    };
    page.line((mark, style.clone()), &[(&format!("pool {} {}", pool.name, state_of(pool)), style)]);
    pool.causes.iter().for_each(|cause| difference(page, "because of ", cause));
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
    let operation = answer.operation.filter(|it| *it != "reconcile").map(|it| format!(" ({it})")).unwrap_or_default();
    page.text(0, &format!("{}{operation}", title.trim_start()), Style::new().bold());
}

/// Why it was skipped, its notices and warnings, and its failure.
pub fn remarks(page: &mut Page, answer: &Answer) {
    answer
        .skipped
        .iter()
        .for_each(|reason| page.line(("  skipped: ", Style::new().dim()), &[(reason, Style::new().dim())]));
    for notice in &answer.notices {
        page.line(("  note: ", Style::new().yellow()), &[(&notice.message, Style::new())]);
    }
    answer.plan.warnings.iter().for_each(|it| page.line(("  warning: ", Style::new().yellow()), &[(it, Style::new())]));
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
    differences.iter().for_each(|it| difference(page, "", it));
}

fn difference(page: &mut Page, preface: &str, Difference { field, before, after }: &Difference) {
    let field = format!("{preface}{field}: ");
    let plain = Style::new();
    let [old, new] = [(before.as_str(), Style::new().red()), (after.as_str(), Style::new().green())];
    let (mark, values) = match (before.is_empty(), after.is_empty()) {
        _ if !preface.is_empty() && before.is_empty() => (("      ", plain.clone()), vec![new]),
        _ if !preface.is_empty() => (
            ("      ", plain.clone()),
            vec![old, (" → ", plain.clone()), if after.is_empty() { ("none", new.1) } else { new }],
        ),
        (true, _) => (("      + ", new.1.clone()), vec![new]),
        (_, true) => (("      - ", old.1.clone()), vec![old]),
        _ => (("      ~ ", Style::new().yellow()), vec![old, (" → ", plain.clone()), new]),
    };
    page.line(mark, &[vec![(field.as_str(), plain)], values].concat());
}
