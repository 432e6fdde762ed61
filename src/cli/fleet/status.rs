//! `trowel status`: how the clusters of a seed are doing.

use std::{
    io::IsTerminal,
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::builder::BoolishValueParser;
use console::{Style, Term};
use indicatif::ProgressBar;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use trowel_shim::{
    SeedClient,
    fleet::{Controller, Detail, Overview, State},
};

use super::{Selection, detail, groups, rest_after, table};
use crate::cli::{
    Output,
    page::{Page, count},
    terminal::{say, warn},
};

const EXIT_ATTENTION: u8 = 2;
const WATCH_INTERVAL: Duration = Duration::from_secs(2);
const NO_SHIM: &str = "Some clusters are Trowel's, but no shim has a heartbeat on this seed.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Give each cluster its own lines, however many there are
    #[arg(long, env = "TROWEL_EACH", value_parser = BoolishValueParser::new())]
    each: bool,
    /// Keep looking, and show each change, until Ctrl-C
    #[arg(short, long, env = "TROWEL_WATCH", value_parser = BoolishValueParser::new())]
    watch: bool,
}

struct Status {
    overview: Overview,
    /// Only with `-n`.
    detail: Option<Detail>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let seed = args.selection.kubeconfig.connect().await?;
    let status = Status::read(&seed, &args.selection).await?;
    if args.watch {
        return watch(&seed, &args, status).await;
    }
    match args.selection.output {
        Output::Json => say(format_args!("{:#}", status.to_json())),
        Output::Text => status.page(args.each).print(&ProgressBar::hidden()),
    }
    Ok(if status.needs_attention() { ExitCode::from(EXIT_ATTENTION) } else { ExitCode::SUCCESS })
}

/// A terminal is redrawn. A pipe gets the whole again whenever more than an age has changed.
async fn watch(seed: &SeedClient, args: &Args, mut status: Status) -> anyhow::Result<ExitCode> {
    let redraws = args.selection.output == Output::Text && std::io::stdout().is_terminal();
    let mut shown = Value::Null;
    let mut took = Duration::ZERO;
    loop {
        let mut news = status.to_json();
        news["shims"] = status.overview.shims.iter().map(|shim| json!([shim.version, shim.fault])).collect();
        if redraws {
            Term::stdout().clear_screen()?;
        }
        match args.selection.output {
            _ if news == shown && !redraws => {}
            Output::Json => say(status.to_json()),
            Output::Text => {
                let mut page = status.page(args.each);
                page.blank();
                page.print(&ProgressBar::hidden());
            }
        }
        shown = news;
        // An API server that is away for a moment must not end the watch, nor pass for good news.
        status = loop {
            rest_after(took, WATCH_INTERVAL).await;
            let began = Instant::now();
            match Status::read(seed, &args.selection).await {
                Ok(status) => {
                    took = began.elapsed();
                    break status;
                }
                Err(error) => warn(&format!("what is shown above is out of date: {error:#}")),
            }
            shown = Value::Null;
        };
    }
}

impl Status {
    async fn read(seed: &SeedClient, selection: &Selection) -> anyhow::Result<Self> {
        let overview = selection.read_some(seed).await?;
        let detail = match overview.clusters.first() {
            Some(only) if selection.namespace().is_some() => Some(seed.detail(&only.cluster).await?),
            _ => None,
        };
        Ok(Self { overview, detail })
    }

    fn with(&self, controller: Controller) -> usize {
        self.overview.clusters.iter().filter(|cluster| cluster.controller == controller).count()
    }

    fn in_state(&self, state: State) -> usize {
        self.overview.clusters.iter().filter(|cluster| cluster.is(state)).count()
    }

    fn well(&self) -> usize {
        self.overview.clusters.iter().filter(|cluster| cluster.findings.is_empty()).count()
    }

    fn lacks_a_shim(&self) -> bool {
        self.overview.shims.is_empty() && self.with(Controller::Go) < self.overview.clusters.len()
    }

    fn needs_attention(&self) -> bool {
        self.lacks_a_shim()
            || self.overview.shims.iter().any(|shim| shim.fault.is_some())
            || State::ALL.into_iter().any(|state| state.needs_attention() && self.in_state(state) > 0)
    }

    fn to_json(&self) -> Value {
        let clusters = &self.overview.clusters;
        let mut summary = Map::from_iter(
            [("clusters", clusters.len()), ("ok", self.well())].map(|(key, n)| (key.to_owned(), json!(n))),
        );
        summary.extend(State::ALL.map(|state| (state.as_str().to_owned(), json!(self.in_state(state)))));
        summary
            .extend(Controller::ALL.map(|controller| (controller.as_str().to_owned(), json!(self.with(controller)))));
        let mut failures = groups::of(clusters, false);
        failures.retain(|group| group.finding.state == State::Failing);
        let mut all = json!({
            "needsAttention": self.needs_attention(),
            "summary": summary,
            "shims": self.overview.shims,
            "failures": failures,
            "clusters": clusters,
        });
        if let Some(detail) = &self.detail {
            trowel_api::patch::apply(&mut all["clusters"][0], &json!(detail));
        }
        all
    }

    fn page(&self, each: bool) -> Page {
        let now = Timestamp::now();
        let clusters = &self.overview.clusters;
        let mut page = Page::new();
        match (&self.detail, clusters.first()) {
            (Some(detail), Some(cluster)) => detail::show(&mut page, cluster, detail, now),
            (_, Some(_)) => {
                table::show(&mut page, clusters, each, now);
                page.blank();
                page.text(0, &self.totals(), Style::new().bold());
            }
            (_, None) => page.text(0, "There are no clusters on this seed.", Style::new().bold()),
        }
        for shim in &self.overview.shims {
            let name = format!("The shim {} in the namespace {}", shim.version, shim.namespace);
            match &shim.fault {
                Some(fault) => {
                    let heard = table::age(Some(shim.last_heartbeat), now);
                    page.text(
                        0,
                        &format!("{name} does no work: {fault}. Its last heartbeat was {heard} ago."),
                        Style::new().red().bold(),
                    );
                }
                None if self.detail.is_none() => page.text(0, &format!("{name} is running."), Style::new().dim()),
                None => {}
            }
        }
        if self.lacks_a_shim() {
            page.text(0, NO_SHIM, Style::new().red().bold());
        }
        page
    }

    /// Such as "3 clusters: 1 failing, 2 ok. Trowel has 2, the Go controller 1."
    fn totals(&self) -> String {
        let states =
            State::ALL.map(|state| (self.in_state(state), state.as_str())).into_iter().chain([(self.well(), "ok")]);
        let states =
            states.filter(|(number, _)| *number > 0).map(|(number, state)| format!("{number} {state}")).join(", ");
        let shared = match self.with(Controller::Both) {
            0 => String::new(),
            number => format!(", and they share {number}"),
        };
        let clusters = count(self.overview.clusters.len(), "cluster");
        format!(
            "{clusters}: {states}. Trowel has {}, the Go controller {}{shared}.",
            self.with(Controller::Trowel),
            self.with(Controller::Go)
        )
    }
}
