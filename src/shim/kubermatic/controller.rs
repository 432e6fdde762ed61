//! The loop that turns watch events and timers into runs of [`operation::run`].

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    pin::pin,
    sync::Arc,
};

use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use trowel_api::{
    Actuator,
    FieldFilter::{self, All, Only},
    is_deleting,
    json::text_at,
    names,
};
use trowel_kubermatic::{Cluster, pause};

use super::{
    Options, Shim, drift,
    operation::{self, Memory},
    status,
};
use crate::{
    fleet::{Reports, Source},
    kinds::{KUBERMATIC_CLUSTER, KUBERMATIC_SEED, NAMESPACE, SECRET},
    queue::{Key, Rank},
    runs::Runs,
    watch::{self, Interest, Metadata, Whole},
};

/// A change to one of these fields of a Cluster or the Seed starts a run. The rest of a status changes all the time.
const TRIGGER_FIELDS: [&str; 6] = [
    "/metadata/uid",
    "/metadata/generation",
    "/metadata/deletionTimestamp",
    "/metadata/finalizers",
    "/metadata/annotations",
    "/status/cloudMigrationRevision",
];

/// What the watch reads of a Cluster.
#[derive(Clone, Debug)]
pub struct Triggers;

impl Interest for Triggers {
    const FIELDS: FieldFilter = Only(&[
        ("metadata", FieldFilter::METADATA),
        ("spec", Only(&[("pause", All), ("pauseReason", All), ("cloud", All)])),
        (
            "status",
            Only(&[
                ("conditions", All),
                ("extendedHealth", All),
                ("lastProviderReconciliation", All),
                ("cloudMigrationRevision", All),
            ]),
        ),
    ]);
}

pub struct Controller {
    shim: Arc<Shim>,
    runs: Runs<Memory>,
    /// The Clusters that are handled, by name.
    seen: HashMap<String, Seen>,
    /// The Clusters that have the drift condition, and are or were this worker's.
    with_drift_condition: HashSet<String>,
    /// The versions that have come during each Cluster's run. Only its end tells which of them is its own.
    changed_during_run: HashMap<String, Vec<String>>,
    seed_hash: Option<u64>,
    hasher: RandomState,
}

struct Seen {
    hash: u64,
    tenant: String,
    /// The name of the Secret with its credentials.
    secret: Option<String>,
}

impl Controller {
    pub fn new(shim: Arc<Shim>) -> Self {
        let runs = Runs::new(Actuator::Cluster, shim.options.concurrency, &shim.seed, &shim.metrics);
        Self {
            shim,
            runs,
            seen: HashMap::new(),
            with_drift_condition: HashSet::new(),
            changed_during_run: HashMap::new(),
            seed_hash: None,
            hasher: RandomState::new(),
        }
    }

    pub async fn run(mut self, shutdown: &CancellationToken) {
        let shim = self.shim.clone();
        let Options { namespace, seed_name, side_by_side, .. } = &shim.options;
        tracing::info!(providers = ?shim.served, side_by_side, "watching Clusters");
        let mut clusters = pin!(watch::objects::<Triggers>(&shim.seed, KUBERMATIC_CLUSTER.at("", "")));
        let mut seeds = pin!(watch::objects::<Whole>(&shim.seed, KUBERMATIC_SEED.at(namespace, seed_name)));
        let mut secrets = pin!(watch::metadata(&shim.seed, SECRET.at(namespace, "")));
        let mut namespaces = pin!(watch::objects::<Metadata>(&shim.seed, NAMESPACE.at("", namespace)));
        let reports = Reports { kubermatic: vec![shim.report()], ..Reports::default() };
        loop {
            self.runs.start(|Key { name, .. }, mut memory| {
                let shim = shim.clone();
                let has_our_drift_condition = self.with_drift_condition.contains(&name);
                async move { (operation::run(&shim, &name, has_our_drift_condition, &mut memory).await, memory) }
            });
            tokio::select! {
                () = shutdown.cancelled() => break,
                ended = self.runs.next_event() => {
                    if let Some(Key { name, .. }) = ended {
                        for version in self.changed_during_run.remove(&name).unwrap_or_default() {
                            self.changed(&name, version);
                        }
                    }
                }
                Some(event) = clusters.next() => {
                    shim.fleet.observe(Source::KubermaticCluster, &event, &reports);
                    self.observe_cluster(event);
                }
                Some(event) = namespaces.next() => self.observe_namespace(event),
                Some(event) = seeds.next() => self.observe_seed(event),
                Some((secret, _)) = secrets.next() => self.wake(|seen| seen.secret.as_deref() == Some(names(&secret).1)),
            }
        }
        tokio::join!(self.runs.wind_down(&shim.seed), drift::remove_conditions(&shim, self.with_drift_condition));
    }

