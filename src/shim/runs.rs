//! Runs what the queue has ready, in a limited number of slots, and keeps each object's memory
//! from one run to the next.
//!
//! A run that takes long is waiting for a slow cloud. It gives its slot up, so as to delay no one else.

use std::{collections::HashMap, num::NonZeroUsize, panic::AssertUnwindSafe, time::Duration};

use futures::{FutureExt, future::OptionFuture};
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tracing::Instrument;
use trowel_api::Actuator;

use crate::{
    SeedClient,
    metrics::Metrics,
    queue::{Key, Queue},
};

/// How long runs get to finish at shutdown. Kubernetes kills a pod after 30 s.
const GRACE: Duration = Duration::from_secs(20);
const AFTER_PANIC: Duration = Duration::from_secs(60);
/// For how long a run counts against the slots.
const SLOT_TIME: Duration = Duration::from_secs(2);
/// The service turns calls to a cloud away once 16 clusters have waited there for five seconds. So a cloud that hangs
/// takes up those 16 runs, and the three for each slot that start meanwhile. These two numbers leave room beside them.
const RUNS_PER_SLOT: usize = 4;
const SPARE_RUNS: usize = 64;

pub struct Runs<M> {
    pub queue: Queue,
    /// What each object that waits for another run has kept from its last one.
    pub memories: HashMap<Key, M>,
    running: JoinSet<Ended<M>>,
    /// The time until which each run holds its slot.
    slot_holders: HashMap<Key, Instant>,
    actuator: Actuator,
    slots: NonZeroUsize,
    seed: SeedClient,
    ready: Gauge,
    in_flight: Gauge,
}

struct Ended<M> {
    key: Key,
    memory: M,
    again_after: Option<Duration>,
}

impl<M: Default + Send + 'static> Runs<M> {
    pub fn new(actuator: Actuator, slots: NonZeroUsize, seed: &SeedClient, metrics: &Metrics) -> Self {
        Self {
            queue: Queue::default(),
            memories: HashMap::new(),
            running: JoinSet::new(),
            slot_holders: HashMap::new(),
            actuator,
            slots,
            seed: seed.clone(),
            ready: metrics.queue_length(actuator),
            in_flight: metrics.runs_in_flight(actuator),
        }
    }

    /// Fills the free slots. A run gives its memory back, and says when to run again, if at all.
    pub fn start<Run>(&mut self, run: impl Fn(Key, M) -> Run)
    where
        Run: Future<Output = (Option<Duration>, M)> + Send + 'static,
    {
        let now = Instant::now();
        self.slot_holders.retain(|_, until| now < *until);
        // One tenant's large objects, which wait for memory, must not keep all others from starting.
        let spare_runs = SPARE_RUNS + self.seed.waiting_for_memory();
        let most_runs = self.slots.get().saturating_mul(RUNS_PER_SLOT).saturating_add(spare_runs);
        while self.slot_holders.len() < self.slots.get()
            && self.running.len() < most_runs
            && let Some((key, event)) = self.queue.start()
        {
            self.slot_holders.insert(key.clone(), now + SLOT_TIME);
            let namespace = if key.namespace.is_empty() { None } else { Some(tracing::field::display(&key.namespace)) };
            let span =
                tracing::info_span!(parent: &event, "run", kind = %self.actuator.kind(), namespace, name = %key.name);
            let run = run(key.clone(), self.memories.remove(&key).unwrap_or_default());
            // A bug that one object brings out must not take the object, or the others, off the queue.
            let run = AssertUnwindSafe(run).catch_unwind().map(|ended| {
                let (again_after, memory) = ended.unwrap_or((Some(AFTER_PANIC), M::default()));
                Ended { key, memory, again_after }
            });
            self.running.spawn(self.seed.memory_share().scope(run).instrument(span).instrument(event));
        }
        self.ready.set(self.queue.ready() as i64);
        self.in_flight.set(self.running.len() as i64);
    }

    /// Returns once a wait has ended or a slot is free, or with the object whose run has ended. Safe to cancel.
    pub async fn next_event(&mut self) -> Option<Key> {
        let slot_freed_at = if self.queue.ready() > 0 { self.slot_holders.values().min().copied() } else { None };
        let Ended { key, memory, again_after } = tokio::select! {
            Some(()) = OptionFuture::from(slot_freed_at.map(sleep_until)) => return None,
            () = self.queue.tick() => return None,
            Some(Ok(ended)) = self.running.join_next() => ended,
        };
        self.slot_holders.remove(&key);
        self.queue.finish(key.clone(), again_after);
        if self.queue.holds(&key) {
            self.memories.insert(key.clone(), memory);
        }
        Some(key)
    }

    pub async fn wind_down(self, seed: &SeedClient) {
        let _ = tokio::time::timeout(GRACE, self.running.join_all()).await;
        seed.flush_events().await;
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use kube::client::Body;
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn winding_down_waits_for_the_last_event_but_not_for_long() {
        for (write_seconds, waited) in [(2, 2), (25, 3)] {
            let server = tower::service_fn(move |_: http::Request<Body>| async move {
                tokio::time::sleep(Duration::from_secs(write_seconds)).await;
                Ok::<_, Infallible>(http::Response::new(Body::from(b"{}".to_vec())))
            });
            let seed = SeedClient::new(kube::Client::new(server, "trowel"));
            let began = Instant::now();
            let runs =
                Runs::<()>::new(Actuator::Worker, NonZeroUsize::MIN, &seed, &Metrics::register(&mut <_>::default()));
            seed.event(&json!({"metadata": {"name": "test"}}), "Normal", "CreateSucceeded", "done");
            runs.wind_down(&seed).await;
            assert_eq!(began.elapsed().as_secs(), waited);
        }
    }
}
