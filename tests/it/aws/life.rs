//! The life of an Infrastructure on AWS. In all of these tests its credentials have only the rights that Gardener asks for.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Migrate, Reconcile, Restore};
use trowel_sandbox::aws::WEB_IDENTITY_TOKEN;

use crate::support::{
    assert_contains,
    aws::{
        Aws, model, on_both_aws,
        shoot::{AwsShoot, NAME, changes, gardeners_rights, zone},
    },
    merged,
    process::{Daemon, run, trowel},
    shoot::ssh_key,
};

on_both_aws!(a_cluster_is_planned_created_moved_and_deleted, a_new_ssh_key_replaces_only_the_key_pair);

const NOTHING: [&str; 0] = [];

async fn a_cluster_is_planned_created_moved_and_deleted(aws: Aws) {
    let mut shoot = AwsShoot::on(aws).await;
    shoot.zones(&[zone(0), zone(1)]).config(json!({"networks": {"vpc": {"gatewayEndpoints": ["s3", "dynamodb"]}}}));
    let plan = shoot.plan(Reconcile).await;
    assert_eq!((plan.failure, plan.warnings, shoot.aws.summary().await.labels()), (None, Vec::new(), Vec::new()));
    let created = shoot.reconcile().await;
    assert_eq!(changes(&plan.cloud_changes), changes(&created.cloud_changes));
    assert_eq!(created.records.len(), created.cloud_changes.len());
    assert!(created.records.iter().all(|record| record.cluster == NAME));

    let (status, cloud) = (shoot.status().clone(), shoot.aws.summary().await);
    shoot.finish(Migrate).await.unwrap();
    shoot.objects.subject["status"] = json!({"state": status["state"]});
    assert_eq!(shoot.finish(Restore).await.unwrap().cloud_changes, []);
    assert_eq!((shoot.status(), shoot.aws.summary().await), (&status, cloud));

    let plan = shoot.plan(Delete).await;
    assert_eq!(changes(&plan.cloud_changes), changes(&shoot.delete().await.cloud_changes));
    assert_eq!(shoot.aws.summary().await.labels(), NOTHING);
}

async fn a_new_ssh_key_replaces_only_the_key_pair(aws: Aws) {
    let mut shoot = AwsShoot::running(aws).await;
    let former = shoot.stored("KeyPairFingerprint");
    shoot.objects.subject["spec"]["sshPublicKey"] = json!(BASE64_STANDARD.encode(ssh_key(2)));
    assert!(shoot.reconcile().await.cloud_changes.iter().all(|change| change.kind == "key pair"));
    assert_ne!(shoot.stored("KeyPairFingerprint"), former);

    shoot.objects.subject["spec"]["sshPublicKey"] = Value::Null;
    assert_eq!(changes(&shoot.reconcile().await.cloud_changes), ["deleted key pair"]);
    assert_eq!(shoot.status()["providerStatus"]["ec2"]["keyName"], "");
}

#[tokio::test]
async fn endpoints_come_and_go_with_the_configuration() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let plain = shoot.aws.summary().await;
    shoot.config(json!({"networks": {"vpc": {"gatewayEndpoints": ["s3"]}}})).reconcile().await;
    let endpoint = shoot.object(&shoot.stored("VPCEndpoints/s3")).await;
    assert_eq!(endpoint["routeTables"], json!([shoot.of_zone("ZoneRouteTable")]));
    shoot.config(json!({"networks": {"vpc": {"gatewayEndpoints": null}}})).reconcile().await;
    assert_eq!(shoot.aws.summary().await, plain);
}

#[tokio::test]
async fn a_zone_that_is_listed_twice_counts_once_and_later_zones_keep_their_ipv6_ranges() {
    let mut shoot = AwsShoot::simulated().await;
    let again = merged(zone(1), json!({"name": "eu-central-1a"}));
    shoot.zones(&[zone(0), again, zone(2)]).ip_families(&["IPv4", "IPv6"]).reconcile().await;
    let cloud = shoot.aws.summary().await;
    assert_eq!(cloud.labels().iter().filter(|label| label.starts_with("subnet<")).count(), 6);
    let workers = &cloud.0[&shoot.stored("Zones/eu-central-1c/SubnetWorkers")];
    assert_eq!(cloud.without_ids(&workers["ipv6"]), json!(["/64 6"]));
}

