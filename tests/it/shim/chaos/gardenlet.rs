//! gardenlet, for many clusters at once. It learns of them from a watch, as the real one does.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use kube::runtime::watcher::{Config, Event, watcher};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};
use trowel_api::names;

use crate::{
    shim::workers::move_away,
    support::{
        cloud::text,
        merged,
        nodes::{machine_state, pool, server_group},
        seed::{Seed, TIMESTAMP, asking, is_ready, summary},
        shoot::Shoot,
    },
};

pub const NEW_DNS: &str = "192.0.2.99";

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Changed,
    Migrated,
    Deleted,
    /// Before its creation has ended.
    Abandoned,
}

pub struct Survivor {
    pub first_state: Value,
    pub last_state: Value,
    pub has_nodes: bool,
}

pub struct Gardenlet<'a> {
    seed: &'a Seed,
    seen: Arc<Mutex<Seen>>,
    _watches: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    /// By kind and namespace.
    objects: HashMap<(String, String), Value>,
    codes: BTreeSet<String>,
}

impl Fate {
    pub const ALL: [Self; 4] = [Self::Changed, Self::Migrated, Self::Deleted, Self::Abandoned];
}

impl<'a> Gardenlet<'a> {
    pub fn start(seed: &'a Seed) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let mut watches = JoinSet::new();
        for kind in ["Infrastructure", "Worker"] {
            let seen = seen.clone();
            let mut events = watcher(seed.extensions(kind, None), Config::default()).boxed();
            watches.spawn(async move {
                while let Some(event) = events.next().await {
                    match event {
                        Ok(Event::Apply(it) | Event::InitApply(it) | Event::Delete(it)) => {
                            seen.lock().unwrap().note(kind, json!(it))
                        }
                        Ok(_) => {}
                        Err(_) => sleep(Duration::from_millis(500)).await,
                    }
                }
            });
        }
        Self { seed, seen, _watches: watches }
    }

    pub fn codes(&self) -> BTreeSet<String> {
        self.seen.lock().unwrap().codes.clone()
    }

    pub fn unfinished(&self) -> Vec<String> {
        let objects = &self.seen.lock().unwrap().objects;
        Vec::from_iter(
            objects.iter().filter(|(_, it)| !is_ready(it)).map(|(key, it)| format!("{key:?}: {}", it["status"])),
        )
    }

    /// Those that stay are changed too. Returns nothing for one that has been deleted.
    pub async fn live(
        &self,
        mut shoot: Shoot,
        fate: Fate,
        has_nodes: bool,
        mut dice: fastrand::Rng,
    ) -> Option<Survivor> {
        let nodes = pool("cpu", server_group("affinity"));
        let worker = has_nodes.then(|| merged(shoot.with_worker(), json!({"spec": {"pools": [nodes]}})));
        let seed = self.seed;
        let infrastructure = &shoot.infrastructure;
        seed.prepare(&shoot).await;
        if fate == Fate::Abandoned {
            seed.create(&merged(infrastructure.clone(), asking("reconcile"))).await;
            self.until(infrastructure, |it| it["metadata"]["finalizers"].is_array()).await;
            sleep(Duration::from_millis(dice.u64(..500))).await;
            self.destroy(infrastructure).await;
            return None;
        }
        let first_state = self.create(infrastructure).await["status"]["state"]["data"].take();
        if let Some(worker) = &worker {
            self.create(worker).await;
        }
        sleep(Duration::from_millis(dice.u64(..5000))).await;
        if fate == Fate::Deleted {
            for object in worker.iter().chain([infrastructure]) {
                self.destroy(object).await;
            }
            return None;
        }
        if fate == Fate::Migrated {
            self.migrate(&shoot, worker.as_ref()).await;
        }

        if infrastructure["spec"]["type"] == "aws" {
            let endpoints = json!({"networks": {"vpc": {"gatewayEndpoints": ["s3"]}}});
            seed.patch(infrastructure, json!({"spec": {"providerConfig": endpoints}})).await;
        } else {
            let profile = json!({"spec": {"providerConfig": {"dnsServers": [NEW_DNS]}}});
            seed.patch(&shoot.cluster, json!({"spec": {"cloudProfile": profile}})).await;
        }
        let last_state = self.ask(infrastructure, "reconcile", is_ready).await["status"]["state"]["data"].take();
        if let Some(worker) = &worker {
            seed.patch(worker, json!({"spec": {"pools": [merged(nodes, json!({"nodeAgentSecretName": "agent-2"}))]}}))
                .await;
            self.ask(worker, "reconcile", is_ready).await;
            let left = seed.snapshot(worker).await;
            assert_eq!(["Machine", "MachineClass", "MachineDeployment"].map(|kind| left.of_kind(kind).count()), [2; 3]);
        }
        Some(Survivor { first_state, last_state, has_nodes })
    }

