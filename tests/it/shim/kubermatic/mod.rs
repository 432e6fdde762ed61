//! `trowel shim kubermatic`, with the test playing the rest of Kubermatic.

mod failures;
mod life;
mod secrets;
mod shadow;
mod takeover;
mod triggers;

use serde_json::{Value, json};

use crate::support::{
    cloud::text,
    eventually,
    kubermatic::Site,
    merged,
    process::{Daemon, trowel},
    seed::{Seed, Subject},
};

const VERSION: &str = "v2.31.0";
const GROUP: &str = "/apis/kubermatic.k8c.io/v1";

/// An API server with the Seed and no Cluster.
pub struct Stage {
    pub api: Seed,
}

impl Subject for Site {
    fn object(&self) -> &Value {
        &self.cluster
    }
}

fn condition(cluster: &Value) -> &Value {
    &cluster["status"]["conditions"]["CloudControllerReconciledSuccessfully"]
}

fn health(cluster: &Value) -> &Value {
    &cluster["status"]["extendedHealth"]["cloudProviderInfrastructure"]
}

/// Changes with every pass whose inputs are new.
fn inputs(cluster: &Value) -> &Value {
    &cluster["metadata"]["annotations"]["trowel/cloud-inputs"]
}

impl Stage {
    pub async fn set(site: &Site) -> Self {
        let lists = ["clusters", "seeds"].map(|kind| format!("{GROUP}/{kind}"));
        let api = Seed::take_for(("kubermatic", "trowel-shim"), &lists).await;
        for kind in ["secrets", "configmaps"] {
            api.send("DELETE", &format!("/api/v1/namespaces/kubermatic/{kind}"), &Value::Null).await.unwrap();
        }
        api.create(&merged(site.seed.clone(), json!({"status": {"clusters": 0, "versions": {"kubermatic": VERSION}}})))
            .await;
        Self { api }
    }

    /// Returns once it is watching.
    pub async fn shim(&self, service: &str, flags: &[&str]) -> Daemon {
        let mut command = trowel(&["shim", "kubermatic", "--seed-name", "demo", "--service", service]);
        let shim = Daemon::start(command.args(flags).env("KUBECONFIG", self.api.shim_kubeconfig.path()));
        shim.said("watching Clusters").await;
        shim
    }

    pub async fn deploy(&self, site: &Site) {
        for object in site.others.iter().chain([&site.secret, &site.cluster]) {
            self.api.create(object).await;
        }
    }

    /// Waits until Kubermatic would go on, and takes the Cluster as it then is.
    pub async fn ready(&self, site: &mut Site) {
        let is_ready = |it: &Value| condition(it)["status"] == "True" && health(it) == "HealthStatusUp";
        site.cluster = self.api.until(site, "the cloud to be up", is_ready).await;
    }

    /// Waits for the pass that a change has brought about.
    async fn passed_again(&self, site: &mut Site) {
        self.api.until(site, "another pass", |it| inputs(it) != inputs(&site.cluster)).await;
        self.ready(site).await;
    }

    /// Waits for a false condition with this message, and returns the Cluster.
    async fn says(&self, site: &Site, message: &str) -> Value {
        let says = |it: &Value| condition(it)["message"].as_str().is_some_and(|said| said.contains(message));
        let cluster = self.api.until(site, message, says).await;
        assert_eq!(condition(&cluster)["status"], "False");
        cluster
    }

    /// The messages of its events with this reason, once there is one.
    async fn events(&self, site: &Site, reason: &str) -> Vec<String> {
        let uid = text(&self.api.get(&site.cluster).await["metadata"]["uid"]);
        let path = format!(
            "/apis/events.k8s.io/v1/namespaces/default/events?fieldSelector=reason={reason},regarding.uid={uid}"
        );
        eventually(reason, async || {
            let events = self.api.list(&path).await;
            assert!(
                events
                    .iter()
                    .all(|it| it["action"] == "Reconciling" && (it["type"] == "Normal") == (reason == "CloudChanged"))
            );
            Some(Vec::from_iter(events.iter().map(|event| text(&event["note"]))))
                .filter(|all| !all.is_empty())
                .ok_or_else(String::new)
        })
        .await
    }

    /// Has a Cluster with no cloud work reconciled. With one slot, all earlier events are dealt with by then.
    pub async fn let_the_shim_catch_up(&self, beside: &Site) {
        let mut later = beside.neighbour();
        let cloud = json!({"dc": "no-cloud", "providerName": "hetzner", "hetzner": {}, beside.key: null});
        let metadata = json!({"name": later.name(), "labels": beside.cluster["metadata"]["labels"]});
        later.amend(json!({"spec": {"cloud": cloud}, "status": null})).cluster["metadata"] = metadata;
        self.api.create(&later.cluster).await;
        self.ready(&mut later).await;
        self.api.destroy(&later).await;
    }
}

/// Whose Seed also has the datacenter for [`Stage::let_the_shim_catch_up`].
pub async fn simulated(key: &str) -> Site {
    let mut site = Site::simulated(key).await;
    site.seed["spec"]["datacenters"]["no-cloud"] =
        json!({"spec": {"hetzner": {"datacenter": "nbg1-dc3", "network": ""}}});
    site
}

pub const ONE_SLOT: &str = "--worker-count=1";
pub const NO_LEASE: &str = "--leader-election=false";
