//! A Kubermatic Cluster, its cloud and the service, with the test playing the shim.

mod census;
pub mod legacy;
mod webhook;

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tonic::Code;
use trowel_api::{
    Actuator, Operation,
    call_loop::{self, CallLoop, End, Report},
    finalizers,
    memory::Memory,
    patch, time,
    v1::{Continuation, Failure},
};
use trowel_sandbox::{Request, Simulator};

use super::{
    assert_contains,
    aws::Aws,
    azure::Azure,
    cloud::{Cloud, Project, random_name, text},
    merged, repository,
    world::Replica,
};

pub const CLOUDS: [&str; 3] = ["aws", "azure", "openstack"];

pub enum SiteCloud {
    Aws(Aws),
    Azure(Azure),
    OpenStack(Cloud, Project),
}

#[derive(Clone)]
pub struct Site {
    pub cloud: Arc<SiteCloud>,
    pub service: Replica,
    /// Its cloud's key in `spec.cloud`.
    pub key: &'static str,
    pub cluster: Value,
    pub seed: Value,
    pub secret: Value,
    pub others: Vec<Value>,
    /// The writes that every pass sends, because the cloud does not show their result or refuses them.
    /// Each is an action of AWS or a part of a path.
    pub repeated_writes: Vec<&'static str>,
}

/// The result of all calls of one operation.
pub struct Ran {
    pub failure: Option<Failure>,
    pub reports: Vec<Report>,
}

/// The documents of a file in `examples/kubermatic`.
pub fn example(name: &str) -> Vec<Value> {
    let path = repository().join(format!("examples/kubermatic/{name}.yaml"));
    serde_saphyr::from_multiple(&std::fs::read_to_string(path).unwrap()).unwrap()
}

impl Site {
    pub async fn simulated(key: &str) -> Self {
        match key {
            "aws" => Self::on_aws(Aws::simulated().await).await,
            "azure" => Self::on_azure(Azure::simulated().await).await,
            _ => Self::on_openstack(Cloud::simulated().await).await,
        }
    }

    pub async fn on_aws(aws: Aws) -> Self {
        let keys = json!({"accessKeyId": aws.access_key_id, "secretAccessKey": aws.secret_access_key});
        let settings = json!({"aws": aws.endpoints()});
        Self::new("aws", SiteCloud::Aws(aws), settings, keys).await
    }

    pub async fn on_azure(azure: Azure) -> Self {
        let url = azure.simulator().azure_url();
        Self::new("azure", SiteCloud::Azure(azure), json!({"azure": {"resourceManager": url, "login": url}}), json!({}))
            .await
    }

    /// The cluster has only IPv4, unlike the example.
    pub async fn on_openstack(cloud: Cloud) -> Self {
        let project = cloud.project().await;
        let url = json!({"authURL": cloud.auth_url});
        let login = json!({"project": project.name, "username": project.user, "password": project.password});
        let mut site = Self::new("openstack", SiteCloud::OpenStack(cloud, project), json!({}), login).await;
        site.datacenter(json!({"openstack": url}))
            .pods(&["172.25.0.0/16"])
            .set(json!({"nodePortsAllowedIPRanges": null}));
        site
    }

    async fn new(key: &'static str, cloud: SiteCloud, settings: Value, credentials: Value) -> Self {
        let [cluster, secret] = example(key).try_into().unwrap();
        let secret = merged(secret, json!({"stringData": credentials}));
        let seed = example("seed").remove(0);
        let cloud = Arc::new(cloud);
        let service = Replica::start(settings).await;
        Self { cloud, service, key, cluster, seed, secret, others: Vec::new(), repeated_writes: Vec::new() }
            .named(&random_name("c")[..12])
    }

    pub fn named(mut self, name: &str) -> Self {
        let secret = format!("credential-{}-{name}", self.key);
        self.cluster["metadata"]["name"] = json!(name);
        self.secret["metadata"]["name"] = json!(secret);
        self.set(json!({"credentialsReference": {"name": secret}}));
        self
    }

    /// A copy under another name. Take it before the first reconcile.
    pub fn neighbour(&self) -> Self {
        self.clone().named(&random_name("c")[..12])
    }

    pub fn name(&self) -> String {
        text(&self.cluster["metadata"]["name"])
    }

    pub fn default_name(&self) -> String {
        format!("kubernetes-{}", self.name())
    }

    /// Merges into `spec.cloud.<key>`.
    pub fn set(&mut self, fields: Value) -> &mut Self {
        self.amend(json!({"spec": {"cloud": {self.key: fields}}}))
    }

    pub fn amend(&mut self, merge: Value) -> &mut Self {
        patch::apply(&mut self.cluster, &merge);
        self
    }

