//! One run for one object: choose the operation, call the service, and report, in the
//! order of writes that gardenlet relies on.

use std::time::{Duration, Instant};

use serde_json::Value;
use tonic::Code;
use trowel_api::{
    Actuator, Operation,
    json::{self, FieldError},
    step::{self, End, Report, Step},
    time,
    v1::{Continuation, Failure, Query},
};
use trowel_gardener::{Cluster, Extension, OperationType, Requested, TIMESTAMP_ANNOTATION};

use super::{Duty, Shim, machines, rules, status::Writer, trigger};
use crate::{
    guarded::{self, Guarded},
    queue::Key,
    retry::BackOff,
    seed::{self, CLUSTER, Kind},
};

/// Changes to a Cluster are not watched, so a failed Shoot is looked at again after this long.
const FAILED_SHOOT: Duration = Duration::from_secs(60);
/// Nobody's fault lasts long, so these are retried more eagerly than a failure.
const LONGEST_QUIET_RETRY: Duration = Duration::from_secs(10);

/// What is kept between the runs of one operation. Losing it only restarts the operation.
#[derive(Default)]
pub struct Memory {
    /// No call before this, whatever is asked.
    hold: Option<Instant>,
    attempt: Attempt,
    /// The pause before the next run may end as soon as a machine object changes.
    pub listens: bool,
    /// Nothing but such a change has asked for the next run.
    pub only_machines_changed: bool,
}

#[derive(Default)]
struct Attempt {
    /// UID, generation, operation and gardenlet's timestamp.
    request: Option<(String, i64, OperationType, Option<String>)>,
    continuation: Option<Continuation>,
    back_off: BackOff,
    troubled_since: Option<Instant>,
    warnings: Vec<String>,
}

/// A run did not get as far as the service's answer, or could not store it.
#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Seed(#[from] seed::Error),
    #[error(transparent)]
    Call(#[from] step::Error<guarded::Error>),
    #[error(transparent)]
    Undecodable(#[from] FieldError),
    #[error("there is no Cluster with the namespace's name yet")]
    NoCluster,
}

impl Memory {
    pub fn held_until(time: Instant) -> Self {
        Self { hold: Some(time), ..Self::default() }
    }
}

/// Returns when to run again, if at all.
pub async fn run(shim: &Shim, duty: &Duty, key: &Key, memory: &mut Memory) -> Option<Duration> {
    memory.listens = false;
    if let Some(rest) = memory.hold.and_then(|hold| hold.checked_duration_since(Instant::now())) {
        return Some(rest);
    }
    match try_run(shim, duty, key, memory).await {
        Ok(again_after) => again_after,
        Err(trouble) => Some(trouble.retry_quietly(&mut memory.attempt)),
    }
}

async fn try_run(
    shim: &Shim,
    duty: &Duty,
    (namespace, name): &Key,
    memory: &mut Memory,
) -> Result<Option<Duration>, Trouble> {
    let actuator = duty.actuator;
    let (object, cluster) = tokio::try_join!(
        shim.seed.get(Kind::from(actuator).at(namespace, name)),
        shim.seed.get(CLUSTER.at("", namespace))
    )?;
    let Some(object) = object else { return Ok(None) };
    let subject: Extension = json::decode("", &object)?;
    let due = subject.has_work() || (shim.options.ignore_operation_annotation && !memory.only_machines_changed);
    let wanted = due || trigger::follows_machines(&subject);
    if !wanted || !shim.handles(duty, &subject) || subject.requested() == Some(Requested::WaitForState) {
        return Ok(None);
    }
    let mut writer = Writer::new(&shim.seed, actuator, object, &subject);
    let Some(operation) =
        subject.next_operation().filter(|next| *next != OperationType::Delete || writer.has_finalizer())
    else {
        writer.acknowledge(false).await?;
        return Ok(None);
    };
    let cluster = cluster.ok_or(Trouble::NoCluster)?;
    if Cluster(&cluster).shoot_failed() {
        tracing::debug!("the Shoot has failed, and is left alone");
        return Ok(Some(FAILED_SHOOT));
    }

    let metadata = &subject.metadata;
    let stamp = metadata.annotations.get(TIMESTAMP_ANNOTATION).cloned();
    let request = Some((metadata.uid.clone(), metadata.generation, operation, stamp));
    if memory.attempt.request != request {
        memory.attempt = Attempt { request, ..Attempt::default() };
    }
    let mut run = Run { shim, actuator, subject: &subject, cluster: &cluster, operation, writer, memory };
    if due { run.perform().await } else { Ok(run.call(true).await.map(|_| None)?) }
}

struct Run<'a> {
    shim: &'a Shim,
    actuator: Actuator,
    subject: &'a Extension,
    cluster: &'a Value,
    operation: OperationType,
    writer: Writer<'a>,
    memory: &'a mut Memory,
}

