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
use trowel_api::Actuator;

use super::{
    ControllerOptions, Shim,
    clusters::ClusterChange,
    conditions, machines,
    operation::{self, Memory},
    ownership::{self, Standing},
    pause, rules,
    stale_drift::StaleDrift,
    takeover::is_owned,
    trigger::{self, Seen, Triggers},
};
use crate::{
    drift,
    fleet::{Reports, Source},
    kinds::Kind,
    queue::{Key, Rank},
    runs::Runs,
    watch,
};

/// Machine objects change in bursts, and one run answers all that came within this time.
const BURST: Duration = Duration::from_millis(500);

/// The controller for one kind of object. Each controller has its own slots.
pub struct Controller {
    shim: Arc<Shim>,
    options: Arc<ControllerOptions>,
    runs: Runs<Memory>,
    seen: BTreeMap<Key, Seen>,
    /// The objects whose machine objects changed during their run, which may have read them too early.
    machines_changed_during_run: HashSet<Key>,
    /// The objects whose Cluster changed during their run, with its latest generation.
    cluster_changed_during_run: HashMap<Key, i64>,
    stale_drift: StaleDrift,
    /// The objects of the list that is being read.
    listed: HashSet<Key>,
    /// The kinds that any Worker seen so far follows, in the order in which they came.
    followed_kinds: Vec<Kind>,
}

impl Controller {
    pub fn new(shim: Arc<Shim>, options: ControllerOptions) -> Self {
        Self {
            runs: Runs::new(options.actuator, options.concurrency, &shim.seed, &shim.metrics),
            stale_drift: StaleDrift::new(&shim.seed, options.actuator.into(), shim.options.drift_interval.is_some()),
            shim,
            options: Arc::new(options),
            seen: BTreeMap::new(),
            machines_changed_during_run: HashSet::new(),
            cluster_changed_during_run: HashMap::new(),
            listed: HashSet::new(),
            followed_kinds: Vec::new(),
        }
    }

    pub async fn run(
        mut self,
        mut cluster_changes: UnboundedReceiver<ClusterChange>,
        mut label_changes: UnboundedReceiver<String>,
        shutdown: &CancellationToken,
    ) {
        // Until the labels are known, every object of Trowel's would seem to be on its way back.
        if self.shim.is_per_shoot()
            && shutdown.run_until_cancelled(self.shim.wanted_namespaces.until_listed()).await.is_none()
        {
            return;
        }
        let kind = Kind::from(self.options.actuator);
        tracing::info!(types = ?self.options.types, "watching {}s", kind.kind);
        let is_worker = self.options.actuator == Actuator::Worker;
        let mut machine_changes =
            if is_worker { machines::changes(&self.shim.seed, &self.shim.fleet) } else { stream::SelectAll::new() };
        let mut watched_kinds = 0;
        let source = if is_worker { Source::Worker } else { Source::Infrastructure };
        let reports = Reports { gardener: vec![self.shim.report()], ..Reports::default() };
        let mut events = pin!(watch::objects_with_text::<Triggers>(&self.shim.seed, kind.at("", "")));
        loop {
            self.runs.start(|key, mut memory| {
                let shim = self.shim.clone();
                let options = self.options.clone();
                async move { (operation::run(&shim, &options, &key, &mut memory).await, memory) }
            });
            // These watches begin only when needed, since other seeds have neither the kind nor the right to watch it.
            for kind in &self.followed_kinds[watched_kinds..] {
                machine_changes.push(machines::followed_changes(&self.shim.seed, *kind));
            }
            watched_kinds = self.followed_kinds.len();
            tokio::select! {
                () = shutdown.cancelled() => break,
                ended = self.runs.next_event() => {
                    if let Some(key) = ended {
                        self.finish(key);
                    }
                }
                Some((event, text)) = events.next() => {
                    self.shim.fleet.observe(source, &event, &reports);
                    self.observe(event, text);
                }
                Some(namespace) = machine_changes.next() => self.machines_changed(namespace),
                Some(change) = cluster_changes.recv() => self.cluster_changed(change),
                Some(namespace) = label_changes.recv() => self.wake_all_in(&namespace),
            }
        }
        tokio::join!(self.runs.wind_down(&self.shim.seed), self.stale_drift.remove_all());
    }

    fn finish(&mut self, key: Key) {
        // A request that came during the run is not about machines.
        self.want_full_run(&key);
        if let Some(generation) = self.cluster_changed_during_run.remove(&key) {
            self.end_wait_for_cluster(key.clone(), generation);
        }
        if self.machines_changed_during_run.remove(&key) {
            self.wake_for_machines(key);
        }
    }

    /// Keeps the object's next run from being one that only records the state of its machines.
    fn want_full_run(&mut self, key: &Key) {
        if let Some(memory) = self.runs.memories.get_mut(key) {
            memory.only_machines_changed = false;
        }
    }

    fn objects_in(&self, namespace: &str) -> Vec<Key> {
        let keys = self.seen.range(Key::new(namespace, "")..).map(|(key, _)| key);
        keys.take_while(|key| key.namespace == namespace).cloned().collect()
    }

    fn machines_changed(&mut self, namespace: String) {
        for key in self.objects_in(&namespace) {
            self.wake_for_machines(key);
        }
    }

    fn cluster_changed(&mut self, change: ClusterChange) {
        if change.has_pause_changed {
            self.wake_all_in(&change.namespace);
        }
        for key in self.objects_in(&change.namespace) {
            if self.runs.queue.is_running(&key) {
                self.cluster_changed_during_run.insert(key, change.generation);
            } else {
                self.end_wait_for_cluster(key, change.generation);
            }
        }
    }

