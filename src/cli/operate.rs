//! `trowel reconcile`, `delete`, `migrate` and `restore`: one operation, from manifests.

use std::{
    io::IsTerminal,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use serde::Serialize;
use serde_json::{Value, json};
use trowel_api::{
    Actuator, LAST_APPLIED, Operation, Wire,
    call_loop::{CallLoop, End, View},
    client::Client,
    json,
    memory::Memory,
    names,
    plan::{pending_creates, sort_cloud_changes},
    time,
    v1::{Change, CloudChange, Failure, ObjectRef, Observed},
};

use super::{
    Output, confirm,
    display::{Display, say},
    manifests::{Manifests, Namespace},
    selector::Selector,
    service,
};

/// Long enough to see each turn of a played machine-controller-manager.
const MCM_TURN: Duration = Duration::from_millis(200);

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

#[derive(Clone, Copy)]
pub struct Job {
    pub operation: Operation,
    pub dry_run: bool,
    pub force: bool,
}

/// What an operation on one object came to. This is also the JSON output.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub succeeded: bool,
    pub failure: Option<Failure>,
    /// What only a cluster's own controllers could bring about, and so ended the operation early.
    pub awaited: Option<String>,
    pub cloud_changes: Vec<CloudChange>,
    pub changes: Vec<Change>,
    pub warnings: Vec<String>,
    /// With its new status, for the next operation.
    pub object: Value,
    #[serde(skip)]
    pub took: Duration,
}

pub async fn run(operation: Operation, args: Args) -> anyhow::Result<ExitCode> {
    run_job(Job { operation, dry_run: args.dry_run, force: false }, args, false).await
}

pub async fn delete(args: Args, force: bool, yes: bool) -> anyhow::Result<ExitCode> {
    // A forced deletion leaves the cloud alone, and the files are never changed, so nothing would go.
    let asks_first = !yes && !force && !args.dry_run;
    run_job(Job { operation: Operation::Delete, dry_run: args.dry_run, force }, args, asks_first).await
}

async fn run_job(job: Job, args: Args, asks_first: bool) -> anyhow::Result<ExitCode> {
    let operation = job.operation;
    let manifests = Manifests::read(&args.filename)?;
    manifests.warn_of_unread_kinds();
    let mut namespaces = manifests.namespaces()?;
    if let Some(selector) = &args.selector {
        namespaces.retain(|(_, namespace)| selector.matches(&namespace.objects.subject));
        anyhow::ensure!(!namespaces.is_empty(), selector.matches_nothing());
    }
    if args.print_request {
        for (_, namespace) in &namespaces {
            say(format_args!("{:#}", job.request(namespace, std::io::stdout().is_terminal()).await?));
        }
        return Ok(ExitCode::SUCCESS);
    }
    let service = args.service.client(Some(&manifests), |_| {})?;
    // Machines leave before their network does.
    if matches!(operation, Operation::Delete | Operation::Migrate) {
        namespaces.sort_by_key(|(_, namespace)| std::cmp::Reverse(namespace.actuator));
    }
    if asks_first {
        confirm::deletion(&service, namespaces.iter().map(|(_, namespace)| namespace)).await?;
    }
    let mut results: Vec<Summary> = Vec::new();
    for (source, mut namespace) in namespaces {
        let display = if args.output == Output::Json { Display::silent() } else { Display::new() };
        let name = names(&namespace.objects.subject);
        let dry = if job.dry_run { " (dry run)" } else { "" };
        display.heading(&format!("{operation} {}{dry}, from {source}", ObjectRef::of(&namespace.objects.subject)));
        let sibling =
            results.iter().find(|earlier| earlier.namespace == name.0 && earlier.kind != namespace.actuator.kind());
        match sibling {
            Some(worker) if operation == Operation::Delete && !worker.is_done() => {
                let awaited = Some(format!("the Worker {} must be gone first", worker.name));
                results.push(job.conclude(&namespace, Summary { awaited, ..Summary::default() }, display));
                continue;
            }
            Some(infrastructure) if namespace.actuator == Actuator::Worker => {
                let has_changed = !infrastructure.cloud_changes.is_empty() && infrastructure.succeeded;
                namespace.learn_from(&infrastructure.outcome(), has_changed)
            }
            _ => {}
        }
        results.push(job.perform(&service, &mut namespace, display, None).await);
    }
    if args.output == Output::Json {
        let output = json!({"operation": operation.as_str(), "dryRun": job.dry_run, "results": results});
        say(format_args!("{:#}", with_integers(&output)));
    }
    Ok(ExitCode::from(u8::from(!results.iter().all(|result| result.succeeded))))
}

impl Summary {
    fn is_done(&self) -> bool {
        self.succeeded && self.awaited.is_none()
    }

    /// The object as it now is or, after a dry run, would be.
    fn outcome(&self) -> Value {
        let mut memory = Memory::new(self.object.clone(), []);
        // Those of other objects fail, and do not matter here.
        self.changes.iter().for_each(|change| drop(memory.change(change)));
        memory.subject
    }
}

