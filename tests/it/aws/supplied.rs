//! What the user supplies is checked before anything is written, and is never changed or deleted.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_api::Operation::Reconcile;

use crate::support::{
    assert_contains,
    aws::{
        Aws, LONG, on_both_aws,
        shoot::{AwsShoot, CLUSTER_TAG, NAME, zone},
    },
    cloud::text,
    merged,
};

on_both_aws!(the_users_file_system_gets_mount_targets_and_stays, a_managed_address_that_the_user_names_becomes_theirs);

const WRONG: &str = "ERR_CONFIGURATION_PROBLEM";

fn with_address(id: &str) -> [Value; 1] {
    [merged(zone(0), json!({"elasticIPAllocationID": id}))]
}

async fn the_users_file_system_gets_mount_targets_and_stays(aws: Aws) {
    let id = aws.efs("POST", "file-systems", json!({"CreationToken": "theirs"})).await["FileSystemId"].take();
    let before = aws.summary().await;
    let mut shoot = AwsShoot::on(aws).await;
    shoot.allow(&["elasticfilesystem:*"]).await;
    shoot.config(json!({"elasticFileSystem": {"enabled": true, "id": id}})).reconcile().await;
    assert_eq!(shoot.status()["providerStatus"]["elasticFileSystem"]["ID"], id);
    assert!(shoot.aws.summary().await.labels().contains(&"fsmt<eu-central-1a>".to_owned()));
    shoot.delete().await;
    assert_eq!(shoot.aws.summary().await, before);
}

async fn a_managed_address_that_the_user_names_becomes_theirs(aws: Aws) {
    let mut shoot = AwsShoot::running(aws).await;
    let address = shoot.of_zone("NATGatewayElasticIP");
    assert_eq!(shoot.zones(&with_address(&address)).reconcile().await.cloud_changes, []);
    shoot.delete().await;
    shoot.neighbour("shoot--dev--lender").await.prune(NAME).await.unwrap();
    assert_eq!(Vec::from_iter(shoot.aws.summary().await.0.keys()), [&address]);
}

#[tokio::test]
async fn the_managed_address_of_another_zone_is_refused() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let second = merged(zone(1), json!({"elasticIPAllocationID": shoot.of_zone("NATGatewayElasticIP")}));
    shoot.zones(&[zone(0), second]);
    for _ in 0..2 {
        shoot.fails(Reconcile, WRONG, "is the address of the zone eu-central-1a").await;
        shoot.lose_status();
    }
    assert_eq!(shoot.writes(), [""; 0]);
}

#[tokio::test]
async fn a_former_address_stays_while_it_is_in_use_and_each_tagged_gateway_counts_as_egress() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let (aws, subnet) = (shoot.aws.clone(), shoot.of_zone("SubnetPublicUtility"));
    let former = shoot.of_zone("NATGatewayElasticIP");
    aws.run(&format!("DeleteNatGateway NatGatewayId={}", shoot.of_zone("NATGateway"))).await;
    let other = aws
        .read(&format!("CreateNatGateway SubnetId={subnet} AllocationId={former}"), "/natGateway/natGatewayId")
        .await;
    aws.run(&format!("CreateTags ResourceId.1={other} Tag.1.Key={CLUSTER_TAG} Tag.1.Value=shared")).await;
    let theirs = aws.read("AllocateAddress Domain=vpc", "/allocationId").await;
    assert_contains(shoot.zones(&with_address(&theirs)).reconcile().await.warnings.concat(), &former);
    assert_eq!(shoot.status()["egressCIDRs"].as_array().unwrap().len(), 2);

    aws.run(&format!("DeleteNatGateway NatGatewayId={other}")).await;
    shoot.reconcile().await;
    assert_eq!(
        (shoot.object(&former).await, shoot.status()["egressCIDRs"].as_array().unwrap().len()),
        (Value::Null, 1)
    );
}

#[tokio::test]
async fn a_file_system_that_is_mounted_in_another_vpc_is_named() {
    let mut first = AwsShoot::simulated().await;
    first.use_everything().await;
    first.reconcile().await;
    let mut second = first.neighbour("shoot--dev--second").await;
    second.allow(&["elasticfilesystem:*"]).await;
    second.config(json!({"elasticFileSystem": {"enabled": true, "id": first.stored("efsSystemID")}}));
    second.fails(Reconcile, "ERR_INFRA_DEPENDENCIES", "mount target fsmt-").await;

    // Once it is switched off, no right to EFS is needed.
    second.allow(&[]).await;
    second.config(json!({"elasticFileSystem": {"enabled": false}})).delete().await;
}

#[tokio::test]
async fn a_zone_keeps_its_way_out_while_it_changes_to_the_users_address_and_back() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let theirs = shoot.aws.run("AllocateAddress Domain=vpc").await;
    let (before, table) = (shoot.aws.census().await, shoot.of_zone("ZoneRouteTable"));
    let routes = shoot.object(&table).await["routes"].take();
    shoot.aws.configure(|options| options.nat_gateway_creation = LONG);
    shoot.zones(&with_address(&text(&theirs["allocationId"]))).waits(Reconcile, "is pending").await;
    assert_eq!(shoot.object(&table).await["routes"], routes);

    shoot.aws.configure(|options| options.nat_gateway_creation = Duration::ZERO);
    shoot.reconcile().await;
    assert_eq!(shoot.writes(), ["CreateNatGateway", "ReplaceRoute", "DeleteNatGateway", "ReleaseAddress"]);
    assert_eq!(shoot.status()["egressCIDRs"], json!([format!("{}/32", text(&theirs["publicIp"]))]));
    shoot.zones(&[zone(0)]).reconcile().await;
    assert_eq!(shoot.writes(), ["AllocateAddress", "CreateNatGateway", "ReplaceRoute", "DeleteNatGateway"]);
    assert_eq!(shoot.aws.census().await, before);
}

