//! What the plans of all clusters come to: the table, the verdict and the exit code.

use std::collections::BTreeSet;

use console::Style;
use serde::Serialize;
use trowel_api::v1::{Pool, cloud_change::Action, pool::Effect};

use super::{answer::Answer, diff, notice::Topic};
use crate::cli::page::{Page, count};

/// How many lines are listed under each row of the table. The plans above it have them all.
const LISTED: usize = 20;

/// This is also the JSON output. A cluster may count in several rows.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub clusters: usize,
    /// Those that are in no other row.
    unchanged: Row,
    cloud_writes: Row,
    kubernetes_writes: Row,
    /// These five count pools.
    rolling_pools: Row,
    pools_in_mid_roll: Row,
    updated_pools: Row,
    deleted_pools: Row,
    held_pools: Row,
    ineffective_holds: Row,
    replaced_firewalls: Row,
    last_operation_failed: Row,
    unfinished: Row,
    paused: Row,
    cannot_tell: Row,
    with_warnings: Row,
    failed: Row,
    skipped: Row,
    /// This one counts documents and files.
    not_planned: Row,
    #[serde(skip)]
    creations: usize,
    #[serde(skip)]
    updates: usize,
    #[serde(skip)]
    deletions: usize,
    #[serde(skip)]
    planned_objects: usize,
}

#[derive(Default, Serialize)]
#[serde(transparent)]
struct Row {
    count: usize,
    #[serde(skip)]
    lines: Vec<(String, String)>,
}

impl Tally {
    pub fn add(&mut self, cluster: &str, answers: &[Answer]) {
        self.clusters += 1;
        self.planned_objects += answers.iter().filter(|answer| answer.skipped.is_none()).count();
        if answers.iter().all(|answer| !answer.is_news() && answer.skipped.is_none()) {
            self.unchanged.count += 1;
        }
        self.add_writes(cluster, answers);
        let plans = || answers.iter().map(|answer| &answer.plan);
        for pool in plans().flat_map(|plan| &plan.pools) {
            self.add_pool(cluster, pool);
        }

        let hold_notes = BTreeSet::from_iter(plans().flat_map(|plan| &plan.pools).flat_map(|pool| &pool.hold_notes));
        self.ineffective_holds.add(cluster, joined(hold_notes.iter().copied().cloned()));
        let warnings = plans().flat_map(|plan| &plan.warnings).filter(|warning| !hold_notes.contains(warning));
        self.with_warnings.add(cluster, first_of(&Vec::from_iter(warnings)));

        for (row, topics) in [
            (&mut self.last_operation_failed, &[Topic::LastOperationFailed][..]),
            (&mut self.unfinished, &[Topic::Unfinished]),
            (&mut self.paused, &[Topic::Paused, Topic::PausedByOperator]),
            (&mut self.cannot_tell, &[Topic::CannotTell]),
        ] {
            let notices = answers.iter().flat_map(|answer| {
                let on_topic = answer.notices.iter().filter(|notice| topics.contains(&notice.topic));
                on_topic.map(|notice| format!("{}: {}", answer.kind, notice.message))
            });
            row.add(cluster, joined(notices));
        }
        self.failed.add(cluster, answers.iter().find_map(diff::failure));
        self.skipped.add(cluster, answers.iter().find_map(|answer| answer.skipped.clone()));
        // Whoever names an object in a file wants an answer about that one.
        for answer in answers {
            if let Some(source) = &answer.source {
                self.not_planned.add(source, answer.skipped.clone());
            }
        }
    }

    /// For a document or a file that had no part in any plan.
    pub fn add_gap(&mut self, gap: &Answer) {
        let reason = gap.plan.failure.as_ref().map(|failure| failure.message.clone());
        self.not_planned.add(gap.source.as_deref().unwrap_or_default(), reason);
    }

    /// Returns 1 if the plan is incomplete, 2 if something would or might change or is under way, and otherwise 0.
    pub fn exit_code(&self) -> u8 {
        if self.failed.count + self.not_planned.count > 0 || self.planned_objects == 0 {
            1
        } else if self.has_writes() || !self.is_at_rest() || self.rolling_pools.count + self.cannot_tell.count > 0 {
            2
        } else {
            0
        }
    }

