//! One run for one object: choose the operation, call the service, and report, in the
//! order of writes that gardenlet relies on.

use std::time::Duration;

use serde_json::Value;
use trowel_api::{
    Actuator, Operation,
    call_loop::{self, CallLoop, End, Report},
    record::cause,
    time,
    v1::{Failure, Pool, Progress, Query},
};
use trowel_gardener::{Cluster, Extension, OperationType, Requested, State, TIMESTAMP_ANNOTATION};

use super::{
    ControllerOptions, Shim, clusters, conditions, machines,
    ownership::{self, Verdict},
    pause, rules,
    status::{Finalizer, Writer},
    subject::{self, Subject},
    trigger, verify,
};
use crate::{
    SeedClient,
    attempt::{Attempt, Trouble},
    guarded::{self, Guarded},
    pause::LOOK_AGAIN,
    queue::Key,
};

/// A failed Shoot is looked at again after this long, in case the watch on Clusters is down.
const FAILED_SHOOT: Duration = Duration::from_secs(60);

/// What gardenlet has asked for. If any of it changes, the retries start over.
#[derive(PartialEq)]
struct Request {
    uid: String,
    generation: i64,
    operation: OperationType,
    timestamp: Option<String>,
}

/// What is kept between the runs of one operation.
#[derive(Default)]
pub struct Memory {
    request: Option<Request>,
    is_periodic: bool,
    /// Why the operation was asked for. A retry keeps it.
    cause: &'static str,
    pub attempt: Attempt,
    ownership: ownership::Memory,
    /// The generation of the Cluster as the last run read it. A later one ends the wait for the next run.
    pub cluster_generation: i64,
    /// The wait for the next run may end as soon as a machine object changes.
    pub waits_for_machines: bool,
    /// Nothing but such a change has asked for the next run.
    pub only_machines_changed: bool,
}

/// Returns when to run again, if at all.
pub async fn run(shim: &Shim, options: &ControllerOptions, key: &Key, memory: &mut Memory) -> Option<Duration> {
    memory.waits_for_machines = false;
    let watched = shim.periodic_requests.take(options.actuator, key);
    if let Some(rest) = memory.attempt.rest_of_hold() {
        return Some(rest);
    }
    if let Some(text) = watched
        && Box::pin(verify::answer(shim, options.actuator, key, text)).await
    {
        return None;
    }
    match try_run(shim, options, key, memory).await {
        Ok(again_after) => again_after,
        Err(trouble) => Some(memory.attempt.retry_quietly(&trouble, &shim.metrics)),
    }
}

