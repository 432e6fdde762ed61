//! The caller's loop from the proto: call, answer needs, store checkpoints, apply the changes.
//!
//! The shim runs it against Kubernetes and the command line against files. Waiting and retrying
//! are left to them.

use jiff::Timestamp;
use serde_json::Value;
use tonic::{Code, Status, Streaming};

use crate::{
    Actuator, Found, Operation, Request,
    client::{Client, may_have_started},
    json::{self, FieldError},
    text, time,
    v1::{
        Change, ChangeRecord, CloudChange, Continuation, Event, Failure, Holdings, Observed, Outcome, Pool, Progress,
        Query, Quota, Wait, event::Kind, outcome,
    },
};

/// This and the next two limits stop a faulty service from keeping the loop going for ever.
const MAX_NEEDS: usize = 5;
const MAX_REPEATS: usize = 50;
const MAX_QUERIES: usize = 1000;

/// Read access to the Kubernetes objects of one operation. A plan gets no more than this.
pub trait View: Send + Sync {
    type Error: Send;

    /// The object of the call, with every change applied so far.
    fn subject(&self) -> &Value;

    /// Runs the queries live. A query that fails must fail the whole fetch.
    fn fetch(&self, queries: &[Query]) -> impl Future<Output = Result<Vec<Found>, Self::Error>> + Send;
}

/// Adds write access to a [`View`].
pub trait Objects: View {
    /// Applies the changes in order, and stops at the first that fails.
    fn apply(&mut self, changes: &[Change]) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Takes note of a write to the cloud that the service has just made.
    fn record(&self, _record: &ChangeRecord) {}

    /// Returns once the operator has paused the cluster. The loop then ends.
    fn until_paused(&self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// The calls of one operation, repeated until the service reports that it is done, must wait or has failed.
#[derive(Clone)]
pub struct CallLoop<'a> {
    pub actuator: Actuator,
    pub operation: Operation,
    /// Gardener's Cluster, or Kubermatic's Seed.
    pub context: Option<&'a Value>,
    /// The queries whose results are sent without being asked for.
    pub queries: Vec<Query>,
    pub dry_run: bool,
    pub force: bool,
    pub status_only: bool,
    pub periodic: bool,
    /// Makes a Reconcile call `Verify`, which sends no write to the cloud.
    pub read_only: bool,
    pub continuation: Option<Continuation>,
    /// If set, the call takes an inventory. It lists the projects that have been searched already.
    pub surveyed: Option<Vec<String>>,
    /// If set, the call deletes what the cluster of this name has left behind, and nothing of its own object's.
    pub pruned: Option<String>,
    /// One of [`crate::record::cause`]. Empty: it follows from the operation.
    pub cause: &'a str,
}

/// How the loop ended, once its changes have been applied.
#[derive(Default)]
pub struct Report {
    pub end: End,
    pub changes: Vec<Change>,
    pub cloud_changes: Vec<CloudChange>,
    /// Those of the writes to the cloud, and of the changes.
    pub records: Vec<ChangeRecord>,
    pub warnings: Vec<String>,
    pub pools: Vec<Pool>,
    pub quotas: Vec<Quota>,
    pub holdings: Option<Holdings>,
}

#[derive(Default)]
pub enum End {
    #[default]
    Done,
    Wait(Wait),
    Failure(Failure),
}

#[derive(Debug, thiserror::Error)]
pub enum Error<E> {
    /// The service did not start the call.
    #[error("{}", describe(.0))]
    Refused(Status),
    /// The call ended early, so a cloud write may still be under way.
    #[error("the call to the service broke off: {0}")]
    Broken(String),
    /// A checkpoint could not be stored, so the call was cancelled. A cloud write may be under way.
    #[error("could not store what the call has done so far: {0}")]
    Cancelled(E),
    /// The service has asked the caller to hold off, and its outcome could not be stored.
    #[error("could not store what the call has done so far: {0}")]
    Unsettled(E),
    #[error("{0}")]
    Objects(E),
    #[error("{0}")]
    Unsendable(FieldError),
    #[error("the service asked for more objects {MAX_NEEDS} times in a row, or with over {MAX_QUERIES} queries")]
    EndlessNeeds,
    #[error("the service asked to be called again {MAX_REPEATS} times in a row")]
    EndlessRepeats,
    /// If a running call could not be stopped, it has been cancelled, and a cloud write may be under way.
    #[error("the cluster has been paused")]
    Paused,
}

impl Report {
    fn add(&mut self, outcome: Outcome) {
        for record in outcome.changes.iter().filter_map(|change| change.record.as_deref()) {
            if self.records.last() != Some(record) {
                self.records.push(record.clone());
            }
        }
        self.changes.extend(outcome.changes.into_iter().filter(|change| !change.is_about_pending_creates()));
        self.cloud_changes.extend(outcome.cloud_changes);
        self.warnings.retain(|warning| !outcome.warnings.contains(warning));
        self.warnings.extend(outcome.warnings);
        self.pools = outcome.pools;
        self.quotas = outcome.quotas;
        self.holdings = outcome.holdings;
    }
}

/// A status in words, with the transport's own cause if there is one.
pub fn describe(status: &Status) -> String {
    match std::error::Error::source(status) {
        Some(_) => format!("cannot reach the service: {}", cause_of(status)),
        None if status.code() == Code::Unavailable => format!("cannot reach the service: {}", status.message()),
        None => format!("the service refused the call ({:?}): {}", status.code(), status.message()),
    }
}

fn cause_of(status: &Status) -> String {
    std::error::Error::source(status).map_or_else(|| status.message().to_owned(), text::with_causes)
}

impl<'a> CallLoop<'a> {
    /// A loop that starts from the beginning and is not a dry run.
    pub fn new(actuator: Actuator, operation: Operation, context: Option<&'a Value>) -> Self {
        Self {
            actuator,
            operation,
            context,
            queries: Vec::new(),
            dry_run: false,
            force: false,
            status_only: false,
            periodic: false,
            read_only: false,
            continuation: None,
            surveyed: None,
            pruned: None,
            cause: "",
        }
    }