    fn has_writes(&self) -> bool {
        self.cloud_writes.count + self.kubernetes_writes.count > 0
    }

    fn is_at_rest(&self) -> bool {
        let rows = [&self.pools_in_mid_roll, &self.ineffective_holds, &self.last_operation_failed, &self.unfinished];
        rows.iter().all(|row| row.count == 0)
    }

    fn add_writes(&mut self, cluster: &str, answers: &[Answer]) {
        let in_cloud = answers.iter().flat_map(|answer| &answer.plan.cloud_changes);
        let in_seed = answers.iter().flat_map(|answer| &answer.plan.kubernetes_changes);
        let replacement = in_seed.clone().find(|edit| edit.replaces == "firewall");
        self.replaced_firewalls.add(cluster, replacement.map(|edit| edit.name.clone()));

        let in_cloud = Vec::from_iter(in_cloud.map(|change| (change.action(), &change.kind)));
        let in_seed = Vec::from_iter(in_seed.map(|edit| (edit.action, &edit.kind)));
        for (action, _) in in_cloud.iter().chain(&in_seed) {
            match action {
                Action::Create => self.creations += 1,
                Action::Update => self.updates += 1,
                Action::Delete => self.deletions += 1,
                Action::Unspecified => {}
            }
        }
        for (row, changes) in [(&mut self.cloud_writes, in_cloud), (&mut self.kubernetes_writes, in_seed)] {
            let words =
                BTreeSet::from_iter(changes.iter().map(|(action, kind)| format!("{} {kind}", action.words().0)));
            row.add(cluster, (!words.is_empty()).then(|| Vec::from_iter(words).join(", ")));
        }
    }

    fn add_pool(&mut self, cluster: &str, pool: &Pool) {
        let name = &pool.name;
        let causes = Vec::from_iter(pool.causes.iter().map(|cause| cause.field.as_str())).join(", ");
        let affected = Some(format!("{name}: {}, because of {causes}", count(pool.affected, "machine")));
        match pool.effect() {
            Effect::Roll => self.rolling_pools.add(cluster, affected),
            Effect::UpdateInPlace => self.updated_pools.add(cluster, affected),
            Effect::Held => self.held_pools.add(cluster, affected),
            Effect::Delete => {
                self.deleted_pools.add(cluster, Some(format!("{name}: {}", count(pool.machines, "machine"))))
            }
            Effect::Unknown | Effect::Scale | Effect::None | Effect::Unspecified => {}
        }
        if pool.outdated > 0 {
            self.pools_in_mid_roll.add(cluster, Some(format!("{name}: {}", diff::roll_progress(pool))));
        }
    }

    pub fn verdict(&self) -> Page {
        let Self { creations, updates, deletions, .. } = self;
        let (verdict, style) = if self.failed.count > 0 {
            ("The plan is incomplete, because of the error above.".to_owned(), Style::new().red())
        } else if self.planned_objects == 0 {
            ("Skipped, so nothing was planned.".to_owned(), Style::new().red())
        } else if self.not_planned.count > 0 {
            ("The plan is incomplete: not all that -f names was planned.".to_owned(), Style::new().red())
        } else if self.has_writes() {
            (
                format!("Plan: {creations} to add, {updates} to change, {deletions} to delete.{}", self.remarks()),
                Style::new(),
            )
        } else if self.rolling_pools.count + self.cannot_tell.count > 0 {
            (format!("Trowel itself would write nothing.{}", self.remarks()), Style::new().yellow())
        } else if !self.is_at_rest() {
            (
                format!("Nothing more would be written, but the cluster is not at rest.{}", self.remarks()),
                Style::new().yellow(),
            )
        } else {
            (format!("No changes.{}", self.remarks()), Style::new().green())
        };
        let mut page = Page::new();
        page.text(0, &verdict, style.bold());
        page
    }

