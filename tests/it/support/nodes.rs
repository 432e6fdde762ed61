//! A Worker, and a seed cluster in memory where the test plays the shim and takes MCM's turns.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trowel_api::{
    Actuator, Operation,
    call_loop::{CallLoop, End, View},
    memory::Memory,
    names, patch, time,
    v1::{Change, Continuation, Observed, Wait, change::Action, outcome},
};
use trowel_gardener::worker::state::{MachineState, Stored, StoredObject};
use trowel_sandbox::{Service::Compute, fcm, mcm};

use super::{
    cloud::{Cloud, text},
    merged,
    shoot::{EXTENSIONS, PROVIDER, Shoot},
    world::{Reply, World},
};

pub const MCM: &str = "machine-controller-manager";

pub const HOLD: &str = "trowel/hold-pools";
pub const AGENT_SECRET_LABEL: &str = "worker.gardener.cloud/gardener-node-agent-secret-name";

pub struct Nodes {
    pub world: World,
    /// Its subject is the Worker.
    pub seed: Memory,
    pub now: Timestamp,
    pub continuation: Option<Continuation>,
    pub dry_run: bool,
    pub force: bool,
    pub status_only: bool,
    /// The changes that have been applied.
    log: Vec<Change>,
}

/// A pool of two to four machines in two zones, with `more` merged in.
pub fn pool(name: &str, more: Value) -> Value {
    let plain = json!({
        "name": name, "machineType": "small", "machineImage": {"name": "linux", "version": "1.0"},
        "kubernetesVersion": "1.33.4", "nodeAgentSecretName": "agent-1", "zones": ["a", "b"],
        "minimum": 2, "maximum": 4, "maxSurge": 1, "maxUnavailable": 0,
        "userDataSecretRef": {"name": "user-data", "key": "cloud_config"},
    });
    merged(plain, more)
}

/// A pool's `providerConfig` with these fields, to merge into a pool.
pub fn worker_config(fields: Value) -> Value {
    json!({"providerConfig": merged(json!({"apiVersion": PROVIDER, "kind": "WorkerConfig"}), fields)})
}

pub fn server_group(policy: &str) -> Value {
    worker_config(json!({"serverGroup": {"policy": policy}}))
}

impl Shoot {
    /// Adds all that a Worker needs, and returns one with the pool `cpu`.
    pub fn with_worker(&mut self) -> Value {
        let versions = ["1.0", "2.0"].map(|version| json!({"version": version, "image": format!("linux-{version}")}));
        let profile = json!({"machineTypes": [{"name": "small"}], "providerConfig": {"machineImages": [{"name": "linux", "versions": versions}]}});
        let shoot = json!({
            "metadata": {"uid": uuid::Uuid::new_v4().to_string()}, "spec": {"kubernetes": {"version": "1.33.4"}},
            "status": {"technicalID": self.name, "gardener": {"version": "v1.150.0"}},
        });
        patch::apply(&mut self.cluster, &json!({"spec": {"cloudProfile": {"spec": profile}, "shoot": shoot}}));

        let metadata = |name| json!({"namespace": self.name, "name": name});
        let role = json!({"role": MCM});
        let containers = json!([{"name": "mcm", "image": "mcm"}]);
        let template = json!({"metadata": {"labels": role}, "spec": {"containers": containers}});
        self.others.extend([
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("user-data"), "stringData": {"cloud_config": "boot-token", "other": "x"}}),
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata(MCM), "spec": {"replicas": 1, "selector": {"matchLabels": role}, "template": template}}),
        ]);
        let infrastructure = json!({
            "networks": {"id": "network", "subnets": [{"purpose": "nodes", "id": "subnet"}]},
            "node": {"keyName": "key"}, "securityGroups": [{"purpose": "nodes", "id": "1", "name": "nodes"}],
        });
        json!({
            "apiVersion": EXTENSIONS, "kind": "Worker", "metadata": metadata("test"),
            "spec": {
                "type": "openstack", "region": "RegionOne", "secretRef": metadata("cloudprovider"),
                "infrastructureProviderStatus": infrastructure, "pools": [pool("cpu", json!({}))],
            },
        })
    }
}

impl Nodes {
    pub async fn simulated() -> Self {
        Self::on(Cloud::simulated().await).await
    }

    pub async fn on(cloud: Cloud) -> Self {
        Self::of(World::on(cloud).await)
    }

    pub fn of(mut world: World) -> Self {
        let worker = world.shoot.with_worker();
        let seed = Memory::new(worker, world.shoot.others.iter().chain([&world.shoot.secret]).cloned());
        Self {
            world,
            seed,
            now: Timestamp::now(),
            continuation: None,
            dry_run: false,
            force: false,
            status_only: false,
            log: Vec::new(),
        }
    }

    /// A Worker with these pools that has been reconciled.
    pub async fn running(pools: &[Value]) -> Self {
        let mut nodes = Self::simulated().await;
        nodes.pools(pools).reconcile().await;
        nodes
    }