    fn wake_all_in(&mut self, namespace: &str) {
        for key in self.objects_in(namespace) {
            self.want_full_run(&key);
            self.runs.queue.wake(key, Rank { tenant: trigger::tenant(namespace), is_periodic: false });
        }
    }

    /// Only an object that waits for another run has a memory. A changed Cluster starts no work on the others.
    fn end_wait_for_cluster(&mut self, key: Key, generation: i64) {
        if self.runs.memories.get(&key).is_some_and(|memory| memory.cluster_generation < generation) {
            tracing::debug!(namespace = %key.namespace, name = %key.name, "the Cluster has changed");
            self.runs.queue.hasten(key, BURST);
        }
    }

    /// Runs the object soon if it waits for its machines, or follows them after its reconcile.
    fn wake_for_machines(&mut self, key: Key) {
        if self.runs.queue.is_running(&key) {
            self.machines_changed_during_run.insert(key);
        } else if self.runs.memories.get(&key).is_some_and(|memory| memory.waits_for_machines) {
            tracing::debug!(namespace = %key.namespace, name = %key.name, "a machine object has changed");
            self.runs.queue.hasten(key, BURST);
        } else if !self.runs.queue.holds(&key) && self.seen.get(&key).is_some_and(|seen| seen.follows_machines) {
            self.runs.memories.entry(key.clone()).or_default().only_machines_changed = true;
            self.runs.queue.hasten(key, BURST);
        }
    }

    fn observe(&mut self, event: watcher::Event<Value>, text: Option<Vec<u8>>) {
        match event {
            watcher::Event::Apply(object) => self.consider(Key::of(&object), &object, text, false),
            watcher::Event::InitApply(object) => {
                self.listed.insert(Key::of(&object));
                self.consider(Key::of(&object), &object, text, true);
            }
            watcher::Event::Delete(object) => {
                let key = Key::of(&object);
                self.seen.remove(&key);
                self.shim.periodic_requests.take(self.options.actuator, &key);
                self.stale_drift.note(&key, false);
                self.shim.go_passes.forget(self.options.actuator, &key);
                self.shim.admission.forget(self.options.actuator, &key);
            }
            watcher::Event::Init => self.listed.clear(),
            watcher::Event::InitDone => {
                let listed = std::mem::take(&mut self.listed);
                self.seen.retain(|key, _| listed.contains(key));
            }
        }
    }

    fn consider(&mut self, key: Key, outline: &Value, text: Option<Vec<u8>>, is_from_list: bool) {
        let was_kept = self.shim.periodic_requests.take(self.options.actuator, &key).is_some();
        let object = match Triggers::decode(outline) {
            Ok(object) if self.shim.handles(&self.options, &object) => object,
            Ok(_) => return,
            Err(error) => {
                let kind = self.options.actuator.kind();
                tracing::warn!(namespace = %key.namespace, name = %key.name, "skipping the {kind}: {error}");
                return;
            }
        };
        let is_owned = is_owned(outline);
        self.note_for_takeover(&key, outline, &object.spec.r#type, is_from_list);
        let mut seen = Seen::of(&object);
        if is_owned || !self.shim.is_per_shoot() {
            self.stale_drift.note(&key, conditions::has(outline, drift::CONDITION));
            self.follow(rules::followed_kinds(&object));
        } else {
            self.stale_drift.note(&key, false);
            seen.follows_machines = false;
        }
        let before = self.seen.insert(key.clone(), seen);
        match ownership::standing(&self.shim, outline) {
            Standing::Gos => return,
            Standing::ChangingHands => return self.runs.queue.wake(key, trigger::rank(&object)),
            // In the mode `all`, its run may be waiting for the end of a pass of the Go extension's.
            Standing::Trowels if !is_owned && self.runs.queue.holds(&key) => {
                self.runs.queue.wake(key.clone(), trigger::rank(&object));
            }
            Standing::Trowels => {}
        }

        // Either way a run is to come, which takes the text.
        if let Some(text) = text
            && trigger::has_periodic_request(&object)
            && (was_kept || before.as_ref().is_some_and(|before| trigger::has_new_timestamp(before, &object)))
        {
            self.shim.periodic_requests.keep(self.options.actuator, &key, text);
        }

        let idle = !self.runs.queue.holds(&key);
        // Between two lists, a request may have come that looks just like the last one.
        let missed = is_from_list && idle && object.has_work();
        let has_stale_pause = idle && pause::is_unreported(&self.shim, outline);
        if missed
            || has_stale_pause
            || trigger::fires(before.as_ref(), &object, self.shim.options.ignore_operation_annotation)
        {
            self.want_full_run(&key);
            self.runs.queue.wake(key, trigger::rank(&object));
        } else if before.is_none() {
            self.wake_for_machines(key);
        }
    }

    fn note_for_takeover(&self, key: &Key, outline: &Value, r#type: &str, is_from_list: bool) {
        let actuator = self.options.actuator;
        if is_owned(outline) {
            self.shim.go_passes.forget(actuator, key);
        } else {
            self.shim.go_passes.note(actuator, key, outline, is_from_list);
        }
        if self.shim.is_per_shoot() {
            self.shim.admission.note(actuator, r#type, key);
        }
    }

    fn follow(&mut self, kinds: Vec<Kind>) {
        for kind in kinds {
            if !self.followed_kinds.contains(&kind) {
                self.followed_kinds.push(kind);
            }
        }
    }
}
