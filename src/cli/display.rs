//! Showing an operation: a live line for each step on a terminal, plain lines in a pipe.

use std::{
    collections::{BTreeMap, HashMap},
    io::{IsTerminal, Write},
    time::Duration,
};

use console::{Style, Term, style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::Value;
use trowel_api::{
    Actuator, Operation,
    json::text_at,
    text::printable,
    v1::{Change, CloudChange, Progress, change, cloud_change::Action, progress::State},
};

use super::operate::{Job, Summary};

const UUID_LENGTH: usize = 36;

pub struct Display {
    mode: Mode,
    /// Each step's line, in the order of their first words.
    steps: Vec<(Progress, ProgressBar)>,
    /// What the steps of earlier passes changed. A later pass finds that "unchanged".
    changed: HashMap<String, Progress>,
}

enum Mode {
    Live(MultiProgress),
    Plain,
    Silent,
}

/// Prints a line. A reader that has gone, such as `head`, must not stop work in the cloud.
pub fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

impl Display {
    pub fn new() -> Self {
        let live = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        let mode = if std::io::stdout().is_terminal() && !live.is_hidden() { Mode::Live(live) } else { Mode::Plain };
        Self { mode, ..Self::silent() }
    }

    pub fn silent() -> Self {
        Self { mode: Mode::Silent, steps: Vec::new(), changed: HashMap::new() }
    }

    pub fn heading(&self, text: &str) {
        if !matches!(self.mode, Mode::Silent) {
            say(style(safe(text)).bold());
        }
    }

    pub fn progress(&mut self, progress: &Progress) {
        let known = self.steps.iter().position(|(shown, _)| shown.step == progress.step);
        let progress = match (progress.state(), self.changed.get(&progress.step)) {
            (State::Unchanged, Some(changed)) => changed.clone(),
            (State::Running, Some(_)) if progress.message == "reading" => return,
            _ => progress.clone(),
        };
        if progress.state() == State::Changed {
            self.changed.insert(progress.step.clone(), progress.clone());
        }
        let skipped = matches!(self.mode, Mode::Plain) && progress.state() == State::Running;
        if skipped || known.is_some_and(|index| self.steps[index].0 == progress) {
            return;
        }
        let bar = match (&self.mode, known) {
            (Mode::Live(_), Some(index)) => self.steps[index].1.clone(),
            (Mode::Live(live), None) => spinner(live),
            _ => ProgressBar::hidden(),
        };
        match self.mode {
            Mode::Live(_) => draw(&bar, &progress),
            Mode::Plain => say(format_args!("  {}", line(&progress))),
            Mode::Silent => {}
        }
        match known {
            Some(index) => self.steps[index].0 = progress,
            None => self.steps.push((progress, bar)),
        }
    }

    /// Where the cloud works in the background, a step ends as "waiting". Its change says what for.
    pub fn begun(&mut self, changes: &[CloudChange]) {
        for change in changes {
            let (step, message) = (format!("{} {}", change.kind, change.name), change.action().words().2.to_owned());
            let done = Progress { step: step.clone(), state: State::Changed.into(), message, id: change.id.clone() };
            self.changed.entry(step).or_insert(done);
        }
    }

    /// No later pass speaks of what has been deleted.
    pub fn done(&mut self) {
        let waiting = self.steps.iter().filter(|(shown, _)| shown.state() == State::Waiting);
        for done in Vec::from_iter(waiting.filter_map(|(shown, _)| self.changed.get(&shown.step).cloned())) {
            self.progress(&done);
        }
    }

    /// A step that waits has its own line, so this is only for a pause that would look like a hang.
    pub fn waiting(&self, message: &str, delay: Duration) {
        let line = format!("  pausing for {} s: {}", delay.as_secs(), safe(message));
        match &self.mode {
            _ if delay <= Duration::from_secs(10) => {}
            Mode::Live(live) => drop(live.println(line)),
            Mode::Plain => say(line),
            Mode::Silent => {}
        }
    }

    pub fn summary(self, job: Job, summary: &Summary) {
        match &self.mode {
            Mode::Silent => return,
            Mode::Plain => {}
            // Drawn again as plain text, which wraps and stays in the scroll-back.
            Mode::Live(live) => {
                self.steps.iter().for_each(|(_, bar)| bar.disable_steady_tick());
                let _ = live.clear();
                // A bar draws itself once more when it is dropped.
                live.set_draw_target(ProgressDrawTarget::hidden());
                self.steps
                    .iter()
                    .for_each(|(progress, _)| say(format_args!("  {} {}", mark(progress), line(progress))));
            }
        }
        // What a new resource was given is of interest beforehand, and what was repaired afterwards too.
        let explained = |change: &&CloudChange| job.dry_run || change.action() == Action::Update;
        for change in summary.cloud_changes.iter().filter(explained).filter(|change| !change.differences.is_empty()) {
            say(safe(&format!("  {} {}", change.kind, change.name)));
            change.differences.iter().for_each(|difference| say(style(safe(&format!("    {difference}"))).dim()));
        }
        list_changes(summary);
        list_entries(summary);
        summary
            .warnings
            .iter()
            .for_each(|warning| say(format_args!("  {} {}", style("warning:").yellow(), safe(warning))));
        verdict(job, summary);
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

fn spinner(live: &MultiProgress) -> ProgressBar {
    let look = ProgressStyle::with_template("  {spinner:.cyan} {wide_msg}").expect("a valid template");
    // Hidden until it has its place, or it would draw itself on standard error.
    let bar = live.add(ProgressBar::hidden().with_style(look));
    bar.enable_steady_tick(Duration::from_millis(80));
    bar
}

fn draw(bar: &ProgressBar, progress: &Progress) {
    let busy = matches!(progress.state(), State::Running | State::Waiting);
    let template = if busy { "  {spinner:.cyan} {wide_msg}" } else { "  {prefix} {wide_msg}" };
    bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
    bar.set_prefix(mark(progress));
    bar.set_message(line(progress));
}

fn mark(progress: &Progress) -> String {
    let mark = match progress.state() {
        State::Changed => "✓",
        State::Failed => "✗",
        State::Unchanged => "·",
        _ => "…",
    };
    colour(progress).apply_to(mark).to_string()
}

fn line(progress: &Progress) -> String {
    let (step, message, id) = (safe(&progress.step), safe(&progress.message), safe(&progress.id));
    let narrow = Term::stdout().size_checked().is_some_and(|(_, columns)| columns < 100);
    let id = if narrow && id.len() == UUID_LENGTH { id.chars().take(8).collect() } else { id };
    let id = if id.is_empty() { id } else { format!(" {}", style(id).dim()) };
    let message = if id.is_empty() { message } else { format!("{message:<12}") };
    format!("{step:<40} {}{id}", colour(progress).apply_to(message))
}

fn colour(progress: &Progress) -> Style {
    match progress.state() {
        State::Changed => Style::new().green(),
        State::Failed => Style::new().red(),
        State::Unchanged => Style::new().dim(),
        _ => Style::new().cyan(),
    }
}

fn safe(text: &str) -> String {
    printable(text, 3000)
}
