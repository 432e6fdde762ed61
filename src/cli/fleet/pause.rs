//! `trowel pause` and `trowel resume`: they set or remove an annotation, and wait until the shim has confirmed it.

use std::{
    collections::HashMap,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::ensure;
use console::Style;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;
use trowel_api::pause::{self, MAX_REASON, NO_REASON};
use trowel_shim::{
    ClusterRef, SeedClient,
    fleet::{ClusterStatus, Controller, Overview},
};

use super::{Selection, rest_after};
use crate::cli::{
    Output,
    page::{count, progress_bar},
    shim::interval,
    terminal::{cluster_line, say},
};

/// The exit code if the annotation is as asked, but some controller may not be heeding it.
const EXIT_UNCONFIRMED: u8 = 2;
const POLL: Duration = Duration::from_millis(250);
const WRITES_AT_ONCE: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// How long to wait for the shim to confirm it
    #[arg(long, env = "TROWEL_TIMEOUT", value_name = "DURATION", default_value = "2m", value_parser = interval)]
    timeout: Duration,
}

/// This is also the JSON output.
#[derive(Serialize)]
struct Report {
    name: String,
    controller: Controller,
    /// The reason that it is paused for or, after a resume, was.
    reason: Option<String>,
    result: Outcome,
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Paused,
    Resumed,
    /// There was nothing to resume.
    NotPaused,
    /// The annotation is as asked, but no shim has confirmed it in time.
    Unconfirmed,
    Failed,
}

pub fn reason(text: &str) -> Result<String, String> {
    if text.chars().count() > MAX_REASON {
        return Err(format!("must be at most {MAX_REASON} characters long"));
    }
    pause::reason(&json!(text)).ok_or_else(|| "this value would mean that the cluster is not paused".to_owned())
}

/// A cluster that is paused already keeps its reason, unless another is given.
pub async fn pause(args: Args, reason: Option<String>) -> anyhow::Result<ExitCode> {
    let wanted = |cluster: &ClusterStatus| reason.clone().or(cluster.pause.clone()).or(Some(NO_REASON.to_owned()));
    run(args, true, wanted).await
}

pub async fn resume(args: Args) -> anyhow::Result<ExitCode> {
    run(args, false, |_| None).await
}

async fn run(
    args: Args,
    is_pause: bool,
    wanted: impl Fn(&ClusterStatus) -> Option<String>,
) -> anyhow::Result<ExitCode> {
    let selection = &args.selection;
    // An unset variable in a script must not select the whole seed.
    ensure!(selection.all_namespaces || !selection.is_whole_seed(), "say which clusters, with -n, -l or -A");
    let seed = selection.kubeconfig.connect().await?;
    let before = selection.read_some(&seed).await?;
    let wanted: HashMap<&ClusterRef, Option<String>> =
        before.clusters.iter().map(|status| (&status.cluster, wanted(status))).collect();

    let mut writes = Vec::from_iter(
        before.clusters.iter().filter(|status| status.pause != wanted[&status.cluster]).map(|status| &status.cluster),
    );
    if !is_pause && selection.is_whole_seed() {
        writes.extend(&before.other_pauses);
    }
    let reason_for = |cluster: &ClusterRef| wanted.get(cluster).and_then(Option::as_deref);
    let mut errors = write(&seed, &before, writes, &reason_for).await;
    let unconfirmed = await_the_shim(
        &seed,
        &args,
        |status| {
            let is_settled = status.pause.as_deref() == reason_for(&status.cluster) && status.is_pause_confirmed;
            wanted.contains_key(&status.cluster) && !is_settled && !errors.contains_key(&status.cluster)
        },
        before.clusters.len(),
    )
    .await?;

    let mut reports = Vec::new();
    for status in &before.clusters {
        let error = errors.remove(&status.cluster);
        let result = match &status.pause {
            _ if error.is_some() => Outcome::Failed,
            _ if unconfirmed.contains(&status.cluster) => Outcome::Unconfirmed,
            _ if is_pause => Outcome::Paused,
            Some(_) => Outcome::Resumed,
            None => Outcome::NotPaused,
        };
        let reason = wanted[&status.cluster].clone().or(status.pause.clone());
        reports.push(Report { name: status.name.clone(), controller: status.controller, reason, result, error });
    }
    match selection.output {
        Output::Json => say(format_args!("{:#}", json!({"clusters": reports}))),
        Output::Text => show(&reports, is_pause),
    }
    Ok(if reports.iter().any(|report| report.result == Outcome::Failed) {
        ExitCode::FAILURE
    } else if reports.iter().any(|report| report.result == Outcome::Unconfirmed || report.is_ignored_by_go()) {
        ExitCode::from(EXIT_UNCONFIRMED)
    } else {
        ExitCode::SUCCESS
    })
}

