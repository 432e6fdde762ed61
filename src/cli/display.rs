//! Showing an operation: a live line for each step on a terminal, plain lines in a pipe.

use std::{
    collections::HashMap,
    io::{IsTerminal, Write},
    time::Duration,
};

use console::{Style, Term, style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use trowel_api::{
    text::printable,
    v1::{CloudChange, Progress, progress::State},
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

/// On standard error, so that it leaves JSON output whole.
pub fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "{} {}", style("warning:").for_stderr().yellow(), safe(text));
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
            let step = format!("{} {}", change.kind, change.name);
            let message = change.action().words().2.to_owned();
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
        super::summary::print(job, summary);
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
    let step = safe(&progress.step);
    let message = safe(&progress.message);
    let id = safe(&progress.id);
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

pub fn safe(text: &str) -> String {
    printable(text, 3000)
}