#[tokio::test]
async fn a_removed_zone_stays_while_it_has_a_node() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.zones(&[zone(0), zone(1)]).reconcile().await;
    let create = format!("CreateNetworkInterface SubnetId={}", shoot.stored("Zones/eu-central-1b/SubnetWorkers"));
    let node = shoot.aws.read(&create, "/networkInterface/networkInterfaceId").await;
    let labels = shoot.aws.summary().await.labels();
    assert_contains(shoot.zones(&[zone(0)]).reconcile().await.warnings.concat(), &node);
    assert_eq!(shoot.aws.summary().await.labels(), labels);

    shoot.aws.run(&format!("DeleteNetworkInterface NetworkInterfaceId={node}")).await;
    shoot.reconcile().await;
    assert_eq!(shoot.aws.census().await, AwsShoot::running(Aws::simulated().await).await.aws.census().await);
}

#[tokio::test]
async fn tenancy_and_an_efa_pool_reach_the_cloud() {
    let mut shoot = AwsShoot::simulated().await;
    let pool = json!({"name": "gpu", "providerConfig": {"networkInterfaces": [{"type": "efa"}]}});
    shoot.shoot(json!({"spec": {"provider": {"workers": [pool]}}}));
    shoot.config(json!({"enableDedicatedTenancyForVPC": true})).reconcile().await;
    assert_eq!(shoot.object(&shoot.stored("VPC")).await["tenancy"], "dedicated");
    let group = shoot.stored("NodesSecurityGroup");
    assert_contains(shoot.object(&group).await["rules"].to_string(), format!("out -1 all {group}"));
}

#[tokio::test]
async fn a_workload_identity_serves_as_well_as_keys_and_its_token_is_not_kept() {
    let mut shoot = AwsShoot::simulated().await;
    let rights = gardeners_rights();
    let role = shoot.aws.role_for(&shoot.aws, None, &Vec::from_iter(rights.iter().map(String::as_str))).await;
    let before = shoot.aws.summary().await;
    let config = format!("apiVersion: {}\nkind: WorkloadIdentityConfig\nroleARN: {role}\n", super::worker::PROVIDER);
    shoot.credentials(json!({"token": WEB_IDENTITY_TOKEN, "config": config, "credentialsFile": "for others"}));
    shoot.reconcile().await;

    shoot.credentials(json!({"token": "an-expired-token", "roleARN": role}));
    let message = shoot.fails(Reconcile, crate::infrastructure::PASSING, "InvalidIdentityToken").await;
    assert!(!message.contains("an-expired-token"));
    shoot.credentials(json!({"token": WEB_IDENTITY_TOKEN, "roleARN": role}));
    shoot.delete().await;
    assert_eq!(shoot.aws.summary().await, before);
}

#[tokio::test]
async fn the_service_follows_the_variable_that_awss_own_tools_read() {
    let aws = Aws::simulated().await;
    let service = Daemon::start(trowel(&["serve", "--listen", "127.0.0.1:0"]).env("AWS_ENDPOINT_URL", &aws.endpoint));
    let address = service.said("serving gRPC on ").await;
    for operation in ["reconcile", "delete"] {
        let mut command = trowel(&[operation, "--service", &address, "-f", "examples/aws.yaml"]);
        run(command.args((operation == "delete").then_some("--yes")), "").await.exited(0);
        assert_eq!(aws.summary().await.0.is_empty(), operation == "delete");
    }
}

#[tokio::test]
#[ignore = "needs moto: run scripts/test"]
async fn every_request_follows_awss_published_models() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.use_everything().await;
    shoot.allow(&["elasticfilesystem:*", "iam:*"]).await;
    let mut native = shoot.neighbour("shoot--dev--native").await;
    native.ip_families(&["IPv6"]).reconcile().await;
    shoot.plan(Reconcile).await;
    shoot.reconcile().await;
    let address = shoot.aws.read("AllocateAddress Domain=vpc", "/allocationId").await;
    shoot.aws.run(&format!("CreateTags ResourceId.1={} Tag.1.Key=stray Tag.1.Value=x", shoot.stored("VPC"))).await;
    shoot.zones(&[merged(zone(0), json!({"elasticIPAllocationID": address}))]).reconcile().await;
    shoot.leave_what_kubernetes_leaves().await;
    shoot.delete().await;
    shoot.prune(native.name()).await.unwrap();

    let requests = shoot.requests();
    requests.iter().for_each(model::check_request);
    let actions = std::collections::BTreeSet::from_iter(requests.iter().map(|request| request.action()));
    assert!(actions.len() >= 70, "only {}: {actions:?}", actions.len());
}
