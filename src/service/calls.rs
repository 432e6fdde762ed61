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
    Operation,
    v1::{Event, Outcome, event::Kind, outcome},
};

use crate::Settings;

/// Unbounded, so that a slow reader cannot stall the work. A pass sends a few events for each step.
pub type Events = UnboundedReceiverStream<Result<Event, Status>>;

pub struct Calls {
    places: Arc<Semaphore>,
    busy: Mutex<HashSet<String>>,
    budget: Duration,
    draining: CancellationToken,
    tasks: TaskTracker,
    in_flight: Gauge,
    finished: Family<[(&'static str, &'static str); 2], Counter>,
}

/// A running call's line to its caller.
pub struct Line {
    events: mpsc::UnboundedSender<Result<Event, Status>>,
    deadline: Instant,
    draining: CancellationToken,
}

/// Frees the call's place and its namespace, even if the task panics.
struct Admission {
    calls: Arc<Calls>,
    namespace: Option<String>,
    _place: OwnedSemaphorePermit,
}

impl Calls {
    pub fn new(settings: &Settings, metrics: &mut Registry) -> Self {
        let calls = Self {
            places: Arc::new(Semaphore::new(settings.max_calls.get().min(Semaphore::MAX_PERMITS))),
            busy: Mutex::default(),
            budget: settings.call_budget,
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
            in_flight: Gauge::default(),
            finished: Family::default(),
        };
        metrics.register("trowel_calls_in_flight", "Calls that are running", calls.in_flight.clone());
        metrics.register("trowel_calls", "Calls that have ended, by operation and result", calls.finished.clone());
        calls
    }

    /// Calls that write to one namespace never overlap: Neutron would let both create.
    pub fn start<Work>(
        self: &Arc<Self>,
        operation: Operation,
        namespace: &str,
        dry_run: bool,
        work: impl FnOnce(Line) -> Work,
    ) -> Result<Events, Status>
    where
        Work: Future<Output = Outcome> + Send + 'static,
    {
        let admission = self.admit((!dry_run).then_some(namespace))?;
        let (events, stream) = mpsc::unbounded_channel();
        let started = Instant::now();
        let work =
            work(Line { events: events.clone(), deadline: started + self.budget, draining: self.draining.clone() });
        let task = async move {
            let outcome = work.await;
            let result = log(&outcome, started.elapsed());
            admission.calls.finished.get_or_create(&[("operation", operation.as_str()), ("result", result)]).inc();
            // First, so that a caller who calls again at once is let in.
            drop(admission);
            let _ = events.send(Ok(Kind::Outcome(outcome).into()));
        };
        self.tasks.spawn(task.instrument(tracing::info_span!("call", %operation, %namespace, dry_run)));
        Ok(Events::new(stream))
    }

    pub async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn admit(self: &Arc<Self>, namespace: Option<&str>) -> Result<Admission, Status> {
        if self.draining.is_cancelled() {
            return Err(Status::unavailable("this replica is shutting down"));
        }
        let place = self.places.clone().try_acquire_owned();
        let place =
            place.map_err(|_| Status::resource_exhausted("this replica is at its limit of calls (maxCalls)"))?;
        if let Some(namespace) = namespace.filter(|namespace| !self.busy.lock().insert((*namespace).to_owned())) {
            return Err(Status::aborted(format!("another call for {namespace} is still running")));
        }
        self.in_flight.inc();
        Ok(Admission { calls: self.clone(), namespace: namespace.map(str::to_owned), _place: place })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.calls.in_flight.dec();
        if let Some(namespace) = &self.namespace {
            self.calls.busy.lock().remove(namespace);
        }
    }
}

impl Line {
    /// If the caller has gone, [`Self::interruption`] says so.
    pub fn send(&self, event: Kind) {
        let _ = self.events.send(Ok(event.into()));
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

/// Returns the result's name.
fn log(outcome: &Outcome, took: Duration) -> &'static str {
    for change in &outcome.cloud_changes {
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
