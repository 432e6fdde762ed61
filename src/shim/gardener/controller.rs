//! The loop that turns watch events and timers into runs of [`operation::run`].

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use kube::runtime::watcher;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;
use trowel_api::{Actuator, names};

use super::{
    ControllerOptions, Shim,
    clusters::ClusterChange,
    machines,
    operation::{self, Memory},
    rules,
    stale_drift::{self, StaleDrift},
    trigger::{self, Seen, Triggers},
};
use crate::{kinds::Kind, queue::Key, runs::Runs, watch};

/// Machine objects change in bursts, and one run answers all that came within this time.
const BURST: Duration = Duration::from_millis(500);

/// For one kind of object. Each has its own slots.
pub struct Controller {
    shim: Arc<Shim>,
    duty: Arc<ControllerOptions>,
    runs: Runs<Memory>,
    seen: BTreeMap<Key, Seen>,
    /// Those whose machine objects changed during their run, which may have read them too early.
    stirred: HashSet<Key>,
    /// Those whose Cluster changed during their run, with its latest generation.
    cluster_changed: HashMap<Key, i64>,
    stale_drift: StaleDrift,
    /// The objects of the list that is being read.
    listed: HashSet<Key>,
    /// The kinds that any Worker seen so far follows, in the order in which they came.
    followed_kinds: Vec<Kind>,
}

impl Controller {
    pub fn new(shim: Arc<Shim>, duty: ControllerOptions) -> Self {
        Self {
            runs: Runs::new(duty.actuator, duty.concurrency, &shim.seed, &shim.metrics),
            stale_drift: StaleDrift::new(&shim.seed, duty.actuator.into(), shim.options.drift_interval.is_some()),
            shim,
            duty: Arc::new(duty),
            seen: BTreeMap::new(),
            stirred: HashSet::new(),
            cluster_changed: HashMap::new(),
            listed: HashSet::new(),
            followed_kinds: Vec::new(),
        }
    }

    pub async fn run(mut self, mut cluster_changes: UnboundedReceiver<ClusterChange>, shutdown: &CancellationToken) {
        let kind = Kind::from(self.duty.actuator);
        tracing::info!(types = ?self.duty.types, "watching {}s", kind.kind);
        let is_worker = self.duty.actuator == Actuator::Worker;
        let mut machine_changes = if is_worker { machines::changes(&self.shim.seed) } else { stream::SelectAll::new() };
        let mut watched_kinds = 0;
        let mut events = pin!(watch::objects::<Triggers>(&self.shim.seed, kind.at("", "")));
        loop {
            self.runs.start(|key, mut memory| {
                let shim = self.shim.clone();
                let duty = self.duty.clone();
                async move { (operation::run(&shim, &duty, &key, &mut memory).await, memory) }
            });
            // These watches begin only when needed, since other seeds have neither the kind nor the right to watch it.
            for kind in &self.followed_kinds[watched_kinds..] {
                machine_changes.push(machines::followed_changes(&self.shim.seed, *kind));
            }
            watched_kinds = self.followed_kinds.len();
            tokio::select! {
                () = shutdown.cancelled() => break,
                ended = self.runs.turn() => ended.into_iter().for_each(|key| self.finish(key)),
                Some(event) = events.next() => self.observe(event),
                Some(namespace) = machine_changes.next() => self.machines_changed(namespace),
                Some(change) = cluster_changes.recv() => self.cluster_changed(change),
            }
        }
        tokio::join!(self.runs.wind_down(&self.shim.seed), self.stale_drift.remove_all());
    }

    fn finish(&mut self, key: Key) {
        // A request that came during the run is not about machines.
        self.runs.memories.entry(key.clone()).and_modify(|memory| memory.only_machines_changed = false);
        if let Some(generation) = self.cluster_changed.remove(&key) {
            self.end_pause_for_cluster(key.clone(), generation);
        }
        if self.stirred.remove(&key) {
            self.stir(key);
        }
    }

    fn objects_in(&self, namespace: String) -> Vec<Key> {
        let from = (namespace, String::new());
        self.seen.range(&from..).map(|(key, _)| key).take_while(|key| key.0 == from.0).cloned().collect()
    }

    fn machines_changed(&mut self, namespace: String) {
        for key in self.objects_in(namespace) {
            self.stir(key);
        }
    }

    fn cluster_changed(&mut self, change: ClusterChange) {
        for key in self.objects_in(change.namespace) {
            if self.runs.queue.is_running(&key) {
                self.cluster_changed.insert(key, change.generation);
            } else {
                self.end_pause_for_cluster(key, change.generation);
            }
        }
    }

    /// Only an object that waits for another run has a memory. A changed Cluster starts no work on the others.
    fn end_pause_for_cluster(&mut self, key: Key, generation: i64) {
        if self.runs.memories.get(&key).is_some_and(|memory| memory.cluster_generation < generation) {
            tracing::debug!(namespace = %key.0, name = %key.1, "the Cluster has changed");
            self.runs.queue.hasten(key, BURST);
        }
    }

    fn stir(&mut self, key: Key) {
        if self.runs.queue.is_running(&key) {
            self.stirred.insert(key);
        } else if self.runs.memories.get(&key).is_some_and(|memory| memory.listens) {
            tracing::debug!(namespace = %key.0, name = %key.1, "a machine object has changed");
            self.runs.queue.hasten(key, BURST);
        } else if !self.runs.queue.holds(&key) && self.seen.get(&key).is_some_and(|seen| seen.follows_machines) {
            self.runs.memories.entry(key.clone()).or_default().only_machines_changed = true;
            self.runs.queue.hasten(key, BURST);
        }
    }

    fn observe(&mut self, event: watcher::Event<Value>) {
        let key = |object: &Value| (names(object).0.to_owned(), names(object).1.to_owned());
        match event {
            watcher::Event::Apply(object) => self.consider(key(&object), &object, false),
            watcher::Event::InitApply(object) => {
                self.listed.insert(key(&object));
                self.consider(key(&object), &object, true);
            }
            watcher::Event::Delete(object) => {
                self.seen.remove(&key(&object));
                self.stale_drift.note(&key(&object), false);
            }
            watcher::Event::Init => self.listed.clear(),
            watcher::Event::InitDone => {
                let listed = std::mem::take(&mut self.listed);
                self.seen.retain(|key, _| listed.contains(key));
            }
        }
    }

    fn consider(&mut self, key: Key, object: &Value, listed: bool) {
        let has_drift_condition = stale_drift::has_condition(object);
        let object = match Triggers::decode(object) {
            Ok(object) if self.shim.handles(&self.duty, &object) => object,
            Ok(_) => return,
            Err(error) => {
                return tracing::warn!(namespace = %key.0, name = %key.1, "skipping the {}: {error}", self.duty.actuator.kind());
            }
        };
        self.stale_drift.note(&key, has_drift_condition);
        for kind in rules::followed_kinds(&object) {
            if !self.followed_kinds.contains(&kind) {
                self.followed_kinds.push(kind);
            }
        }
        let before = self.seen.insert(key.clone(), Seen::of(&object));
        let idle = !self.runs.queue.holds(&key);
        // Between two lists, a request may have come that looks just like the last one.
        let missed = listed && idle && object.has_work();
        if missed || trigger::fires(before.as_ref(), &object, self.shim.options.ignore_operation_annotation) {
            self.runs.memories.entry(key.clone()).and_modify(|memory| memory.only_machines_changed = false);
            self.runs.queue.wake(key, trigger::rank(&object));
        } else if before.is_none() {
            self.stir(key);
        }
    }
}
