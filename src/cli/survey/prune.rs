//! `trowel prune`: deletes what a cluster that no longer exists has left in the cloud.

use std::{process::ExitCode, sync::Mutex};

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use console::Style;
use indicatif::ProgressBar;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;
use trowel_api::{
    Actuator, Found, Operation,
    call_loop::{CallLoop, End, Objects, View},
    client::Client,
    plan::Plan,
    time,
    v1::{Change, ChangeRecord, CloudChange, Failure, Query, Resource},
};
use trowel_kubermatic::DEFAULT_NAMESPACE;
use trowel_shim::{ClusterRef, SeedClient, view::Live};

use super::{answer::Answer, diff, living::Living};
use crate::cli::{
    Output, confirm,
    display::Display,
    kubeconfig::Kubeconfig,
    manifests::{Manifests, Target},
    page::{Page, count},
    service,
    shim::name,
    terminal::say,
};

/// The exit code if some of what bears the cluster's name is still there.
const EXIT_LEFT: u8 = 2;
/// How many other names an error suggests.
const SUGGESTED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The cluster that is gone, as `trowel inventory -A` names it
    #[arg(value_name = "CLUSTER", value_parser = one_name)]
    gone: String,
    /// A living cluster in the same cloud project, whose credentials are used
    #[arg(short, long, env = "TROWEL_NAMESPACE", value_name = "NAME", value_parser = name)]
    namespace: String,
    /// Do not ask first. It is required if there is no terminal
    #[arg(short, long, env = "TROWEL_YES", value_parser = BoolishValueParser::new())]
    yes: bool,
    /// Show what would be deleted, and delete nothing
    #[arg(long, env = "TROWEL_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    /// Where Kubermatic's Seed is
    #[arg(long, env = "TROWEL_KUBERMATIC_NAMESPACE", value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = name)]
    kubermatic_namespace: String,
    /// The format of the result. JSON needs --yes or --dry-run
    #[arg(short, long, env = "TROWEL_OUTPUT", value_enum, default_value_t = Output::Text)]
    output: Output,
    #[command(flatten)]
    service: service::Choice,
}

/// This is also the JSON output.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    cluster: String,
    project: String,
    dry_run: bool,
    planned: Vec<CloudChange>,
    records: Vec<ChangeRecord>,
    /// What still bears the cluster's name afterwards.
    left: Vec<Resource>,
    warnings: Vec<String>,
    failure: Option<Failure>,
}

/// The living cluster. The service may read its credentials, and write nothing.
struct Lender<'a> {
    seed: &'a SeedClient,
    service: &'a Client,
    target: &'a Target,
    live: Live<'a>,
    records: Mutex<Vec<ChangeRecord>>,
}

