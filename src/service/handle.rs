//! What a running call has of its caller: where its events go, and whether it may go on.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use trowel_actuator::CallHandle;
use trowel_api::{
    text::printable,
    v1::{ChangeRecord, Checkpoint, Event, Progress, event::Kind},
};
use trowel_cloud::{Allowance, Caller, InventoryCollector, PendingCreates, State};

use crate::freeze_detector::FreezeDetector;

const MAX_PROGRESS_TEXT: usize = 1000;

pub struct Handle {
    pub events: mpsc::UnboundedSender<Result<Event, Status>>,
    /// What all records of the call have in common.
    pub origin: ChangeRecord,
    pub began: Instant,
    pub deadline: Instant,
    pub freeze_detector: Arc<FreezeDetector>,
    pub draining: CancellationToken,
    /// Cancelled with `draining`, and when the caller asks.
    pub stopping: CancellationToken,
    pub allowance: Allowance,
    pub pending_creates: PendingCreates,
    pub inventory: Option<Arc<InventoryCollector>>,
}

impl Handle {
    /// If the caller has gone, [`Self::interruption`] says so.
    fn send(&self, event: Kind) {
        let _ = self.events.send(Ok(event.into()));
    }
}

#[tonic::async_trait]
impl CallHandle for Handle {
    fn send_checkpoint(&self, checkpoint: Checkpoint) {
        self.send(Kind::Checkpoint(checkpoint));
    }

    async fn pause(&self, delay: Duration) -> bool {
        tokio::select! {
            () = tokio::time::sleep(delay) => {}
            () = self.events.closed() => {}
            () = self.stopping.cancelled() => {}
        }
        self.interruption().is_none()
    }
}

/// This ignores checkpoints, so it suits a pass that keeps no state because it can find its resources by name.
impl Caller for Handle {
    fn progress(&self, Progress { step, state, message, id }: Progress) {
        let shorten = |text: &str| printable(text, MAX_PROGRESS_TEXT);
        self.send(Kind::Progress(Progress {
            step: shorten(&step),
            state,
            message: shorten(&message),
            id: shorten(&id),
        }));
    }

    fn record(&self, record: ChangeRecord) {
        let record = record.within(&self.origin);
        record.log();
        self.send(Kind::Record(record));
    }

    fn checkpoint(&self, _: &State) {}

    fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    fn pending_creates(&self) -> &PendingCreates {
        &self.pending_creates
    }

    fn inventory(&self) -> Option<&InventoryCollector> {
        self.inventory.as_deref()
    }

    fn interruption(&self) -> Option<&'static str> {
        if self.events.is_closed() {
            Some("the caller has gone")
        } else if self.draining.is_cancelled() {
            Some("the service is shutting down")
        } else if self.stopping.is_cancelled() {
            Some("the caller has asked the call to stop")
        } else if self.allowance.has_refused_a_write() {
            Some("the call may only read")
        } else if self.freeze_detector.has_stopped_since(self.began) {
            Some("this replica has been frozen, and the caller may have gone on without it")
        } else if Instant::now() >= self.deadline {
            Some("the call has used up its time")
        } else {
            None
        }
    }
}