    /// The sentences after the verdict, each with a space before it.
    fn remarks(&self) -> String {
        let about_pools = [
            (&self.rolling_pools, "would roll", "would roll"),
            (&self.pools_in_mid_roll, "is rolling", "are rolling"),
            (&self.held_pools, "is held", "are held"),
        ];
        let mut remarks = String::new();
        for (row, of_one, of_many) in about_pools.into_iter().filter(|(row, ..)| row.count > 0) {
            remarks += &format!(" {} {}.", count(row.count, "pool"), if row.count == 1 { of_one } else { of_many });
        }
        for (row, sentence) in [
            (&self.cannot_tell, " Trowel cannot tell all that the edit does."),
            (&self.ineffective_holds, " A hold does not do all that it says."),
            (&self.last_operation_failed, " The last operation failed."),
            (&self.unfinished, " Earlier work has not ended."),
            (&self.paused, " No controller works on it for now."),
            (&self.skipped, " A part of it was skipped."),
        ] {
            if row.count > 0 {
                remarks += sentence;
            }
        }
        remarks
    }

    pub fn table(&self) -> Page {
        let green = Style::new().green();
        let yellow = Style::new().yellow();
        let red = Style::new().red();
        let cyan = Style::new().cyan();
        let mut page = Page::new();
        page.text(
            0,
            &format!("{} planned; nothing was written:", count(self.clusters, "cluster")),
            Style::new().bold(),
        );
        self.unchanged.show(&mut page, "unchanged", &green);
        self.cloud_writes.show(&mut page, "with cloud writes", &yellow);
        self.kubernetes_writes.show(&mut page, "with Kubernetes writes", &yellow);
        self.rolling_pools.show(&mut page, "pools would roll", &red);
        for (row, words, style) in [
            (&self.cannot_tell, "where Trowel cannot tell whether nodes roll", &red),
            (&self.pools_in_mid_roll, "pools in the middle of a roll", &red),
            (&self.updated_pools, "pools would be updated in place", &yellow),
            (&self.deleted_pools, "pools would be deleted", &red),
            (&self.held_pools, "pools held", &yellow),
            (&self.ineffective_holds, "with a hold that does not do all that it says", &red),
            (&self.replaced_firewalls, "would have the firewall replaced", &red),
            (&self.last_operation_failed, "whose last operation failed", &red),
            (&self.unfinished, "with work that has not ended", &yellow),
            (&self.paused, "paused", &cyan),
            (&self.with_warnings, "with warnings", &yellow),
            (&self.not_planned, "given with -f, but not planned", &red),
        ] {
            if row.count > 0 {
                row.show(&mut page, words, style);
            }
        }
        self.failed.show(&mut page, "failed", &red);
        self.skipped.show(&mut page, "skipped", &cyan);
        page
    }
}

impl Row {
    fn add(&mut self, cluster: &str, detail: Option<String>) {
        let Some(detail) = detail else { return };
        self.count += 1;
        if self.count <= LISTED {
            self.lines.push((cluster.to_owned(), detail));
        }
    }

    fn show(&self, page: &mut Page, words: &str, style: &Style) {
        let words = if self.count == 1 { words.replace("pools", "pool") } else { words.to_owned() };
        let style = if self.count == 0 { Style::new().dim() } else { style.clone().bold() };
        page.text(0, &format!("{:>6}  {words}", self.count), style);
        let width = self.lines.iter().map(|(cluster, _)| cluster.len()).max().unwrap_or(0);
        for (cluster, detail) in &self.lines {
            let cluster = format!("{cluster:<width$}  ");
            page.line(("          ", Style::new()), &[(&cluster, Style::new()), (detail, Style::new().dim())]);
        }
        if self.count > LISTED && !self.lines.is_empty() {
            page.text(10, &format!("and {} more", self.count - LISTED), Style::new().dim());
        }
    }
}

fn joined(sentences: impl Iterator<Item = String>) -> Option<String> {
    sentences.reduce(|all, next| format!("{all}; {next}"))
}

fn first_of(warnings: &[&String]) -> Option<String> {
    match warnings {
        [] => None,
        [only] => Some((*only).clone()),
        [first, others @ ..] => Some(format!("{first} (and {} more)", others.len())),
    }
}
