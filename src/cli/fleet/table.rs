//! A whole seed on one screen.

use console::Style;
use itertools::Itertools;
use jiff::Timestamp;
use trowel_api::text::printable;
use trowel_shim::fleet::{ClusterStatus, Controller, Finding, State};

use super::groups::{self, Group, without_preface};
use crate::cli::page::Page;

/// How many lines one state gets, so that it cannot push the others off the screen.
const LINES_PER_STATE: usize = 6;
/// Up to this many clusters that are well get a line each.
const WELL_LISTED: usize = 12;
const MAX_DETAIL: usize = 300;
const HEADINGS: [&str; 4] = ["CLUSTER", "CONTROLLER", "STATE", "SINCE"];

struct Row {
    columns: [String; 4],
    detail: String,
    style: Style,
}

pub fn show(page: &mut Page, clusters: &[ClusterStatus], each: bool, now: Timestamp) {
    let mut rows =
        vec![Row { columns: HEADINGS.map(str::to_owned), detail: "DETAIL".to_owned(), style: Style::new().bold() }];
    let groups = groups::of(clusters, each);
    for of_one_state in groups.chunk_by(|a, b| a.finding.state == b.finding.state) {
        let (shown, hidden) =
            of_one_state.split_at(if each { of_one_state.len() } else { of_one_state.len().min(LINES_PER_STATE) });
        rows.extend(shown.iter().map(|group| Row::of(group, now)));
        if let Some(Group { finding, .. }) = hidden.first() {
            let names = hidden.iter().flat_map(|group| group.clusters.iter().copied()).unique().collect_vec();
            let columns = [some_of(&names), String::new(), finding.state.as_str().to_owned(), String::new()];
            rows.push(Row { columns, detail: "--each shows these too".to_owned(), style: colour(finding.state) });
        }
    }

    let well = clusters.iter().filter(|cluster| cluster.findings.is_empty()).collect_vec();
    let has_a_line_each = each || well.len() <= WELL_LISTED;
    let by_line =
        well.iter().into_group_map_by(|cluster| (has_a_line_each.then_some(&cluster.name), cluster.controller));
    for ((_, controller), clusters) in by_line.into_iter().sorted_by_key(|(line, _)| *line) {
        let names = clusters.iter().map(|cluster| cluster.name.as_str()).collect_vec();
        let columns = [some_of(&names), controller.as_str().to_owned(), "ok".to_owned(), String::new()];
        rows.push(Row { columns, detail: String::new(), style: Style::new().green() });
    }

    let widths: [usize; 4] =
        std::array::from_fn(|index| rows.iter().map(|row| row.columns[index].len()).max().unwrap_or(0));
    for Row { columns, detail, style } in rows {
        let lead: String = columns.iter().zip(widths).map(|(text, width)| format!("{text:<width$}  ")).collect();
        let lead = if detail.is_empty() { lead.trim_end() } else { &lead };
        page.line((lead, style), &[(&detail, Style::new())]);
    }
}

impl Row {
    fn of(group: &Group<'_>, now: Timestamp) -> Self {
        let finding = &group.finding;
        Self {
            columns: [
                some_of(&group.clusters),
                Controller::as_str(group.controller).to_owned(),
                finding.state.as_str().to_owned(),
                age(finding.since, now),
            ],
            detail: describe(finding, MAX_DETAIL),
            style: colour(finding.state),
        }
    }
}

/// The codes, the cause in at most `limit` characters, and who must act.
pub fn describe(finding: &Finding, limit: usize) -> String {
    let mut text = printable(without_preface(&finding.message), limit);
    if !finding.codes.is_empty() {
        text = format!("{}: {text}", finding.codes.join(", "));
    }
    if !finding.to_act.is_empty() && !text.contains("(to act: ") {
        text += &format!(" (to act: {})", finding.to_act);
    }
    text
}

fn some_of(names: &[&str]) -> String {
    match names {
        [first, others @ ..] if !others.is_empty() => format!("{first} and {} more", others.len()),
        _ => names.concat(),
    }
}

pub fn colour(state: State) -> Style {
    match state {
        State::Failing | State::Stuck => Style::new().red(),
        State::Paused | State::Drifted | State::Held => Style::new().yellow(),
        State::Rolling => Style::new().cyan(),
    }
}

/// As kubectl writes an age, such as `90s` or `3h`.
pub fn age(since: Option<Timestamp>, now: Timestamp) -> String {
    let Some(since) = since else { return "-".to_owned() };
    match now.duration_since(since).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
