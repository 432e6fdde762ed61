//! The loop that turns watch events and timers into runs of [`operation::run`].

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt};
use kube::{
    Api,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher},
};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use trowel_api::json;
use trowel_gardener::{Extension, State};

use super::{
    Shim,
    operation::{self, Memory},
    trigger::{self, Seen},
};
use crate::{
    queue::{Key, Queue},
    seed::INFRASTRUCTURE,
};

/// How long runs get to finish at shutdown. Kubernetes kills a pod after 30 s.
const GRACE: Duration = Duration::from_secs(20);

pub struct Controller {
    shim: Arc<Shim>,
    queue: Queue,
    seen: HashMap<Key, Seen>,
    /// Of the objects that are waiting for another run.
    memories: HashMap<Key, Memory>,
    running: JoinSet<(Key, Memory, Option<Duration>)>,
    /// The objects of the list that is being read.
    listed: HashSet<Key>,
}

#[derive(Default)]
pub struct Metrics {
    pub operations: Family<[(&'static str, &'static str); 2], Counter>,
    ready: Gauge,
}

impl Controller {
    pub fn new(shim: Arc<Shim>) -> Self {
        let (queue, seen, memories, running, listed) = Default::default();
        Self { shim, queue, seen, memories, running, listed }
    }

    pub async fn run(mut self, shutdown: &CancellationToken) {
        // Untyped, because one object that does not decode would end a typed watch for all.
        let api = Api::<DynamicObject>::all_with(self.shim.seed.client.clone(), &INFRASTRUCTURE.resource());
        let mut events = pin!(watcher(api, watcher::Config::default().page_size(100)).default_backoff());
        loop {
            self.start_runs();
            tokio::select! {
                () = shutdown.cancelled() => break,
                () = self.queue.tick() => {}
                Some(event) = events.next() => match event {
                    Ok(event) => self.observe(event),
                    Err(error) => tracing::warn!("cannot watch Infrastructures: {error}"),
                },
                Some(Ok((key, memory, again_after))) = self.running.join_next() => {
                    self.queue.finish(key.clone(), again_after);
                    if self.queue.holds(&key) {
                        self.memories.insert(key, memory);
                    }
                }
            }
        }
        let _ = tokio::time::timeout(GRACE, self.running.join_all()).await;
    }

    fn start_runs(&mut self) {
        while self.running.len() < self.shim.options.concurrency.get()
            && let Some(key) = self.queue.start()
        {
            let (shim, mut memory) = (self.shim.clone(), self.memories.remove(&key).unwrap_or_default());
            let span = tracing::info_span!("infrastructure", namespace = %key.0, name = %key.1);
            let run = async move {
                // A bug that one object brings out must not take the object, or the others, off the queue.
                let again_after = AssertUnwindSafe(operation::run(&shim, &key, &mut memory)).catch_unwind().await;
                (key, memory, again_after.unwrap_or(Some(Duration::from_secs(60))))
            };
            self.running.spawn(run.instrument(span));
        }
        self.shim.metrics.ready.set(self.queue.ready() as i64);
    }

    fn observe(&mut self, event: watcher::Event<DynamicObject>) {
        let key = |o: &DynamicObject| {
            (o.metadata.namespace.clone().unwrap_or_default(), o.metadata.name.clone().unwrap_or_default())
        };
        match event {
            watcher::Event::Apply(object) => self.consider(key(&object), &object, false),
            watcher::Event::InitApply(object) => {
                self.listed.insert(key(&object));
                self.consider(key(&object), &object, true);
            }
            watcher::Event::Delete(object) => drop(self.seen.remove(&key(&object))),
            watcher::Event::Init => self.listed.clear(),
            watcher::Event::InitDone => {
                let listed = std::mem::take(&mut self.listed);
                self.seen.retain(|key, _| listed.contains(key));
            }
        }
    }

    fn consider(&mut self, key: Key, object: &DynamicObject, listed: bool) {
        let object = match json::decode::<Extension>("", &serde_json::to_value(object).unwrap_or_default()) {
            Ok(object) if self.shim.handles(&object) => object,
            Ok(_) => return,
            Err(error) => {
                return tracing::warn!(namespace = %key.0, name = %key.1, "skipping an Infrastructure: {error}");
            }
        };
        let before = self.seen.insert(key.clone(), Seen::of(&object));
        let idle = !self.queue.holds(&key);
        if before.is_none() && idle && object.last_state() == Some(State::Processing) {
            let settle = self.shim.options.settle_time;
            tracing::info!(namespace = %key.0, name = %key.1, "found in Processing; resuming in {settle:?}");
            self.memories.insert(key.clone(), Memory::held_until(Instant::now() + settle));
        }
        // Between two lists, a request may have come that looks just like the last one.
        let missed = listed && idle && object.has_work();
        if missed || trigger::fires(before.as_ref(), &object, self.shim.options.ignore_operation_annotation) {
            self.queue.wake(key);
        }
    }
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "trowel_shim_operations",
            "Operations that have ended, by result",
            metrics.operations.clone(),
        );
        registry.register("trowel_shim_queue_length", "Objects that wait for a free slot", metrics.ready.clone());
        metrics
    }
}