#[tokio::test]
async fn an_address_that_another_cluster_uses_is_refused() {
    let neighbour = AwsShoot::running(Aws::simulated().await).await;
    let mut shoot = neighbour.neighbour("shoot--dev--second").await;
    shoot.zones(&with_address(&neighbour.of_zone("NATGatewayElasticIP")));
    assert_contains(shoot.fails(Reconcile, WRONG, "is in use").await, "zones[0].elasticIPAllocationID");
    assert_eq!(shoot.writes(), [""; 0]);
}

#[tokio::test]
async fn each_flaw_of_the_users_vpc_is_named_before_any_write() {
    for (flaw, saying) in [
        (
            "ModifyVpcAttribute VpcId={vpc} EnableDnsHostnames.Value=false",
            "must have the attribute enableDnsHostnames on",
        ),
        ("AssociateDhcpOptions VpcId={vpc} DhcpOptionsId=default", "domain-name eu-central-1.compute.internal"),
        ("DetachInternetGateway VpcId={vpc} InternetGatewayId={igw}", "has no internet gateway"),
        ("DeleteEgressOnlyInternetGateway EgressOnlyInternetGatewayId={eigw}", "has no egress-only internet gateway"),
        ("CreateSubnet VpcId={vpc} CidrBlock=10.250.32.0/24", "zones[0].public: overlaps the subnet"),
    ] {
        let mut shoot = AwsShoot::simulated().await;
        shoot.ip_families(&["IPv4", "IPv6"]).supply_vpc().await;
        let ids = shoot.aws.summary().await.0;
        let line = ids
            .keys()
            .fold(flaw.to_owned(), |line, id| line.replace(&format!("{{{}}}", id.split('-').next().unwrap()), id));
        shoot.aws.run(&line).await;
        shoot.fails(Reconcile, WRONG, saying).await;
        assert_eq!(shoot.writes(), [""; 0], "{flaw}");
    }
    let mut shoot = AwsShoot::simulated().await;
    shoot.supply_vpc().await;
    shoot
        .zones(&[merged(zone(0), json!({"workers": "10.99.0.0/19"}))])
        .fails(Reconcile, WRONG, "lies in no range")
        .await;
}

async fn in_users_subnets() -> (AwsShoot, [String; 2]) {
    let mut shoot = AwsShoot::simulated().await;
    let vpc = shoot.supply_vpc().await;
    let subnet = async |range: &str| {
        let create = format!("CreateSubnet VpcId={vpc} CidrBlock={range} AvailabilityZone=eu-central-1a");
        shoot.aws.read(&create, "/subnet/subnetId").await
    };
    let ids = [subnet("10.250.0.0/19").await, subnet("10.250.32.0/20").await];
    shoot.zones(&[json!({"name": "eu-central-1a", "workersSubnetID": ids[0], "publicSubnetID": ids[1]})]);
    (shoot, ids)
}

#[tokio::test]
async fn the_users_subnets_must_fit_the_shoot() {
    let zone = |name: &str, id: &str| json!({"networks": {"zones": [{"name": name, "workersSubnetID": id}]}});
    let (mut shoot, [workers, _]) = in_users_subnets().await;
    shoot.config(zone("eu-central-1b", &workers)).fails(Reconcile, WRONG, "is in the zone eu-central-1a").await;
    shoot.config(zone("eu-central-1a", "subnet-0123456789abcdef0")).fails(Reconcile, WRONG, "names nothing").await;
    shoot.config(zone("eu-central-1a", &workers)).ip_families(&["IPv4", "IPv6"]);
    shoot.fails(Reconcile, WRONG, "exactly one IPv6 range").await;
    shoot.ip_families(&["IPv4"]).config(json!({"networks": {"nodesSecurityGroupID": "sg-0123456789abcdef0"}}));
    shoot.fails(Reconcile, WRONG, "nodesSecurityGroupID").await;
    shoot.config(json!({"networks": {"nodesSecurityGroupID": null}}));
    shoot.shoot(json!({"spec": {"networking": {"nodes": "10.250.0.0/24"}}}));
    shoot.fails(Reconcile, WRONG, "outside the Shoot's nodes").await;
    assert_eq!(shoot.writes(), [""; 0]);
}

#[tokio::test]
async fn the_users_subnets_and_route_table_get_the_shared_tag_and_lose_it_even_without_a_state() {
    let (mut shoot, [_, public]) = in_users_subnets().await;
    shoot.aws.run(&format!("CreateTags ResourceId.1={public} Tag.1.Key=kubernetes.io/role/elb Tag.1.Value=1")).await;
    let before = shoot.aws.summary().await;
    shoot.shoot(json!({"spec": {"networking": {"providerConfig": {"overlay": {"enabled": false}}}}})).reconcile().await;
    for id in [public, shoot.of_zone("ZoneRouteTable")] {
        assert_eq!(shoot.object(&id).await["tags"][CLUSTER_TAG], "shared");
    }
    shoot.lose_status();
    shoot.delete().await;
    assert_eq!(shoot.aws.summary().await, before);
}
