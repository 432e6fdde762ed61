//! Text that fits the terminal, and a progress bar below it.

use std::io::IsTerminal;

use console::{Style, Term, measure_text_width};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::terminal::{safe, say};

/// Lines that are printed together.
pub struct Page {
    /// `None` in a pipe, where a line stays whole for grep.
    width: Option<usize>,
    lines: Vec<String>,
}

impl Page {
    pub fn new() -> Self {
        let size = if std::io::stdout().is_terminal() { Term::stdout().size_checked() } else { None };
        Self { width: size.map(|(_, columns)| usize::from(columns)), lines: Vec::new() }
    }

    pub fn blank(&mut self) {
        self.lines.push(String::new());
    }

    /// Adds a line of `lead` and `parts`, which may be untrusted. What does not fit wraps to below the end of `lead`.
    pub fn line(&mut self, lead: (&str, Style), parts: &[(&str, Style)]) {
        let (lead, lead_style) = lead;
        let indent = measure_text_width(lead);
        let mut line = lead_style.apply_to(lead).to_string();
        let mut column = indent;
        for (text, style) in parts {
            for word in safe(text).split_inclusive(' ') {
                if column > indent
                    && self.width.is_some_and(|width| column + measure_text_width(word.trim_end()) >= width)
                {
                    self.lines.push(std::mem::replace(&mut line, " ".repeat(indent)));
                    column = indent;
                }
                line += &style.apply_to(word).to_string();
                column += measure_text_width(word);
            }
        }
        self.lines.push(line);
    }

    pub fn text(&mut self, indent: usize, text: &str, style: Style) {
        self.line((&" ".repeat(indent), Style::new()), &[(text, style)]);
    }

    pub fn print(self, bar: &ProgressBar) {
        if !self.lines.is_empty() {
            bar.suspend(|| say(self.lines.join("\n")));
        }
    }
}

/// On standard error, if that is a terminal and there is more than one cluster.
pub fn progress_bar(clusters: usize) -> ProgressBar {
    let target = if clusters > 1 { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
    let look =
        ProgressStyle::with_template("{wide_bar:.cyan/dim} {pos}/{len} clusters, {elapsed}").expect("a valid template");
    let bar = ProgressBar::with_draw_target(Some(clusters as u64), target).with_style(look.progress_chars("━━─"));
    bar.enable_steady_tick(std::time::Duration::from_millis(200));
    bar
}

pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}