    /// Within one API server. No machine may be replaced.
    async fn migrate(&self, shoot: &Shoot, worker: Option<&Value>) {
        let is_migrated = |it: &Value| summary(it) == "Migrate/Succeeded";
        let moved = self.ask(&shoot.infrastructure, "migrate", is_migrated).await;
        self.destroy(&shoot.infrastructure).await;
        self.seed.create(&merged(shoot.infrastructure.clone(), asking("wait-for-state"))).await;
        self.seed.patch(&shoot.infrastructure, json!({"status": {"state": moved["status"]["state"]}})).await;
        self.ask(&shoot.infrastructure, "restore", is_ready).await;

        let Some(worker) = worker else { return };
        self.ask(worker, "migrate", is_migrated).await;
        let before = self.seed.snapshot(worker).await;
        move_away(self.seed, worker, &machine_state(&before).packed()).await;
        self.until(worker, is_ready).await;
        let machines = [before, self.seed.snapshot(worker).await]
            .map(|it| Vec::from_iter(it.of_kind("Machine").map(|it| names(it).1.to_owned())));
        assert_eq!(machines[0], machines[1]);
    }

    async fn create(&self, object: &Value) -> Value {
        self.seed.create(&merged(object.clone(), asking("reconcile"))).await;
        self.until(object, is_ready).await
    }

    async fn ask(&self, object: &Value, operation: &str, is_over: fn(&Value) -> bool) -> Value {
        let request = asking(operation);
        self.seed.patch(object, request.clone()).await;
        let stamp = |it: &Value| it["metadata"]["annotations"][TIMESTAMP].clone();
        self.until(object, |it| stamp(it) == stamp(&request) && is_over(it)).await
    }

    async fn destroy(&self, object: &Value) {
        self.seed.delete(object).await;
        while !self.seed.get(object).await.is_null() {
            self.pause(object, 1500).await;
        }
        self.seen.lock().unwrap().objects.remove(&key(&text(&object["kind"]), object));
    }

    async fn until(&self, object: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        loop {
            let seen = self
                .seen
                .lock()
                .unwrap()
                .objects
                .get(&key(&text(&object["kind"]), object))
                .filter(|it| holds(it))
                .cloned();
            match seen {
                Some(object) => return object,
                None => self.pause(object, 200).await,
            }
        }
    }

    /// A Worker's MCM takes a turn meanwhile.
    async fn pause(&self, object: &Value, millis: u64) {
        if object["kind"] == "Worker" {
            self.seed.play_mcm(object).await;
            sleep(Duration::from_millis(800)).await;
        }
        sleep(Duration::from_millis(millis)).await;
    }
}

impl Seen {
    fn note(&mut self, kind: &str, object: Value) {
        self.codes.extend(object["status"]["lastError"]["codes"].as_array().into_iter().flatten().map(text));
        self.objects.insert(key(kind, &object), object);
    }
}

fn key(kind: &str, object: &Value) -> (String, String) {
    (kind.to_owned(), names(object).0.to_owned())
}
