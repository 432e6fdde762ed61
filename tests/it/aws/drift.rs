//! What others do to a running cluster, and what a reconcile makes of it.

use serde_json::json;
use trowel_api::{Operation::Reconcile, plan::Plan};

use crate::support::{
    assert_contains,
    aws::{
        Aws, on_both_aws,
        shoot::{AwsShoot, CLUSTER_TAG, NAME, changes},
    },
};

on_both_aws!(the_plan_shows_each_foreign_tag_and_rule_that_goes, a_bastions_rule_stays_as_long_as_its_group);

fn removals(plan: &Plan) -> Vec<String> {
    let differences = plan.cloud_changes.iter().flat_map(|change| &change.differences);
    let mut all = Vec::from_iter(differences.map(|it| format!("{}: {} -> {}", it.field, it.before, it.after)));
    all.sort();
    all
}

async fn allow_ssh(shoot: &AwsShoot, peer: &str) {
    let (group, rule) = (shoot.stored("NodesSecurityGroup"), "IpPermissions.1");
    let ports = format!("{rule}.IpProtocol=tcp {rule}.FromPort=22 {rule}.ToPort=22");
    shoot.aws.run(&format!("AuthorizeSecurityGroupIngress GroupId={group} {ports} {rule}.{peer}")).await;
}

async fn the_plan_shows_each_foreign_tag_and_rule_that_goes(aws: Aws) {
    let mut shoot = AwsShoot::running(aws).await;
    shoot.config(json!({"ignoreTags": {"keyPrefixes": ["billing/"]}}));
    let vpc = shoot.stored("VPC");
    shoot.aws.run(&format!("CreateTags ResourceId.1={vpc} Tag.1.Key=billing/team Tag.1.Value=a")).await;
    let before = shoot.aws.census().await;
    shoot.aws.run(&format!("CreateTags ResourceId.1={vpc} Tag.1.Key=owner Tag.1.Value=me")).await;
    allow_ssh(&shoot, "IpRanges.1.CidrIp=192.0.2.0/24").await;

    assert_eq!(removals(&shoot.plan(Reconcile).await), ["rule: tcp 22 from 192.0.2.0/24 -> ", "tag owner: me -> "]);
    shoot.reconcile().await;
    assert_eq!(shoot.aws.census().await, before);
}

async fn a_bastions_rule_stays_as_long_as_its_group(aws: Aws) {
    let mut shoot = AwsShoot::running(aws).await;
    let mut groups = Vec::new();
    for name in [format!("{NAME}-cli-x7k2-bsg"), "jump-host".to_owned()] {
        let create = format!("CreateSecurityGroup VpcId={} GroupName={name} GroupDescription=ssh", shoot.stored("VPC"));
        let group = shoot.aws.read(&create, "/groupId").await;
        allow_ssh(&shoot, &format!("Groups.1.GroupId={group}")).await;
        groups.push(group);
    }
    shoot.reconcile().await;
    let rules = shoot.object(&shoot.stored("NodesSecurityGroup")).await["rules"].to_string();
    assert_eq!(Vec::from_iter(groups.iter().map(|group| rules.contains(group))), [true, false]);
}

#[tokio::test]
async fn the_dead_route_of_a_deleted_nat_gateway_is_replaced_in_one_step_and_other_routes_stay() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let (table, internet) = (shoot.of_zone("ZoneRouteTable"), shoot.stored("InternetGateway"));
    let route = format!("CreateRoute RouteTableId={table} DestinationCidrBlock=198.51.100.0/24 GatewayId={internet}");
    shoot.aws.run(&route).await;
    let (before, egress) = (shoot.aws.census().await, shoot.status()["egressCIDRs"].clone());
    shoot.aws.run(&format!("DeleteNatGateway NatGatewayId={}", shoot.of_zone("NATGateway"))).await;
    shoot.reconcile().await;
    assert_eq!(shoot.writes(), ["CreateNatGateway", "ReplaceRoute"]);
    assert_eq!((shoot.aws.census().await, &shoot.status()["egressCIDRs"]), (before, &egress));
}

#[tokio::test]
async fn whatever_is_switched_off_or_taken_away_comes_back() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let before = shoot.aws.census().await;
    let [vpc, public, default] = ["VPC", "MainRouteTable", "DefaultSecurityGroup"].map(|key| shoot.stored(key));
    let workers = shoot.of_zone("SubnetWorkers");
    let rule = "IpPermissions.1.IpProtocol=-1 IpPermissions.1.IpRanges.1.CidrIp=0.0.0.0/0";
    for line in [
        format!("ModifyVpcAttribute VpcId={vpc} EnableDnsHostnames.Value=false"),
        format!("AssociateDhcpOptions VpcId={vpc} DhcpOptionsId=default"),
        format!("DeleteRoute RouteTableId={public} DestinationCidrBlock=0.0.0.0/0"),
        format!("DisassociateRouteTable AssociationId={}", shoot.of_zone("SubnetWorkersRouteTableAssoc")),
        format!("ModifySubnetAttribute SubnetId={workers} MapPublicIpOnLaunch.Value=true"),
        format!("DeleteTags ResourceId.1={vpc} ResourceId.2={workers} Tag.1.Key={CLUSTER_TAG}"),
        format!("AuthorizeSecurityGroupIngress GroupId={default} {rule}"),
        format!("RevokeSecurityGroupEgress GroupId={} {rule}", shoot.stored("NodesSecurityGroup")),
        format!("DeleteKeyPair KeyName={NAME}-ssh-publickey"),
        format!("iam:DeleteRolePolicy RoleName={NAME}-nodes PolicyName={NAME}-nodes"),
        format!("iam:RemoveRoleFromInstanceProfile RoleName={NAME}-nodes InstanceProfileName={NAME}-nodes"),
    ] {
        shoot.aws.run(&line).await;
        let planned = changes(&shoot.plan(Reconcile).await.cloud_changes);
        assert!(!planned.is_empty(), "{line}");
        assert_eq!(changes(&shoot.reconcile().await.cloud_changes), planned, "{line}");
        assert_eq!(shoot.aws.census().await, before, "{line}");
    }
}

#[tokio::test]
async fn a_subnet_that_was_given_another_route_table_keeps_it() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let table =
        shoot.aws.read(&format!("CreateRouteTable VpcId={}", shoot.stored("VPC")), "/routeTable/routeTableId").await;
    let association = shoot.of_zone("SubnetWorkersRouteTableAssoc");
    shoot.aws.run(&format!("DisassociateRouteTable AssociationId={association}")).await;
    shoot
        .aws
        .run(&format!("AssociateRouteTable RouteTableId={table} SubnetId={}", shoot.of_zone("SubnetWorkers")))
        .await;
    let report = shoot.reconcile().await;
    assert_contains(report.warnings.concat(), &table);
    assert_eq!(report.cloud_changes, []);
}

#[tokio::test]
async fn a_stray_subnet_with_the_clusters_tag_is_left_alone_and_stops_nothing() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let create =
        format!("CreateSubnet VpcId={} CidrBlock=10.250.200.0/24 AvailabilityZone=eu-central-1b", shoot.stored("VPC"));
    let stray = shoot.aws.read(&create, "/subnet/subnetId").await;
    shoot.aws.run(&format!("CreateTags ResourceId.1={stray} Tag.1.Key={CLUSTER_TAG} Tag.1.Value=owned")).await;
    shoot.assert_settled().await;
}