    pub fn pools(&mut self, pools: &[Value]) -> &mut Self {
        self.seed.subject["spec"]["pools"] = json!(pools);
        self.continuation = None;
        self
    }

    /// Applies a merge patch to the first pool.
    pub fn pool(&mut self, merge: Value) -> &mut Self {
        patch::apply(&mut self.seed.subject["spec"]["pools"][0], &merge);
        self.continuation = None;
        self
    }

    /// Applies a merge patch to the Shoot.
    pub fn shoot(&mut self, merge: Value) -> &mut Self {
        patch::apply(&mut self.world.shoot.cluster["spec"]["shoot"], &merge);
        self
    }

    /// Applies a merge patch to an object in the seed.
    pub fn edit(&mut self, kind: &str, name: &str, merge: Value) -> &mut Self {
        self.seed.change(&Change::patch(self.get(kind, name), "", &merge, "")).unwrap();
        self
    }

    /// Sets the Worker's annotation that holds pools. `null` removes it.
    pub fn hold(&mut self, pools: Value) -> &mut Self {
        patch::apply(&mut self.seed.subject, &json!({"metadata": {"annotations": {HOLD: pools}}}));
        self
    }

    pub fn hibernate(&mut self, enabled: bool) -> &mut Self {
        self.shoot(json!({"spec": {"hibernation": {"enabled": enabled}}}))
    }

    pub fn pass_time(&mut self, seconds: i64) -> &mut Self {
        self.now += SignedDuration::from_secs(seconds);
        self
    }

