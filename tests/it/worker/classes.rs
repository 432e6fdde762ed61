//! What goes into a MachineClass and its Secret.

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile},
    patch,
    v1::Secret,
};

use super::PLATFORM;
use crate::support::{
    cloud::text,
    merged,
    nodes::{Nodes, pool, worker_config},
    world::Replica,
};

fn profile(nodes: &mut Nodes, merge: Value) {
    patch::apply(&mut nodes.world.shoot.cluster["spec"]["cloudProfile"]["spec"], &merge);
}

async fn machine(nodes: &mut Nodes) -> Value {
    nodes.reconcile().await;
    nodes.class_of("cpu-z1")["providerSpec"]["spec"].clone()
}

fn values(secret: &Value) -> Value {
    let secret = Secret::from_object(secret).unwrap();
    secret.keys().into_iter().map(|key| (key, String::from_utf8_lossy(secret.value(key).unwrap()))).collect()
}

#[tokio::test]
async fn the_root_disk_is_the_pools_or_else_what_the_machine_type_insists_on() {
    let mut nodes = Nodes::simulated().await;
    let cases = [
        (json!(null), "default", json!([null, null, null])),
        (json!({"size": "1Ti"}), "default", json!([1, null, null])),
        (json!(null), "premium", json!([64, "premium", ""])),
        (json!({"size": "50Gi"}), "premium", json!([50, "premium", ""])),
        (json!({"size": "50Gi", "type": "fast"}), "premium", json!([50, "fast", ""])),
    ];
    for (volume, storage, expected) in cases {
        let types = json!([{"name": "small", "storage": {"type": storage, "size": "64Gi"}}]);
        profile(&mut nodes, json!({"machineTypes": types, "providerConfig": {"rootDiskAvailabilityZone": ""}}));
        let spec = machine(nodes.pools(&[pool("cpu", json!({"volume": volume}))])).await;
        assert_eq!(json!([spec["rootDiskSize"], spec["rootDiskType"], spec["rootDiskAvailabilityZone"]]), expected);
    }
}

#[tokio::test]
async fn a_zone_stays_text_and_a_pool_without_a_node_template_gets_none() {
    let capacity = worker_config(json!({"nodeTemplate": {"capacity": {"gpu": 2, "memory": "2048Mi"}}}));
    let mut nodes = Nodes::running(&[pool("cpu", merged(capacity, json!({"zones": ["1"]})))]).await;
    let class = nodes.class_of("cpu-z1");
    assert_eq!((&class["providerSpec"]["spec"]["availabilityZone"], class.get("nodeTemplate")), (&json!("1"), None));

    nodes.pool(json!({"nodeTemplate": {"capacity": {"cpu": "4", "gpu": "0"}}})).reconcile().await;
    assert_eq!(nodes.class_of("cpu-z1")["nodeTemplate"]["capacity"], json!({"cpu": "4", "gpu": "2", "memory": "2Gi"}));
}

#[tokio::test]
async fn a_dual_stack_machine_has_both_subnets_and_pod_ranges_and_no_label_hides_its_cluster() {
    let mut nodes = Nodes::simulated().await;
    let subnets = ["pods", "nodes-ipv6", "nodes"].map(|purpose| json!({"purpose": purpose, "id": purpose}));
    nodes.seed.subject["spec"]["infrastructureProviderStatus"]["networks"]["subnets"] = json!(subnets);
    nodes.shoot(json!({"status": {"networking": {"pods": ["2001:db8::/64", "100.96.0.0/11"]}}}));
    let spec = machine(nodes.pool(json!({"labels": {"kubernetes.io/role-node": "0", "a/b": "1", "a-b": "2"}}))).await;
    assert_eq!(
        json!([spec["subnetIDs"], spec["podNetworkCIDRs"]]),
        json!([["nodes", "nodes-ipv6"], ["100.96.0.0/11", "2001:db8::/64"]])
    );
    assert_eq!([&spec["tags"]["kubernetes.io-role-node"], &spec["tags"]["a-b"]], ["1", "1"]);
}

/// The operator has removed from the CloudProfile an image version that a pool still uses.
#[tokio::test]
async fn an_image_that_has_left_the_profile_is_taken_from_the_status_in_either_form() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
    let image = |more| json!([merged(json!({"name": "linux", "version": "1.0", "image": "linux-1.0"}), more)]);
    assert_eq!(nodes.status()["providerStatus"]["machineImages"], image(json!({"architecture": "amd64"})));
    nodes.seed.subject["status"]["providerStatus"]["machineImages"] = image(json!({}));
    profile(&mut nodes, json!({"providerConfig": {"machineImages": null}}));
    assert_eq!(nodes.reconcile().await, super::NOTHING);

    profile(&mut nodes, json!({"machineCapabilities": [{"name": "architecture", "values": ["amd64", "arm64"]}]}));
    assert_eq!(nodes.reconcile().await, super::NOTHING);
    assert_eq!(
        nodes.status()["providerStatus"]["machineImages"],
        image(json!({"capabilities": {"architecture": ["amd64"]}}))
    );

    let message =
        "spec.pools[0].machineImage: the CloudProfile has no image for linux 1.0 on arm64 in the region RegionOne";
    nodes.pool(json!({"architecture": "arm64"})).advance(Reconcile).await.failed(PLATFORM, message);
}

