//! The shim lends its rights only as far as its own policy goes, whatever the service asks.

use std::sync::{Arc, Mutex};

use futures::stream::{Iter, iter};
use serde_json::{Value, json};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};
use trowel_api::{
    LAST_APPLIED, WEBHOOK_API_VERSION, WEBHOOK_KINDS,
    v1::{
        Change, Done, Event, InfrastructureRequest, Need, Outcome, Query, Secret, WorkerRequest,
        event::Kind,
        infrastructure_actuator_server::{InfrastructureActuator, InfrastructureActuatorServer},
        outcome,
        worker_actuator_server::{WorkerActuator, WorkerActuatorServer},
    },
};
use trowel_gardener::machine;
use trowel_metal::gardener::firewall;

use super::{Stage, on_stage};
use crate::support::{
    assert_contains,
    cloud::text,
    eventually, merged,
    nodes::MCM,
    seed::{Seed, asking},
    shoot::Shoot,
};

on_stage!(
    what_the_policy_does_not_list_is_refused_whole,
    a_worker_gets_its_machine_objects_and_no_more,
    metal_gets_its_firewall_and_half_a_key_pair,
    a_secret_of_another_namespace_is_not_read,
);

/// In each value that the service must never see.
const PRIVATE: &str = "private-value";

/// A service that gives every call the same outcome.
#[derive(Clone, Default)]
struct Mock {
    outcome: Arc<Mutex<Outcome>>,
    /// All that it has been sent.
    secrets: Arc<Mutex<Vec<Secret>>>,
}

type Events = Iter<std::array::IntoIter<Result<Event, Status>, 1>>;

macro_rules! actuator {
    ($actuator:ident, $request:ident) => {
        #[tonic::async_trait]
        impl $actuator for Mock {
            type ReconcileStream = Events;
            type VerifyStream = Events;
            type DeleteStream = Events;
            type MigrateStream = Events;
            type RestoreStream = Events;

            async fn reconcile(&self, request: Request<$request>) -> Result<Response<Events>, Status> {
                self.secrets.lock().unwrap().extend(request.into_inner().observed.unwrap_or_default().secrets);
                Ok(Response::new(iter([Ok(Kind::Outcome(self.outcome.lock().unwrap().clone()).into())])))
            }

            async fn verify(&self, request: Request<$request>) -> Result<Response<Events>, Status> {
                $actuator::reconcile(self, request).await
            }

            async fn delete(&self, request: Request<$request>) -> Result<Response<Events>, Status> {
                $actuator::reconcile(self, request).await
            }

            async fn migrate(&self, request: Request<$request>) -> Result<Response<Events>, Status> {
                $actuator::reconcile(self, request).await
            }

            async fn restore(&self, request: Request<$request>) -> Result<Response<Events>, Status> {
                $actuator::reconcile(self, request).await
            }
        }
    };
}
actuator!(InfrastructureActuator, InfrastructureRequest);
actuator!(WorkerActuator, WorkerRequest);

impl Mock {
    /// Returns its address.
    fn serve(&self) -> String {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = incoming.local_addr().unwrap().to_string();
        let router = Server::builder()
            .add_service(InfrastructureActuatorServer::new(self.clone()))
            .add_service(WorkerActuatorServer::new(self.clone()));
        tokio::spawn(router.serve_with_incoming(incoming));
        address
    }

    async fn answer(&self, seed: &Seed, subject: &Value, outcome: Outcome) {
        *self.outcome.lock().unwrap() = outcome;
        seed.ask(subject, "reconcile").await;
    }

    /// Each request comes after a change that is allowed, and that must land only once it is alone.
    async fn assert_refused(&self, seed: &Seed, subject: &Value, reads: &[Query], changes: &[Change]) {
        let allowed = Change::patch(subject, "status", &json!({"status": {"providerStatus": {"written": true}}}), "");
        let reads = reads.iter().map(|it| (need(it), format!("read {} {}/{}", it.kind, it.namespace, it.name)));
        let changes = changes.iter().map(|it| (done(&[&allowed, it]), it.to_string()));
        let mut last_error = String::new();
        for (outcome, request) in reads.chain(changes) {
            let refusal = format!("policy does not allow a request to {request}");
            assert!(!last_error.contains(&refusal), "the refusal before would pass for this one: {refusal}");
            self.answer(seed, subject, outcome).await;
            let object =
                seed.until(subject, &refusal, |it| it["status"]["lastError"].to_string().contains(&refusal)).await;
            assert_eq!(object["status"]["providerStatus"], Value::Null);
            last_error = object["status"]["lastError"].to_string();
        }
        self.answer(seed, subject, done(&[&allowed])).await;
        assert_eq!(seed.ready(subject).await["providerStatus"]["written"], true);
        self.assert_saw_nothing_private();
    }

