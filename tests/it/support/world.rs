//! A cluster, a cloud project and the service, driven over gRPC as a hand-written client would.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, Streaming};
use trowel::registry::Settings;
use trowel_api::{
    Operation,
    client::Client,
    json::from_struct,
    patch,
    v1::{Change, Event, Failure, InfrastructureRequest, Outcome, Wait, change::Action, event::Kind, outcome},
};
use trowel_sandbox::{Fault, Request, Service::Network, Simulator};

use super::{
    cloud::{Cloud, Project, text},
    faults::reply,
    inventory::{counts, inventory},
    shoot::Shoot,
};

#[derive(Clone)]
pub struct Replica {
    pub client: Client,
    pub url: String,
    pub shutdown: CancellationToken,
}

pub struct World {
    pub cloud: Arc<Cloud>,
    pub project: Project,
    pub shoot: Shoot,
    pub service: Replica,
}

/// A whole reply.
pub struct Reply {
    pub events: Vec<Kind>,
    pub outcome: Outcome,
}

impl Replica {
    /// The key `metal` stands for the file of `--metal-config`.
    pub async fn start(mut settings: Value) -> Self {
        let metal = settings.as_object_mut().unwrap().remove("metal").unwrap_or(json!({}));
        // The simulator's reads are stale only when a test says so, and that test sets its own limit.
        settings.as_object_mut().unwrap().entry("staleReadLimit").or_insert(json!("16ms"));
        let settings =
            Settings { metal: Deserialize::deserialize(metal).unwrap(), ..Settings::decode(settings).unwrap() };
        Self::with_settings(settings).await
    }

    pub async fn with_default_settings() -> Self {
        Self::with_settings(Settings::default()).await
    }

    async fn with_settings(settings: Settings) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shutdown = CancellationToken::new();
        let service = settings.service(&mut Default::default());
        tokio::spawn(service.serve(listener, shutdown.clone()));
        Self { client: Client::new(&url, false).unwrap(), url, shutdown }
    }

    /// Waits its turn if an abandoned call is still running.
    pub async fn open(&self, operation: Operation, request: InfrastructureRequest) -> Result<Streaming<Event>, Status> {
        loop {
            match self.client.call(operation, request.clone()).await {
                Err(status) if status.code() == Code::Aborted => tokio::time::sleep(Duration::from_millis(10)).await,
                result => return result,
            }
        }
    }

    pub async fn call(&self, operation: Operation, request: InfrastructureRequest) -> Reply {
        Reply::read(self.open(operation, request).await.unwrap()).await
    }
}

impl World {
    pub async fn simulated() -> Self {
        Self::on(Cloud::simulated().await).await
    }

    pub async fn on(cloud: Cloud) -> Self {
        Self::with(Arc::new(cloud), Replica::start(json!({})).await).await
    }

    pub async fn with(cloud: Arc<Cloud>, service: Replica) -> Self {
        let project = cloud.project().await;
        Self { shoot: Shoot::new(&cloud.auth_url, &project), cloud, project, service }
    }

    /// Another cluster with the same credentials.
    pub fn neighbour(&self) -> Self {
        let shoot = Shoot::new(&self.cloud.auth_url, &self.project);
        Self { cloud: self.cloud.clone(), project: self.project.clone(), shoot, service: self.service.clone() }
    }

    /// Makes a call and stores the status from its outcome, ignoring the other messages. A reconcile or a restore that
    /// succeeds is followed by a second pass, which must change nothing.
    pub async fn call(&mut self, operation: Operation) -> Reply {
        let reply = self.call_once(operation).await;
        let builds = matches!(operation, Operation::Reconcile | Operation::Restore);
        if builds && matches!(reply.outcome.result, Some(outcome::Result::Done(_))) {
            self.assert_second_pass_is_idle().await;
        }
        reply
    }

    /// Calls without a second pass. Use it only to count what the service does, or if a fault is still to come.
    pub async fn call_once(&mut self, operation: Operation) -> Reply {
        self.send(operation, self.shoot.request()).await
    }

