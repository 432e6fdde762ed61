//! Shoots on OpenStack and on metal-stack, each with a Worker.

use futures::future::join_all;
use serde_json::{Value, json};
use trowel_api::names;

use super::{Pair, RELEASE, assert_only_read};
use crate::support::{
    eventually, merged,
    metal::EGRESS_IP,
    nodes::{Nodes, pool, server_group},
    seed::{Seed, asking, is_ready},
};

pub async fn take_on_the_releases_clusters(successor: Pair) {
    let seed = Seed::take().await;
    let settings = json!({});
    let old = [Cluster::on_openstack(&seed).await, Cluster::on_metal(&seed).await];
    let new = [Cluster::on_openstack(&seed).await, Cluster::on_metal(&seed).await];

    let release = RELEASE.start(&seed, &["gardener"], &settings).await;
    join_all(old.iter().map(Cluster::create)).await;
    release.stop().await;
    let running = join_all(old.iter().map(Cluster::what_runs)).await;
    for cluster in &old {
        cluster.nodes.world.simulator().take_requests();
    }

    let _successor = successor.start(&seed, &["gardener"], &settings).await;
    join_all(old.iter().map(Cluster::reconcile)).await;
    for (cluster, before) in old.iter().zip(running) {
        assert_only_read(cluster.nodes.world.simulator());
        assert_eq!(cluster.what_runs().await, before);
    }

    join_all(new.iter().map(Cluster::create)).await;
    join_all(old.iter().chain(&new).map(Cluster::delete)).await;
}

/// It has a simulated cloud to itself.
struct Cluster<'a> {
    seed: &'a Seed,
    nodes: Nodes,
}

impl<'a> Cluster<'a> {
    async fn on_openstack(seed: &'a Seed) -> Self {
        let mut nodes = Nodes::simulated().await;
        nodes.pools(&[pool("cpu", server_group("soft-anti-affinity"))]);
        Self { seed, nodes }
    }

    async fn on_metal(seed: &'a Seed) -> Self {
        Self { seed, nodes: Nodes::metal().await }
    }

    fn infrastructure(&self) -> &Value {
        &self.nodes.world.shoot.infrastructure
    }

    fn worker(&self) -> &Value {
        &self.nodes.seed.subject
    }

    fn is_on_metal(&self) -> bool {
        self.worker()["spec"]["type"] == "metal"
    }

    async fn create(&self) {
        self.seed.deploy(&self.nodes.world.shoot).await;
        let infrastructure = self.play_until(self.infrastructure(), is_ready).await;
        let spec = json!({"spec": {"infrastructureProviderStatus": infrastructure["status"]["providerStatus"]}});
        self.seed.create(&merged(self.worker().clone(), merged(asking("reconcile"), spec))).await;
        self.play_until(self.worker(), is_ready).await;

        assert_eq!(self.seed.snapshot(self.worker()).await.of_kind("Machine").count(), 2);
        if self.is_on_metal() {
            let has_saved_firewall = |object: &Value| object["status"]["state"]["firewalls"][0].is_string();
            self.play_until(self.infrastructure(), has_saved_firewall).await;
            assert_eq!((self.nodes.networks().len(), self.nodes.firewall_machines().len()), (1, 1));
        } else {
            assert_eq!(self.nodes.server_groups().await.len(), 1);
        }
    }

    async fn reconcile(&self) {
        for object in [self.infrastructure(), self.worker()] {
            self.seed.ask(object, "reconcile").await;
            self.play_until(object, is_ready).await;
        }
    }

    async fn delete(&self) {
        for object in [self.worker(), self.infrastructure()] {
            self.seed.delete(object).await;
            self.play_until(object, Value::is_null).await;
        }
        if self.is_on_metal() {
            assert_eq!([self.nodes.networks(), self.nodes.firewall_machines()].concat(), [""; 0]);
            assert_eq!(self.nodes.tags(EGRESS_IP), json!([]));
        } else {
            assert_eq!((self.nodes.world.counts().await, self.nodes.server_groups().await), (json!({}), Vec::new()));
        }
    }

    /// The machines and firewalls, and all that decides whether they are replaced.
    async fn what_runs(&self) -> Vec<Value> {
        self.play().await;
        let machines = self.seed.snapshot(self.worker()).await;
        let firewalls = self.seed.firewall_snapshot(self.worker()).await;
        let describe =
            |object: &Value| json!([object["kind"], names(object).1, object["spec"], object["providerSpec"]]);
        let status = &self.seed.get(self.infrastructure()).await["status"];
        let network = json!([status["providerStatus"], status["nodesCIDR"]]);
        machines.objects().chain(firewalls.objects()).map(describe).chain([network]).collect()
    }

    async fn play(&self) {
        self.seed.play_mcm(self.worker()).await;
        if self.is_on_metal() {
            self.seed.play_fcm(self.worker(), self.nodes.world.simulator()).await;
        }
    }

    /// Plays the controllers until this holds for the object, which may report no error on the way.
    async fn play_until(&self, object: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        eventually("the shim and the controllers", async || {
            self.play().await;
            let live = self.seed.get(object).await;
            assert_eq!(live["status"]["lastError"], Value::Null);
            if holds(&live) { Ok(live) } else { Err(live["status"].to_string()) }
        })
        .await
    }
}
