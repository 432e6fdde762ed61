//! Each fault gets the right code: seven of them fail the Shoot, so a passing one never may.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile};

use super::{CONFIGURATION, NOTHING, RETRYABLE};
use crate::support::{merged, nodes::Nodes};

const PLATFORM: &str = crate::infrastructure::PLATFORM;
const UNAUTHENTICATED: &str = "ERR_INFRA_UNAUTHENTICATED";

#[tokio::test]
async fn refused_credentials_are_told_apart_and_never_quoted() {
    let cases = [
        (json!({"metalAPIHMac": "hunter2"}), UNAUTHENTICATED, "metalAPIHMac is wrong"),
        (json!({"metalAPIKey": "hunter2"}), UNAUTHENTICATED, "wrong or have expired"),
        (json!({"metalAPIKey": "hunter2\nhunter2"}), CONFIGURATION, "holds a line break"),
        (json!({"metalAPIKey": "metal-view-token"}), "ERR_INFRA_UNAUTHORIZED", "role does not allow"),
        (json!({"metalAPIKey": "other-tenant-token"}), "ERR_INFRA_UNAUTHORIZED", "tenant is not allowed"),
        (json!({"metalAPIURL": "hunter2"}), CONFIGURATION, "neither metalAPIHMac nor metalAPIKey"),
    ];
    for (values, code, saying) in cases {
        let mut nodes = Nodes::metal().await;
        let reply = nodes.credentials(merged(json!({"metalAPIHMac": ""}), values)).infrastructure(Reconcile).await;
        assert!(!format!("{:?}{:?}", reply.events, reply.outcome).contains("hunter2"));
        reply.failed(code, saying);
    }
}

#[tokio::test]
async fn a_passing_fault_is_retryable_whatever_its_status() {
    let own = |status: u16, message| (status, json!({"statuscode": status, "message": message}));
    let faults = [
        own(422, "rethinkdb: the connection is closed"),
        own(403, "the timestamp in your header is too old: \"2026-01-01T00:00:00Z\""),
        own(403, "failed to verify signature: fetching keys oidc: get keys failed"),
        own(403, "cannot fetch dex keys from https://dex.example/keys: EOF"),
        own(403, "503 Service Unavailable: upstream"),
        own(500, "internal"),
        (403, json!("<html>Forbidden</html>")),
        (404, json!("404 page not found")),
        (400, json!({"message": "bad gateway configuration"})),
        (200, json!("<html>Welcome</html>")),
        (200, Value::Null),
    ];
    let mut nodes = Nodes::metal().await;
    for (status, body) in faults {
        nodes.world.answer("POST", "network/find", status, body);
        nodes.infrastructure(Reconcile).await.failed(RETRYABLE, "node network");
    }
    assert_eq!(nodes.networks(), NOTHING);
}

#[tokio::test]
async fn a_wrong_place_names_its_field_and_changes_nothing() {
    let cases = [
        (json!({"partitionID": "part-z"}), PLATFORM, "spec.providerConfig.partitionID: \"part-z\" is no partition"),
        (json!({"partitionID": "listed"}), PLATFORM, "spec.providerConfig.partitionID: metal-api does not know"),
        (json!({"partitionID": "part-bare"}), PLATFORM, "no super network"),
        (json!({"projectID": "nobody"}), CONFIGURATION, "spec.providerConfig.projectID: metal-api does not know"),
        (json!({"projectID": ""}), CONFIGURATION, "spec.providerConfig.projectID: is required"),
    ];
    for (config, code, saying) in cases {
        let mut nodes = Nodes::metal().await;
        nodes
            .control_plane(json!({"partitions": {"listed": {}, "part-bare": {}}}))
            .config(json!({"firewall": {"egressRules": []}}));
        nodes.config(config).infrastructure(Reconcile).await.failed(code, saying);
        assert_eq!([nodes.networks(), nodes.writes()].concat(), NOTHING);
    }
}

