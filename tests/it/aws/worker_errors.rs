//! Bad input fails a Worker on AWS by the field's name, and a failed machine by AWS's error code.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile, Restore};

use super::worker::{NOTHING, config, pool, running};
use crate::{
    infrastructure::{CONFIGURATION, DEPENDENCIES, PASSING, PLATFORM, UNAUTHENTICATED, UNAUTHORIZED},
    support::merged,
};

fn mistakes() -> Vec<(Value, &'static str)> {
    let twelve = Vec::from_iter((0..12).map(|index| json!({"name": index.to_string(), "size": "1Gi"})));
    let cards = |from, to| config(json!({"networkInterfaces": [{"networkCardIndexRange": {"from": from, "to": to}}]}));
    vec![
        (json!({"volume": null}), "volume: is required"),
        (json!({"volume": {"size": "big"}}), "volume.size: \"big\" is not a size"),
        (json!({"volume": {"size": "3000000000Gi"}}), "volume.size: "),
        (json!({"volume": {"encrypted": "yes"}}), "volume.encrypted: "),
        (json!({"dataVolumes": [{"name": "z", "size": ""}, {"name": "a", "size": "1Gi"}]}), "dataVolumes[0].size: "),
        (json!({"dataVolumes": twelve}), "dataVolumes: must have at most 11"),
        (json!({"zones": []}), "zones: must name"),
        (json!({"providerConfig": "text"}), "providerConfig: "),
        (json!({"providerConfig": {"volume": {}}}), "providerConfig.apiVersion: "),
        (config(json!({"kind": "Other"})), "providerConfig.kind: "),
        (config(json!({"volumes": {}})), "providerConfig.volumes: unknown field"),
        (config(json!({"volume": {"IOPS": 1}})), "providerConfig.volume.IOPS: unknown field"),
        (config(json!({"volume": {"iops": "many"}})), "providerConfig.volume.iops: "),
        (config(json!({"nodeTemplate": {"capacities": {}}})), "providerConfig.nodeTemplate.capacities: unknown field"),
        (config(json!({"nodeTemplate": {"capacity": {"cpu": "x"}}})), "providerConfig.nodeTemplate.capacity.cpu: "),
        (config(json!({"dataVolumes": [{"snapshotId": "s"}]})), "providerConfig.dataVolumes[0].snapshotId: unknown"),
        (config(json!({"iamInstanceProfile": {}})), "providerConfig.iamInstanceProfile: must have a name or an arn"),
        (cards(2, 1), "providerConfig.networkInterfaces[0].networkCardIndexRange.to: is less than from"),
        (cards(0, i32::MAX), "providerConfig.networkInterfaces: stands for more than 1024"),
    ]
}

#[tokio::test]
async fn a_mistake_in_one_pool_changes_nothing_for_any_and_blocks_no_deletion() {
    let mut nodes = running(pool(json!({}))).await;
    for (mistake, message) in mistakes() {
        nodes.pools(&[pool(json!({"name": "good"})), pool(mistake)]);
        for operation in [Reconcile, Restore] {
            nodes.advance(operation).await.failed(CONFIGURATION, &format!("spec.pools[1].{message}"));
        }
    }
    assert_eq!(nodes.writes(), NOTHING);
    nodes.finish(Delete).await.done();
    assert_eq!(nodes.names("Machine"), NOTHING);
}

#[tokio::test]
async fn what_the_infrastructure_or_the_status_lacks_is_not_the_owners_fault() {
    let mut nodes = running(pool(json!({}))).await;
    let healthy = nodes.seed.subject.clone();
    let infrastructure = |status| json!({"spec": {"infrastructureProviderStatus": status}});
    for (change, message) in [
        (infrastructure(json!(null)), "spec.infrastructureProviderStatus: has no subnet for nodes in the zone \"a\""),
        (infrastructure(json!({"vpc": {"securityGroups": null}})), "has no security group for nodes"),
        (infrastructure(json!({"iam": {"instanceProfiles": []}})), "has no instance profile for nodes"),
        (infrastructure(json!({"ec2": {"keyName": 1}})), "spec.infrastructureProviderStatus.ec2.keyName: "),
        (json!({"status": {"providerStatus": {"machineImages": 1}}}), "status.providerStatus.machineImages: "),
        (json!({"spec": {"region": "mars-1"}, "status": {"providerStatus": null}}), "in the region mars-1"),
        (json!({"spec": {"pools": [pool(json!({"machineType": "huge"}))]}}), "spec.pools[0].machineType: "),
    ] {
        nodes.seed.subject = merged(healthy.clone(), change);
        nodes.advance(Reconcile).await.failed(PLATFORM, message);
    }
    assert_eq!(nodes.writes(), NOTHING);
}

#[tokio::test]
async fn a_failed_machine_gets_the_code_of_awss_error() {
    let mut nodes = running(pool(json!({}))).await;
    for (status, error, code) in [
        (
            500,
            "InsufficientInstanceCapacity: We currently do not have sufficient capacity",
            "ERR_INFRA_RESOURCES_DEPLETED",
        ),
        (400, "RequestLimitExceeded: Request limit exceeded.", PASSING),
        (503, "Unavailable: The server is overloaded", PASSING),
        (400, "VcpuLimitExceeded: You have requested more vCPU capacity", "ERR_INFRA_QUOTA_EXCEEDED"),
        (401, "AuthFailure: AWS was not able to validate the provided access credentials", UNAUTHENTICATED),
        (403, "UnauthorizedOperation: You are not authorized", UNAUTHORIZED),
        (400, "InsufficientFreeAddressesInSubnet: There are not enough free addresses", DEPENDENCIES),
        (400, "InvalidParameterValue: Invalid IAM Instance Profile name", "ERR_RETRYABLE_CONFIGURATION_PROBLEM"),
        (400, "InvalidSnapshot.NotFound: The snapshot does not exist", CONFIGURATION),
        (400, "Unsupported: m9.large is not supported in your requested Availability Zone", CONFIGURATION),
        (400, "InvalidAMIID.NotFound: The image id does not exist", PLATFORM),
    ] {
        let description = format!("operation error EC2: RunInstances, StatusCode: {status}, api error {error}");
        let machines = json!([{"name": "m1", "lastOperation": {"description": description}}]);
        nodes.edit("MachineDeployment", "cpu-z1", json!({"status": {"failedMachines": machines}}));
        nodes.advance(Reconcile).await.failed(code, error);
    }
}