    /// Has the shim run an allowed query for a Secret, and waits until the Secret has come.
    async fn read(&self, seed: &Seed, subject: &Value, query: Query, name: &str) {
        self.answer(seed, subject, need(&Query { fields: vec!["data".to_owned()], ..query })).await;
        let has_come = || self.secrets.lock().unwrap().iter().any(|it| it.shell()["metadata"]["name"] == name);
        eventually(name, async || has_come().then_some(()).ok_or_else(String::new)).await;
        self.assert_saw_nothing_private();
    }

    fn assert_saw_nothing_private(&self) {
        for secret in self.secrets.lock().unwrap().iter() {
            assert!(secret.keys().iter().all(|key| secret.value(key) != Some(PRIVATE.as_bytes())), "{secret:?}");
            assert!(!secret.shell().to_string().contains(PRIVATE), "{secret:?}");
        }
    }
}

fn need(query: &Query) -> Outcome {
    Outcome { result: Some(outcome::Result::Need(Need { queries: vec![query.clone()] })), ..Outcome::default() }
}

fn done(changes: &[&Change]) -> Outcome {
    let changes = changes.iter().copied().cloned().collect();
    Outcome { changes, result: Some(outcome::Result::Done(Done {})), ..Outcome::default() }
}

fn object(shoot: &Shoot, api_version: &str, kind: &str, name: &str, more: Value) -> Value {
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": shoot.name, "name": name}}), more)
}

/// Its key `id_rsa` is private, and so is kubectl's copy of it.
fn secret(shoot: &Shoot, name: &str, more: Value) -> Value {
    let private = json!({"metadata": {"annotations": {LAST_APPLIED: PRIVATE}}, "stringData": {"id_rsa": PRIVATE}});
    object(shoot, "v1", "Secret", name, merged(private, more))
}

fn with_key(key: &str, query: Query) -> Query {
    Query { keys: vec![key.to_owned()], ..query }
}

fn patch(object: &Value, subresource: &str, merge: Value) -> Change {
    Change::patch(object, subresource, &merge, "")
}

async fn what_the_policy_does_not_list_is_refused_whole(Stage { seed, mut shoot, .. }: Stage) {
    let ca = secret(&shoot, "ca", json!({}));
    let pod = shoot.pod("kube-apiserver", "none");
    shoot.others = vec![ca.clone(), pod.clone(), secret(&shoot, "test.infra.tf-vars", json!({}))];
    let own = &shoot.infrastructure;
    let mock = Mock::default();
    let _shim = seed.shim(&mock.serve(), &["--types", "openstack"]).await;
    seed.deploy(&shoot).await;

    let variables = Query::core("Secret", &shoot.name, "test.infra.tf-vars");
    let reads = [variables.clone().named("ca"), Query::core("Secret", "kube-system", ""), variables.clone()];
    let changes = [
        Change::delete(&ca, ""),
        Change::delete(&pod, ""),
        patch(own, "", json!({"spec": {"secretRef": {"name": "ca"}}})),
        patch(own, "status", json!({"status": {"resources": []}})),
    ];
    mock.assert_refused(&seed, own, &reads, &changes).await;
    assert_eq!(seed.get(own).await["spec"], own["spec"]);
    assert!(seed.get(&ca).await.is_object() && seed.get(&pod).await["metadata"]["deletionTimestamp"].is_null());
    mock.read(&seed, own, variables.metadata(), "test.infra.tf-vars").await;
}