impl Job {
    /// Plays the shim until the operation is done or has failed, or until it waits for machines and
    /// there is nobody to play their `controllers`.
    pub async fn perform(
        self,
        service: &Client,
        namespace: &mut Namespace,
        mut display: Display,
        controllers: Option<&(dyn Fn(&mut Memory) + Sync)>,
    ) -> Summary {
        let started = Instant::now();
        let context = namespace.context.clone();
        let mut summary = Summary::default();
        let mut continuation = None;
        let failure = |message| Some(Failure { message, ..Failure::default() });
        summary.failure = loop {
            let step = CallLoop { continuation, ..self.step(namespace.actuator, context.as_ref()) };
            let report = match step.run(service, &mut namespace.objects, |progress| display.progress(&progress)).await {
                Ok(report) => report,
                Err(error) => break failure(error.to_string()),
            };
            display.begun(&report.cloud_changes);
            summary.cloud_changes.extend(report.cloud_changes);
            summary.changes.extend(report.changes);
            summary.warnings.retain(|warning| !report.warnings.contains(warning));
            summary.warnings.extend(report.warnings);
            match report.end {
                End::Done => {
                    display.done();
                    break None;
                }
                End::Failure(failure) => break Some(failure),
                End::Wait(wait) if self.dry_run => break failure(wait.message),
                End::Wait(wait) if !wait.wake_on.is_empty() => {
                    let Some(play) = controllers else {
                        summary.awaited = Some(wait.message);
                        break None;
                    };
                    tokio::time::sleep(MCM_TURN).await;
                    play(&mut namespace.objects);
                    continuation = wait.continuation;
                }
                End::Wait(wait) => {
                    display.waiting(&wait.message, time::delay(wait.delay));
                    tokio::time::sleep(time::delay(wait.delay)).await;
                    continuation = wait.continuation;
                }
            }
        };
        if summary.failure.is_some() && !self.dry_run {
            // No file keeps the annotations that would make the next run wait.
            let advice = |doubt| format!("{doubt}, so let three minutes pass before the next run");
            summary.warnings.extend(pending_creates(&namespace.objects.subject).map(advice));
        }
        self.conclude(namespace, Summary { took: started.elapsed(), ..summary }, display)
    }

    fn conclude(self, namespace: &Namespace, mut summary: Summary, display: Display) -> Summary {
        let object = without_secrets(&namespace.objects.subject);
        (summary.namespace, summary.name) = (names(&object).0.to_owned(), names(&object).1.to_owned());
        summary.changes.iter_mut().for_each(Change::hide_values);
        if self.dry_run {
            sort_cloud_changes(&mut summary.cloud_changes);
            summary.warnings.sort();
        }
        let summary =
            Summary { kind: namespace.actuator.kind(), succeeded: summary.failure.is_none(), object, ..summary };
        display.summary(self, &summary);
        summary
    }

    fn step(self, actuator: Actuator, context: Option<&Value>) -> CallLoop<'_> {
        let Self { operation, dry_run, force } = self;
        CallLoop { dry_run, force, ..CallLoop::new(actuator, operation, context) }
    }

    /// A request that needs no shim.
    async fn request(self, namespace: &Namespace, hide_secrets: bool) -> anyhow::Result<Value> {
        let observed = Observed::collect(
            &[],
            &namespace.objects.fetch(&namespace.everything()).await.map_err(anyhow::Error::msg)?,
        )?;
        let mut observed = Observed { complete: true, ..observed };
        for secret in observed.secrets.iter_mut().filter(|_| hide_secrets) {
            let hidden = |key| (key, "(hidden on a terminal; pipe the output to see it)".to_owned());
            secret.string_data = std::mem::take(&mut secret.data).into_keys().map(hidden).collect();
        }
        let subject = &namespace.objects.subject;
        let subject = if hide_secrets { without_secrets(subject) } else { subject.clone() };
        let mut request = self.step(namespace.actuator, namespace.context.as_ref()).request(&subject, observed);
        request.now = None;
        Ok(with_integers(&serde_json::to_value(Wire::from(request))?))
    }
}

/// Through the one conversion, so that whole numbers are not printed as `1.0`.
fn with_integers(object: &Value) -> Value {
    json::from_struct(&json::to_struct(object))
}

/// An older Worker holds its user data inline, with a bootstrap token, and a Cluster may hold credentials.
fn without_secrets(object: &Value) -> Value {
    if Actuator::of(object) == Some(Actuator::Cluster) {
        return trowel_kubermatic::Cluster(object).without_secrets();
    }
    let mut object = object.clone();
    let pools = object.pointer_mut("/spec/pools").and_then(Value::as_array_mut).into_iter().flatten();
    pools.filter_map(|pool| pool.get_mut("userData")).for_each(|inline| *inline = json!(""));
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.remove(LAST_APPLIED);
    }
    object
}
