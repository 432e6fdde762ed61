//! metal-stack through the shim. No garbage collector runs here: the tests in `go/` have one.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use trowel_metal::gardener::firewall::{API_VERSION, DEPLOYMENT, FINALIZER, RECONCILE_ANNOTATION};

use super::{Stage, on_stage};
use crate::support::{
    assert_contains, merged,
    metal::{CLUSTER, EGRESS_IP, UID},
    nodes::Nodes,
    process::Daemon,
    seed::{OPERATION, Seed, asking, is_ready},
};

on_stage!(
    the_state_follows_the_firewalls_and_a_migration_lets_them_go_in_order,
    a_forced_deletion_leaves_no_object_held,
    a_firewall_from_before_fcm_is_taken_over,
    each_request_is_passed_on_to_fcm,
    two_clusters_contend_for_an_egress_ip_and_leave_a_shared_ip_together
);

struct Running {
    seed: Seed,
    nodes: Nodes,
    _shim: Daemon,
}

impl Running {
    async fn on(stage: Stage) -> Self {
        let running = Self::without_worker(stage).await;
        let Self { seed, nodes, .. } = &running;
        seed.create(&merged(nodes.seed.subject.clone(), asking("reconcile"))).await;
        seed.play_until(&nodes.seed.subject, is_ready).await;
        running
    }

    async fn without_worker(Stage { seed, .. }: Stage) -> Self {
        let nodes = Nodes::metal().await;
        let shim = seed.shim(&nodes.world.service.url, &[]).await;
        let shoot = &nodes.world.shoot;
        seed.deploy(shoot).await;
        assert_eq!(seed.ready(shoot).await["nodesCIDR"], "10.0.0.0/22");
        let running = Self { seed, nodes, _shim: shim };
        running.seed.create(&running.webhooks("Validating")).await;
        running
    }

    fn webhooks(&self, sort: &str) -> Value {
        merged(
            self.nodes.the("MutatingWebhookConfiguration").clone(),
            json!({"kind": format!("{sort}WebhookConfiguration")}),
        )
    }

    async fn assert_no_webhooks(&self) {
        for sort in ["Mutating", "Validating"] {
            assert_eq!(self.seed.get(&self.webhooks(sort)).await, Value::Null);
        }
    }

    fn object(&self, kind: &str, name: &str) -> Value {
        json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"namespace": self.nodes.world.shoot.name, "name": name}})
    }

    /// As FCM would.
    async fn add_firewall(&self, name: &str) -> Value {
        let template = self.seed.get(&self.object("FirewallDeployment", DEPLOYMENT)).await["spec"]["template"].take();
        let spec = merged(template["spec"].clone(), json!({"userdata": "firewall-token"}));
        let firewall = merged(
            self.object("Firewall", name),
            json!({"metadata": {"finalizers": [FINALIZER]}, "distance": 0, "spec": spec}),
        );
        self.seed.create(&firewall).await;
        firewall
    }

    async fn until_saved(&self, name: &str) -> Value {
        let is_only = |object: &Value| {
            object["status"]["state"]["firewalls"]
                .as_array()
                .is_some_and(|all| all.len() == 1 && all[0].to_string().contains(name))
        };
        self.seed.until(&self.nodes.world.shoot, "the state", is_only).await["status"].take()
    }

    /// Plays the garbage collector once the object waits for nothing else.
    async fn collect(&self, object: &Value) {
        self.seed
            .until(object, "an orphaning deletion", |live| live["metadata"]["finalizers"] == json!(["orphan"]))
            .await;
        self.seed.patch(object, json!({"metadata": {"finalizers": null}})).await;
    }
}

