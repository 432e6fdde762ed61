//! `trowel plan`. A cluster is printed once those before it have been, and is then forgotten.

use std::{collections::BTreeMap, process::ExitCode};

use futures::{StreamExt, stream};
use indicatif::ProgressBar;

use super::{
    Args,
    answer::Answer,
    diff,
    sources::{Question, Sources},
    tally::Tally,
};
use crate::cli::{
    Output,
    page::{Page, progress_bar},
    terminal::say,
};

/// Prints answers as they come, in either format.
struct Printer<'a> {
    args: &'a Args,
    bar: ProgressBar,
    has_printed_a_result: bool,
}

pub async fn run(args: Args, delete: bool) -> anyhow::Result<ExitCode> {
    let sources = Sources::open(&args).await?;
    let question = if delete { Question::Deletion } else { Question::Next };
    let mut printer = Printer::start(&args, progress_bar(sources.clusters.len()));
    let mut tally = Tally::default();

    let plans = stream::iter(sources.clusters.iter().enumerate())
        .map(async |(position, cluster)| (position, cluster, sources.ask(cluster, question.clone()).await));
    // Not `buffered`, under which one throttled cluster would keep all later ones from being planned.
    let mut plans = plans.buffer_unordered(args.concurrency.get());
    let mut early = BTreeMap::new();
    let mut next_position = 0;
    while let Some((position, cluster, answers)) = plans.next().await {
        printer.bar.inc(1);
        early.insert(position, (cluster, answers));
        while let Some((cluster, answers)) = early.remove(&next_position) {
            tally.add(cluster.name(), &answers);
            printer.print(&answers)?;
            next_position += 1;
        }
    }
    let gaps = sources.gaps();
    for gap in &gaps {
        tally.add_gap(gap);
    }
    printer.print(&gaps)?;
    printer.finish(&tally)?;
    Ok(ExitCode::from(tally.exit_code()))
}

/// Prints the answers as text, with a verdict on them all.
pub(super) fn show(answers: &[Answer]) {
    let mut page = Page::new();
    let mut tally = Tally::default();
    for answer in answers {
        diff::show(&mut page, answer);
    }
    tally.add("", answers);
    page.print(&ProgressBar::hidden());
    tally.verdict().print(&ProgressBar::hidden());
}

impl<'a> Printer<'a> {
    fn start(args: &'a Args, bar: ProgressBar) -> Self {
        if args.output == Output::Json {
            bar.suspend(|| say(r#"{"results": ["#));
        }
        Self { args, bar, has_printed_a_result: false }
    }

    fn print(&mut self, answers: &[Answer]) -> serde_json::Result<()> {
        let mut page = Page::new();
        for answer in answers {
            if self.args.output == Output::Json {
                let comma = if self.has_printed_a_result { "," } else { "" };
                let result = serde_json::to_string(answer)?;
                self.bar.suspend(|| say(format_args!("{comma}{result}")));
                self.has_printed_a_result = true;
            } else if answer.is_news() || !self.args.all_namespaces {
                diff::show(&mut page, answer);
            }
        }
        page.print(&self.bar);
        Ok(())
    }

    fn finish(self, tally: &Tally) -> serde_json::Result<()> {
        self.bar.finish_and_clear();
        match self.args.output {
            Output::Json => say(format_args!(r#"], "summary": {}}}"#, serde_json::to_string(tally)?)),
            Output::Text if self.args.all_namespaces || tally.clusters > 1 => tally.table().print(&self.bar),
            Output::Text => tally.verdict().print(&self.bar),
        }
        Ok(())
    }
}