fn one_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-');
    if is_plain && !text.is_empty() {
        Ok(text.to_owned())
    } else {
        Err("expected the name of one cluster, in lower-case letters, digits and '-'; there are no wildcards")
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(args.output == Output::Text || args.yes || args.dry_run, "-o json cannot ask, so add --yes or --dry-run");
    let gone = args.gone.as_str();
    let seed = args.kubeconfig.connect().await?;
    let service = args.service.client(None, |_| {})?;
    let target = find_lender(&seed, &args).await?;
    let context = target.context.as_ref().unwrap_or(&Value::Null);
    let live = Live::new(&seed, target.objects.subject.clone(), context, Operation::Reconcile)?;
    let mut lender = Lender { seed: &seed, service: &service, target: &target, live, records: Mutex::default() };

    let (project, marked) = lender.search().await?;
    let found = Vec::from_iter(marked.iter().filter(|resource| bears(resource, gone)).cloned());
    let plan = Plan::of(lender.pruning(gone), &service, &lender).await;
    let planned = plan.cloud_changes.clone();
    let living = Living::read(&seed, gone, &planned).await?;
    living.refuse_its_own()?;
    if found.is_empty() {
        let others = marked.iter().flat_map(|resource| &resource.clusters).filter(|name| !living.has(name));
        let others = others.sorted().dedup().take(SUGGESTED).join(", ");
        let hint = if others.is_empty() { String::new() } else { format!("; there are leftovers of {others}") };
        bail!("nothing in {project} bears the name of {gone}{hint}");
    }
    if let Some(failure) = &plan.failure {
        bail!("nothing was deleted: {}", failure.message);
    }
    living.refuse_what_is_used(&found)?;

    let mut summary = Summary {
        cluster: gone.to_owned(),
        project,
        dry_run: args.dry_run,
        planned: planned.clone(),
        warnings: plan.warnings.clone(),
        ..Summary::default()
    };
    if args.output == Output::Text {
        show_plan(&summary, plan);
    }
    if summary.planned.is_empty() {
        summary.left = found;
    } else if !args.dry_run {
        if !args.yes {
            confirm::require_yes(&format!("Delete what {gone} has left? This cannot be undone.")).await?;
            // The question may have been open for long.
            find_lender(&seed, &args).await?;
            let living = Living::read(&seed, gone, &planned).await?;
            living.refuse_its_own()?;
            living.refuse_what_is_used(&found)?;
        }
        let display = if args.output == Output::Text { Display::new() } else { Display::silent() };
        summary.failure = lender.prune(gone, display).await;
        summary.records =
            std::mem::take(&mut *lender.records.lock().unwrap_or_else(std::sync::PoisonError::into_inner));
        seed.flush_events().await;
        match lender.search().await {
            Ok((_, marked)) => summary.left = marked.into_iter().filter(|resource| bears(resource, gone)).collect(),
            Err(error) => summary.failure = summary.failure.or(Plan::failed(error).failure),
        }
    }
    match args.output {
        Output::Json => say(serde_json::to_string_pretty(&summary)?),
        Output::Text => summary.page().print(&ProgressBar::hidden()),
    }
    Ok(match summary {
        Summary { failure: Some(_), .. } => ExitCode::FAILURE,
        Summary { left, .. } if !left.is_empty() => ExitCode::from(EXIT_LEFT),
        _ => ExitCode::SUCCESS,
    })
}

fn bears(resource: &Resource, cluster: &str) -> bool {
    resource.clusters.iter().any(|name| name == cluster)
}

async fn find_lender(seed: &SeedClient, args: &Args) -> anyhow::Result<Target> {
    let missing = || {
        format!("-n: {} holds no Infrastructure or Kubermatic Cluster whose credentials could be used", args.namespace)
    };
    let cluster = seed.clusters(Some(&args.namespace), |_| true).await?.pop_first().with_context(missing)?;
    let manifests = Manifests::new(Vec::new())?.with(seed.objects_of(&cluster, &args.kubermatic_namespace).await?);
    let mut targets = manifests.of(&cluster).into_iter().map(|(_, target)| target);
    let mut target = targets.find(|target| target.actuator != Actuator::Worker).with_context(missing)?;
    let pause = match &cluster {
        ClusterRef::Shoot(_) => target.context.as_ref().and_then(|cluster| trowel_gardener::Cluster(cluster).pause()),
        ClusterRef::Cluster(name) => seed.kubermatic_pauses(&args.kubermatic_namespace).await?.remove(name),
    };
    if let Some(reason) = pause {
        bail!("{} is paused, so its cloud is left alone: {reason}", cluster.name());
    }
    // A cluster that is being deleted can still lend its credentials.
    trowel_api::patch::apply(
        &mut target.objects.subject,
        &serde_json::json!({"metadata": {"deletionTimestamp": null}}),
    );
    Ok(target)
}

fn show_plan(summary: &Summary, plan: Plan) {
    let mut page = Page::new();
    if !summary.planned.is_empty() {
        let name = format!("of {}, in {}", summary.cluster, summary.project);
        diff::show(&mut page, &Answer { kind: "Leftovers".to_owned(), name, plan, ..Answer::default() });
        let caution = "It is not on this seed, and shows no sign of life. But neither does a cluster that is hibernated \
                       on another seed, so make sure that it no longer exists anywhere.";
        page.text(0, caution, Style::new().yellow());
    }
    page.print(&ProgressBar::hidden());
}