#[tokio::test]
async fn a_partition_with_no_range_left_is_depleted() {
    let mut nodes = Nodes::metal().await;
    nodes.control_plane(json!({"partitions": {"part-tiny": {}}})).config(json!({"partitionID": "part-tiny"}));
    nodes.metal_api(
        "POST",
        "network/allocate",
        json!({"projectid": crate::support::metal::PROJECT, "partitionid": "part-tiny"}),
    );
    nodes.infrastructure(Reconcile).await.failed("ERR_INFRA_RESOURCES_DEPLETED", "no prefix found");
}

#[tokio::test]
async fn a_broken_profile_or_a_shoot_without_a_uid_is_the_platforms_fault() {
    let profile = |config| json!({"cloudProfile": {"spec": {"providerConfig": config}}});
    let cases = [
        (profile(Value::Null), "metalControlPlanes: is required"),
        (
            profile(json!({"metalControlPlanes": {"sandbox": {"endpoint": "metal.example"}}})),
            "sandbox.endpoint is not a URL",
        ),
        (profile(json!({"metalControlPlanes": {"twin": {"partitions": {"part-a": {}}}}})), "have \"part-a\""),
        (json!({"shoot": {"metadata": {"uid": ""}}}), "Shoot metadata.uid: is required"),
    ];
    for (merge, saying) in cases {
        let mut nodes = Nodes::metal().await;
        trowel_api::patch::apply(&mut nodes.world.shoot.cluster["spec"], &merge);
        nodes.infrastructure(Reconcile).await.failed(PLATFORM, saying);
        assert_eq!(nodes.metal_requests().len(), 0);
    }
}

#[tokio::test]
async fn a_wrong_worker_names_its_field_and_changes_nothing() {
    let cases = [
        (
            json!({"controllerVersion": "v9"}),
            json!({}),
            PLATFORM,
            "infrastructureConfig.firewall.controllerVersion: \"v9\" is not among",
        ),
        (json!({"size": ""}), json!({}), CONFIGURATION, "infrastructureConfig.firewall.size: is required"),
        (
            json!({"rateLimits": [{"rate": 1}]}),
            json!({}),
            CONFIGURATION,
            "infrastructureConfig.firewall.rateLimits[0].rate: is not a known field",
        ),
        (
            json!({"size": "c1-small-x86"}),
            json!({"machineImage": {"version": "9"}}),
            PLATFORM,
            "spec.pools[0].machineImage: \"ubuntu\" in version \"9\"",
        ),
    ];
    for (firewall, pool, code, saying) in cases {
        for mut nodes in [Nodes::metal().await, Nodes::running_on_metal().await] {
            // The Infrastructure minds none of these.
            nodes.config(json!({"firewall": firewall})).pool(pool.clone()).infrastructure(Reconcile).await.done();
            nodes.writes();
            nodes.finish(Reconcile).await.failed(code, saying);
            assert_eq!(nodes.writes(), NOTHING);
        }
    }
}

#[tokio::test]
async fn a_machine_that_metal_api_refuses_is_reported_with_a_code() {
    let mut nodes = Nodes::running_on_metal().await;
    let cases = [
        (422, "no machine available", "ERR_INFRA_RESOURCES_DEPLETED"),
        (500, "cannot allocate free ip in ipam, no ips left", "ERR_INFRA_RESOURCES_DEPLETED"),
        (422, "project quota for machines reached max:3", "ERR_INFRA_QUOTA_EXCEEDED"),
        (403, "Wrong HMAC found", UNAUTHENTICATED),
        (404, "no image for id:ubuntu-9 found", PLATFORM),
        (404, "no size with id huge found", PLATFORM),
        (503, "no image for id:ubuntu-9 found", RETRYABLE),
    ];
    for (status, message, code) in cases {
        let description = format!(
            "code = [Internal] message = [[POST /v1/machine/allocate][{status}] allocateMachine default {message}]"
        );
        let failed = json!([{"name": "m", "lastOperation": {"description": description}}]);
        nodes.change("MachineDeployment", json!({"status": {"failedMachines": failed}}));
        nodes.advance(Reconcile).await.failed(code, message);
    }
}

