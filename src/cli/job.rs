//! Runs one operation on one object from manifests. The objects in memory take the place of a seed cluster, and this
//! code that of the shim.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trowel_api::{
    Actuator, LAST_APPLIED, Operation, Wire,
    call_loop::{CallLoop, End, View},
    client::Client,
    memory::Memory,
    names,
    plan::{pending_creates, sort_cloud_changes},
    time,
    v1::{Failure, Observed},
};

use super::{display::Display, manifests::Target, summary::Summary};

/// The pause before each round of the simulated controllers, so that a person can follow them.
const CONTROLLER_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub struct Job {
    pub operation: Operation,
    pub dry_run: bool,
    pub force: bool,
    /// See [`CallLoop::pruned`].
    pub pruned: Option<&'static str>,
    /// See [`CallLoop::cause`].
    pub cause: &'static str,
}

impl Job {
    pub fn new(operation: Operation) -> Self {
        Self { operation, dry_run: false, force: false, pruned: None, cause: "" }
    }

    /// Calls the service until the operation is done or has failed, or until it waits for machines and there are no
    /// simulated `controllers` to make them.
    pub async fn perform(
        self,
        service: &Client,
        target: &mut Target,
        mut display: Display,
        controllers: Option<&(dyn Fn(&mut Memory) + Sync)>,
    ) -> Summary {
        let started = Instant::now();
        let context = target.context.clone();
        let mut summary = Summary::default();
        let mut continuation = None;
        let failure = |message| Some(Failure { message, ..Failure::default() });
        summary.failure = loop {
            let call_loop = CallLoop { continuation, ..self.call_loop(target.actuator, context.as_ref()) };
            let report = match call_loop.run(service, &mut target.objects, |progress| display.progress(&progress)).await
            {
                Ok(report) => report,
                Err(error) => break failure(error.to_string()),
            };
            display.begun(&report.cloud_changes);
            summary.cloud_changes.extend(report.cloud_changes);
            summary.changes.extend(report.changes);
            summary.records.extend(report.records);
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
                    tokio::time::sleep(CONTROLLER_PAUSE).await;
                    play(&mut target.objects);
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
            summary.warnings.extend(pending_creates(&target.objects.subject).map(advice));
        }
        self.conclude(target, Summary { took: started.elapsed(), ..summary }, display)
    }

    /// Completes the summary, hides its secrets, and shows it.
    pub fn conclude(self, target: &Target, mut summary: Summary, display: Display) -> Summary {
        let object = without_secrets(&target.objects.subject);
        summary.namespace = names(&object).0.to_owned();
        summary.name = names(&object).1.to_owned();
        for change in &mut summary.changes {
            change.hide_values();
        }
        if self.dry_run {
            sort_cloud_changes(&mut summary.cloud_changes);
            summary.warnings.sort();
        }
        let summary = Summary { kind: target.actuator.kind(), succeeded: summary.failure.is_none(), object, ..summary };
        display.summary(self.operation, self.dry_run, &summary);
        summary
    }

    fn call_loop(self, actuator: Actuator, context: Option<&Value>) -> CallLoop<'_> {
        let Self { operation, dry_run, force, pruned, cause } = self;
        CallLoop {
            dry_run,
            force,
            cause,
            pruned: pruned.map(str::to_owned),
            ..CallLoop::new(actuator, operation, context)
        }
    }

    /// A request that holds all that the service could ask for, and so needs no shim.
    pub async fn request(self, target: &Target, hide_secrets: bool) -> anyhow::Result<Value> {
        let found = target.objects.fetch(&target.everything()).await.map_err(anyhow::Error::msg)?;
        let mut observed = Observed { complete: true, ..Observed::collect(&[], &found)? };
        if hide_secrets {
            for secret in &mut observed.secrets {
                let hidden = |key| (key, "(hidden on a terminal; pipe the output to see it)".to_owned());
                secret.string_data = std::mem::take(&mut secret.data).into_keys().map(hidden).collect();
            }
        }
        let subject = &target.objects.subject;
        let subject = if hide_secrets { without_secrets(subject) } else { subject.clone() };
        let mut request = self.call_loop(target.actuator, target.context.as_ref()).request(&subject, observed);
        request.now = None;
        Ok(serde_json::to_value(Wire::from(request))?)
    }
}

/// An older Worker holds its user data inline, with a bootstrap token, and a Cluster may hold credentials.
fn without_secrets(object: &Value) -> Value {
    if Actuator::of(object) == Some(Actuator::Cluster) {
        return trowel_kubermatic::Cluster(object).without_secrets();
    }
    let mut object = object.clone();
    let pools = object.pointer_mut("/spec/pools").and_then(Value::as_array_mut).into_iter().flatten();
    for user_data in pools.filter_map(|pool| pool.get_mut("userData")) {
        *user_data = json!("");
    }
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.remove(LAST_APPLIED);
    }
    object
}
