//! The life of a Worker on AWS, and the fixtures of the other tests of it.

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Migrate, Restore},
    memory::Memory,
    names, patch,
    v1::Secret,
};

use crate::support::{
    cloud::text,
    merged,
    nodes::{self, MCM, Nodes},
};

pub const PROVIDER: &str = "aws.provider.extensions.gardener.cloud/v1alpha1";
pub const NOTHING: [&str; 0] = [];

/// The pool `cpu`, of one or two machines in the zone `a`, with `more` merged in.
pub fn pool(more: Value) -> Value {
    let plain = json!({"zones": ["a"], "minimum": 1, "maximum": 2, "volume": {"size": "50Gi", "type": "gp3"}});
    merged(nodes::pool("cpu", plain), more)
}

/// A `providerConfig` with these fields, to merge into a pool.
pub fn config(fields: Value) -> Value {
    json!({"providerConfig": merged(json!({"apiVersion": PROVIDER, "kind": "WorkerConfig"}), fields)})
}

/// An Infrastructure's `providerStatus`, in which a zone's nodes have the subnet `subnet-<zone>`.
pub fn infrastructure_status(zones: [&str; 2]) -> Value {
    let mut subnets = vec![json!({"purpose": "public", "zone": zones[0], "id": "subnet-public"})];
    subnets.extend(zones.map(|zone| json!({"purpose": "nodes", "zone": zone, "id": format!("subnet-{zone}")})));
    json!({
        "ec2": {"keyName": "key"},
        "iam": {"instanceProfiles": [{"purpose": "nodes", "name": "nodes"}]},
        "vpc": {"id": "vpc-1", "subnets": subnets, "securityGroups": [{"purpose": "nodes", "id": "sg-1"}]},
    })
}

/// A Worker with this one pool that has not been reconciled yet.
pub async fn worker(pool: Value) -> Nodes {
    let mut nodes = Nodes::simulated().await;
    let spec = &mut nodes.seed.subject["spec"];
    patch::apply(spec, &json!({"type": "aws", "region": "eu-west-1", "pools": [pool]}));
    spec["infrastructureProviderStatus"] = infrastructure_status(["a", "b"]);
    let version = |version: &str| {
        let region = |name, architecture| json!({"name": name, "ami": format!("ami-{version}-{name}-{architecture}"), "architecture": architecture});
        let regions = [region("eu-west-1", "amd64"), region("eu-west-1", "arm64"), region("us-east-1", "amd64")];
        json!({"version": version, "regions": regions})
    };
    profile(&mut nodes)["providerConfig"] =
        json!({"machineImages": [{"name": "linux", "versions": [version("1.0"), version("2.0")]}]});

    let keys = json!({"accessKeyID": "AKIATEST", "secretAccessKey": "new-secret"});
    nodes.world.shoot.secret["stringData"] = keys;
    nodes.seed.insert(nodes.world.shoot.secret.clone());
    nodes
}

pub async fn running(pool: Value) -> Nodes {
    let mut nodes = worker(pool).await;
    nodes.reconcile().await;
    nodes
}

/// The CloudProfile's `spec`.
pub fn profile(nodes: &mut Nodes) -> &mut Value {
    &mut nodes.world.shoot.cluster["spec"]["cloudProfile"]["spec"]
}

/// The hash in the name of the class of the pool's first zone.
pub fn class_hash(nodes: &Nodes) -> String {
    names(nodes.class_of("cpu-z1")).1.rsplit('-').next().unwrap().to_owned()
}

/// Replaces a text wherever it is in the seed's objects, to make them look like those of an older release.
pub fn rewrite(nodes: &mut Nodes, from: &str, to: &str) {
    let rewritten = |object: &Value| serde_json::from_str(&object.to_string().replace(from, to)).unwrap();
    nodes.seed = Memory::new(nodes.seed.subject.clone(), nodes.seed.objects().map(rewritten));
}

#[tokio::test]
async fn a_worker_lives_and_goes_without_a_write_for_nothing() {
    let mut nodes = running(pool(json!({"zones": ["a", "b"], "minimum": 3, "maximum": 4}))).await;
    assert_eq!(nodes.names("MachineDeployment"), ["cpu-z1", "cpu-z2"]);
    assert_eq!(nodes.replicas(), [2, 1]);
    assert_eq!(nodes.class_of("cpu-z2")["providerSpec"]["networkInterfaces"][0]["subnetID"], "subnet-b");
    assert_eq!(nodes.reconcile().await, NOTHING);

    nodes.finish(Delete).await.done();
    for kind in ["MachineDeployment", "MachineClass", "Machine"] {
        assert_eq!(nodes.names(kind), NOTHING);
    }
}

#[tokio::test]
async fn hibernation_removes_the_machines_and_waking_brings_them_back_on_the_same_class() {
    let mut nodes = running(pool(json!({}))).await;
    let hash = class_hash(&nodes);
    nodes.hibernate(true).reconcile().await;
    assert_eq!((nodes.replicas(), nodes.names("Machine").len()), (vec![0], 0));
    nodes.hibernate(false).edit("Deployment", MCM, json!({"spec": {"replicas": 1}})).reconcile().await;
    assert_eq!((nodes.replicas(), nodes.names("Machine").len(), class_hash(&nodes)), (vec![1], 1, hash));
}

#[tokio::test]
async fn a_migration_keeps_every_machine_and_its_class() {
    let mut nodes = running(pool(merged(config(json!({"volume": {"iops": 4000}})), json!({"minimum": 2})))).await;
    let before = (nodes.names("Machine"), nodes.class_of("cpu-z1")["providerSpec"].clone(), class_hash(&nodes));
    assert_eq!(nodes.advance(Migrate).await.done().outcome.changes, []);
    nodes.move_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!((nodes.names("Machine"), nodes.class_of("cpu-z1")["providerSpec"].clone(), class_hash(&nodes)), before);
}

#[tokio::test]
async fn a_deployment_that_is_named_after_the_namespace_keeps_its_name_and_its_tag() {
    let mut nodes = running(pool(json!({}))).await;
    nodes.shoot(json!({"status": {"technicalID": "shoot--self--hosted"}}));
    assert_eq!(nodes.reconcile().await, NOTHING);

    let hash = class_hash(&nodes);
    nodes.pool(json!({"zones": ["a", "b"], "nodeAgentSecretName": "agent-2"})).reconcile().await;
    assert_ne!(class_hash(&nodes), hash);
    assert_eq!(nodes.names("MachineDeployment"), ["shoot--self--hosted-cpu-z2", "cpu-z1"]);
    let tag = format!("kubernetes.io/cluster/{}", nodes.world.shoot.name);
    assert_eq!(nodes.class_of("cpu-z1")["providerSpec"]["tags"][tag], "1");
}

#[tokio::test]
async fn an_old_class_secret_with_a_copy_of_the_keys_gets_the_present_ones() {
    let mut nodes = running(pool(json!({}))).await;
    let name = text(&nodes.class_of("cpu-z1")["metadata"]["name"]);
    nodes.edit("MachineClass", &name, json!({"credentialsSecretRef": null}));
    nodes.edit("Secret", &name, json!({"data": {"providerAccessKeyId": "b2xk", "providerSecretAccessKey": "b2xk"}}));
    nodes.hold(json!("cpu")).pool(json!({"nodeAgentSecretName": "agent-2"})).reconcile().await;

    let secret = Secret::from_object(nodes.get("Secret", &name)).unwrap();
    assert_eq!(secret.value("secretAccessKey"), Some(&b"new-secret"[..]));
    assert_eq!(secret.value("providerSecretAccessKey"), None);
}