    fn observe_cluster(&mut self, event: Event<Value>) {
        match event {
            Event::Apply(object) | Event::InitApply(object) => self.consider(&object),
            Event::Delete(object) => {
                self.with_drift_condition.remove(names(&object).1);
                self.forget(names(&object).1.to_owned());
            }
            // Every Cluster of the list gets a run, which costs the cloud nothing unless a pass is due.
            Event::Init => self.seen.clear(),
            Event::InitDone => {}
        }
    }

    fn consider(&mut self, object: &Value) {
        let cluster = Cluster(object);
        let key = Key::cluster_scoped(names(object).1);
        if !drift::has_condition(object) {
            self.with_drift_condition.remove(&key.name);
        } else if cluster.worker_name() == self.shim.options.worker_name
            && self.with_drift_condition.insert(key.name.clone())
        {
            // A run removes it if no check keeps it true.
            self.runs.queue.wake(key.clone(), Rank { is_periodic: true, ..Rank::default() });
        }
        // Kubermatic's own `spec.pause` is no reason to leave Trowel's unconfirmed.
        let is_pause_unreported = self.shim.pauses.of(&key.name).is_on() != super::pause::has_condition(object);
        if is_pause_unreported && cluster.is_paused() && cluster.worker_name() == self.shim.options.worker_name {
            self.runs.queue.wake(key.clone(), Rank::default());
        }
        if !self.shim.handles(cluster) {
            return self.forget(key.name);
        }
        let secret = cluster
            .provider()
            .and_then(|provider| cluster.credentials_query(provider.cloud()?))
            .map(|query| query.name);
        let hash = self.hash_triggers(object);
        let tenant = text_at(object, "/metadata/labels/project-id").to_owned();
        let before = self.seen.insert(key.name.clone(), Seen { hash, tenant: tenant.clone(), secret });
        match before {
            None => self
                .runs
                .queue
                .wake(key, Rank { tenant, is_periodic: status::says_done(object) && !is_deleting(object) }),
            Some(before) if before.hash == hash => {}
            Some(_) => self.changed(&key.name, text_at(object, "/metadata/resourceVersion").to_owned()),
        }
    }

    /// Runs the Cluster, unless this version only records its last pass.
    fn changed(&mut self, name: &str, version: String) {
        let key = Key::cluster_scoped(name);
        if self.runs.queue.is_running(&key) {
            self.changed_during_run.entry(key.name).or_default().push(version);
        } else if self.runs.memories.get(&key).is_none_or(|memory| memory.own_version != Some(version)) {
            let tenant = self.seen.get(name).map(|seen| seen.tenant.clone()).unwrap_or_default();
            self.runs.queue.wake(key, Rank { tenant, is_periodic: false });
        }
    }

    /// One last run takes its timer off the queue.
    fn forget(&mut self, name: String) {
        if self.seen.remove(&name).is_some() {
            self.runs.queue.wake(Key::cluster_scoped(&name), Rank::default());
        }
    }

    fn observe_namespace(&mut self, event: Event<Value>) {
        if let Event::Apply(namespace) | Event::InitApply(namespace) = event {
            for name in self.shim.pauses.set_all(pause::reasons(&namespace)) {
                self.runs.queue.wake(Key::cluster_scoped(&name), Rank::default());
            }
        }
    }

    fn observe_seed(&mut self, event: Event<Value>) {
        let hash = match event {
            Event::Apply(seed) | Event::InitApply(seed) => Some(self.hash_triggers(&seed)),
            Event::Delete(_) => None,
            Event::Init | Event::InitDone => return,
        };
        if self.seed_hash != hash {
            self.seed_hash = hash;
            self.wake(|_| true);
        }
    }

    fn wake(&mut self, is_concerned: impl Fn(&Seen) -> bool) {
        for (name, seen) in self.seen.iter().filter(|(_, seen)| is_concerned(seen)) {
            self.runs.queue.wake(Key::cluster_scoped(name), Rank { tenant: seen.tenant.clone(), is_periodic: true });
        }
    }

    fn hash_triggers(&self, object: &Value) -> u64 {
        self.hasher
            .hash_one(Vec::from_iter(TRIGGER_FIELDS.iter().chain(&status::READ).map(|field| object.pointer(field))))
    }
}