/// Returns the error of each cluster whose annotation could not be written.
async fn write<'a>(
    seed: &SeedClient,
    overview: &Overview,
    clusters: Vec<&ClusterRef>,
    reason_for: &impl Fn(&ClusterRef) -> Option<&'a str>,
) -> HashMap<ClusterRef, String> {
    let (shoots, others): (Vec<_>, Vec<_>) =
        clusters.into_iter().partition(|cluster| matches!(cluster, ClusterRef::Shoot(_)));
    let write_one = async |shoot: &ClusterRef| {
        let error = seed.pause_shoot(shoot.name(), reason_for(shoot)).await.err()?;
        Some((shoot.clone(), error.to_string()))
    };
    let errors = stream::iter(shoots).map(&write_one).buffer_unordered(WRITES_AT_ONCE).filter_map(std::future::ready);
    let mut errors: HashMap<_, _> = errors.collect().await;

    let reasons = Vec::from_iter(others.iter().map(|cluster| (cluster.name(), reason_for(cluster))));
    if !reasons.is_empty()
        && let Err(error) = seed.pause_clusters(&overview.kubermatic_namespace, &reasons).await
    {
        errors.extend(others.into_iter().map(|cluster| (cluster.clone(), error.to_string())));
    }
    errors
}

/// Returns the clusters that are still awaited when the time is up, or at once if no shim could confirm anything.
async fn await_the_shim(
    seed: &SeedClient,
    args: &Args,
    is_awaited: impl Fn(&ClusterStatus) -> bool,
    total: usize,
) -> anyhow::Result<Vec<ClusterRef>> {
    let bar = progress_bar(total);
    let deadline = Instant::now() + args.timeout;
    loop {
        let began = Instant::now();
        let overview = args
            .selection
            .read(seed)
            .await
            .map_err(|error| error.context("the annotations are written, but the shim's answer cannot be read"))?;
        let awaited = Vec::from_iter(overview.clusters.into_iter().filter(&is_awaited).map(|status| status.cluster));
        bar.set_position(total.saturating_sub(awaited.len()) as u64);
        let is_hopeless = !overview.shims.is_empty() && overview.shims.iter().all(|shim| shim.fault.is_some());
        if awaited.is_empty() || is_hopeless || began >= deadline {
            bar.finish_and_clear();
            return Ok(awaited);
        }
        rest_after(began.elapsed(), POLL).await;
    }
}

impl Report {
    fn is_ignored_by_go(&self) -> bool {
        self.result == Outcome::Paused && self.controller != Controller::Trowel
    }
}

fn show(reports: &[Report], is_pause: bool) {
    for report in reports {
        let reason = report.reason.as_deref().unwrap_or_default();
        let (sign, style, text) = match report.result {
            Outcome::Failed => ("✗", Style::new().red(), report.error.clone().unwrap_or_default()),
            Outcome::Unconfirmed => {
                ("!", Style::new().yellow(), "no shim has confirmed it; the next that runs will heed it".to_owned())
            }
            _ if report.is_ignored_by_go() => (
                "!",
                Style::new().yellow(),
                "is paused for Trowel, but the Go controller goes on working on it".to_owned(),
            ),
            Outcome::Paused => ("✓", Style::new().green(), format!("is paused: {reason}")),
            Outcome::Resumed => ("✓", Style::new().green(), format!("is resumed; it was paused with: {reason}")),
            Outcome::NotPaused if reports.len() > 1 => continue,
            Outcome::NotPaused => ("-", Style::new().dim(), "was not paused".to_owned()),
        };
        cluster_line(sign, style, &report.name, &text);
    }
    let done = reports.iter().filter(|report| matches!(report.result, Outcome::Paused | Outcome::Resumed)).count();
    say(format_args!("{} {}.", if is_pause { "Paused" } else { "Resumed" }, count(done, "cluster")));
}