    /// The second pass's requests are removed from the record, so the test does not see them.
    async fn assert_second_pass_is_idle(&self) {
        // Requests are not checked in a shared cloud, where a neighbour's cannot be told from this cluster's.
        let simulator = if Arc::strong_count(&self.cloud) == 1 { self.cloud.try_simulator() } else { None };
        let earlier = simulator.map(Simulator::take_requests);
        let outcome = self.service.call(Operation::Reconcile, self.shoot.request()).await.done().outcome;
        // The test's copies of Terraformer's objects are never removed.
        let is_infrastructure =
            |change: &&Change| change.target.as_ref().is_some_and(|target| target.kind == "Infrastructure");
        assert_eq!(outcome.changes.iter().find(is_infrastructure), None, "a second pass changes the Infrastructure");
        assert_eq!(outcome.cloud_changes, [], "a second pass changes the cloud");
        if let Some((simulator, earlier)) = simulator.zip(earlier) {
            // This write is allowed. When policy hides the router's port, only its refusal shows that the port still
            // exists.
            let writes = self.writes().into_iter().filter(|write| !write.path.ends_with("/add_router_interface"));
            assert_eq!(Vec::from_iter(writes.map(|write| write.path)), [""; 0], "a second pass writes to the cloud");
            simulator.put_back_requests(earlier);
        }
    }

    pub async fn send(&mut self, operation: Operation, request: InfrastructureRequest) -> Reply {
        let reply = self.service.call(operation, request).await;
        self.store(&reply.outcome.changes);
        reply
    }

    pub fn store(&mut self, changes: &[Change]) {
        for change in changes {
            if let Some(Action::Patch(asked)) = &change.action
                && asked.subresource == "status"
            {
                patch::apply(&mut self.shoot.infrastructure, &from_struct(asked.merge.as_ref().unwrap()));
            }
        }
    }

    /// Runs a reconcile, which must succeed.
    pub async fn reconcile(&mut self) -> Reply {
        self.call(Operation::Reconcile).await.done()
    }

    /// Runs a deletion, which must succeed.
    pub async fn delete(&mut self) -> Reply {
        self.call(Operation::Delete).await.done()
    }

    pub async fn reconcile_fails(&mut self, code: &str, saying: &str) -> Failure {
        self.call(Operation::Reconcile).await.failed(code, saying)
    }

    /// A reconcile that finds nothing to write, in the cloud or in the status.
    pub async fn assert_settled(&mut self) {
        let before = inventory(&self.project).await;
        let simulator = self.cloud.try_simulator();
        simulator.map(Simulator::take_requests);
        let outcome = self.service.call(Operation::Reconcile, self.shoot.request()).await.done().outcome;
        assert_eq!((outcome.cloud_changes, outcome.changes), (Vec::new(), Vec::new()));
        assert!(simulator.is_none() || self.writes().is_empty());
        assert_eq!(inventory(&self.project).await, before);
    }

    pub fn simulator(&self) -> &Simulator {
        self.cloud.simulator()
    }

    /// The writes since the simulator's requests were last taken.
    pub fn writes(&self) -> Vec<Request> {
        self.simulator().take_requests().into_iter().filter(Request::is_write).collect()
    }

    /// Answers every request of this method whose path holds `part`, in place of the cloud.
    pub fn answer(&self, method: &'static str, part: &'static str, status: u16, body: Value) {
        self.simulator().intercept(move |request| {
            if request.method == method && request.path.contains(part) { reply(status, &body) } else { Fault::None }
        });
    }

    /// The project's one resource of a kind.
    pub async fn the(&self, kind: &str) -> Value {
        let mut found = self.project.list(kind).await;
        assert_eq!(found.len(), 1, "{kind}s: {found:?}");
        found.remove(0)
    }