#[tokio::test]
async fn of_the_images_that_a_machine_can_boot_the_profiles_favourite_is_chosen() {
    let mut nodes = Nodes::simulated().await;
    let flavor =
        |id: &str, capabilities| json!({"regions": [{"name": "RegionOne", "id": id}], "capabilities": capabilities});
    let flavors = [
        flavor("bios", json!({"architecture": ["amd64"], "boot": ["bios"]})),
        flavor("uefi", json!({"architecture": ["amd64"], "boot": ["uefi"]})),
        flavor("arm", json!({"architecture": ["arm64"]})),
    ];
    let offer = |flavors: &[Value]| json!({"machineImages": [{"name": "linux", "versions": [{"version": "1.0", "capabilityFlavors": flavors}]}]});
    let definitions =
        json!([{"name": "architecture", "values": ["amd64", "arm64"]}, {"name": "boot", "values": ["uefi", "bios"]}]);
    profile(&mut nodes, json!({"machineCapabilities": definitions, "providerConfig": offer(&flavors)}));
    for (capabilities, id) in
        [(json!({}), "uefi"), (json!({"boot": ["bios"]}), "bios"), (json!({"architecture": ["arm64"]}), "arm")]
    {
        profile(&mut nodes, json!({"machineTypes": [{"name": "small", "capabilities": capabilities}]}));
        assert_eq!(machine(&mut nodes).await["imageID"], id);
    }
    nodes.seed.subject["status"] = Value::Null;
    profile(&mut nodes, json!({"providerConfig": offer(&[flavors[2].clone(), flavors[2].clone()])}));
    nodes.advance(Reconcile).await.failed(PLATFORM, "several equally good images");
}

#[tokio::test]
async fn an_older_go_extension_gets_the_fields_that_its_driver_knows() {
    let mut nodes = Nodes::simulated().await;
    let fields = |spec: Value| {
        ["subnetID", "subnetIDs", "podNetworkCidr", "podNetworkCIDRs"].map(|field| !spec[field].is_null())
    };
    let cases = [
        (json!("v1.38"), [true, false, true, false]),
        (json!(null), [true, false, true, false]),
        (json!("v1.50"), [true, false, false, true]),
        (json!("v1.55"), [false, true, false, true]),
        (json!(null), [false, true, false, true]),
    ];
    for (release, expected) in cases {
        nodes.world.service = Replica::start(patch::pruned(&json!({"openstack": {"goExtension": release}}))).await;
        assert_eq!(fields(machine(&mut nodes).await), expected, "{release}");
        let is_oldest = expected[2];
        assert_eq!(nodes.status()["providerStatus"]["machineImages"][0]["architecture"].is_null(), is_oldest);
    }
}

#[tokio::test]
async fn a_first_class_has_the_fields_of_the_release_that_the_infrastructures_status_is_for() {
    let cases = [
        (json!({}), json!(null), [true, true]),
        (json!({"externalFixedIP": ["192.0.2.1"]}), json!(null), [true, false]),
        (json!({"externalFixedIP": ["192.0.2.1"]}), json!("10.250.0.0/19"), [false, false]),
    ];
    for (router, cidr, expected) in cases {
        let mut nodes = Nodes::simulated().await;
        let networks = &mut nodes.seed.subject["spec"]["infrastructureProviderStatus"]["networks"];
        networks["router"] = router;
        networks["subnets"][0]["cidr"] = cidr;
        let spec = machine(&mut nodes).await;
        assert_eq!(["subnetID", "podNetworkCidr"].map(|field| spec[field].is_string()), expected);
    }
}

#[tokio::test]
async fn new_user_data_reaches_the_class_secret_without_a_roll() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"]}))]).await;
    let class = text(&nodes.class_of("cpu-z1")["metadata"]["name"]);
    assert_eq!(values(nodes.get("Secret", &class)), json!({"userData": "boot-token"}));
    nodes.edit("Secret", &class, json!({"data": {"password": "b2xk"}}));
    assert_eq!(nodes.pool(json!({"userDataSecretRef": null, "userData": "bmV3"})).reconcile().await.len(), 1);
    assert_eq!(values(nodes.get("Secret", &class)), json!({"userData": "new"}));
}

#[tokio::test]
async fn new_credentials_reach_the_class_secrets_that_hold_their_own() {
    for operation in [Reconcile, Delete] {
        let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"]}))]).await;
        let class = text(&nodes.class_of("cpu-z1")["metadata"]["name"]);
        nodes.edit("MachineClass", &class, json!({"credentialsSecretRef": null}));
        nodes.edit("Secret", &class, json!({"stringData": {"applicationCredentialSecret": "old", "authURL": "kept"}}));
        nodes.pool(json!({"nodeAgentSecretName": "agent-2"})).advance(operation).await.waiting("");

        let expected =
            merged(values(nodes.get("Secret", "cloudprovider")), json!({"userData": "boot-token", "authURL": "kept"}));
        assert_eq!(values(nodes.get("Secret", &class)), expected);
        let holders = nodes.seed.of_kind("Secret").filter(|secret| !secret["data"]["password"].is_null());
        assert_eq!(holders.count(), 2);
    }
}
