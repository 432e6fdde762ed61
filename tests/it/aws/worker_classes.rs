//! What goes into a MachineClass on AWS.

use serde_json::{Value, json};
use trowel_api::Operation::Reconcile;

use super::worker::{NOTHING, config, pool, profile, running, worker};
use crate::{infrastructure::PLATFORM, support::merged};

/// A value for every field of a WorkerConfig.
pub fn every_field() -> Value {
    config(json!({
        "nodeTemplate": {"capacity": {"memory": "1Gi", "cpu": "1500m"}, "virtualCapacity": {"example.com/a": "2"}},
        "volume": {"iops": 4000, "throughput": 200},
        "dataVolumes": [{"name": "z", "iops": 5000, "throughput": 300, "snapshotID": "snap-1"}],
        "iamInstanceProfile": {"arn": "arn:profile"},
        "instanceMetadataOptions": {"httpTokens": "optional", "httpPutResponseHopLimit": 3},
        "cpuOptions": {"coreCount": 4, "threadsPerCore": 1, "amdSevSnp": "enabled"},
        "capacityReservation": {
            "capacityReservationPreference": "none", "capacityReservationId": "cr-1",
            "capacityReservationResourceGroupArn": "arn:group",
        },
        "instanceMarketOptions": {"marketType": "capacity-block"},
        "networkInterfaces": [
            {"networkCardIndex": 0, "description": "first"},
            {"type": "efa-only", "deviceIndex": 1, "networkCardIndexRange": {"from": 1, "to": 2}, "subnetID": "subnet-x"},
        ],
        "placement": {"groupId": "pg-1", "tenancy": "host", "hostId": "h-1", "partitionNumber": 7, "affinity": "default"},
    }))
}

/// Two data volumes that are not in the order of their names.
pub fn data_volumes() -> Value {
    json!({
        "volume": {"encrypted": true},
        "dataVolumes": [{"name": "z", "size": "100Gi", "type": "io1", "encrypted": false}, {"name": "a", "size": "20Gi"}],
    })
}

#[tokio::test]
async fn every_field_of_the_config_reaches_the_class() {
    let more = json!({"labels": {"team": "a"}, "nodeTemplate": {"capacity": {"cpu": "2", "gpu": "0"}}});
    let mut nodes = worker(pool(merged(merged(every_field(), data_volumes()), more))).await;
    nodes.shoot(json!({"spec": {"networking": {"ipFamilies": ["IPv6"]}}})).reconcile().await;

    let interface = |more| {
        let common =
            json!({"securityGroupIDs": ["sg-1"], "associatePublicIPAddress": false, "deleteOnTermination": true});
        merged(common, more)
    };
    let efa = |card| {
        interface(
            json!({"interfaceType": "efa-only", "deviceIndex": 1, "networkCardIndex": card, "subnetID": "subnet-x"}),
        )
    };
    let first = interface(json!({
        "interfaceType": "interface", "deviceIndex": 0, "networkCardIndex": 0, "subnetID": "subnet-a",
        "description": "first", "ipv6AddressCount": 1, "ipv6PrefixCount": 1,
    }));
    let disk = |name, ebs| json!({"deviceName": name, "ebs": merged(json!({"deleteOnTermination": true}), ebs)});
    let disks = [
        disk(
            "/root",
            json!({"volumeSize": 50, "volumeType": "gp3", "encrypted": true, "iops": 4000, "throughput": 200}),
        ),
        disk("/dev/sdf", json!({"volumeSize": 20, "encrypted": true})),
        disk(
            "/dev/sdg",
            json!({"volumeSize": 100, "volumeType": "io1", "iops": 5000, "throughput": 300, "snapshotID": "snap-1"}),
        ),
    ];
    let given = &every_field()["providerConfig"];
    let cluster_tag = format!("kubernetes.io/cluster/{}", nodes.world.shoot.name);
    let class = nodes.class_of("cpu-z1");
    let expected = json!({
        "ami": "ami-1.0-eu-west-1-amd64", "region": "eu-west-1", "machineType": "small", "keyName": "key",
        "srcAndDstChecksEnabled": false, "iam": {"arn": "arn:profile"},
        "tags": {cluster_tag: "1", "kubernetes.io/role/node": "1", "team": "a"},
        "blockDevices": disks, "networkInterfaces": [first, efa(1), efa(2)],
        "instanceMetadataOptions": {"httpTokens": "optional", "httpPutResponseHopLimit": 3, "httpProtocolIpv6": "enabled"},
        "cpuOptions": given["cpuOptions"], "capacityReservation": given["capacityReservation"],
        "instanceMarketOptions": given["instanceMarketOptions"], "placement": given["placement"],
    });
    assert_eq!(class["providerSpec"], expected);
    let template = json!({
        "architecture": "amd64", "instanceType": "small", "region": "eu-west-1", "zone": "a",
        "capacity": {"cpu": "1500m", "gpu": "0", "memory": "1Gi"}, "virtualCapacity": {"example.com/a": "2"},
    });
    assert_eq!(class["nodeTemplate"], template);
}