    /// Runs the loop. If it is cancelled, a cloud write may still be under way, as after [`Error::Broken`].
    pub async fn run<O: Objects>(
        mut self,
        client: &Client,
        objects: &mut O,
        mut show: impl FnMut(Progress) + Send,
    ) -> Result<Report, Error<O::Error>> {
        let run_id = uuid::Uuid::new_v4().simple().to_string();
        let mut report = Report::default();
        let mut found = Vec::new();
        let mut fetched = 0;
        let mut needs = 0;
        let mut repeats = 0;
        // The changes that take back the announced creates, in case the next call never starts.
        let mut withdrawal = Vec::new();
        loop {
            let started = async {
                found.extend(objects.fetch(&self.queries[fetched..]).await.map_err(Error::Objects)?);
                tokio::select! {
                    biased;
                    () = objects.until_paused() => return Err(Error::Paused),
                    () = std::future::ready(()) => {}
                }
                self.start(client, &run_id, objects.subject(), &found).await
            };
            let events = match started.await {
                Ok(events) => events,
                Err(error) => {
                    if !withdrawal.is_empty() && !matches!(error, Error::Broken(_)) {
                        // If this fails too, the next run waits for creates that were never sent, which is safe.
                        let _ = objects.apply(&withdrawal).await;
                    }
                    return Err(error);
                }
            };
            fetched = self.queries.len();
            let mut outcome = self.follow(events, client, &run_id, objects, &mut report.records, &mut show).await?;
            let result = outcome.result.take();
            // Free the objects that are out of date or no longer needed now, because applying may take long.
            let goes_on = matches!(result, Some(outcome::Result::Need(_) | outcome::Result::Again(_)));
            if !goes_on || !outcome.changes.iter().all(Change::is_about_pending_creates) {
                found = Vec::new();
                fetched = 0;
            }
            if !self.dry_run {
                let is_unsettled = matches!(&result, Some(outcome::Result::Failure(failure)) if failure.unsettled);
                let applied = objects.apply(&outcome.changes).await;
                applied.map_err(if is_unsettled { Error::Unsettled } else { Error::Objects })?;
            }
            report.end = match result {
                Some(outcome::Result::Need(need)) => {
                    self.queries.extend(need.queries);
                    needs += 1;
                    if needs > MAX_NEEDS || self.queries.len() > MAX_QUERIES {
                        return Err(Error::EndlessNeeds);
                    }
                    continue;
                }
                Some(outcome::Result::Again(again)) => {
                    repeats += 1;
                    if repeats > MAX_REPEATS {
                        return Err(Error::EndlessRepeats);
                    }
                    needs = 0;
                    self.continuation = again.continuation;
                    withdrawal = again.withdrawal;
                    report.add(outcome);
                    continue;
                }
                Some(outcome::Result::Done(_)) => End::Done,
                Some(outcome::Result::Wait(wait)) => End::Wait(wait),
                Some(outcome::Result::Failure(failure)) => End::Failure(failure),
                None => End::Failure(Failure {
                    message: "the service gave a result that this caller does not know".to_owned(),
                    ..Failure::default()
                }),
            };
            report.add(outcome);
            return Ok(report);
        }
    }

