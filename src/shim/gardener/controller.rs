//! The loop that turns watch events and timers into runs of [`operation::run`].

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    panic::AssertUnwindSafe,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, stream};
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
use trowel_api::{Actuator, json};
use trowel_gardener::{Extension, State};

use super::{
    Duty, Shim, machines,
    operation::{self, Memory},
    trigger::{self, Seen},
};
use crate::{
    queue::{Key, Queue},
    seed::Kind,
};

/// How long runs get to finish at shutdown. Kubernetes kills a pod after 30 s.
const GRACE: Duration = Duration::from_secs(20);

/// Machine objects change in bursts, and one run answers all that came within this time.
const BURST: Duration = Duration::from_millis(500);

/// For one kind of object. Each has its own slots.
pub struct Controller {
    shim: Arc<Shim>,
    duty: Arc<Duty>,
    queue: Queue,
    seen: BTreeMap<Key, Seen>,
    /// Those whose machine objects changed during their run, which may have read them too early.
    stirred: HashSet<Key>,
    /// Of the objects that are waiting for another run.
    memories: HashMap<Key, Memory>,
    running: JoinSet<(Key, Memory, Option<Duration>)>,
    /// The objects of the list that is being read.
    listed: HashSet<Key>,
    /// Whether a Worker with a firewall has been seen.
    has_firewalls: bool,
}

#[derive(Default)]
pub struct Metrics {
    pub operations: Family<[(&'static str, &'static str); 3], Counter>,
    ready: Family<[(&'static str, &'static str); 1], Gauge>,
}

impl Controller {
    pub fn new(shim: Arc<Shim>, duty: Duty) -> Self {
        let (queue, seen, stirred, memories, running, listed) = Default::default();
        Self { shim, duty: Arc::new(duty), queue, seen, stirred, memories, running, listed, has_firewalls: false }
    }

    pub async fn run(mut self, shutdown: &CancellationToken) {
        let kind = Kind::from(self.duty.actuator);
        tracing::info!(types = ?self.duty.types, "watching {}s", kind.kind);
        let mut machine_changes = match self.duty.actuator {
            Actuator::Worker => machines::changes(&self.shim.seed),
            Actuator::Infrastructure => stream::SelectAll::new(),
        };
        let mut watches_firewalls = false;
        // Untyped, because one object that does not decode would end a typed watch for all.
        let api = Api::<DynamicObject>::all_with(self.shim.seed.client.clone(), &kind.resource());
        let mut events = pin!(watcher(api, watcher::Config::default().page_size(100)).default_backoff());
        loop {
            self.start_runs();
            // Not from the start, since other seeds have neither the kind nor the right to watch it.
            if self.has_firewalls && !std::mem::replace(&mut watches_firewalls, true) {
                machine_changes.push(machines::firewall_changes(&self.shim.seed));
            }
            tokio::select! {
                () = shutdown.cancelled() => break,
                () = self.queue.tick() => {}
                Some(event) = events.next() => match event {
                    Ok(event) => self.observe(event),
                    Err(error) => tracing::warn!("cannot watch {}s: {error}", kind.kind),
                },
                Some(namespace) = machine_changes.next() => self.machines_changed(namespace),
                Some(Ok((key, memory, again_after))) = self.running.join_next() => self.finish(key, memory, again_after),
            }
        }
        let _ = tokio::time::timeout(GRACE, self.running.join_all()).await;
    }

    fn start_runs(&mut self) {
        while self.running.len() < self.duty.concurrency.get()
            && let Some(key) = self.queue.start()
        {
            let (shim, duty) = (self.shim.clone(), self.duty.clone());
            let mut memory = self.memories.remove(&key).unwrap_or_default();
            let span = tracing::info_span!("run", kind = %duty.actuator.kind(), namespace = %key.0, name = %key.1);
            let run = async move {
                // A bug that one object brings out must not take the object, or the others, off the queue.
                let again_after =
                    AssertUnwindSafe(operation::run(&shim, &duty, &key, &mut memory)).catch_unwind().await;
                (key, memory, again_after.unwrap_or(Some(Duration::from_secs(60))))
            };
            self.running.spawn(run.instrument(span));
        }
        self.shim.metrics.ready.get_or_create(&[("kind", self.duty.actuator.kind())]).set(self.queue.ready() as i64);
    }

    fn finish(&mut self, key: Key, mut memory: Memory, again_after: Option<Duration>) {
        self.queue.finish(key.clone(), again_after);
        if self.queue.holds(&key) {
            // A request that came during the run is not about machines.
            memory.only_machines_changed = false;
            self.memories.insert(key.clone(), memory);
        }
        if self.stirred.remove(&key) {
            self.stir(key);
        }
    }

    fn machines_changed(&mut self, namespace: String) {
        let from = (namespace, String::new());
        let workers = self.seen.range(&from..).map(|(key, _)| key).take_while(|key| key.0 == from.0);
        for key in Vec::from_iter(workers.cloned()) {
            self.stir(key);
        }
    }

    fn stir(&mut self, key: Key) {
        if self.queue.is_running(&key) {
            self.stirred.insert(key);
        } else if self.memories.get(&key).is_some_and(|memory| memory.listens) {
            tracing::debug!(namespace = %key.0, name = %key.1, "a machine object has changed");
            self.queue.hasten(key, BURST);
        } else if !self.queue.holds(&key) && self.seen.get(&key).is_some_and(|seen| seen.follows_machines) {
            self.memories.entry(key.clone()).or_default().only_machines_changed = true;
            self.queue.hasten(key, BURST);
        }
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
            Ok(object) if self.shim.handles(&self.duty, &object) => object,
            Ok(_) => return,
            Err(error) => {
                return tracing::warn!(namespace = %key.0, name = %key.1, "skipping the {}: {error}", self.duty.actuator.kind());
            }
        };
        self.has_firewalls |= trigger::has_firewall(&object);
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
            self.memories.entry(key.clone()).and_modify(|memory| memory.only_machines_changed = false);
            self.queue.wake(key);
        } else if before.is_none() {
            self.stir(key);
        }
    }
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "trowel_shim_operations",
            "Operations that have ended, by kind, operation and result",
            metrics.operations.clone(),
        );
        registry.register("trowel_shim_queue_length", "Objects that wait for a free slot", metrics.ready.clone());
        metrics
    }
}
