//! The player of firewall-controller-manager.

use serde_json::{Value, json};
use trowel_api::{memory::Memory, names};
use trowel_sandbox::fcm;

use super::{Metal, PROJECT};
use crate::support::merged;

const KINDS: [&str; 3] = ["FirewallDeployment", "FirewallSet", "Firewall"];

struct Seed {
    metal: Metal,
    cluster: Memory,
    deployment: Value,
}

impl Seed {
    /// With a deployment that FCM has yet to see.
    async fn new() -> Seed {
        let metal = Metal::start().await;
        let spec = json!({
            "project": PROJECT, "partition": "part-a", "size": "c1-small-x86", "image": "firewall-ubuntu-3.0",
            "networks": ["internet", metal.network(json!({})).await["id"]],
        });
        let annotations =
            json!({"firewall.metal-stack.io/reconcile": "true", "firewall.metal-stack.io/maintain": "true"});
        let deployment = json!({
            "kind": "FirewallDeployment",
            "metadata": {"name": "shoot-firewall", "annotations": annotations},
            "spec": {"replicas": 1, "template": {"metadata": {"labels": {"cluster.metal-stack.io/id": "uid"}}, "spec": spec}},
        });
        Seed {
            metal,
            cluster: Memory::new(json!({"metadata": {"namespace": "shoot"}}), [deployment.clone()]),
            deployment,
        }
    }

    fn play(&mut self, turns: usize) {
        for _ in 0..turns {
            fcm::play(&mut self.cluster, &self.metal.simulator);
        }
    }

    fn the(&self, kind: &str) -> Value {
        let all: Vec<_> = self.cluster.of_kind(kind).collect();
        assert_eq!(all.len(), 1, "{all:?}");
        all[0].clone()
    }

    fn patch(&mut self, kind: &str, patch: Value) {
        self.cluster.settle(merged(self.the(kind), patch));
    }

    async fn machines(&self) -> Vec<Value> {
        let machines = self.metal.find("firewall", json!({"tags": ["cluster.metal-stack.io/id=uid"]})).await;
        machines.iter().map(|machine| machine["id"].clone()).collect()
    }
}

fn deletion() -> Value {
    json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
}

#[tokio::test]
async fn a_deployment_gets_a_machine_and_frees_it_before_it_goes() {
    let mut seed = Seed::new().await;
    seed.play(3);
    let deployment = seed.the("FirewallDeployment");
    let firewall = seed.the("Firewall");
    assert_eq!(deployment["metadata"]["annotations"], json!({}));
    assert_eq!(deployment["spec"]["strategy"], "RollingUpdate");
    assert_eq!(firewall["spec"]["interval"], "10s");
    assert!(firewall["spec"]["userdata"].is_string());
    assert_eq!(firewall["metadata"]["ownerReferences"][0]["name"], names(&seed.the("FirewallSet")).1);
    assert_eq!(seed.machines().await, [firewall["status"]["machineStatus"]["machineID"].clone()]);

    seed.patch("FirewallDeployment", deletion());
    seed.play(1);
    assert_eq!((seed.machines().await.len(), seed.cluster.objects().count()), (0, 2));
    seed.play(2);
    assert_eq!(seed.cluster.objects().count(), 0);
}

#[tokio::test]
async fn nothing_happens_while_fcm_is_scaled_down() {
    let mut seed = Seed::new().await;
    let own =
        json!({"kind": "Deployment", "metadata": {"name": "firewall-controller-manager"}, "spec": {"replicas": 0}});
    seed.cluster.insert(own);
    let before = seed.the("FirewallDeployment");
    seed.play(1);
    assert_eq!((seed.the("FirewallDeployment"), seed.cluster.objects().count()), (before, 2));
}

#[tokio::test]
async fn only_size_image_and_networks_replace_the_machine() {
    let mut seed = Seed::new().await;
    seed.play(2);
    let node_network = seed.the("Firewall")["spec"]["networks"][1].take();
    for (change, replaces) in [
        (json!({"interval": "1m", "networks": [node_network, "internet"]}), false),
        (json!({"size": "c1-xlarge-x86"}), true),
        (json!({"image": "firewall-ubuntu-3.1"}), true),
        (json!({"networks": [node_network]}), true),
    ] {
        let before = seed.machines().await;
        seed.patch("FirewallDeployment", json!({"spec": {"template": {"spec": change}}}));
        seed.play(1);
        assert_eq!(seed.machines().await.len(), 1 + usize::from(replaces), "the old one outlasts the new one's start");
        seed.play(3);
        let after = seed.machines().await;
        assert_eq!((after.len(), after != before), (1, replaces), "{change}");
        assert_eq!(seed.the("Firewall")["spec"], seed.the("FirewallDeployment")["spec"]["template"]["spec"]);
    }
}

#[tokio::test]
async fn a_firewall_without_the_finalizer_leaves_its_machine_to_be_adopted() {
    let mut seed = Seed::new().await;
    seed.play(1);
    let machines = seed.machines().await;
    let firewall = seed.the("Firewall");
    for kind in KINDS {
        seed.patch(kind, merged(deletion(), json!({"metadata": {"finalizers": ["orphan"]}})));
    }
    seed.play(2);
    assert_eq!(seed.machines().await, machines);

    let bare =
        json!({"metadata": {"ownerReferences": null, "finalizers": null}, "spec": {"interval": "1h"}, "status": null});
    seed.cluster = Memory::new(seed.cluster.subject.clone(), [merged(firewall.clone(), bare), seed.deployment.clone()]);
    seed.play(1);
    let adopted = seed.the("Firewall");
    assert_eq!(adopted["spec"], firewall["spec"]);
    assert_eq!(adopted["metadata"]["finalizers"], firewall["metadata"]["finalizers"]);
    assert_eq!(seed.machines().await, machines);
}

#[tokio::test]
async fn a_set_frees_the_surplus_that_it_adopts() {
    let mut seed = Seed::new().await;
    seed.cluster = Memory::new(seed.cluster.subject.clone(), []);
    for name in ["a", "b"] {
        let identity = json!({"kind": "Firewall", "metadata": {"name": name}});
        seed.cluster.insert(merged(seed.deployment["spec"]["template"].clone(), identity));
    }
    seed.play(1);
    assert_eq!(seed.machines().await.len(), 2);
    seed.cluster.insert(seed.deployment.clone());
    seed.play(1);
    assert_eq!(seed.machines().await, [seed.the("Firewall")["status"]["machineStatus"]["machineID"].take()]);
}