impl<'a> Lender<'a> {
    fn call(&self, operation: Operation) -> CallLoop<'a> {
        CallLoop::new(self.target.actuator, operation, self.target.context.as_ref())
    }

    fn pruning(&self, gone: &str) -> CallLoop<'a> {
        CallLoop { pruned: Some(gone.to_owned()), ..self.call(Operation::Delete) }
    }

    /// The project's name, and all in it that bears the name of any cluster.
    async fn search(&self) -> anyhow::Result<(String, Vec<Resource>)> {
        let plan =
            Plan::of(CallLoop { surveyed: Some(Vec::new()), ..self.call(Operation::Reconcile) }, self.service, self)
                .await;
        let holdings = plan.holdings.unwrap_or_default();
        if holdings.surveyed.is_empty() {
            bail!(
                "cannot search the cloud: {}",
                plan.failure.map_or("this cluster has none".to_owned(), |failure| failure.message)
            );
        }
        let project = holdings.surveyed.split(trowel_api::plan::SURVEYED_AS).next().unwrap_or_default();
        Ok((project.to_owned(), holdings.marked))
    }

    async fn prune(&mut self, gone: &str, mut display: Display) -> Option<Failure> {
        let mut continuation = None;
        let failure = loop {
            let call = CallLoop { continuation, ..self.pruning(gone) };
            match call.run(self.service, self, |progress| display.progress(&progress)).await.map(|report| report.end) {
                Ok(End::Done) => break None,
                Ok(End::Failure(failure)) => break Some(failure),
                Err(error) => break Plan::failed(error).failure,
                Ok(End::Wait(wait)) => {
                    display.waiting(&wait.message, time::delay(wait.delay));
                    tokio::time::sleep(time::delay(wait.delay)).await;
                    continuation = wait.continuation;
                }
            }
        };
        display.finish();
        failure
    }
}

impl View for Lender<'_> {
    type Error = String;

    fn subject(&self) -> &Value {
        self.live.subject()
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, String> {
        self.live.fetch(queries).await
    }
}

impl Objects for Lender<'_> {
    async fn apply(&mut self, changes: &[Change]) -> Result<(), String> {
        if changes.is_empty() { Ok(()) } else { Err("a prune changes nothing in the seed".to_owned()) }
    }

    fn record(&self, record: &ChangeRecord) {
        self.seed.record_event(self.subject(), record);
        self.records.lock().unwrap_or_else(std::sync::PoisonError::into_inner).push(record.clone());
    }
}

impl Summary {
    fn page(&self) -> Page {
        let mut page = Page::new();
        if !self.records.is_empty() {
            page.blank();
        }
        for record in &self.records {
            page.text(2, &record.to_string(), Style::new().dim());
        }
        for resource in &self.left {
            let what = format!("{} {} {}", resource.kind, resource.name, resource.id);
            page.line(("  left: ", Style::new().yellow()), &[(what.trim_end(), Style::new())]);
        }
        // A plan that is shown has them already.
        for warning in self.warnings.iter().filter(|_| self.planned.is_empty()) {
            page.line(("  warning: ", Style::new().yellow()), &[(warning, Style::new())]);
        }
        let (verdict, style) = match &self.failure {
            Some(failure) => (format!("The prune has stopped: {}", failure.message), Style::new().red()),
            None if !self.left.is_empty() => {
                let left = count(self.left.len(), "resource");
                (
                    format!(
                        "Still there: {left}. Trowel leaves what other clusters share, and what it cannot prove to be this one's."
                    ),
                    Style::new().yellow(),
                )
            }
            None if self.dry_run => {
                (format!("{} planned; nothing was deleted.", count(self.planned.len(), "change")), Style::new())
            }
            None => {
                (format!("Nothing in the project bears the name of {} any more.", self.cluster), Style::new().green())
            }
        };
        page.text(0, &verdict, style.bold());
        page
    }
}