    /// `action` is `add` or `remove`.
    pub async fn interface(&self, action: &str, router: &str, subnet: &str) {
        let path = format!("routers/{router}/{action}_router_interface");
        self.project.ok(Network, "PUT", &path, json!({"subnet_id": subnet})).await;
    }

    pub async fn public_network(&self) -> String {
        let found = self.project.ok(Network, "GET", "networks?name=public&router:external=true", Value::Null).await;
        text(&found["networks"][0]["id"])
    }

    /// Gives the user a router and a network, and configures the cluster to use them.
    pub async fn supply_router_and_network(&mut self) -> (String, String) {
        let gateway = json!({"network_id": self.public_network().await});
        let router = self.project.create("router", json!({"name": "theirs", "external_gateway_info": gateway})).await;
        let network = self.project.create("network", json!({"name": "theirs"})).await;
        self.shoot.config(json!({"networks": {"id": network["id"], "router": {"id": router["id"]}}}));
        (text(&router["id"]), text(&network["id"]))
    }

    /// Takes both families' ranges from new subnet pools.
    pub async fn use_subnet_pools(&mut self) {
        let pool = async |prefix: &str, length: u8| {
            let fields = json!({"name": "pool", "prefixes": [prefix], "default_prefixlen": length});
            self.project.create("subnetpool", fields).await["id"].take()
        };
        let ipv4 = pool("10.64.0.0/16", 20).await;
        let ipv6 = pool("2001:db8::/62", 64).await;
        let networks =
            json!({"workers": null, "subnetPool": {"id": ipv4, "prefixLength": 24}, "ipv6": {"subnetPoolID": ipv6}});
        self.shoot.ip_families(&["IPv4", "IPv6"]).config(json!({"networks": networks}));
    }

    /// The request as a shim sends it once every need is answered, so that waits come back to it.
    pub async fn as_shim(&self, operation: Operation) -> InfrastructureRequest {
        let mut request = self.shoot.request();
        request.observed.as_mut().unwrap().complete = false;
        let mut bare = request.clone();
        bare.observed = None;
        let Some(outcome::Result::Need(need)) = self.service.call(operation, bare).await.outcome.result else {
            panic!("the service needs nothing")
        };
        request.observed.as_mut().unwrap().fetched = need.queries;
        request
    }

    pub async fn counts(&self) -> Value {
        counts(&self.project).await
    }
}

impl Reply {
    pub async fn read(mut stream: Streaming<Event>) -> Self {
        let mut events = Vec::new();
        while let Some(event) = stream.message().await.unwrap() {
            events.push(event.kind.unwrap());
        }
        let Some(Kind::Outcome(outcome)) = events.pop() else { panic!("the last message is no outcome") };
        Self { events, outcome }
    }

    #[track_caller]
    pub fn done(self) -> Self {
        assert!(matches!(self.outcome.result, Some(outcome::Result::Done(_))), "{:?}", self.outcome.result);
        self
    }

    #[track_caller]
    pub fn failed(self, code: &str, saying: &str) -> Failure {
        let Some(outcome::Result::Failure(failure)) = self.outcome.result else { panic!("{:?}", self.outcome.result) };
        assert_eq!(failure.codes.join(", "), code, "{}", failure.message);
        super::assert_contains(&failure.message, saying);
        failure
    }

    #[track_caller]
    pub fn waiting(self, saying: &str) -> Wait {
        let Some(outcome::Result::Wait(wait)) = self.outcome.result else { panic!("{:?}", self.outcome.result) };
        super::assert_contains(&wait.message, saying);
        wait
    }

    /// The changes, sorted, in the form `created router`.
    pub fn cloud_changes(&self) -> Vec<String> {
        let changes = self.outcome.cloud_changes.iter();
        let mut changes: Vec<_> =
            changes.map(|change| format!("{} {}", change.action().words().2, change.kind)).collect();
        changes.sort();
        changes
    }

    pub fn warnings(&self) -> String {
        self.outcome.warnings.join("\n")
    }
}
