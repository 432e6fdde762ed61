//! Admitting calls, and the task that each runs in.
//!
//! A handler returns its stream at once, so tonic's and tower's limits would end there. The place
//! in the limit and the deadline therefore live with the task. The task also outlives a caller that
//! hangs up, which lets a cloud write in flight finish.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::Status;
use tracing::Instrument;
use trowel_api::{
    Actuator, Operation,
    text::printable,
    v1::{Event, Outcome, Progress, event::Kind, outcome},
};
use trowel_cloud::{Budget, Caller, Onlooker, State};

use crate::{Settings, inventory};

/// Unbounded, so that a slow reader cannot stall the work. A pass sends a few events for each step.
pub type Events = UnboundedReceiverStream<Result<Event, Status>>;

pub struct Calls {
    places: Arc<Semaphore>,
    busy: Mutex<HashSet<String>>,
    budget: Duration,
    dry_run_budget: Arc<Budget>,
    draining: CancellationToken,
    tasks: TaskTracker,
    in_flight: Gauge,
    finished: Family<[(&'static str, &'static str); 3], Counter>,
}

/// What is known of a call before it is let in.
pub struct Ticket {
    pub actuator: Actuator,
    pub operation: Operation,
    pub dry_run: bool,
    /// A Shoot's namespace, or the name of Kubermatic's Cluster.
    pub cluster: String,
    /// For an inventory: what else its resources may call the cluster, and the projects that are searched already.
    pub aliases: Vec<String>,
    pub surveyed: Option<Vec<String>>,
}

/// A running call's line to its caller.
pub struct Line {
    events: mpsc::UnboundedSender<Result<Event, Status>>,
    deadline: Instant,
    draining: CancellationToken,
    onlooker: Option<Arc<Onlooker>>,
}

/// Frees the call's place and its object, even if the task panics.
struct Admission {
    calls: Arc<Calls>,
    subject: Option<String>,
    _place: OwnedSemaphorePermit,
}

impl Calls {
    pub fn new(settings: &Settings, metrics: &mut Registry) -> Self {
        let calls = Self {
            places: Arc::new(Semaphore::new(settings.max_calls.get().min(Semaphore::MAX_PERMITS))),
            busy: Mutex::default(),
            budget: settings.call_budget,
            dry_run_budget: Arc::new(Budget::new(settings.max_dry_run_requests)),
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
            in_flight: Gauge::default(),
            finished: Family::default(),
        };
        metrics.register("trowel_calls_in_flight", "Calls that are running", calls.in_flight.clone());
        metrics.register(
            "trowel_calls",
            "Calls that have ended, by kind, operation and result",
            calls.finished.clone(),
        );
        calls
    }

    /// One actuator's calls that write for one cluster never overlap: the cloud would let both create.
    pub fn start<Work>(self: &Arc<Self>, ticket: Ticket, work: impl FnOnce(Line) -> Work) -> Result<Events, Status>
    where
        Work: Future<Output = Outcome> + Send + 'static,
    {
        let Ticket { actuator, operation, dry_run, cluster, aliases, surveyed } = ticket;
        let kind = actuator.kind();
        let span = tracing::info_span!("call", %kind, %operation, %cluster, dry_run);
        let admission = self.admit((!dry_run).then(|| format!("the {kind} of {cluster}")))?;
        let (events, stream) = mpsc::unbounded_channel();
        let started = Instant::now();
        let onlooker = dry_run.then(|| Arc::new(Onlooker::new(self.dry_run_budget.clone(), surveyed)));
        let (deadline, draining) = (started + self.budget, self.draining.clone());
        let work = work(Line { events: events.clone(), deadline, draining, onlooker: onlooker.clone() });
        let task = async move {
            let mut outcome = work.await;
            outcome.holdings =
                onlooker.and_then(|it| it.holdings()).map(|it| inventory::presentable(it, cluster, aliases));
            let result = log(&outcome, dry_run, started.elapsed());
            admission
                .calls
                .finished
                .get_or_create(&[("kind", kind), ("operation", operation.as_str()), ("result", result)])
                .inc();
            // First, so that a caller who calls again at once is let in.
            drop(admission);
            let _ = events.send(Ok(Kind::Outcome(outcome).into()));
        };
        self.tasks.spawn(task.instrument(span));
        Ok(Events::new(stream))
    }

    pub async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn admit(self: &Arc<Self>, subject: Option<String>) -> Result<Admission, Status> {
        if self.draining.is_cancelled() {
            return Err(Status::unavailable("this replica is shutting down"));
        }
        let place = self.places.clone().try_acquire_owned();
        let place =
            place.map_err(|_| Status::resource_exhausted("this replica is at its limit of calls (maxCalls)"))?;
        if let Some(subject) = subject.as_ref().filter(|subject| !self.busy.lock().insert((*subject).clone())) {
            return Err(Status::aborted(format!("another call for {subject} is still running")));
        }
        self.in_flight.inc();
        Ok(Admission { calls: self.clone(), subject, _place: place })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.calls.in_flight.dec();
        if let Some(subject) = &self.subject {
            self.calls.busy.lock().remove(subject);
        }
    }
}

impl Line {
    /// If the caller has gone, [`Self::interruption`] says so.
    pub fn send(&self, event: Kind) {
        let _ = self.events.send(Ok(event.into()));
    }

    pub fn progress(&self, Progress { step, state, message, id }: Progress) {
        let [step, message, id] = [step, message, id].map(|text| printable(&text, 1000));
        self.send(Kind::Progress(Progress { step, state, message, id }));
    }

    pub fn interruption(&self) -> Option<&'static str> {
        if self.events.is_closed() {
            Some("the caller has gone")
        } else if self.draining.is_cancelled() {
            Some("the service is shutting down")
        } else {
            (Instant::now() >= self.deadline).then_some("the call has used up its time")
        }
    }

    /// Whether the call may go on afterwards.
    pub async fn pause(&self, delay: Duration) -> bool {
        tokio::select! {
            () = tokio::time::sleep(delay) => {}
            () = self.events.closed() => {}
            () = self.draining.cancelled() => {}
        }
        self.interruption().is_none()
    }
}

/// For a pass that keeps no state, since all that it makes can be found by name.
impl Caller for Line {
    fn progress(&self, progress: Progress) {
        Self::progress(self, progress);
    }

    fn checkpoint(&self, _: &State) {}

    fn onlooker(&self) -> Option<&Onlooker> {
        self.onlooker.as_deref()
    }

    fn interruption(&self) -> Option<&'static str> {
        Self::interruption(self)
    }
}

/// Returns the result's name.
fn log(outcome: &Outcome, dry_run: bool, took: Duration) -> &'static str {
    for change in outcome.cloud_changes.iter().filter(|_| !dry_run) {
        tracing::info!(id = %change.id, "{change}");
    }
    match &outcome.result {
        Some(outcome::Result::Failure(failure)) => {
            tracing::warn!(codes = ?failure.codes, ?took, "failed: {}", failure.message);
            "failure"
        }
        Some(outcome::Result::Wait(wait)) => {
            tracing::info!(?took, "{}", wait.message);
            "wait"
        }
        Some(outcome::Result::Need(_)) => "need",
        _ => {
            tracing::info!(?took, "done");
            "done"
        }
    }
}
