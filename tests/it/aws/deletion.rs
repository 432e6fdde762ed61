//! A deletion leaves nothing of the cluster's, takes nothing of another's, and names what is in its way.

use std::time::Duration;

use serde_json::json;
use trowel_api::Operation::{Delete, Reconcile};

use crate::support::{
    assert_contains,
    aws::{
        Aws, LONG, allowing, on_both_aws,
        shoot::{AwsShoot, NAME, zone},
    },
};

on_both_aws!(
    without_a_state_all_goes_but_a_neighbours,
    what_others_attach_to_the_role_is_named_and_detached_only_on_request
);

const BLOCKED: &str = "ERR_INFRA_DEPENDENCIES";

async fn without_a_state_all_goes_but_a_neighbours(aws: Aws) {
    let mut shoot = AwsShoot::on(aws).await;
    // Its name begins with the other's.
    shoot.neighbour(&format!("{NAME}-2")).await.reconcile().await;
    let before = shoot.aws.summary().await;
    shoot.use_everything().await;
    shoot.reconcile().await;
    shoot.leave_what_kubernetes_leaves().await;
    shoot.lose_status();
    shoot.delete().await;
    assert_eq!(shoot.aws.summary().await, before);
}

async fn what_others_attach_to_the_role_is_named_and_detached_only_on_request(aws: Aws) {
    let mut shoot = AwsShoot::running(aws).await;
    let (role, document) = (format!("RoleName={NAME}-nodes"), allowing(&["s3:GetObject"]));
    let policy =
        shoot.aws.read(&format!("iam:CreatePolicy PolicyName=audit PolicyDocument={document}"), "/Policy/Arn").await;
    shoot.aws.run(&format!("iam:AttachRolePolicy {role} PolicyArn={policy}")).await;
    shoot.aws.run(&format!("iam:PutRolePolicy {role} PolicyName=governance PolicyDocument={document}")).await;
    let message = shoot.fails(Delete, BLOCKED, "force-detach-role-policies").await;
    assert!(message.contains(&policy) && message.contains("governance"), "{message}");

    let annotation = json!({"aws.provider.extensions.gardener.cloud/force-detach-role-policies": "true"});
    shoot.shoot(json!({"metadata": {"annotations": annotation}})).delete().await;
    assert_eq!(shoot.aws.summary().await.labels(), [""; 0]);
}

#[tokio::test]
async fn it_waits_for_the_interfaces_that_outlive_load_balancers_and_mount_targets() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.use_everything().await;
    shoot.reconcile().await;
    shoot.leave_what_kubernetes_leaves().await;
    shoot.aws.configure(|options| options.interface_linger = LONG);
    for _ in 0..3 {
        shoot.waits(Delete, "waiting to be released by").await;
    }
    shoot.aws.configure(|options| options.interface_linger = Duration::ZERO);
    shoot.delete().await;
    assert_eq!(shoot.aws.summary().await.labels(), [""; 0]);
}

#[tokio::test]
async fn a_foreign_interface_load_balancer_or_subnet_is_named_and_stays() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let (aws, vpc) = (shoot.aws.clone(), shoot.stored("VPC"));
    let create = format!("CreateNetworkInterface SubnetId={} Description=database", shoot.of_zone("SubnetWorkers"));
    let interface = aws.read(&create, "/networkInterface/networkInterfaceId").await;
    let create = format!(
        "elbv2:CreateLoadBalancer Name=theirs Type=network Subnets.member.1={}",
        shoot.of_zone("SubnetPublicUtility")
    );
    let balancer = aws.read(&create, "/LoadBalancers/0/LoadBalancerArn").await;
    let create = format!("CreateSubnet VpcId={vpc} CidrBlock=10.250.200.0/24 AvailabilityZone=eu-central-1b");
    let subnet = aws.read(&create, "/subnet/subnetId").await;

    assert_contains(shoot.fails(Delete, BLOCKED, &interface).await, "theirs");
    aws.run(&format!("DeleteNetworkInterface NetworkInterfaceId={interface}")).await;
    aws.run(&format!("elbv2:DeleteLoadBalancer LoadBalancerArn={balancer}")).await;
    shoot.fails(Delete, BLOCKED, &subnet).await;
    aws.run(&format!("DeleteSubnet SubnetId={subnet}")).await;
    shoot.delete().await;
    assert_eq!(aws.summary().await.labels(), [""; 0]);
}

#[tokio::test]
async fn the_load_balancers_of_a_whole_region_are_read_in_pages_and_batches() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.supply_vpc().await;
    let mut neighbour = shoot.neighbour("shoot--dev--busy").await;
    let config = shoot.objects.subject["spec"]["providerConfig"].clone();
    neighbour.config(config).config(json!({"networks": {"vpc": {"cidr": null}}}));
    neighbour.zones(&[zone(1)]).reconcile().await;
    let subnet = neighbour.stored("Zones/eu-central-1b/SubnetPublicUtility");
    for number in 0..45 {
        shoot.aws.run(&format!("elbv2:CreateLoadBalancer Name=a{number} Type=network Subnets.member.1={subnet}")).await;
    }
    let before = shoot.aws.summary().await;
    shoot.reconcile().await;
    shoot.leave_what_kubernetes_leaves().await;
    shoot.aws.configure(|options| options.page_size = Some(2));
    shoot.reconcile().await;
    shoot.delete().await;
    shoot.aws.configure(|options| options.page_size = None);
    assert_eq!(shoot.aws.summary().await, before);
}

#[tokio::test]
async fn credentials_of_another_account_neither_build_nor_delete() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let other = shoot.aws.other_account().await;
    shoot.credentials(other.keys_for_gardener(&[]).await);
    let status = shoot.status().clone();
    for operation in [Reconcile, Delete] {
        shoot.fails(operation, "ERR_CONFIGURATION_PROBLEM", &other.account).await;
    }
    assert_eq!((shoot.writes(), shoot.status()), (Vec::new(), &status));
}

#[tokio::test]
async fn a_configuration_that_cannot_be_read_does_not_keep_a_cluster_alive() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    shoot.config(json!({"networks": {"zones": "none"}, "newField": true})).delete().await;
    assert_eq!(shoot.aws.summary().await.labels(), [""; 0]);
}