async fn the_state_follows_the_firewalls_and_a_migration_lets_them_go_in_order(stage: Stage) {
    let running = Running::on(stage).await;
    let seed = &running.seed;
    let shoot = &running.nodes.world.shoot;
    let worker = &running.nodes.seed.subject;
    let old = running.add_firewall("old-firewall").await;
    running.until_saved("old-firewall").await;

    // FCM writes to the same status all the while.
    let busy = async {
        for count in 0.. {
            seed.patch(
                &shoot.infrastructure,
                json!({"status": {"egressCIDRs": [format!("203.0.113.{}/32", count % 200)]}}),
            )
            .await;
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    };
    let replace = async {
        seed.patch(&old, json!({"metadata": {"finalizers": null}})).await;
        seed.delete(&old).await;
        let new = running.add_firewall("new-firewall").await;
        seed.ask(shoot, "reconcile").await;
        seed.ready(shoot).await;
        (new, running.until_saved("new-firewall").await)
    };
    let (new, status) = tokio::select! { replaced = replace => replaced, () = busy => unreachable!() };
    assert!(
        status["egressCIDRs"].is_array()
            && status["lastError"].is_null()
            && !status.to_string().contains("firewall-token")
    );

    let deployment = seed.get(&running.object("FirewallDeployment", DEPLOYMENT)).await;
    let owner = json!({"apiVersion": API_VERSION, "kind": "FirewallDeployment", "name": DEPLOYMENT, "uid": deployment["metadata"]["uid"]});
    let spec = json!({"replicas": 1, "distance": 0, "template": deployment["spec"]["template"]});
    let set =
        merged(running.object("FirewallSet", "set"), json!({"metadata": {"ownerReferences": [owner]}, "spec": spec}));
    seed.create(&set).await;

    seed.ask(worker, "migrate").await;
    let waits =
        |object: &Value| object["status"]["lastOperation"]["description"].to_string().contains("held by orphan");
    seed.until(worker, "a wait for the garbage collector", waits).await;
    assert_eq!(seed.get(&new).await["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(seed.get(&set).await["metadata"]["ownerReferences"], Value::Null);
    running.collect(&deployment).await;
    running.collect(&set).await;
    running.collect(&new).await;
    seed.migrated(worker).await;
    seed.ask(shoot, "migrate").await;
    assert_contains(seed.migrated(shoot).await["state"].to_string(), "new-firewall");
    running.assert_no_webhooks().await;
}

async fn a_forced_deletion_leaves_no_object_held(stage: Stage) {
    let running = Running::on(stage).await;
    let seed = &running.seed;
    let shoot = &running.nodes.world.shoot;
    let worker = &running.nodes.seed.subject;
    let firewall = running.add_firewall("firewall").await;
    seed.patch_shoot(
        shoot,
        json!({"metadata": {"annotations": {"confirmation.gardener.cloud/force-deletion": "true"}}}),
    )
    .await;
    seed.delete(worker).await;
    running.collect(&running.object("FirewallDeployment", DEPLOYMENT)).await;
    running.collect(&firewall).await;
    seed.destroy(worker).await;
    seed.destroy(shoot).await;
    running.assert_no_webhooks().await;
    assert_eq!(running.nodes.networks().len(), 1);
}

async fn a_firewall_from_before_fcm_is_taken_over(stage: Stage) {
    let running = Running::without_worker(stage).await;
    let Running { seed, nodes, .. } = &running;
    let machine = nodes.allocate_firewall("old-firewall");
    seed.create(&merged(nodes.seed.subject.clone(), asking("reconcile"))).await;
    seed.until(&running.object("FirewallDeployment", DEPLOYMENT), "the deployment", Value::is_object).await;
    assert_eq!(seed.get(&running.object("Firewall", "old-firewall")).await["spec"]["sshPublicKeys"][0], "ssh-rsa OLD");
    assert_eq!(nodes.firewall_machines(), [machine]);
}

async fn each_request_is_passed_on_to_fcm(stage: Stage) {
    let running = Running::on(stage).await;
    let seed = &running.seed;
    let worker = &running.nodes.seed.subject;
    let deployment = running.object("FirewallDeployment", DEPLOYMENT);
    // As gardenlet asks, and as a person does.
    for request in [asking("reconcile"), json!({"metadata": {"annotations": {OPERATION: "reconcile"}}})] {
        seed.patch(&deployment, json!({"metadata": {"annotations": {RECONCILE_ANNOTATION: null}}})).await;
        seed.patch(worker, request).await;
        seed.ready(worker).await;
        assert_eq!(seed.get(&deployment).await["metadata"]["annotations"][RECONCILE_ANNOTATION], "true");
    }
}

/// The wait after a write of tags must not be cut short by the shim's own writes to the object.
async fn two_clusters_contend_for_an_egress_ip_and_leave_a_shared_ip_together(Stage { seed, .. }: Stage) {
    let first = Nodes::metal().await;
    let second = first.metal_neighbour("other-uid").await;
    first.world.simulator().configure(|options| options.latency = Duration::from_millis(30));
    let uids = [UID, "other-uid"];
    let tags = uids.map(|uid| format!("{CLUSTER}/namespace/service={uid}/default/web"));
    let shared = first.allocate_ip("ephemeral", &[&tags[0], &tags[1]]);
    let shoots = [&first.world.shoot, &second.world.shoot];
    let _shim = seed.shim(&first.world.service.url, &[]).await;

    join_all(shoots.map(|shoot| seed.deploy(shoot))).await;
    let has_ended = |object: &Value| is_ready(object) || object["status"]["lastError"].is_object();
    let ended = join_all(shoots.map(|shoot| seed.until(shoot, "a result", has_ended))).await;
    let winners = uids.iter().zip(&ended).filter(|(_, object)| is_ready(object));
    let claims = Vec::from_iter(winners.map(|(uid, _)| format!("{CLUSTER}/egress={uid}")));
    assert_eq!((claims.len(), json!(claims)), (1, first.tags(EGRESS_IP)));

    join_all(shoots.map(|shoot| seed.destroy(shoot))).await;
    assert_eq!([first.tags(&shared), first.tags(EGRESS_IP)], [Value::Null, json!([])]);
    assert_eq!(first.networks(), [""; 0]);
}