impl Run<'_> {
    async fn perform(mut self) -> Result<Option<Duration>, Trouble> {
        // Processing comes first: dying after the annotation is gone would otherwise lose the request.
        self.writer.begin(self.operation).await?;
        self.writer.acknowledge(!matches!(self.operation, OperationType::Delete | OperationType::Migrate)).await?;

        let report = match self.call(false).await {
            Ok(report) => report,
            Err(error) => return self.troubled(error).await.map(Some),
        };
        self.memory.attempt.troubled_since = None;
        self.announce(&report).await;
        match report.end {
            End::Done => self.succeed().await.map(|()| None),
            End::Failure(failure) => self.fail(failure).await.map(Some),
            End::Wait(wait) => {
                self.memory.listens = machines::end(&wait);
                self.memory.attempt.continuation = wait.continuation;
                self.writer.waiting(self.operation, &wait.message).await?;
                Ok(Some(time::delay(wait.delay)))
            }
        }
    }

    async fn call(&mut self, status_only: bool) -> Result<Report, step::Error<guarded::Error>> {
        let operation = call_for(self.operation);
        let force = operation == Operation::Delete && Cluster(self.cluster).force_deletion();
        let uses_cloud = operation != Operation::Migrate && !force;
        let is_worker = self.actuator == Actuator::Worker;
        let (namespace, name) = self.subject.secret();
        let step = Step {
            actuator: self.actuator,
            operation,
            cluster: (uses_cloud || is_worker).then_some(self.cluster),
            // Most steps of a Worker need no credentials.
            queries: (uses_cloud && !is_worker && !name.is_empty())
                .then(|| Query::core("Secret", namespace, name))
                .into_iter()
                .collect(),
            dry_run: false,
            force,
            status_only,
            continuation: self.memory.attempt.continuation.clone(),
        };
        let policy = rules::policy(self.actuator, self.subject, Cluster(self.cluster), operation);
        let mut objects = Guarded { seed: &self.shim.seed, policy, subject: &mut self.writer.object };
        step.run(&self.shim.service, &mut objects, |progress| {
            tracing::debug!("{}: {}", progress.step, progress.message)
        })
        .await
    }

    async fn succeed(&mut self) -> Result<(), Trouble> {
        let writer = &mut self.writer;
        // The annotation outlives a failure, so that a retry is still a restore or a migration.
        if (self.actuator, self.operation) == (Actuator::Infrastructure, OperationType::Restore) {
            writer.release(Some(Requested::Restore), false).await?;
        }
        writer.succeeded(self.operation).await?;
        match self.operation {
            OperationType::Restore => writer.release(Some(Requested::Restore), false).await?,
            OperationType::Delete => writer.release(None, true).await?,
            OperationType::Migrate => writer.release(Some(Requested::Migrate), true).await?,
            _ => {}
        }
        self.count("succeeded");
        self.memory.attempt = Attempt::default();
        Ok(())
    }

    async fn fail(&mut self, failure: Failure) -> Result<Duration, Trouble> {
        self.memory.attempt.continuation = None;
        if failure.unsettled {
            self.memory.hold = Some(Instant::now() + self.shim.options.settle_time);
        }
        self.writer.failed(self.operation, &failure).await?;
        self.count("failed");
        Ok(self.memory.attempt.back_off.next(time::delay(failure.retry_after)))
    }

    /// A `lastError` can abort gardenlet's wait, so only what lasts, or cannot pass, becomes one.
    async fn troubled(&mut self, error: step::Error<guarded::Error>) -> Result<Duration, Trouble> {
        if matches!(error, step::Error::Broken(_) | step::Error::Checkpoint(_)) {
            self.memory.hold = Some(Instant::now() + self.shim.options.settle_time);
        }
        let hopeless = match &error {
            step::Error::Refused(status) => matches!(status.code(), Code::InvalidArgument | Code::OutOfRange),
            step::Error::Objects(error) | step::Error::Checkpoint(error) => matches!(error, guarded::Error::Denied(_)),
            step::Error::Unsendable(_) | step::Error::EndlessNeeds => true,
            step::Error::Broken(_) => false,
        };
        let since = *self.memory.attempt.troubled_since.get_or_insert_with(Instant::now);
        if hopeless || since.elapsed() >= self.shim.options.quiet_time {
            let delay = self.fail(Failure { message: error.to_string(), ..Failure::default() }).await?;
            return Ok(if hopeless { delay } else { delay.min(3 * LONGEST_QUIET_RETRY) });
        }
        Err(error.into())
    }

    async fn announce(&mut self, report: &Report) {
        if !report.cloud_changes.is_empty() {
            let changes: Vec<_> = report.cloud_changes.iter().map(ToString::to_string).collect();
            self.writer.event("Normal", "CloudChanged", &changes.join(", ")).await;
        }
        for warning in &report.warnings {
            if !self.memory.attempt.warnings.contains(warning) {
                self.writer.event("Warning", "Notice", warning).await;
            }
        }
        self.memory.attempt.warnings.clone_from(&report.warnings);
    }

    fn count(&self, result: &'static str) {
        self.shim
            .metrics
            .operations
            .get_or_create(&[
                ("kind", self.actuator.kind()),
                ("operation", call_for(self.operation).as_str()),
                ("result", result),
            ])
            .inc();
    }
}

impl Trouble {
    fn retry_quietly(&self, attempt: &mut Attempt) -> Duration {
        // A write that the API server keeps refusing would otherwise repeat the cloud work for ever.
        let lasting = matches!(self, Self::Seed(error) if !error.is_conflict());
        let delay = attempt.back_off.next(Duration::ZERO).min(LONGEST_QUIET_RETRY * if lasting { 12 } else { 1 });
        match self {
            Self::Seed(error) if error.is_conflict() => tracing::debug!("looking again: {self}"),
            _ => tracing::warn!("trying again in {delay:.0?}: {self}"),
        }
        delay
    }
}

fn call_for(operation: OperationType) -> Operation {
    match operation {
        OperationType::Create | OperationType::Reconcile => Operation::Reconcile,
        OperationType::Delete => Operation::Delete,
        OperationType::Migrate => Operation::Migrate,
        OperationType::Restore => Operation::Restore,
    }
}
