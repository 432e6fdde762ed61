//! A real Kubernetes API server as the seed cluster, with the test playing gardenlet.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use jiff::Timestamp;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams},
    config::Kubeconfig,
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{
    cloud::text,
    eventually, merged,
    process::{Daemon, program, trowel},
    repository,
    shoot::{EXTENSIONS, Shoot},
};

pub const OPERATION: &str = "gardener.cloud/operation";
pub const TIMESTAMP: &str = "gardener.cloud/timestamp";
pub const FINALIZER: &str = "extensions.gardener.cloud/infrastructure";

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const POLICY_BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
/// The API server looks for changed policies once a second.
const POLICY_DELAY: std::time::Duration = std::time::Duration::from_millis(2500);

/// A shim watches every namespace, so tests take turns.
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub struct Seed {
    client: kube::Client,
    /// The API server's entry in a kubeconfig.
    cluster: Value,
    /// It grants the rights of the platform's `rbac.yaml` in `examples`, and no more.
    pub shim_kubeconfig: NamedTempFile,
    _turn: tokio::sync::MutexGuard<'static, ()>,
}

/// The Infrastructure of a Shoot, or a Worker.
pub trait Subject {
    fn object(&self) -> &Value;
}

impl Subject for Shoot {
    fn object(&self) -> &Value {
        &self.infrastructure
    }
}

impl Subject for Value {
    fn object(&self) -> &Value {
        self
    }
}

/// Every revision of one Infrastructure.
pub struct History(Arc<Mutex<Vec<Value>>>);

impl Seed {
    pub async fn take() -> Self {
        Self::take_for(
            ("trowel", "shim"),
            &["infrastructures", "workers"].map(|plural| format!("/apis/{EXTENSIONS}/{plural}")),
        )
        .await
    }

    /// Reserves the API server for a shim with this service account. It deletes every object in `lists`, which is why
    /// `KUBECONFIG` is never used.
    pub async fn take_for((namespace, account): (&str, &str), lists: &[String]) -> Self {
        let _turn = TURN.lock().await;
        let path = std::env::var_os("TROWEL_TEST_KUBECONFIG").expect("needs TROWEL_TEST_KUBECONFIG: run scripts/test");
        let admin = Kubeconfig::read_from(path).unwrap();
        let cluster = json!(admin.clusters[0]);
        let mut config = kube::Config::from_custom_kubeconfig(admin, &Default::default()).await.unwrap();
        config.proxy_url = None;
        let mut seed =
            Self { client: config.try_into().unwrap(), cluster, shim_kubeconfig: NamedTempFile::new().unwrap(), _turn };

        seed.shim_kubeconfig = seed.kubeconfig_of(namespace, account).await;
        seed.remove_policy().await;
        for list in lists {
            seed.clear(list).await;
        }
        // `trowel status` would find the heartbeats of either platform's earlier shims.
        for namespace in ["trowel", "kubermatic"] {
            let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
            seed.send("DELETE", &leases, &Value::Null).await.unwrap();
        }
        seed
    }

    /// Applies the chart's admission policies for this mode, and waits until they are in force.
    pub async fn install_policy(&self, mode: &str) {
        self.remove_policy().await;
        let text = std::fs::read_to_string(repository().join(format!("examples/takeover-{mode}.yaml"))).unwrap();
        for object in serde_saphyr::from_multiple::<Value>(&text).unwrap() {
            let list = if object["kind"] == "ValidatingAdmissionPolicy" { POLICIES } else { POLICY_BINDINGS };
            self.send("POST", list, &object).await.unwrap();
        }
        tokio::time::sleep(POLICY_DELAY).await;
    }

    /// That of an earlier test.
    async fn remove_policy(&self) {
        if self.list(POLICIES).await.is_empty() {
            return;
        }
        for list in [POLICY_BINDINGS, POLICIES] {
            self.send("DELETE", list, &Value::Null).await.unwrap();
        }
        tokio::time::sleep(POLICY_DELAY).await;
    }

    /// Sends a request under another name, but with every right, so that only admission can refuse it.
    pub async fn impersonating(&self, user: &str, method: &str, path: &str, body: &Value) -> Result<(), String> {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", format);
        let request = request.header("impersonate-user", user).header("impersonate-group", "system:masters");
        let reply = self.client.request_text(request.body(body.to_string().into_bytes()).unwrap()).await;
        reply.map(drop).map_err(|error| error.to_string())
    }

