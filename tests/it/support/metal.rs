//! The cluster of `examples/metal.yaml` on the simulated metal-api, with its seed in memory.

use serde_json::{Value, json};
use trowel_api::{
    Actuator, Operation,
    call_loop::{CallLoop, End},
    memory::Memory,
    patch, time,
    v1::Failure,
};
use trowel_metal::gardener::firewall::{CONTROLLER, DEPLOYMENT};
use trowel_sandbox::Request;

use super::{
    cloud::text,
    merged,
    nodes::{MCM, Nodes},
    repository, swagger,
    world::{Replica, Reply, World},
};

pub const PROJECT: &str = "00000000-0000-0000-0000-000000000001";
pub const UID: &str = "3e9b7c1a-52d4-4f08-b6a3-0d5c8e2f7a19";
pub const EGRESS_IP: &str = "203.0.113.10";
pub const CLUSTER: &str = "cluster.metal-stack.io/id";

pub fn yaml(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

/// The file of `--metal-config`.
pub fn metal_config() -> Value {
    yaml(&read("examples/settings/metal.yaml")).remove(0)
}

fn read(file: &str) -> String {
    std::fs::read_to_string(repository().join(file)).unwrap()
}

impl Nodes {
    pub async fn metal() -> Self {
        Self::metal_in(World::simulated().await).await
    }

    /// Another cluster in the same project, with a replica of the service to itself.
    pub async fn metal_neighbour(&self, uid: &str) -> Self {
        let mut neighbour = Self::metal_in(self.world.neighbour()).await;
        neighbour.shoot(json!({"metadata": {"uid": uid}}));
        neighbour
    }

    async fn metal_in(world: World) -> Self {
        let example = read("examples/metal.yaml").replace("shoot--dev--metal", &world.shoot.name);
        Self::metal_from(world, yaml(&example), metal_config()).await
    }

    /// Builds a cluster with MCM and FCM running. The time is outside the maintenance window.
    pub async fn metal_from(world: World, mut objects: Vec<Value>, config: Value) -> Self {
        let mut nodes = Self::of(world);
        let mut take = |kind: &str| objects.remove(objects.iter().position(|object| object["kind"] == kind).unwrap());
        let worker = take("Worker");
        let url = nodes.world.simulator().metal_url();
        let shoot = &mut nodes.world.shoot;
        shoot.cluster = take("Cluster");
        shoot.secret = take("Secret");
        shoot.infrastructure = take("Infrastructure");
        shoot.name = text(&worker["metadata"]["namespace"]);
        let planes = &mut shoot.cluster["spec"]["cloudProfile"]["spec"]["providerConfig"]["metalControlPlanes"];
        for plane in planes.as_object_mut().unwrap().values_mut() {
            plane["endpoint"] = json!(url);
        }

        let mcm = shoot.others.iter().find(|object| object["metadata"]["name"] == MCM).unwrap().clone();
        let mcm = merged(mcm, json!({"metadata": {"namespace": shoot.name}}));
        let fcm = merged(
            mcm.clone(),
            json!({"metadata": {"name": CONTROLLER}, "status": {"replicas": 1, "readyReplicas": 1}}),
        );
        shoot.others = objects.into_iter().filter(|object| object["kind"] != "Namespace").chain([mcm, fcm]).collect();
        nodes.seed = Memory::new(worker, shoot.others.iter().chain([&shoot.secret, &shoot.infrastructure]).cloned());
        nodes.world.service = Replica::start(json!({"metal": config})).await;
        nodes.now = "2026-03-01T12:00:00Z".parse().unwrap();
        nodes
    }

    /// A cluster that already has its network, firewall and machines.
    pub async fn running_on_metal() -> Self {
        let mut nodes = Self::metal().await;
        nodes.infrastructure(Operation::Reconcile).await.done();
        nodes.reconcile().await;
        nodes.metal_requests();
        nodes
    }

    /// Runs an operation on the Infrastructure, to its end.
    pub async fn infrastructure(&mut self, operation: Operation) -> Reply {
        let infrastructure = self.the("Infrastructure").clone();
        let worker = std::mem::replace(&mut self.seed.subject, infrastructure);
        let reply = self.advance(operation).await;
        let infrastructure = std::mem::replace(&mut self.seed.subject, worker);
        self.seed.insert(infrastructure);
        reply
    }

    /// One run of a shim's loop on the Infrastructure, in real time.
    pub async fn run_infrastructure(&mut self, operation: Operation) -> End {
        let infrastructure = self.the("Infrastructure").clone();
        let mut objects = Memory::new(infrastructure, self.seed.objects().cloned());
        let step = CallLoop::new(Actuator::Infrastructure, operation, Some(&self.world.shoot.cluster));
        let report = step.run(&self.world.service.client, &mut objects, drop).await.unwrap();
        self.seed.insert(objects.subject);
        report.end
    }

    /// Repeats [`Self::run_infrastructure`] until it no longer waits. It sleeps through each wait, as a shim does.
    pub async fn finish_infrastructure(&mut self, operation: Operation) -> Result<(), Failure> {
        for _ in 0..50 {
            match self.run_infrastructure(operation).await {
                End::Done => return Ok(()),
                End::Failure(failure) => return Err(failure),
                End::Wait(wait) => tokio::time::sleep(time::delay(wait.delay)).await,
            }
        }
        panic!("it waits for ever")
    }

    /// The seed's only object of this kind.
    #[track_caller]
    pub fn the(&self, kind: &str) -> &Value {
        let all = Vec::from_iter(self.seed.of_kind(kind));
        assert_eq!(all.len(), 1, "{kind}s");
        all[0]
    }

    pub fn change(&mut self, kind: &str, merge: Value) -> &mut Self {
        self.seed.insert(merged(self.the(kind).clone(), merge));
        self
    }

    /// Changes both copies of the InfrastructureConfig.
    pub fn config(&mut self, merge: Value) -> &mut Self {
        self.change("Infrastructure", json!({"spec": {"providerConfig": merge}}));
        self.shoot(json!({"spec": {"provider": {"infrastructureConfig": merge}}}))
    }

    pub fn control_plane(&mut self, merge: Value) -> &mut Self {
        let profile = &mut self.world.shoot.cluster["spec"]["cloudProfile"]["spec"]["providerConfig"];
        patch::apply(&mut profile["metalControlPlanes"]["sandbox"], &merge);
        self
    }

    pub fn credentials(&mut self, values: Value) -> &mut Self {
        self.seed.insert(merged(self.world.shoot.secret.clone(), json!({"stringData": values})));
        self
    }

    pub fn run_fcm(&mut self, replicas: u32) -> &mut Self {
        self.edit(
            "Deployment",
            CONTROLLER,
            json!({"spec": {"replicas": replicas}, "status": {"readyReplicas": replicas}}),
        )
    }

    /// The FirewallDeployment's template.
    pub fn firewall(&self) -> &Value {
        &self.get("FirewallDeployment", DEPLOYMENT)["spec"]["template"]["spec"]
    }

    /// Calls metal-api as somebody other than Trowel. The call must succeed.
    #[track_caller]
    pub fn metal_api(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, reply) = self.world.simulator().metal(method, &format!("/v1/{path}"), body);
        assert!(status < 300, "{status} {reply}");
        reply
    }

    /// The sorted IDs of the project's networks.
    pub fn networks(&self) -> Vec<String> {
        ids(&self.metal_api("POST", "network/find", json!({"projectid": PROJECT})))
    }

    pub fn firewall_machines(&self) -> Vec<String> {
        ids(&self.metal_api("POST", "firewall/find", json!({"allocation_project": PROJECT})))
    }

    pub fn allocate_network(&self, labels: Value) -> Value {
        self.metal_api(
            "POST",
            "network/allocate",
            json!({"projectid": PROJECT, "partitionid": "part-a", "labels": labels}),
        )
    }

    pub fn allocate_ip(&self, r#type: &str, tags: &[&str]) -> String {
        let body = json!({"projectid": PROJECT, "networkid": "internet", "type": r#type, "tags": tags});
        text(&self.metal_api("POST", "ip/allocate", body)["ipaddress"])
    }

    /// Allocates a firewall with only the cluster's tag, as the extension did before FCM. Returns its ID.
    pub fn allocate_firewall(&self, name: &str) -> String {
        let networks = ["internet", &self.networks()[0]].map(|id| json!({"networkid": id, "autoacquire": true}));
        let body = json!({
            "name": name, "hostname": name, "projectid": PROJECT, "partitionid": "part-a", "sizeid": "c1-small-x86",
            "imageid": "firewall-ubuntu-3.0", "networks": networks, "ssh_pub_keys": ["ssh-rsa OLD"],
            "user_data": "firewall-token", "tags": [format!("{CLUSTER}={UID}")],
        });
        text(&self.metal_api("POST", "firewall/allocate", body)["id"])
    }

    /// An IP's tags, or `Null` if it has been freed.
    pub fn tags(&self, address: &str) -> Value {
        self.metal_api("POST", "ip/find", json!({"ipaddress": address}))[0]["tags"].clone()
    }

    /// Trowel's requests since they were last taken. Each is checked against metal-api's Swagger document.
    pub fn metal_requests(&self) -> Vec<Request> {
        let mut requests = self.world.simulator().take_requests();
        requests.retain(|request| request.service == trowel_sandbox::Service::Metal);
        for request in &requests {
            swagger::check_request(request);
        }
        requests
    }

    pub fn metal_writes(&self) -> usize {
        self.metal_requests().iter().filter(|request| request.is_write()).count()
    }

    /// Migrates the cluster as gardenlet does, which keeps only the `state` of the Infrastructure's status too.
    pub fn move_metal_to_another_seed(&mut self) {
        let mut infrastructure = self.the("Infrastructure").clone();
        let status = infrastructure["status"].take();
        self.shoot(json!({"spec": {"networking": {"nodes": status["nodesCIDR"]}}})).move_to_another_seed();
        self.seed.insert(merged(infrastructure, json!({"status": {"state": status["state"]}})));
    }
}

fn ids(list: &Value) -> Vec<String> {
    let mut ids = Vec::from_iter(list.as_array().unwrap().iter().map(|entity| text(&entity["id"])));
    ids.sort();
    ids
}