#[tokio::test]
async fn a_pool_without_a_node_template_gets_one_only_from_a_configured_capacity() {
    let mut nodes = running(pool(config(json!({"nodeTemplate": {"virtualCapacity": {"a": "1"}}})))).await;
    assert_eq!(nodes.class_of("cpu-z1").get("nodeTemplate"), None);
    nodes.pool(config(json!({"nodeTemplate": {"capacity": {"cpu": 2}}}))).reconcile().await;
    assert_eq!(nodes.class_of("cpu-z1")["nodeTemplate"]["capacity"], json!({"cpu": "2"}));
}

#[tokio::test]
async fn as_in_go_a_hop_limit_alone_drops_the_default_for_tokens() {
    let mut nodes = running(pool(json!({}))).await;
    let defaults = json!({"httpTokens": "required", "httpPutResponseHopLimit": 2});
    assert_eq!(nodes.class_of("cpu-z1")["providerSpec"]["instanceMetadataOptions"], defaults);
    let only = json!({"httpPutResponseHopLimit": 1});
    nodes.pool(config(json!({"instanceMetadataOptions": only}))).reconcile().await;
    assert_eq!(nodes.class_of("cpu-z1")["providerSpec"]["instanceMetadataOptions"], only);
}

#[tokio::test]
async fn an_ami_that_has_left_the_profile_is_taken_from_the_status() {
    let mut nodes = running(pool(json!({"architecture": "arm64"}))).await;
    let images =
        json!([{"name": "linux", "version": "1.0", "ami": "ami-1.0-eu-west-1-arm64", "architecture": "arm64"}]);
    assert_eq!(nodes.status()["providerStatus"]["machineImages"], images);

    profile(&mut nodes)["providerConfig"]["machineImages"] = json!([]);
    assert_eq!(nodes.reconcile().await, NOTHING);
    assert_eq!(nodes.status()["providerStatus"]["machineImages"], images);
    nodes
        .pool(json!({"architecture": "amd64"}))
        .advance(Reconcile)
        .await
        .failed(PLATFORM, "no image for linux 1.0 on amd64");
}

#[tokio::test]
async fn the_best_flavor_in_the_region_is_chosen_and_must_state_its_architecture() {
    let mut nodes = worker(pool(json!({}))).await;
    let flavor =
        |region, ami, capabilities| json!({"regions": [{"name": region, "ami": ami}], "capabilities": capabilities});
    let boots = |mode| json!({"architecture": ["amd64"], "boot": [mode]});
    let offer = |flavors| json!([{"name": "linux", "versions": [{"version": "1.0", "capabilityFlavors": flavors}]}]);
    profile(&mut nodes)["machineCapabilities"] = json!([
        {"name": "architecture", "values": ["amd64", "arm64"]}, {"name": "boot", "values": ["secure", "uefi", "bios"]},
    ]);

    let vague = json!([flavor("eu-west-1", "ami-vague", json!({"boot": ["uefi"]}))]);
    profile(&mut nodes)["providerConfig"]["machineImages"] = offer(vague);
    nodes.advance(Reconcile).await.failed(PLATFORM, "states no architecture for linux 1.0");

    profile(&mut nodes)["providerConfig"]["machineImages"] = offer(json!([
        flavor("eu-west-1", "ami-bios", boots("bios")),
        flavor("eu-west-1", "ami-uefi", boots("uefi")),
        flavor("us-east-1", "ami-secure", boots("secure")),
    ]));
    nodes.reconcile().await;
    let images = json!([{"name": "linux", "version": "1.0", "ami": "ami-uefi", "capabilities": boots("uefi")}]);
    assert_eq!(nodes.status()["providerStatus"]["machineImages"], images);
}
