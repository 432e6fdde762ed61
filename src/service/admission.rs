//! Admitting calls, and the task that each runs in.
//!
//! A handler returns its stream at once, so tonic's and tower's limits would end there. The call's slot and its
//! deadline therefore live with the task. The task also outlives a caller that hangs up, which lets a cloud write in
//! flight finish.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::Status;
use tracing::Instrument;
use trowel_actuator::{Summary, presentable};
use trowel_api::{
    budget::Share,
    v1::{Event, Outcome, event::Kind, outcome},
};
use trowel_cloud::{Allowance, Budget, InventoryCollector, Limits};

use crate::{Settings, freeze_detector::FreezeDetector, handle::Handle, metrics::Metrics};

/// Unbounded, so that a slow reader cannot stall the work. A pass sends a few events for each step.
pub type Events = UnboundedReceiverStream<Result<Event, Status>>;

pub struct Calls {
    slots: Arc<Semaphore>,
    /// How many slots are kept free of periodic calls and dry runs.
    reserved: usize,
    /// The objects for which a call that may write is running.
    busy: Mutex<HashMap<String, Running>>,
    time_limit: Duration,
    budget: Arc<Budget>,
    freeze_detector: Arc<FreezeDetector>,
    draining: CancellationToken,
    tasks: TaskTracker,
    metrics: Metrics,
}

/// A call that may write.
struct Running {
    run_id: String,
    stopping: CancellationToken,
}

/// Frees the call's slot and its object, even if the task panics.
struct Admission {
    calls: Arc<Calls>,
    subject: Option<String>,
    _slot: OwnedSemaphorePermit,
}

impl Calls {
    pub fn new(settings: &Settings, metrics: &mut Registry) -> Self {
        let limits = Limits {
            per_credential: settings.max_requests_per_credential,
            per_endpoint: settings.max_requests_per_endpoint,
            dry_runs: settings.max_dry_run_requests,
        };
        let slots = settings.max_calls.get().min(Semaphore::MAX_PERMITS);
        Self {
            slots: Arc::new(Semaphore::new(slots)),
            reserved: slots / 4,
            busy: Mutex::default(),
            time_limit: settings.call_budget,
            budget: Budget::new(limits, metrics),
            freeze_detector: FreezeDetector::start(),
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
            metrics: Metrics::register(metrics),
        }
    }

    /// Admits a call and runs it in a task of its own. Two calls that write never overlap for one actuator and cluster,
    /// because the cloud would let both create the same resource.
    pub fn start<Work>(self: &Arc<Self>, summary: Summary, work: impl FnOnce(Handle) -> Work) -> Result<Events, Status>
    where
        Work: Future<Output = Outcome> + Send + 'static,
    {
        let Summary {
            actuator,
            operation,
            dry_run,
            read_only,
            periodic,
            run_id,
            origin,
            aliases,
            surveyed,
            pending_creates,
            ..
        } = summary;
        let cluster = origin.cluster.clone();
        let kind = actuator.kind();
        let span = tracing::info_span!("call", %kind, %operation, %cluster, dry_run);
        let subject = if dry_run || read_only { None } else { Some(format!("the {kind} of {cluster}")) };
        let stopping = self.draining.child_token();
        let running = Running { run_id, stopping: stopping.clone() };
        let admission = self.admit(subject, running, periodic || dry_run).map_err(|(reason, status)| {
            self.metrics.refused(reason);
            status
        })?;
        let (events, stream) = mpsc::unbounded_channel();
        let started = Instant::now();
        let inventory = surveyed.map(|surveyed| Arc::new(InventoryCollector::new(surveyed)));
        let allowance = Allowance::new(self.budget.clone(), dry_run).read_only(read_only);
        let deadline = started + self.time_limit;
        let draining = self.draining.clone();
        let work = work(Handle {
            events: events.clone(),
            origin,
            began: started,
            deadline,
            freeze_detector: self.freeze_detector.clone(),
            draining,
            stopping,
            allowance,
            pending_creates,
            inventory: inventory.clone(),
        });
        let task = async move {
            let mut outcome = work.await;
            outcome.holdings = inventory.map(|collector| presentable(collector.holdings(), cluster, aliases));
            let result = log(&outcome, started.elapsed());
            admission.calls.metrics.ended(kind, operation.as_str(), result, started.elapsed());
            // Free the slot before the outcome is sent, so that a caller who calls again at once is admitted.
            drop(admission);
            let _ = events.send(Ok(Kind::Outcome(outcome).into()));
        };
        self.tasks.spawn(Share::current().scope(task.instrument(span)));
        Ok(Events::new(stream))
    }

    /// Returns whether such a call is running.
    pub fn stop(&self, run_id: &str) -> bool {
        let busy = self.busy.lock();
        busy.values().find(|call| call.run_id == run_id).inspect(|call| call.stopping.cancel()).is_some()
    }

    pub async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// A refusal comes with its reason for the metrics.
    fn admit(
        self: &Arc<Self>,
        subject: Option<String>,
        running: Running,
        can_wait: bool,
    ) -> Result<Admission, (&'static str, Status)> {
        // A second call for a cluster must hear ABORTED, or it would go to another replica.
        if self.draining.is_cancelled()
            && subject.as_ref().is_none_or(|subject| !self.busy.lock().contains_key(subject))
        {
            return Err(("draining", Status::unavailable("this replica is shutting down")));
        }
        let full = |_| ("full", Status::resource_exhausted("this replica is at its limit of calls (maxCalls)"));
        let slot = self.slots.clone().try_acquire_owned().map_err(full)?;
        if can_wait && self.slots.available_permits() < self.reserved {
            return Err(("periodic", Status::resource_exhausted("this replica keeps its last places for new work")));
        }
        if let Some(subject) = &subject {
            let mut busy = self.busy.lock();
            if self.draining.is_cancelled() || busy.contains_key(subject) {
                return Err(("busy", Status::aborted(format!("another call for {subject} is still running"))));
            }
            busy.insert(subject.clone(), running);
        }
        self.metrics.in_flight.inc();
        Ok(Admission { calls: self.clone(), subject, _slot: slot })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.calls.metrics.in_flight.dec();
        if let Some(subject) = &self.subject {
            self.calls.busy.lock().remove(subject);
        }
    }
}

/// Logs the outcome, and returns the result's name for the metrics.
fn log(outcome: &Outcome, took: Duration) -> &'static str {
    match &outcome.result {
        Some(outcome::Result::Failure(failure)) => {
            tracing::warn!(codes = ?failure.codes, ?took, "failed: {}", failure.message);
            "failure"
        }
        Some(outcome::Result::Wait(wait)) => {
            tracing::info!(?took, "{}", wait.message);
            "wait"
        }
        Some(outcome::Result::Need(_) | outcome::Result::Again(_)) => "need",
        _ => {
            tracing::info!(?took, "done");
            "done"
        }
    }
}