    pub fn request(&self, subject: &Value, observed: Observed) -> Request {
        Request {
            actuator: self.actuator,
            status_only: self.status_only,
            periodic: self.periodic,
            read_only: self.read_only,
            subject: Some(json::to_struct(subject)),
            context: self.context.map(json::to_struct),
            observed: Some(observed),
            dry_run: self.dry_run,
            force: self.force,
            now: Some(time::to_wire(Timestamp::now())),
            continuation: self.continuation.clone(),
            surveyed: self.surveyed.clone(),
            pruned: self.pruned.clone(),
            cause: self.cause.to_owned(),
            run_id: String::new(),
        }
    }

    /// Starts a call on the cluster's replica, or else on the next one that accepts it.
    async fn start<E>(
        &self,
        client: &Client,
        run_id: &str,
        subject: &Value,
        found: &[Found],
    ) -> Result<Streaming<Event>, Error<E>> {
        let mut tried = 1;
        loop {
            let observed = Observed::collect(&self.queries, found).map_err(Error::Unsendable)?;
            let request = Request { run_id: run_id.to_owned(), ..self.request(subject, observed) };
            match client.call(self.operation, request).await {
                Ok(events) => return Ok(events),
                Err(status) if client.has_another(&status, tried) => tried += 1,
                Err(status) if may_have_started(&status) => return Err(Error::Broken(cause_of(&status))),
                Err(status) => return Err(Error::Refused(status)),
            }
        }
    }

    /// Reads the events of a call up to its outcome, and stores each checkpoint as it arrives.
    async fn follow<O: Objects>(
        &self,
        mut events: Streaming<Event>,
        client: &Client,
        run_id: &str,
        objects: &mut O,
        records: &mut Vec<ChangeRecord>,
        show: &mut impl FnMut(Progress),
    ) -> Result<Outcome, Error<O::Error>> {
        let mut is_stopping = false;
        loop {
            let event = tokio::select! {
                biased;
                event = events.message() => event.map_err(|status| Error::Broken(cause_of(&status)))?,
                () = objects.until_paused(), if !is_stopping => {
                    // A call that is stopped still sends the records and the state of the writes under way.
                    is_stopping = client.stop(&self.request(objects.subject(), Observed::default()).cluster(), run_id).await;
                    if is_stopping {
                        tracing::info!("the cluster is paused, and the call has been asked to stop");
                        continue;
                    }
                    // Dropping the stream cancels the call.
                    return Err(Error::Paused);
                }
            };
            match event.ok_or_else(|| Error::Broken("it ended with no outcome".to_owned()))?.kind {
                Some(Kind::Progress(progress)) => show(progress),
                Some(Kind::Record(record)) => {
                    objects.record(&record);
                    records.push(record);
                }
                Some(Kind::Checkpoint(checkpoint)) if !self.dry_run => {
                    objects.apply(&checkpoint.changes).await.map_err(Error::Cancelled)?;
                }
                Some(Kind::Outcome(outcome)) => return Ok(outcome),
                Some(Kind::Checkpoint(_)) | None => {}
            }
        }
    }
}
