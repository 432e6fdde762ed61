//! What `trowel plan` says of an edit to the Shoot or the CloudProfile of the example on AWS.

use serde_json::{Value, json};
use trowel_api::{memory::Memory, patch};
use trowel_gardener::garden::{self, Edit, SeedObjects};

use super::worker::{config, infrastructure_status};
use crate::{
    plan::on_files,
    support::{
        assert_contains, merged,
        metal::yaml,
        nodes::{MCM, Nodes},
        repository,
    },
};

/// The objects of both files, without the Infrastructure, whose status is made up.
async fn example() -> Nodes {
    let read = |name| yaml(&std::fs::read_to_string(repository().join("examples").join(name)).unwrap());
    let mut objects = [read("aws.yaml"), read("aws-worker.yaml")].concat();
    let the = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap().clone();
    let (cluster, mut worker) = (the("Cluster"), the("Worker"));
    worker["spec"]["infrastructureProviderStatus"] = infrastructure_status(["eu-central-1a", "eu-central-1b"]);

    let mut nodes = Nodes::simulated().await;
    nodes.world.shoot.name = "shoot--dev--aws".to_owned();
    objects.retain(|object| object["kind"] == "Secret");
    objects.push(merged(nodes.get("Deployment", MCM).clone(), json!({"metadata": {"namespace": "shoot--dev--aws"}})));
    nodes.seed = Memory::new(worker, objects);
    nodes.world.shoot.cluster = cluster;
    nodes
}

/// The example as gardenlet would write it from a whole Shoot, running.
async fn running_from_a_shoot() -> Nodes {
    let mut nodes = example().await;
    let cluster = nodes.world.shoot.cluster.clone();
    let mut shoot = cluster["spec"]["shoot"].clone();
    shoot["spec"]["cloudProfile"] = json!({"name": cluster["spec"]["cloudProfile"]["metadata"]["name"]});
    shoot["spec"]["maintenance"] = json!({"autoUpdate": {"kubernetesVersion": false, "machineImageVersion": false}});
    for (index, pool) in nodes.seed.subject["spec"]["pools"].as_array().unwrap().iter().enumerate() {
        for field in ["zones", "minimum", "maximum", "volume", "dataVolumes", "providerConfig"] {
            patch::apply(&mut shoot["spec"]["provider"]["workers"][index], &json!({field: pool[field]}));
        }
    }
    let live = SeedObjects { cluster, infrastructure: Value::Null, worker: nodes.seed.subject.clone() };
    let (derived, _) =
        garden::derive(&live, Edit { shoot: Some(&shoot), cloud_profile: None, now: nodes.now }).unwrap();
    (nodes.world.shoot.cluster, nodes.seed.subject) = (derived.cluster, derived.worker);
    nodes.reconcile().await;
    nodes
}

async fn plan(nodes: &Nodes, edit: Value) -> String {
    let ran = on_files(&["plan"], &nodes.world.service.url, &[nodes.objects(), vec![edit]].concat()).await;
    ran.stdout + &ran.stderr
}

#[tokio::test]
async fn the_example_gives_a_deployment_for_each_pool_and_zone() {
    let mut nodes = example().await;
    nodes.reconcile().await;
    assert_eq!(nodes.names("MachineDeployment"), ["cpu-z1", "cpu-z2", "db-z1"]);
    assert_eq!(nodes.class_of("db-z1")["providerSpec"]["blockDevices"][1]["ebs"]["iops"], 6000);
}

#[tokio::test]
async fn an_edited_shoot_says_which_pool_rolls_and_for_which_field() {
    let nodes = running_from_a_shoot().await;
    let cases = [
        (json!({}), "pool db does not roll"),
        (config(json!({"nodeTemplate": {"virtualCapacity": {"example.com/a": "1"}}})), "pool db does not roll"),
        (json!({"machine": {"image": {"version": "1877.4.0"}}}), "machineImage.version: 1877.3.0 → 1877.4.0"),
        (json!({"volume": {"encrypted": false}}), "volume.encrypted: true → false"),
        (json!({"dataVolumes": [{"name": "data", "size": "300Gi", "type": "gp3"}]}), "dataVolumes: volumeSize=200"),
        (config(json!({"volume": {"iops": 4000}})), "providerConfig.volume.iops: 4000"),
        (config(json!({"placement": {"tenancy": "dedicated"}})), "providerConfig.placement: tenancy=dedicated"),
        (
            config(json!({"networkInterfaces": [{"type": "efa"}]})),
            "providerConfig.networkInterfaces: interfaceType=efa",
        ),
        (config(json!({"nodeTemplate": {"capacity": {"gpu": "1"}}})), "the provider's inputs to the pool hash"),
    ];
    for (change, saying) in cases {
        let mut shoot = nodes.world.shoot.cluster["spec"]["shoot"].clone();
        patch::apply(&mut shoot["spec"]["provider"]["workers"][1], &change);
        let output = plan(&nodes, shoot).await;
        assert_contains(&output, saying);
        assert_contains(&output, "pool cpu does not roll");
        assert_eq!(output.contains("pool db rolls"), !saying.contains("does not roll"), "{output}");
    }
}

#[tokio::test]
async fn another_ami_in_the_profile_changes_the_classes_and_rolls_nothing() {
    let nodes = running_from_a_shoot().await;
    let mut profile = nodes.world.shoot.cluster["spec"]["cloudProfile"].clone();
    profile["spec"]["providerConfig"]["machineImages"][0]["versions"][0]["regions"] =
        json!([{"name": "eu-central-1", "ami": "ami-another"}]);
    let output = plan(&nodes, profile).await;
    for saying in ["ami-another", "pool cpu does not roll", "pool db does not roll"] {
        assert_contains(&output, saying);
    }
}
