//! Showing an operation: a live line for each step on a terminal, plain lines in a pipe.

use std::{collections::HashMap, io::IsTerminal, time::Duration};

use console::{Style, Term, style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use trowel_api::{
    Operation,
    v1::{CloudChange, Progress, progress::State},
};

use super::{
    summary::Summary,
    terminal::{safe, say},
};

const UUID_LENGTH: usize = 36;
/// On a terminal with fewer columns than this, a UUID is cut to its first group.
const WIDE_TERMINAL: u16 = 100;
const SHORT_UUID_LENGTH: usize = 8;
/// A longer pause is announced, since it would look like a hang.
const LONGEST_SILENT_PAUSE: Duration = Duration::from_secs(10);
const SPINNER_TICK: Duration = Duration::from_millis(80);

pub struct Display {
    mode: Mode,
    /// Each step's line, in the order in which the steps first reported.
    steps: Vec<StepLine>,
    /// What the steps of earlier passes changed. A later pass finds that "unchanged".
    changed: HashMap<String, Progress>,
}

struct StepLine {
    progress: Progress,
    bar: ProgressBar,
}

enum Mode {
    Live(MultiProgress),
    Plain,
    Silent,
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
        // Such a step goes on within the moment, and there is no seed cluster here to record anything in.
        if progress.state() == State::Waiting && progress.message.starts_with("recording ") {
            return;
        }
        let known = self.steps.iter().position(|shown| shown.progress.step == progress.step);
        let progress = match (progress.state(), self.changed.get(&progress.step)) {
            (State::Unchanged, Some(changed)) => changed.clone(),
            (State::Running, Some(_)) if progress.message == "reading" => return,
            _ => progress.clone(),
        };
        if progress.state() == State::Changed {
            self.changed.insert(progress.step.clone(), progress.clone());
        }
        let skipped = matches!(self.mode, Mode::Plain) && progress.state() == State::Running;
        if skipped || known.is_some_and(|index| self.steps[index].progress == progress) {
            return;
        }
        let bar = match (&self.mode, known) {
            (Mode::Live(_), Some(index)) => self.steps[index].bar.clone(),
            (Mode::Live(live), None) => spinner(live),
            _ => ProgressBar::hidden(),
        };
        match self.mode {
            Mode::Live(_) => draw(&bar, &progress),
            Mode::Plain => say(format_args!("  {}", line(&progress))),
            Mode::Silent => {}
        }
        match known {
            Some(index) => self.steps[index].progress = progress,
            None => self.steps.push(StepLine { progress, bar }),
        }
    }

    /// Where the cloud works in the background, a step ends as "waiting". Its change says what for.
    pub fn begun(&mut self, changes: &[CloudChange]) {
        for change in changes {
            let step = format!("{} {}", change.kind, change.name);
            let message = change.action().words().2.to_owned();
            let done = Progress { step: step.clone(), state: State::Changed.into(), message, id: change.id.clone() };
            self.changed.entry(step).or_insert(done);
        }
    }

    /// Marks the waiting steps as done, since no later pass reports on a resource that has been deleted.
    pub fn done(&mut self) {
        let waiting = self.steps.iter().filter(|shown| shown.progress.state() == State::Waiting);
        for done in Vec::from_iter(waiting.filter_map(|shown| self.changed.get(&shown.progress.step).cloned())) {
            self.progress(&done);
        }
    }

    /// A step that waits has its own line, so this is only for a pause that would look like a hang.
    pub fn waiting(&self, message: &str, delay: Duration) {
        if delay <= LONGEST_SILENT_PAUSE {
            return;
        }
        let line = format!("  pausing for {} s: {}", delay.as_secs(), safe(message));
        match &self.mode {
            Mode::Live(live) => {
                let _ = live.println(line);
            }
            Mode::Plain => say(line),
            Mode::Silent => {}
        }
    }

    pub fn summary(self, operation: Operation, dry_run: bool, summary: &Summary) {
        let is_silent = matches!(self.mode, Mode::Silent);
        self.finish();
        if !is_silent {
            summary.print(operation, dry_run);
        }
    }

    pub fn finish(self) {
        match &self.mode {
            Mode::Silent | Mode::Plain => {}
            // The lines are drawn again as plain text, which wraps and stays in the scroll-back.
            Mode::Live(live) => {
                for step in &self.steps {
                    step.bar.disable_steady_tick();
                }
                let _ = live.clear();
                // A bar draws itself once more when it is dropped.
                live.set_draw_target(ProgressDrawTarget::hidden());
                for step in &self.steps {
                    say(format_args!("  {} {}", mark(&step.progress), line(&step.progress)));
                }
            }
        }
    }
}

fn spinner(live: &MultiProgress) -> ProgressBar {
    let look = ProgressStyle::with_template("  {spinner:.cyan} {wide_msg}").expect("a valid template");
    // Hidden until it has its place, or it would draw itself on standard error.
    let bar = live.add(ProgressBar::hidden().with_style(look));
    bar.enable_steady_tick(SPINNER_TICK);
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
    let step = safe(&progress.step);
    let message = safe(&progress.message);
    let id = safe(&progress.id);
    let narrow = Term::stdout().size_checked().is_some_and(|(_, columns)| columns < WIDE_TERMINAL);
    let id = if narrow && id.len() == UUID_LENGTH { id.chars().take(SHORT_UUID_LENGTH).collect() } else { id };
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