    pub fn pods(&mut self, ranges: &[&str]) -> &mut Self {
        self.amend(json!({"spec": {"clusterNetwork": {"pods": {"cidrBlocks": ranges}}}}))
    }

    /// Adds an IPv6 pod range. If the node ports had the default sources, they get the default for dual stack.
    pub fn dual_stack(&mut self) -> &mut Self {
        if self.cluster["spec"]["cloud"][self.key]["nodePortsAllowedIPRanges"]["cidrBlocks"] == json!(["0.0.0.0/0"]) {
            self.set(json!({"nodePortsAllowedIPRanges": null}));
        }
        self.pods(&["172.25.0.0/16", "fd01::/48"])
    }

    pub fn node_ports_from(&mut self, ranges: &[&str]) -> &mut Self {
        self.set(json!({"nodePortsAllowedIPRanges": {"cidrBlocks": ranges}}))
    }

    /// Merges into the `spec` of its datacenter.
    pub fn datacenter(&mut self, spec: Value) -> &mut Self {
        let name = text(&self.cluster["spec"]["cloud"]["dc"]);
        patch::apply(&mut self.seed["spec"]["datacenters"][name]["spec"], &spec);
        self
    }

    pub fn credentials(&mut self, values: Value) -> &mut Self {
        patch::apply(&mut self.secret["stringData"], &values);
        self
    }

    pub fn field(&self, name: &str) -> String {
        text(&self.cluster["spec"]["cloud"][self.key][name])
    }

    /// Its cloud's finalizers, from `cleanup-` on.
    pub fn claims(&self) -> Vec<&str> {
        let all = finalizers(&self.cluster).into_iter().filter_map(|name| Some(name.split_once("/cleanup-")?.1));
        all.filter(|claim| claim.starts_with(self.key)).collect()
    }

    pub fn aws(&self) -> &Aws {
        let SiteCloud::Aws(aws) = &*self.cloud else { panic!("not on AWS") };
        aws
    }

    pub fn azure(&self) -> &Azure {
        let SiteCloud::Azure(azure) = &*self.cloud else { panic!("not on Azure") };
        azure
    }

    pub fn project(&self) -> &Project {
        let SiteCloud::OpenStack(_, project) = &*self.cloud else { panic!("not on OpenStack") };
        project
    }

    pub fn try_simulator(&self) -> Option<&Simulator> {
        match &*self.cloud {
            SiteCloud::Aws(aws) => aws.try_simulator(),
            SiteCloud::Azure(azure) => Some(azure.simulator()),
            SiteCloud::OpenStack(cloud, _) => cloud.try_simulator(),
        }
    }

    pub fn simulator(&self) -> &Simulator {
        self.try_simulator().expect("this test needs the simulator")
    }

    /// The writes since the simulator's requests were last taken.
    pub fn writes(&self) -> Vec<Request> {
        self.try_simulator().into_iter().flat_map(Simulator::take_requests).filter(Request::is_write).collect()
    }

    /// Makes one call, and repeats it until its needs are answered. Its changes are stored unless it is a dry run.
    pub async fn call(&mut self, operation: Operation, dry_run: bool, continuation: Option<Continuation>) -> Report {
        webhook::default(&mut self.cluster, self.key);
        let mut objects = Memory::new(self.cluster.clone(), self.others.iter().chain([&self.secret]).cloned());
        loop {
            let step = CallLoop { dry_run, continuation: continuation.clone(), ..self.step(operation) };
            match step.run(&self.service.client, &mut objects, drop).await {
                // An abandoned call is still running.
                Err(call_loop::Error::Refused(status)) if status.code() == Code::Aborted => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                report => {
                    webhook::assert_admits(&self.cluster, &objects.subject);
                    self.cluster = objects.subject;
                    return report.unwrap();
                }
            }
        }
    }