#[tokio::test]
async fn a_profile_with_no_supported_controller_is_the_platforms_fault() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes
        .control_plane(json!({"firewallControllerVersions": [{"version": "v2.3.10", "classification": "deprecated"}]}));
    nodes
        .finish(Reconcile)
        .await
        .failed(PLATFORM, "none of the CloudProfile's firewallControllerVersions is supported");
}

#[tokio::test]
async fn configurations_need_no_kind_and_may_hold_nulls_as_in_go() {
    let mut nodes = Nodes::metal().await;
    nodes.config(json!({"kind": null})).shoot(json!({"spec": {"provider": {"controlPlaneConfig": {}}}}));
    let cluster = &mut nodes.world.shoot.cluster["spec"];
    cluster["shoot"]["spec"]["provider"]["infrastructureConfig"]["firewall"]["rateLimits"] =
        json!([{"networkID": "internet", "rateLimit": null}]);
    let profile = &mut cluster["cloudProfile"]["spec"]["providerConfig"];
    profile["kind"] = Value::Null;
    profile["metalControlPlanes"]["sandbox"]["nftablesExporter"]["url"] = Value::Null;
    nodes.infrastructure(Reconcile).await.done();
    nodes.reconcile().await;
    assert_eq!(nodes.firewall_machines().len(), 1);
}

#[tokio::test]
async fn an_unreadable_control_plane_config_does_not_lift_the_isolation() {
    let mut nodes = Nodes::running_on_metal().await;
    let config = |value| json!({"spec": {"provider": {"controlPlaneConfig": value}}});
    let isolation = json!({"allowedNetworks": {"egress": ["198.51.100.0/24"]}});
    nodes.control_plane(json!({"partitions": {"part-a": {"networkIsolation": isolation}}}));
    nodes.shoot(config(json!({"networkAccessType": "forbidden"}))).reconcile().await;
    nodes.shoot(config(json!({"networkAccessType": "Forbidden"})));
    nodes.finish(Reconcile).await.failed(CONFIGURATION, "controlPlaneConfig");
    assert!(nodes.firewall()["allowedNetworks"].is_object());
}

#[tokio::test]
async fn an_unreadable_status_is_not_overwritten() {
    let mut nodes = Nodes::metal().await;
    nodes.change("Infrastructure", json!({"status": {"providerStatus": {"firewall": "metal:///part-a/1"}}}));
    nodes.infrastructure(Reconcile).await.failed(PLATFORM, "status.providerStatus.firewall");
    assert_eq!((nodes.metal_writes(), nodes.writes().len()), (0, 0));
}

#[tokio::test]
async fn another_project_or_partition_writes_nothing() {
    let other_project = json!({"projectID": "00000000-0000-0000-0000-000000000002"});
    for (config, field) in [(&other_project, "projectID"), (&json!({"partitionID": "part-dual"}), "partitionID")] {
        let mut nodes = Nodes::running_on_metal().await;
        nodes.shoot(json!({"spec": {"networking": {"nodes": "10.0.0.0/22"}}})).reconcile().await;
        nodes.control_plane(json!({"partitions": {"part-dual": {}}})).config(config.clone());
        nodes.infrastructure(Reconcile).await.failed(CONFIGURATION, field);
        nodes.finish(Reconcile).await.failed(CONFIGURATION, field);
        assert_eq!((nodes.metal_writes(), nodes.writes().len()), (0, 0));
    }

    let mut nodes = Nodes::metal().await;
    nodes.infrastructure(Reconcile).await.done();
    nodes.config(other_project).infrastructure(Delete).await.failed(CONFIGURATION, "but the cluster's network");
}
