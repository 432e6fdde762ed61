//! `trowel reconcile`, `delete`, `migrate` and `restore`: one operation, from manifests.

use std::{io::IsTerminal, path::PathBuf, process::ExitCode};

use serde_json::json;
use trowel_api::{Actuator, Operation, names, v1::ObjectRef};

use super::{
    Output, confirm, display::Display, job::Job, manifests::Manifests, selector::Selector, service, summary::Summary,
    terminal::say,
};

#[derive(clap::Args)]
pub struct Args {
    /// Manifests: an Infrastructure or a Worker with its Cluster, or Kubermatic's Cluster with its Seed, and the
    /// Secret. A directory or - works too
    #[arg(short, long, env = "TROWEL_FILENAME", value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    /// Only the Infrastructures, Workers and Kubermatic Clusters with these labels, as for kubectl
    #[arg(short = 'l', long, env = "TROWEL_SELECTOR", value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Show what would change, and change nothing
    #[arg(long, env = "TROWEL_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,
    /// The format of the result
    #[arg(short, long, env = "TROWEL_OUTPUT", value_enum, default_value_t = Output::Text)]
    output: Output,
    /// Print the gRPC request for grpcurl, and call nothing. In a pipe or file it holds the credentials
    #[arg(long, env = "TROWEL_PRINT_REQUEST", value_parser = clap::builder::BoolishValueParser::new())]
    print_request: bool,
    #[command(flatten)]
    service: service::Choice,
}

pub async fn run(operation: Operation, args: Args) -> anyhow::Result<ExitCode> {
    run_job(Job { dry_run: args.dry_run, ..Job::new(operation) }, args, false).await
}

pub async fn delete(args: Args, force: bool, yes: bool) -> anyhow::Result<ExitCode> {
    // A forced deletion leaves the cloud alone, and the files are never changed, so nothing would go.
    let asks_first = !yes && !force && !args.dry_run;
    run_job(Job { dry_run: args.dry_run, force, ..Job::new(Operation::Delete) }, args, asks_first).await
}

async fn run_job(job: Job, args: Args, asks_first: bool) -> anyhow::Result<ExitCode> {
    let operation = job.operation;
    let manifests = Manifests::read(&args.filename)?;
    manifests.warn_of_unread_kinds();
    let mut targets = manifests.targets()?;
    if let Some(selector) = &args.selector {
        targets.retain(|(_, target)| selector.matches(&target.objects.subject));
        anyhow::ensure!(!targets.is_empty(), selector.matches_nothing());
    }
    if args.print_request {
        for (_, target) in &targets {
            say(format_args!("{:#}", job.request(target, std::io::stdout().is_terminal()).await?));
        }
        return Ok(ExitCode::SUCCESS);
    }
    let service = args.service.client(Some(&manifests), |_| {})?;
    // Machines leave before their network does.
    if matches!(operation, Operation::Delete | Operation::Migrate) {
        targets.sort_by_key(|(_, target)| std::cmp::Reverse(target.actuator));
    }
    if asks_first {
        confirm::deletion(&service, targets.iter().map(|(_, target)| target)).await?;
    }
    let mut results: Vec<Summary> = Vec::new();
    for (source, mut target) in targets {
        let display = if args.output == Output::Json { Display::silent() } else { Display::new() };
        let (its_namespace, _) = names(&target.objects.subject);
        let dry = if job.dry_run { " (dry run)" } else { "" };
        display.heading(&format!("{operation} {}{dry}, from {source}", ObjectRef::of(&target.objects.subject)));
        let sibling =
            results.iter().find(|earlier| earlier.namespace == its_namespace && earlier.kind != target.actuator.kind());
        match sibling {
            Some(worker) if operation == Operation::Delete && !worker.is_done() => {
                let awaited = Some(format!("the Worker {} must be gone first", worker.name));
                results.push(job.conclude(&target, Summary { awaited, ..Summary::default() }, display));
                continue;
            }
            Some(infrastructure) if target.actuator == Actuator::Worker => {
                let has_changed = !infrastructure.cloud_changes.is_empty() && infrastructure.succeeded;
                target.learn_from(&infrastructure.outcome(), has_changed)
            }
            _ => {}
        }
        results.push(job.perform(&service, &mut target, display, None).await);
    }
    if args.output == Output::Json {
        let output = json!({"operation": operation.as_str(), "dryRun": job.dry_run, "results": results});
        say(format_args!("{output:#}"));
    }
    Ok(if results.iter().all(|result| result.succeeded) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
