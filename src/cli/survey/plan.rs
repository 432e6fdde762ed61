//! `trowel plan`. Each cluster is printed as soon as it is planned, and then forgotten.

use std::process::ExitCode;

use console::Style;
use futures::{StreamExt, stream};
use serde::Serialize;
use trowel_api::v1::{cloud_change::Action, pool::Effect};
use trowel_gardener::firewall;

use super::{
    Args, diff,
    page::{Page, count, progress_bar},
    sources::{Answer, Question, Sources},
};
use crate::cli::{Output, display::say};

/// Of the lines under each row of the table. The plans above it have them all.
const LISTED: usize = 20;

/// This is also the JSON output. A cluster may count in several rows.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    clusters: usize,
    unchanged: Row,
    cloud_writes: Row,
    kubernetes_writes: Row,
    /// These three count pools.
    rolling_pools: Row,
    updated_pools: Row,
    deleted_pools: Row,
    replaced_firewalls: Row,
    failed: Row,
    skipped: Row,
    #[serde(skip)]
    actions: [usize; 3],
}

#[derive(Default, Serialize)]
#[serde(transparent)]
struct Row {
    count: usize,
    #[serde(skip)]
    lines: Vec<(String, String)>,
}

pub async fn run(args: Args, delete: bool) -> anyhow::Result<ExitCode> {
    let (sources, question) = (Sources::open(&args).await?, if delete { Question::Deletion } else { Question::Next });
    let (bar, mut summary, is_json) =
        (progress_bar(sources.units.len()), Summary::default(), args.output == Output::Json);
    let plans = stream::iter(&sources.units).map(async |unit| (unit, sources.ask(unit, question.clone()).await));
    let (mut plans, mut comma) = (plans.buffer_unordered(args.concurrency.get()), "");
    if is_json {
        bar.suspend(|| say(r#"{"results": ["#));
    }
    while let Some((unit, answers)) = plans.next().await {
        summary.add(unit.name(), &answers);
        let mut page = Page::new();
        for answer in &answers {
            let is_news =
                answer.plan.has_changes() || answer.plan.failure.is_some() || !answer.plan.warnings.is_empty();
            if is_json {
                let line = format!("{}{}", std::mem::replace(&mut comma, ","), serde_json::to_string(answer)?);
                bar.suspend(|| say(line));
            } else if is_news || !args.all_namespaces {
                diff::show(&mut page, answer);
            }
        }
        page.print(&bar);
        bar.inc(1);
    }
    bar.finish_and_clear();
    match args.output {
        Output::Json => say(format_args!(r#"], "summary": {}}}"#, serde_json::to_string(&summary)?)),
        Output::Text if args.all_namespaces || summary.clusters > 1 => summary.table().print(&bar),
        Output::Text => summary.verdict().print(&bar),
    }
    let has_changes = summary.cloud_writes.count + summary.kubernetes_writes.count > 0;
    Ok(ExitCode::from(if summary.failed.count > 0 { 1 } else { 2 * u8::from(has_changes) }))
}

pub(super) fn show(answer: Answer) {
    let (mut page, mut summary, bar) = (Page::new(), Summary::default(), progress_bar(1));
    diff::show(&mut page, &answer);
    page.print(&bar);
    summary.add("", &[answer]);
    summary.verdict().print(&bar);
}

impl Summary {
    fn add(&mut self, cluster: &str, answers: &[Answer]) {
        let plans = || answers.iter().map(|answer| &answer.plan);
        let in_cloud = Vec::from_iter(plans().flat_map(|it| &it.cloud_changes).map(|it| (it.action(), &it.kind)));
        let in_seed = Vec::from_iter(plans().flat_map(|it| &it.kubernetes_changes).map(|it| (it.action, &it.kind)));
        for (total, action) in self.actions.iter_mut().zip([Action::Create, Action::Update, Action::Delete]) {
            *total += in_cloud.iter().chain(&in_seed).filter(|(it, _)| *it == action).count();
        }
        for (row, changes) in [(&mut self.cloud_writes, &in_cloud), (&mut self.kubernetes_writes, &in_seed)] {
            let mut words = Vec::from_iter(changes.iter().map(|(action, kind)| format!("{} {kind}", action.words().0)));
            words.sort();
            words.dedup();
            row.add(cluster, (!words.is_empty()).then(|| words.join(", ")));
        }
        for pool in plans().flat_map(|plan| &plan.pools) {
            let causes = Vec::from_iter(pool.causes.iter().map(|cause| cause.field.as_str())).join(", ");
            let because = format!("{}: {}, because of {causes}", pool.name, count(pool.affected, "machine"));
            match pool.effect() {
                Effect::Roll => self.rolling_pools.add(cluster, Some(because)),
                Effect::UpdateInPlace => self.updated_pools.add(cluster, Some(because)),
                Effect::Delete => {
                    self.deleted_pools.add(cluster, Some(format!("{}: {}", pool.name, count(pool.machines, "machine"))))
                }
                _ => {}
            }
        }
        let replaced =
            plans().flat_map(|plan| &plan.kubernetes_changes).find(|it| it.reason.ends_with(firewall::REPLACES));
        self.replaced_firewalls.add(cluster, replaced.map(|edit| edit.name.clone()));
        let (failure, skipped) =
            (answers.iter().find_map(diff::failure), answers.iter().find_map(|it| it.skipped.clone()));
        self.unchanged.count +=
            usize::from(in_cloud.is_empty() && in_seed.is_empty() && failure.is_none() && skipped.is_none());
        self.failed.add(cluster, failure);
        self.skipped.add(cluster, skipped);
        self.clusters += 1;
    }

    fn verdict(&self) -> Page {
        let ([add, change, delete], mut page) = (self.actions, Page::new());
        let rolls = Some(self.rolling_pools.count).filter(|pools| *pools > 0);
        let rolls = rolls.map(|pools| format!(" {} would roll.", count(pools, "pool"))).unwrap_or_default();
        let (verdict, style) = match (self.failed.count, add + change + delete) {
            (0, 0) if self.unchanged.count == 0 => ("Skipped.".to_owned(), Style::new().cyan()),
            (0, 0) => ("No changes.".to_owned(), Style::new().green()),
            (0, _) => (format!("Plan: {add} to add, {change} to change, {delete} to delete.{rolls}"), Style::new()),
            _ => ("The plan is incomplete, because of the error above.".to_owned(), Style::new().red()),
        };
        page.text(0, &verdict, style.bold());
        page
    }

    fn table(&mut self) -> Page {
        let mut page = Page::new();
        page.text(
            0,
            &format!("{} planned; nothing was written:", count(self.clusters, "cluster")),
            Style::new().bold(),
        );
        let rows = [
            (&mut self.unchanged, "unchanged", Style::new().green()),
            (&mut self.cloud_writes, "with cloud writes", Style::new().yellow()),
            (&mut self.kubernetes_writes, "with Kubernetes writes", Style::new().yellow()),
            (&mut self.rolling_pools, "pools would roll", Style::new().red()),
            (&mut self.failed, "failed", Style::new().red()),
            (&mut self.skipped, "skipped", Style::new().cyan()),
        ];
        // Those that are rare show only if they hold something.
        let rare = [
            (&mut self.updated_pools, "pools would be updated in place", Style::new().yellow()),
            (&mut self.deleted_pools, "pools would be deleted", Style::new().red()),
            (&mut self.replaced_firewalls, "would have the firewall replaced", Style::new().red()),
        ];
        let mut rows = Vec::from(rows);
        rows.splice(4..4, rare.into_iter().filter(|(row, ..)| row.count > 0));
        for (row, words, style) in rows {
            let words = if row.count == 1 { words.replace("pools", "pool") } else { words.to_owned() };
            page.text(
                0,
                &format!("{:>6}  {words}", row.count),
                if row.count == 0 { Style::new().dim() } else { style.bold() },
            );
            row.lines.sort();
            let width = row.lines.iter().map(|(cluster, _)| cluster.len()).max().unwrap_or(0);
            for (cluster, detail) in &row.lines {
                page.line(
                    ("          ", Style::new()),
                    &[(&format!("{cluster:<width$}  "), Style::new()), (detail, Style::new().dim())],
                );
            }
            if row.count > LISTED && !row.lines.is_empty() {
                page.text(10, &format!("and {} more", row.count - LISTED), Style::new().dim());
            }
        }
        page
    }
}

impl Row {
    fn add(&mut self, cluster: &str, detail: Option<String>) {
        self.count += usize::from(detail.is_some());
        self.lines.extend(detail.filter(|_| self.count <= LISTED).map(|detail| (cluster.to_owned(), detail)));
    }
}