    pub async fn clear(&self, list: &str) {
        for left in self.list(list).await {
            self.patch(&left, json!({"metadata": {"finalizers": null}})).await;
            self.delete(&left).await;
        }
    }

    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> NamedTempFile {
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let token = self
            .send("POST", &format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"), &request)
            .await
            .unwrap();
        let kubeconfig = json!({
            "current-context": "shim", "clusters": [self.cluster],
            "contexts": [{"name": "shim", "context": {"cluster": self.cluster["name"], "user": "shim", "namespace": namespace}}],
            "users": [{"name": "shim", "user": {"token": token["status"]["token"]}}],
        });
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        file
    }

    /// Starts a shim, and returns once it is watching.
    pub async fn shim(&self, service: &str, flags: &[&str]) -> Daemon {
        let shim = self.candidate(service, &[&["--leader-election=false"], flags].concat());
        shim.said("watching Infrastructures").await;
        shim
    }

    pub fn candidate(&self, service: &str, flags: &[&str]) -> Daemon {
        Daemon::start(&mut self.command(service, flags))
    }

    /// `TROWEL_TEST_SHIM` may name another shim, which then runs the same scenarios.
    pub fn command(&self, service: &str, flags: &[&str]) -> tokio::process::Command {
        let mut command = std::env::var_os("TROWEL_TEST_SHIM").map_or_else(|| trowel(&["shim", "gardener"]), program);
        command.args(["--service", service]).args(flags).env("KUBECONFIG", self.shim_kubeconfig.path());
        command
    }

    /// Creates all of the cluster's objects except its Infrastructure.
    pub async fn prepare(&self, shoot: &Shoot) {
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": shoot.name}})).await;
        for object in [&shoot.cluster, &shoot.secret].into_iter().chain(&shoot.others).filter(|o| !o.is_null()) {
            self.create(object).await;
        }
    }

    pub async fn deploy(&self, shoot: &Shoot) {
        self.prepare(shoot).await;
        self.create(&merged(shoot.infrastructure.clone(), asking("reconcile"))).await;
    }

    pub async fn ask(&self, subject: &impl Subject, operation: &str) {
        self.patch(subject.object(), asking(operation)).await;
    }

    /// With no new timestamp, so that any shim makes a full pass.
    pub async fn ask_by_hand(&self, subject: &impl Subject) {
        self.patch(subject.object(), json!({"metadata": {"annotations": {OPERATION: "reconcile"}}})).await;
    }

    /// The destination seed's side of a migration.
    pub async fn restore(&self, shoot: &Shoot, state: &Value) {
        self.create(&merged(shoot.infrastructure.clone(), asking("wait-for-state"))).await;
        self.patch(&shoot.infrastructure, json!({"status": {"state": state}})).await;
        self.ask(shoot, "restore").await;
    }

    /// Waits until gardenlet would call it ready, and returns its status.
    pub async fn ready(&self, subject: &impl Subject) -> Value {
        self.until(subject, "ready", is_ready).await["status"].take()
    }

    /// Waits for a `lastError`, and returns the status.
    pub async fn failed(&self, subject: &impl Subject) -> Value {
        self.until(subject, "an error", |object| object["status"]["lastOperation"]["state"] == "Error").await["status"]
            .take()
    }

    pub async fn migrated(&self, subject: &impl Subject) -> Value {
        self.until(subject, "migrated", |object| summary(object) == "Migrate/Succeeded").await["status"].take()
    }

    pub async fn until(&self, subject: &impl Subject, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || {
            let object = self.get(subject.object()).await;
            if holds(&object) { Ok(object) } else { Err(object.to_string()) }
        })
        .await
    }

    /// Deletes it, and waits until it is gone.
    pub async fn destroy(&self, subject: &impl Subject) {
        self.delete(subject.object()).await;
        self.until(subject, "the deletion", Value::is_null).await;
    }

    /// Changes the Shoot inside the Cluster.
    pub async fn patch_shoot(&self, shoot: &Shoot, merge: Value) {
        self.patch(&shoot.cluster, json!({"spec": {"shoot": merge}})).await;
    }

    /// Waits for an event of this reason, and returns the messages of all such.
    pub async fn events(&self, shoot: &Shoot, reason: &str) -> Vec<String> {
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector=reason={reason}", shoot.name);
        let messages = async || Vec::from_iter(self.list(&path).await.iter().map(|event| text(&event["message"])));
        eventually(reason, async || {
            let all = messages().await;
            if all.is_empty() { Err(String::new()) } else { Ok(all) }
        })
        .await
    }

    /// Waits for an event of this reason whose message has this part, and returns that message.
    pub async fn event_saying(&self, shoot: &Shoot, reason: &str, part: &str) -> String {
        eventually(part, async || {
            let all = self.events(shoot, reason).await;
            all.iter().find(|message| message.contains(part)).cloned().ok_or_else(|| all.join("\n"))
        })
        .await
    }