    /// `name` may leave out the prefix that is the cluster's name.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> &Value {
        let whole = format!("{}-{name}", self.world.shoot.name);
        self.seed.get(kind, name).or(self.seed.get(kind, &whole)).unwrap_or_else(|| panic!("no {kind} {name}"))
    }

    /// The names of all objects of a kind, without the prefix that is the cluster's name.
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.seed.of_kind(kind).map(|object| self.short(names(object).1)).collect()
    }

    pub fn deployment(&self, name: &str) -> &Value {
        self.get("MachineDeployment", name)
    }

    pub fn class_of(&self, deployment: &str) -> &Value {
        self.get("MachineClass", &text(&self.deployment(deployment)["spec"]["template"]["spec"]["class"]["name"]))
    }

    pub fn replicas(&self) -> Vec<u64> {
        self.seed
            .of_kind("MachineDeployment")
            .map(|deployment| deployment["spec"]["replicas"].as_u64().unwrap_or(0))
            .collect()
    }

    pub fn status(&self) -> &Value {
        &self.seed.subject["status"]
    }

    /// The changes since the previous call, except those to the Worker, in the form `patch MachineDeployment cpu-z1`.
    pub fn writes(&mut self) -> Vec<String> {
        let log = std::mem::take(&mut self.log);
        log.iter().map(|change| self.short(&change.to_string())).filter(|line| !line.contains(" Worker ")).collect()
    }

    pub async fn server_groups(&self) -> Vec<Value> {
        let listed = self.world.project.ok(Compute, "GET", "os-server-groups", Value::Null).await;
        listed["server_groups"].as_array().unwrap().clone()
    }

    pub fn step(&self, operation: Operation) -> CallLoop<'_> {
        let cluster = Some(&self.world.shoot.cluster);
        let continuation = self.continuation.clone();
        CallLoop {
            actuator: Actuator::of(&self.seed.subject).unwrap(),
            operation,
            context: cluster,
            queries: Vec::new(),
            dry_run: self.dry_run,
            force: self.force,
            status_only: self.status_only,
            periodic: false,
            read_only: false,
            continuation,
            surveyed: None,
            pruned: None,
            cause: "",
        }
    }

    /// Makes one call and answers its needs, but does not apply its changes.
    pub async fn ask(&self, operation: Operation) -> Reply {
        let step = self.step(operation);
        let mut queries = Vec::new();
        for _ in 0..=5 {
            let observed = Observed::collect(&queries, &self.seed.fetch(&queries).await.unwrap()).unwrap();
            let mut request = step.request(&self.seed.subject, observed);
            request.now = Some(time::to_wire(self.now));
            let reply = Reply::read(self.world.service.client.call(operation, request).await.unwrap()).await;
            match reply.outcome.result {
                Some(outcome::Result::Need(need)) => queries.extend(need.queries),
                _ => return reply,
            }
        }
        panic!("endless needs")
    }

    /// Runs the caller's loop once as a shim does, so that a create is announced before it is sent. It uses the real
    /// clock.
    pub async fn run_step(&mut self, operation: Operation) -> End {
        let mut seed = self.seed.clone();
        let end = self.step(operation).run(&self.world.service.client, &mut seed, drop).await.unwrap().end;
        self.seed = seed;
        self.continuation = if let End::Wait(wait) = &end { wait.continuation.clone() } else { None };
        end
    }

    pub fn apply(&mut self, changes: &[Change]) {
        for change in changes {
            self.seed.change(change).unwrap();
            self.log.push(change.clone());
        }
    }

    /// Calls until the operation ends or waits for MCM. The reply has the warnings and cloud changes of all calls.
    /// Whenever a Reconcile or a Restore succeeds, this checks that a second pass would change nothing.
    pub async fn advance(&mut self, operation: Operation) -> Reply {
        let mut warnings = Vec::new();
        let mut cloud_changes = Vec::new();
        for _ in 0..20 {
            let mut reply = self.ask(operation).await;
            self.apply(&reply.outcome.changes);
            warnings.append(&mut reply.outcome.warnings);
            cloud_changes.append(&mut reply.outcome.cloud_changes);
            let wait = reply.wait();
            self.continuation = wait.and_then(|wait| wait.continuation.clone());
            if wait.is_none_or(|wait| !wait.wake_on.is_empty()) {
                if matches!(reply.outcome.result, Some(outcome::Result::Done(_))) {
                    self.assert_settled_after(operation).await;
                }
                reply.outcome.warnings = warnings;
                reply.outcome.cloud_changes = cloud_changes;
                return reply;
            }
        }
        panic!("it neither ends nor waits for MCM")
    }

    async fn assert_settled_after(&self, operation: Operation) {
        if matches!(operation, Operation::Delete | Operation::Migrate) || self.dry_run || self.status_only {
            return;
        }
        let second = self.ask(Operation::Reconcile).await;
        // gardenlet waits for this time to move in every pass.
        let only_tells_the_time = |change: &Change| match &change.action {
            Some(Action::Patch(asked)) if asked.subresource == "status" => {
                let merge = merged(asked.body(), json!({"status": {"machineDeploymentsLastUpdateTime": null}}));
                merge == json!({"status": {}})
            }
            _ => false,
        };
        let changes: Vec<_> = second.outcome.changes.iter().filter(|change| !only_tells_the_time(change)).collect();
        assert!(changes.is_empty(), "a second pass changes the seed: {changes:?}");
        assert_eq!(second.done().outcome.cloud_changes, [], "a second pass changes the cloud");
    }

    /// A turn of MCM, and one of FCM if there are firewall objects.
    pub fn play(&mut self) {
        mcm::play(&mut self.seed);
        if let Some(simulator) = self.world.cloud.try_simulator() {
            fcm::play(&mut self.seed, simulator);
        }
    }

    /// Runs the operation to its end, with a turn of the controllers at each wait.
    pub async fn finish(&mut self, operation: Operation) -> Reply {
        let reply = self.finish_until_stuck(operation).await;
        assert!(reply.wait().is_none(), "it waits for ever: {:?}", self.continuation);
        reply
    }

    pub async fn finish_until_stuck(&mut self, operation: Operation) -> Reply {
        for _ in 0..20 {
            let reply = self.advance(operation).await;
            if reply.wait().is_none() {
                return reply;
            }
            self.pass_time(5).play();
        }
        self.advance(operation).await
    }

    /// Runs a reconcile, which must succeed, and returns its writes.
    pub async fn reconcile(&mut self) -> Vec<String> {
        self.finish(Operation::Reconcile).await.done();
        self.play();
        self.writes()
    }

    /// Migrates the Worker as gardenlet does: only its state is kept, and MCM is deployed with no replica.
    pub fn move_to_another_seed(&mut self) {
        let state = machine_state(&self.seed).packed();
        self.start_on_another_seed(state);
    }

    pub fn start_on_another_seed(&mut self, state: Value) {
        let shoot = &self.world.shoot;
        self.seed = Memory::new(self.seed.subject.clone(), shoot.others.iter().chain([&shoot.secret]).cloned());
        // gardenlet makes a new Worker.
        patch::apply(&mut self.seed.subject, &json!({"metadata": {"annotations": null}}));
        self.seed.subject["status"] = json!({"state": state});
        self.edit("Deployment", MCM, json!({"spec": {"replicas": 0}}));
    }

    fn short(&self, text: &str) -> String {
        let name = &self.world.shoot.name;
        text.replace(&format!("{name}/"), "").replace(&format!("{name}-"), "")
    }
}

impl Reply {
    pub fn wait(&self) -> Option<&Wait> {
        match &self.outcome.result {
            Some(outcome::Result::Wait(wait)) => Some(wait),
            _ => None,
        }
    }
}

/// The machine state that gardenlet saves for a migration.
pub fn machine_state(seed: &Memory) -> MachineState {
    let stored = |deployment: &Value| {
        let name = names(deployment).1;
        let own = |kind| {
            seed.of_kind(kind)
                .filter(|object| object["metadata"]["labels"]["name"] == name)
                .map(|object| StoredObject::of(object).unwrap())
                .collect()
        };
        let replicas = deployment["spec"]["replicas"].as_u64().unwrap_or(0) as u32;
        (name.to_owned(), Stored { replicas, machine_sets: own("MachineSet"), machines: own("Machine") })
    };
    MachineState { machine_deployments: seed.of_kind("MachineDeployment").map(stored).collect() }
}