async fn try_run(
    shim: &Shim,
    options: &ControllerOptions,
    key: &Key,
    memory: &mut Memory,
) -> Result<Option<Duration>, Trouble> {
    let actuator = options.actuator;
    let Some(mut read) = subject::read(&shim.seed, actuator, key).await? else { return Ok(None) };
    if !shim.handles(options, &read.decoded) {
        return Ok(None);
    }
    let due = read.decoded.has_work() || (shim.options.ignore_operation_annotation && !memory.only_machines_changed);
    let has_work =
        (due || trigger::follows_machines(&read.decoded)) && read.decoded.requested() != Some(Requested::WaitForState);
    let needs_a_look = has_work || pause::may_be_news(shim, &read.object);
    if let Verdict::Stop(again_after) =
        ownership::settle(shim, actuator, &mut read, needs_a_look, &mut memory.ownership).await?
    {
        return Ok(again_after);
    }
    if !needs_a_look {
        return Ok(None);
    }
    let seemed_paused = shim.pauses.of(&key.namespace).is_on();
    let cluster = shim.cluster_of(&read.decoded).await;
    if let Ok(cluster) = &cluster
        && pause::report(actuator, &mut read, Cluster(cluster.as_ref().unwrap_or(&Value::Null))).await?
    {
        // The request stays on the object. The time of the pause must not count against a wait's limit.
        memory.attempt.start_over();
        return Ok(has_work.then_some(LOOK_AGAIN));
    }
    if seemed_paused && cluster.is_ok() {
        shim.pauses.correct(&key.namespace);
    }
    if !has_work {
        return Ok(cluster.map(|_| None)?);
    }
    let Subject { seed, object, decoded: subject, fault } = read;
    let mut writer = Writer::new(&seed, actuator, object, &subject);
    let operation = match subject.next_operation() {
        Some(operation) if operation != OperationType::Delete || writer.has_finalizer() => operation,
        _ => {
            writer.acknowledge(Finalizer::Leave).await?;
            return Ok(None);
        }
    };
    if let Ok(cluster) = &cluster {
        memory.cluster_generation = cluster.as_ref().map_or(0, clusters::generation);
        // A pass that is under way goes on, or it could be left half done, with its machines' controller stopped.
        if cluster.as_ref().is_some_and(|cluster| Cluster(cluster).shoot_failed()) && !writer.is_under_way(operation) {
            tracing::debug!("the Shoot has failed, and is left alone");
            return Ok(Some(FAILED_SHOOT));
        }
    }

    let metadata = &subject.metadata;
    let timestamp = metadata.annotations.get(TIMESTAMP_ANNOTATION).cloned();
    let request = Some(Request { uid: metadata.uid.clone(), generation: metadata.generation, operation, timestamp });
    let is_new_request = writer.is_asked_anew(operation) || (memory.request.is_some() && memory.request != request);
    if memory.request != request {
        let is_a_retry = memory
            .request
            .as_ref()
            .is_some_and(|last| last.generation == metadata.generation && last.operation == operation);
        if !is_a_retry || subject.last_state() == Some(State::Succeeded) {
            memory.cause = cause_of(&subject, operation, std::mem::take(&mut memory.ownership.has_been_taken));
        }
        memory.request = request;
        memory.is_periodic = trigger::rank(&subject).is_periodic;
        memory.attempt.start_over();
    }
    let (cluster, obstacle) = match cluster {
        Ok(Some(cluster)) => (cluster, fault),
        Ok(None) => (Value::Null, Some(no_cluster(&metadata.namespace))),
        Err(error) if error.is_too_large() => (Value::Null, Some(error.to_string())),
        Err(error) => (Value::Null, Some(memory.attempt.troubled(error.into(), shim.options.timings)?.message)),
    };
    let mut run = Run { shim, seed: &seed, actuator, subject: &subject, cluster: &cluster, operation, writer, memory };
    match (due, obstacle) {
        (true, None) => run.perform(is_new_request).await,
        (true, Some(obstacle)) => run.refuse(obstacle).await.map(Some),
        // The object only follows its machines, so the call just brings its status up to date.
        (false, None) => {
            run.call(true).await?;
            Ok(None)
        }
        // Nothing was asked for, so there is nothing to answer.
        (false, Some(_)) => Ok(None),
    }
}

/// Empty where the operation says it all.
fn cause_of(subject: &Extension, operation: OperationType, has_been_taken: bool) -> &'static str {
    match operation {
        OperationType::Delete | OperationType::Migrate | OperationType::Restore => "",
        _ if subject.status.observed_generation != subject.metadata.generation => cause::SPEC,
        _ if has_been_taken => cause::TAKEOVER,
        _ if trigger::rank(subject).is_periodic => cause::DRIFT,
        _ => cause::SPEC,
    }
}

fn no_cluster(name: &str) -> String {
    format!("there is no Cluster {name}; gardenlet writes it when it reconciles the Shoot")
}

struct Run<'a> {
    shim: &'a Shim,
    seed: &'a SeedClient,
    actuator: Actuator,
    subject: &'a Extension,
    cluster: &'a Value,
    operation: OperationType,
    writer: Writer<'a>,
    memory: &'a mut Memory,
}

