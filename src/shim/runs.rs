//! Runs what the queue has ready, in a limited number of slots, and keeps each object's memory
//! from one run to the next.

use std::{collections::HashMap, num::NonZeroUsize, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use prometheus_client::metrics::gauge::Gauge;
use tokio::task::JoinSet;
use tracing::Instrument;
use trowel_api::Actuator;

use crate::{
    metrics::Metrics,
    queue::{Key, Queue},
};

/// How long runs get to finish at shutdown. Kubernetes kills a pod after 30 s.
const GRACE: Duration = Duration::from_secs(20);
const AFTER_PANIC: Duration = Duration::from_secs(60);

pub struct Runs<M> {
    pub queue: Queue,
    /// Of the objects that are waiting for another run.
    pub memories: HashMap<Key, M>,
    running: JoinSet<(Key, M, Option<Duration>)>,
    actuator: Actuator,
    slots: NonZeroUsize,
    ready: Gauge,
}

impl<M: Default + Send + 'static> Runs<M> {
    pub fn new(actuator: Actuator, slots: NonZeroUsize, metrics: &Metrics) -> Self {
        let (queue, memories, running) = Default::default();
        Self { queue, memories, running, actuator, slots, ready: metrics.queue_length(actuator) }
    }

    /// Fills the free slots. A run gives its memory back, and says when to run again, if at all.
    pub fn start<Run>(&mut self, run: impl Fn(Key, M) -> Run)
    where
        Run: Future<Output = (Option<Duration>, M)> + Send + 'static,
    {
        while self.running.len() < self.slots.get()
            && let Some(key) = self.queue.start()
        {
            let namespace = Some(tracing::field::display(&key.0)).filter(|_| !key.0.is_empty());
            let span = tracing::info_span!("run", kind = %self.actuator.kind(), namespace, name = %key.1);
            let run = run(key.clone(), self.memories.remove(&key).unwrap_or_default());
            // A bug that one object brings out must not take the object, or the others, off the queue.
            let run = AssertUnwindSafe(run).catch_unwind().map(|ended| {
                let (again_after, memory) = ended.unwrap_or((Some(AFTER_PANIC), M::default()));
                (key, memory, again_after)
            });
            self.running.spawn(run.instrument(span));
        }
        self.ready.set(self.queue.ready() as i64);
    }

    /// Returns once a wait has ended, or with the object whose run has. Safe to cancel.
    pub async fn turn(&mut self) -> Option<Key> {
        let (key, memory, again_after) = tokio::select! {
            () = self.queue.tick() => return None,
            Some(Ok(ended)) = self.running.join_next() => ended,
        };
        self.queue.finish(key.clone(), again_after);
        if self.queue.holds(&key) {
            self.memories.insert(key.clone(), memory);
        }
        Some(key)
    }

    pub async fn wind_down(self) {
        let _ = tokio::time::timeout(GRACE, self.running.join_all()).await;
    }
}
