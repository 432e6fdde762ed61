//! Moving Shoots between the shim and the Go extension, under the chart's admission policy. The tests play the Go
//! extension. In `go/platformtest` it is the real one.

mod aws;
mod commands;
mod labels;
mod ownership;
mod policy;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Stage;
use crate::support::{
    eventually, merged,
    process::Daemon,
    seed::{Seed, Subject, asking, is_ready, path},
    shoot::Shoot,
};

const WANTED: &str = "trowel/wanted";
const OWNED: &str = "trowel/owned";
const GO: &str = "system:serviceaccount:extension-provider-openstack-x7k2p:gardener-extension-provider-openstack";
const PER_SHOOT: [&str; 4] = [
    "--takeover=per-shoot",
    "--settle-seconds=1",
    "--heartbeat-renew-interval-seconds=1",
    "--metrics-listen=127.0.0.1:0",
];

fn is_owned(object: &Value) -> bool {
    object["metadata"]["labels"][OWNED].is_string()
}

fn namespace(shoot: &Shoot) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": shoot.name}})
}

/// A `lastOperation` in the Go extension's words.
fn gos_operation(state: &str) -> Value {
    let time = format!("{:.0}", Timestamp::now());
    let last = json!({"type": "Reconcile", "state": state, "progress": 1, "description": format!("Go: {state}"), "lastUpdateTime": time});
    json!({"status": {"lastOperation": last}})
}

impl Seed {
    async fn set_wanted(&self, shoot: &Shoot, is_wanted: bool) {
        self.patch(&namespace(shoot), json!({"metadata": {"labels": {WANTED: is_wanted.then_some("true")}}})).await;
    }

    /// Returns the reason if admission refuses the patch.
    async fn patch_as(&self, user: &str, object: &Value, merge: Value) -> Result<(), String> {
        let subresource = if merge.get("status").is_some() { "/status" } else { "" };
        self.impersonating(user, "PATCH", &(path(object) + subresource), &merge).await
    }

    /// Answers the Infrastructure's request as the Go extension would, once there is one and admission allows it.
    async fn go_reconciles(&self, subject: &impl Subject) {
        let object = subject.object();
        self.until(subject, "a request", |live| {
            live["metadata"]["annotations"]["gardener.cloud/operation"].is_string()
        })
        .await;
        let acknowledgement = json!({"metadata": {"annotations": {"gardener.cloud/operation": null}}});
        eventually("the Go extension's turn", async || self.patch_as(GO, object, acknowledgement.clone()).await).await;
        self.patch_as(GO, object, gos_operation("Processing")).await.unwrap();
        self.patch_as(GO, object, gos_operation("Succeeded")).await.unwrap();
    }
}

impl Stage {
    async fn per_shoot_shim(&self, flags: &[&str]) -> Daemon {
        self.seed.install_policy("per-shoot").await;
        self.shim(&[&PER_SHOOT[..], flags].concat()).await
    }

    /// Builds each Shoot's Infrastructure, and leaves it as the Go extension would have.
    async fn built_by_go(&self, shoots: &[&Shoot]) {
        let mut shim = self.shim(&[]).await;
        for shoot in shoots {
            self.seed.deploy(shoot).await;
        }
        for shoot in shoots {
            self.seed.ready(*shoot).await;
        }
        shim.kill().await;
        for shoot in shoots {
            self.leave_to_go(&shoot.infrastructure).await;
        }
    }

    async fn leave_to_go(&self, object: &Value) {
        self.seed.patch(object, json!({"metadata": {"labels": null}})).await;
        self.seed.patch(object, gos_operation("Succeeded")).await;
    }

    /// Gives a Shoot of Trowel's a Worker, whose pool is then changed and held.
    async fn with_a_held_pool(&self, worker: &Value) {
        self.seed.create(&merged(worker.clone(), asking("reconcile"))).await;
        self.seed.play_until(worker, is_ready).await;
        let pools = [merged(worker["spec"]["pools"][0].clone(), json!({"nodeAgentSecretName": "agent-2"}))];
        let held = json!({"metadata": {"annotations": {"trowel/hold-pools": "cpu"}}, "spec": {"pools": pools}});
        self.seed.patch(worker, merged(asking("reconcile"), held)).await;
        self.seed.play_until(worker, is_ready).await;
    }
}