impl Run<'_> {
    /// Answers a request on which no work can begin.
    async fn refuse(mut self, message: String) -> Result<Duration, Trouble> {
        let delay = self.fail(Failure { message, ..Failure::default() }).await?;
        self.writer.acknowledge(Finalizer::Leave).await?;
        Ok(delay)
    }

    async fn perform(mut self, is_new_request: bool) -> Result<Option<Duration>, Trouble> {
        let is_building = !matches!(self.operation, OperationType::Delete | OperationType::Migrate);
        if is_building && let Err(error) = subject::reserve_for_zones(self.subject).await {
            return self.refuse(error.to_string()).await.map(Some);
        }
        // Processing comes first: dying after the annotation is gone would otherwise lose the request.
        self.writer.begin(self.operation, is_new_request).await?;
        self.writer.acknowledge(if is_building { Finalizer::Add } else { Finalizer::Leave }).await?;
        // What has changed may be outside the object, such as the user data, so each request starts afresh.
        if self.subject.requested() == Some(Requested::Reconcile) {
            self.memory.attempt.start_over();
        }

        let report = match self.call(false).await {
            Ok(report) => report,
            // A `lastError` can abort gardenlet's wait, so not all trouble becomes one.
            Err(error) => {
                let failure = self.memory.attempt.troubled(error.into(), self.shim.options.timings)?;
                return self.fail(failure).await.map(Some);
            }
        };
        self.memory.attempt.answered(&self.shim.seed, &self.writer.object, &report);
        match report.end {
            End::Done => self.succeed(&report.pools).await.map(|()| None),
            End::Failure(failure) => self.fail(failure).await.map(Some),
            End::Wait(wait) => {
                self.memory.waits_for_machines = machines::can_end(&wait);
                self.memory.attempt.continuation = wait.continuation;
                let delay = time::delay(wait.delay);
                self.writer.waiting(self.operation, &wait.message, delay).await?;
                if !report.pools.is_empty() {
                    conditions::note_holds(self.seed, self.actuator.into(), &mut self.writer.object, &report.pools)
                        .await?;
                }
                Ok(Some(delay))
            }
        }
    }

    async fn call(&mut self, status_only: bool) -> Result<Report, call_loop::Error<guarded::Error>> {
        let operation = call_for(self.operation);
        let force = operation == Operation::Delete && Cluster(self.cluster).force_deletion();
        let uses_cloud = operation != Operation::Migrate && !force;
        let is_worker = self.actuator == Actuator::Worker;
        let call_loop = CallLoop {
            queries: if uses_cloud { first_queries(self.actuator, self.subject) } else { Vec::new() },
            force,
            status_only,
            periodic: self.memory.is_periodic,
            cause: self.memory.cause,
            continuation: self.memory.attempt.continuation.clone(),
            ..CallLoop::new(self.actuator, operation, (uses_cloud || is_worker).then_some(self.cluster))
        };
        let policy = rules::policy(self.actuator, self.subject, Cluster(self.cluster), operation);
        let pause = self.shim.pauses.of(&self.subject.metadata.namespace);
        let mut objects = Guarded { seed: self.seed, policy, subject: &mut self.writer.object, pause };
        let log = |progress: Progress| tracing::debug!("{}: {}", progress.step, progress.message);
        call_loop.run(&self.shim.service, &mut objects, log).await
    }

    async fn succeed(&mut self, pools: &[Pool]) -> Result<(), Trouble> {
        let writer = &mut self.writer;
        let key = Key::new(&self.subject.metadata.namespace, &self.subject.metadata.name);
        if !matches!(self.operation, OperationType::Delete | OperationType::Migrate) {
            conditions::settle(self.seed, self.actuator.into(), &mut writer.object, pools).await?;
        }
        self.shim.metrics.forget_drift(self.actuator, |other| *other == key);
        // The annotation outlives a failure, so that a retry is still a restore or a migration.
        if self.actuator == Actuator::Infrastructure && self.operation == OperationType::Restore {
            writer.release(Some(Requested::Restore), Finalizer::Leave).await?;
        }
        writer.succeeded(self.operation, self.memory.is_periodic).await?;
        match self.operation {
            OperationType::Restore => writer.release(Some(Requested::Restore), Finalizer::Leave).await?,
            OperationType::Delete => writer.release(None, Finalizer::Remove).await?,
            OperationType::Migrate => writer.release(Some(Requested::Migrate), Finalizer::Remove).await?,
            _ => {}
        }
        self.shim.metrics.count(self.actuator, call_for(self.operation), "succeeded");
        self.memory.attempt.start_over();
        Ok(())
    }

    async fn fail(&mut self, failure: Failure) -> Result<Duration, Trouble> {
        let delay = self.memory.attempt.failed(&failure, self.shim.options.timings);
        self.writer.failed(self.operation, &failure).await?;
        self.shim.metrics.count(self.actuator, call_for(self.operation), "failed");
        // The failure has been reported, and must keep its back-off.
        if let Err(error) = conditions::note_failure(self.seed, self.actuator.into(), &mut self.writer.object).await {
            tracing::warn!("{error}");
        }
        Ok(delay)
    }
}

/// What a call that uses the cloud is sent unasked. Most calls for a Worker need no credentials, so it asks when it does.
pub fn first_queries(actuator: Actuator, subject: &Extension) -> Vec<Query> {
    let (namespace, name) = subject.secret();
    if actuator == Actuator::Worker || name.is_empty() {
        Vec::new()
    } else {
        vec![Query::core("Secret", namespace, name)]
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