async fn a_worker_gets_its_machine_objects_and_no_more(Stage { seed, mut shoot, .. }: Stage) {
    let worker = shoot.with_worker();
    let ca = secret(&shoot, "ca", json!({}));
    let pod = shoot.pod("kube-apiserver", "none");
    let mcm = shoot.others.pop().unwrap();
    let user_data = secret(&shoot, "user-data", json!({"stringData": {"cloud_config": "boot"}}));
    shoot.others = vec![ca.clone(), pod.clone(), mcm.clone(), user_data];
    let mock = Mock::default();
    let _shim = seed.shim(&mock.serve(), &["--types", "openstack"]).await;
    seed.prepare(&shoot).await;
    seed.create(&merged(worker.clone(), asking("reconcile"))).await;

    let own_name = format!("{}-cpu", shoot.name);
    let labels = Value::from_iter([machine::CLASS_LABEL]);
    let of_mcm = |kind, name, more| object(&shoot, machine::API_VERSION, kind, name, more);
    let class = of_mcm("MachineClass", &own_name, json!({}));
    let node = of_mcm("Machine", "m", json!({}));
    let token = json!({"type": "kubernetes.io/service-account-token", "metadata": {"labels": labels}});
    let user_data = Query::core("Secret", &shoot.name, "user-data");
    let reads = [
        user_data.clone(),
        Query::all(machine::API_VERSION, "Machine", ""),
        with_key("id_rsa", user_data.clone()),
        Query::core("Pod", &shoot.name, "").labelled(machine::CONTROLLER_POD_LABEL),
        Query::core("Secret", &shoot.name, ""),
    ];
    let changes = [
        Change::create(&merged(class.clone(), json!({"secretRef": {"namespace": shoot.name, "name": "ca"}})), ""),
        Change::create(&of_mcm("MachineClass", "ca", json!({"secretRef": {"name": "ca"}})), ""),
        patch(&class, "", json!({"credentialsSecretRef": {"namespace": "garden"}})),
        Change::create(&object(&shoot, "v1", "Secret", &own_name, token), ""),
        // The service says that it is a class's, and the live object says otherwise.
        Change::delete(&merged(ca.clone(), json!({"metadata": {"labels": labels}})), ""),
        patch(&ca, "", json!({"metadata": {"labels": labels}})),
        Change::create(&of_mcm("MachineDeployment", "d", json!({"metadata": {"namespace": "default"}})), ""),
        Change::create(&node, ""),
        Change::delete(&node, ""),
        Change::delete(&pod, ""),
        patch(&mcm, "", json!({"spec": {"template": {"spec": {"serviceAccountName": "admin"}}}})),
        patch(&mcm, "scale", json!({"spec": {"replicas": 9}})),
        patch(&worker, "status", json!({"status": {"state": {}}})),
    ];
    mock.assert_refused(&seed, &worker, &reads, &changes).await;
    assert!(seed.get(&ca).await.is_object() && seed.get(&class).await.is_null());
    assert_eq!(seed.get(&object(&shoot, "apps/v1", "Deployment", MCM, json!({}))).await["spec"]["replicas"], 1);
    mock.read(&seed, &worker, with_key("cloud_config", user_data), "user-data").await;
}

async fn metal_gets_its_firewall_and_half_a_key_pair(Stage { seed, mut shoot, .. }: Stage) {
    let worker = merged(shoot.with_worker(), json!({"spec": {"type": "metal"}}));
    let of_fcm = |kind, name, more| object(&shoot, firewall::API_VERSION, kind, name, more);
    let spec = json!({"image": "i", "networks": ["n"], "partition": "p", "project": "p", "size": "s"});
    let held = json!({"metadata": {"finalizers": [firewall::FINALIZER]}});
    let running = merged(of_fcm("Firewall", "f", json!({"distance": 0, "spec": spec})), held.clone());
    let second = of_fcm("FirewallDeployment", "second", held);
    let webhook = |namespace| {
        let metadata = json!({"name": firewall::webhooks(namespace)});
        json!({"apiVersion": WEBHOOK_API_VERSION, "kind": WEBHOOK_KINDS[1], "metadata": metadata})
    };
    let own_webhook = webhook(&shoot.name);
    let other_webhook = webhook("other");
    let public = json!({
        "metadata": {"labels": Value::from_iter(firewall::SSH_LABELS)},
        "stringData": {firewall::SSH_PUBLIC_KEY: "public"},
    });
    shoot.others.extend([secret(&shoot, "ssh-keypair", public), running.clone(), own_webhook.clone()]);
    let mock = Mock::default();
    let _shim = seed.shim(&mock.serve(), &["--types", "metal"]).await;
    seed.prepare(&shoot).await;
    seed.create(&merged(worker.clone(), asking("reconcile"))).await;

    let key_pair = firewall::SSH_LABELS.into_iter().fold(Query::core("Secret", &shoot.name, ""), Query::labelled);
    let reads = [
        with_key("id_rsa", key_pair.clone()),
        Query::all(WEBHOOK_API_VERSION, WEBHOOK_KINDS[1], "").metadata(),
        key_pair.clone(),
    ];
    let changes = [
        Change::delete(&running, ""),
        Change::release(&running, &[firewall::FINALIZER], "").unwrap(),
        Change::create(&second, ""),
        Change::delete(&own_webhook, ""),
        Change::delete(&other_webhook, ""),
    ];
    mock.assert_refused(&seed, &worker, &reads, &changes).await;
    let metadata = seed.get(&running).await["metadata"].take();
    assert!(metadata["deletionTimestamp"].is_null() && metadata["finalizers"] == json!([firewall::FINALIZER]));
    assert!(seed.get(&own_webhook).await.is_object());
    mock.read(&seed, &worker, with_key(firewall::SSH_PUBLIC_KEY, key_pair), "ssh-keypair").await;
}

async fn a_secret_of_another_namespace_is_not_read(mut stage: Stage) {
    let owner = stage.world.neighbour().shoot;
    stage.seed.prepare(&owner).await;
    stage.shoot.infrastructure["spec"]["secretRef"]["namespace"] = json!(owner.name);
    let _shim = stage.shim(&[]).await;
    stage.seed.deploy(&stage.shoot).await;
    let description = text(&stage.seed.failed(&stage.shoot).await["lastError"]["description"]);
    assert_contains(description, format!("does not allow a request to read Secret {}/cloudprovider", owner.name));
    assert!(stage.world.simulator().take_requests().is_empty());
}