    pub fn step(&self, operation: Operation) -> CallLoop<'_> {
        CallLoop::new(Actuator::Cluster, operation, Some(&self.seed))
    }

    /// Runs an operation to its end, cutting its waits short. A reconcile that succeeds is followed by a second pass,
    /// which must change nothing.
    pub async fn run(&mut self, operation: Operation) -> Ran {
        if operation == Operation::Delete {
            self.amend(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
        }
        self.run_as_it_is(operation).await
    }

    pub async fn run_as_it_is(&mut self, operation: Operation) -> Ran {
        let ran = self.run_calls(operation).await;
        if operation == Operation::Reconcile && ran.failure.is_none() {
            self.assert_second_pass_is_idle().await;
        }
        ran
    }

    /// Runs without a second pass. Use it only if others write to the cloud during the run, or a fault is still to
    /// come.
    pub async fn run_once(&mut self, operation: Operation) -> Ran {
        if operation == Operation::Delete {
            self.amend(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
        }
        self.run_calls(operation).await
    }

    /// The second pass's requests are removed from the record, so the test does not see them.
    async fn assert_second_pass_is_idle(&mut self) {
        let earlier = self.try_simulator().map(Simulator::take_requests);
        let second = self.run_calls(Operation::Reconcile).await;
        let may_repeat = |write: &Request| {
            self.repeated_writes.iter().any(|part| write.action() == *part || write.path.contains(part))
        };
        let writes = self.writes().into_iter().filter(|write| !may_repeat(write));
        let writes = Vec::from_iter(writes.map(|write| format!("{} {} {}", write.method, write.path, write.action())));
        if let Some(earlier) = earlier {
            self.simulator().put_back_requests(earlier);
        }
        assert_eq!(second.failure, None, "a second pass fails");
        assert_eq!(writes, [""; 0], "a second pass writes to the cloud");
        if self.repeated_writes.is_empty() {
            assert_eq!(second.cloud_changes(), [""; 0], "a second pass changes the cloud");
            let changes = Vec::from_iter(second.reports.iter().flat_map(|report| &report.changes));
            assert!(changes.is_empty(), "a second pass changes the Cluster: {changes:?}");
        }
    }

    async fn run_calls(&mut self, operation: Operation) -> Ran {
        let mut reports = Vec::new();
        let mut continuation = None;
        let failure = loop {
            assert!(reports.len() < 200, "it waits for ever");
            reports.push(self.call(operation, false, continuation).await);
            match &reports.last().unwrap().end {
                End::Done => break None,
                End::Failure(failure) => break Some(failure.clone()),
                End::Wait(wait) => {
                    tokio::time::sleep(time::delay(wait.delay).min(Duration::from_millis(10))).await;
                    continuation = wait.continuation.clone();
                }
            }
        };
        Ran { failure, reports }
    }

    /// Runs a reconcile, which must succeed.
    pub async fn reconcile(&mut self) -> Ran {
        self.run(Operation::Reconcile).await.done()
    }

    /// Runs a deletion, which must succeed and leave none of the cloud's finalizers.
    pub async fn delete(&mut self) -> Ran {
        let ran = self.run(Operation::Delete).await.done();
        assert_eq!(self.claims(), [""; 0]);
        ran
    }

    pub async fn fails(&mut self, code: &str, saying: &str) -> Failure {
        self.run(Operation::Reconcile).await.failed(code, saying)
    }

    /// A dry run, which must write nothing.
    pub async fn plan(&mut self, operation: Operation) -> Ran {
        let before = self.inventory().await;
        let _ = self.writes();
        let report = self.call(operation, true, None).await;
        assert!(self.writes().is_empty() && self.inventory().await == before);
        let failure = match &report.end {
            End::Done => None,
            End::Failure(failure) => Some(failure.clone()),
            End::Wait(wait) => panic!("a dry run waits: {}", wait.message),
        };
        Ran { failure, reports: vec![report] }
    }

    /// A full pass that finds nothing to write, in the cloud or in the Cluster.
    pub async fn assert_settled(&mut self) {
        let before = self.inventory().await;
        let _ = self.writes();
        let report = self.call(Operation::Reconcile, false, None).await;
        assert_eq!((&report.cloud_changes, &report.changes), (&Vec::new(), &Vec::new()));
        assert!(matches!(report.end, End::Done) && self.writes().is_empty());
        assert_eq!(self.inventory().await, before);
    }
}

impl Ran {
    #[track_caller]
    pub fn done(self) -> Self {
        assert_eq!(self.failure, None);
        self
    }

    #[track_caller]
    pub fn failed(self, code: &str, saying: &str) -> Failure {
        let failure = self.failure.unwrap_or_else(|| panic!("it succeeded, and did not say {saying:?}"));
        assert_eq!(failure.codes.join(", "), code, "{}", failure.message);
        assert_contains(&failure.message, saying);
        failure
    }

    /// The changes, sorted, in the form `created router`.
    pub fn cloud_changes(&self) -> Vec<String> {
        let changes = self.reports.iter().flat_map(|report| &report.cloud_changes);
        let mut changes: Vec<_> =
            changes.map(|change| format!("{} {}", change.action().words().2, change.kind)).collect();
        changes.sort();
        changes
    }

    pub fn warnings(&self) -> String {
        Vec::from_iter(self.reports.iter().flat_map(|report| report.warnings.clone())).join("\n")
    }
}