    /// Records the Infrastructure's revisions from now on. The namespace need not exist yet.
    pub async fn record(&self, shoot: &Shoot) -> History {
        let api = self.extensions("Infrastructure", Some(&shoot.name));
        let now = api.list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
        let mut events = api.watch(&WatchParams::default(), &now).await.unwrap().boxed();
        let history = History(Arc::default());
        let revisions = history.0.clone();
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event.unwrap() {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                        revisions.lock().unwrap().push(json!(object))
                    }
                    WatchEvent::Deleted(_) => revisions.lock().unwrap().push(Value::Null),
                    _ => {}
                }
            }
        });
        history
    }

    pub fn extensions(&self, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("extensions.gardener.cloud", "v1alpha1", kind));
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        }
    }

    pub async fn create(&self, object: &Value) {
        let path = path(object);
        self.send("POST", path.rsplit_once('/').unwrap().0, object).await.unwrap();
        if !object["status"].is_null() {
            self.patch(object, json!({"status": object["status"]})).await;
        }
    }

    /// `Null` if there is no such object.
    pub async fn get(&self, object: &Value) -> Value {
        self.unless_gone("GET", object).await
    }

    /// The object exactly as the API server sends it.
    pub async fn get_text(&self, object: &Value) -> String {
        self.client.request_text(http::Request::get(path(object)).body(Vec::new()).unwrap()).await.unwrap()
    }

    pub async fn delete(&self, object: &Value) {
        self.unless_gone("DELETE", object).await;
    }

    pub async fn patch(&self, object: &Value, merge: Value) {
        self.try_patch(object, merge).await.unwrap();
    }

    pub async fn try_patch(&self, object: &Value, merge: Value) -> kube::Result<Value> {
        let subresource = if merge["status"].is_null() { "" } else { "/status" };
        self.send("PATCH", &(path(object) + subresource), &merge).await
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.send("GET", path, &Value::Null).await.unwrap()["items"].as_array().unwrap().clone()
    }

    async fn unless_gone(&self, method: &str, object: &Value) -> Value {
        match self.send(method, &path(object), &Value::Null).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            result => result.unwrap(),
        }
    }

    /// It retries, so that it survives a restart of the API server.
    pub async fn send(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let mut is_repeat = false;
        eventually("the API server", async || {
            let request = http::Request::builder().method(method).uri(path).header("content-type", format);
            let reply = self.client.request(request.body(body.clone()).unwrap()).await;
            let code = if let Err(kube::Error::Api(status)) = &reply { Some(status.code) } else { None };
            match (reply, code) {
                (Err(_), Some(409)) if is_repeat && method == "POST" => Ok(Ok(Value::Null)),
                (Err(error), None | Some(429 | 503)) => {
                    is_repeat = true;
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                    Err(error.to_string())
                }
                (reply, _) => Ok(reply),
            }
        })
        .await
    }
}

impl History {
    pub fn revisions(&self) -> Vec<Value> {
        self.0.lock().unwrap().clone()
    }

    /// Waits for the last expected step, and compares the revisions since the previous call with `expected`.
    /// Consecutive revisions with the same [`summary`] count as one.
    pub async fn assert_steps(&self, expected: &[&str]) {
        let steps = eventually("the last step", async || {
            let mut steps: Vec<_> = self.revisions().iter().map(summary).collect();
            steps.dedup();
            let over = steps.len() > expected.len() || steps.last().map(String::as_str) == expected.last().copied();
            if over && steps.len() >= expected.len() { Ok(steps) } else { Err(format!("{steps:?}")) }
        });
        assert_eq!(steps.await, expected);
        self.0.lock().unwrap().clear();
    }
}

pub fn asking(operation: &str) -> Value {
    json!({"metadata": {"annotations": {OPERATION: operation, TIMESTAMP: Timestamp::now()}}})
}

/// The annotation, the last operation, and `held` for the finalizer. For example `restore Restore/Error held`.
pub fn summary(object: &Value) -> String {
    let metadata = &object["metadata"];
    let last = &object["status"]["lastOperation"];
    let finalizer =
        json!(format!("extensions.gardener.cloud/{}", object["kind"].as_str().unwrap_or_default().to_lowercase()));
    let parts = [
        object.is_null().then(|| "gone".to_owned()),
        metadata["annotations"][OPERATION].as_str().map(str::to_owned),
        last.is_object().then(|| format!("{}/{}", text(&last["type"]), text(&last["state"]))),
        metadata["finalizers"].as_array().is_some_and(|all| all.contains(&finalizer)).then(|| "held".to_owned()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

/// Whether gardenlet would call the object ready.
pub fn is_ready(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let status = &object["status"];
    let second = |time: &Value| time.as_str().map(|time| time.parse::<Timestamp>().unwrap().as_second());
    status["lastError"].is_null()
        && status["observedGeneration"] == metadata["generation"]
        && metadata["annotations"][OPERATION].is_null()
        && status["lastOperation"]["state"] == "Succeeded"
        && second(&status["lastOperation"]["lastUpdateTime"]) >= second(&metadata["annotations"][TIMESTAMP])
}

pub fn path(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let metadata = &object["metadata"];
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = metadata["namespace"].as_str().map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
    let plural = format!("{}s", text(&object["kind"]).to_lowercase()).replace("sss", "sses");
    format!("/{root}/{version}/{scope}{plural}/{}", text(&metadata["name"]))
}
