//! Clusters as each release of the Go extension has left them. Taking one over writes nothing to the cloud.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile};

use crate::support::aws::{
    Aws, on_both_aws,
    shoot::{AwsShoot, CLUSTER_TAG, NAME, changes, zone},
};

on_both_aws!(terraforms_cluster_is_taken_over_from_its_state_or_from_none);

/// Terraform wrote the tag's value `1`, and did not tag the key pair.
async fn as_terraform_left_it(aws: Aws) -> AwsShoot {
    let mut shoot = AwsShoot::on(aws).await;
    shoot.zones(&[zone(0), zone(1)]).config(json!({"networks": {"vpc": {"gatewayEndpoints": ["s3"]}}}));
    shoot.reconcile().await;
    for (id, _) in shoot.aws.summary().await.0.iter().filter(|(_, it)| it["tags"][CLUSTER_TAG] == "owned") {
        let line = if id.starts_with("key-") {
            format!("DeleteTags ResourceId.1={id} Tag.1.Key={CLUSTER_TAG} Tag.2.Key=Name")
        } else {
            format!("CreateTags ResourceId.1={id} Tag.1.Key={CLUSTER_TAG} Tag.1.Value=1")
        };
        shoot.aws.run(&line).await;
    }
    shoot
}

fn terraformers_state(shoot: &AwsShoot) -> Value {
    let resource = |address: String, attributes: Value| {
        let (kind, name) = address.split_once('.').unwrap();
        json!({"mode": "managed", "type": kind, "name": name, "instances": [{"attributes": attributes}]})
    };
    let mut resources = Vec::new();
    for (address, key) in [
        ("aws_vpc.vpc", "VPC"),
        ("aws_vpc_dhcp_options.vpc_dhcp_options", "DHCPOptions"),
        ("aws_internet_gateway.igw", "InternetGateway"),
        ("aws_route_table.routetable_main", "MainRouteTable"),
        ("aws_security_group.nodes", "NodesSecurityGroup"),
        ("aws_vpc_endpoint.vpc_gwep_s3", "VPCEndpoints/s3"),
    ] {
        resources.push(resource(address.to_owned(), json!({"id": shoot.stored(key)})));
    }
    for (number, zone) in ["eu-central-1a", "eu-central-1b"].into_iter().enumerate() {
        for (address, key) in [
            ("aws_subnet.nodes", "SubnetWorkers"),
            ("aws_subnet.private_utility", "SubnetPrivateUtility"),
            ("aws_subnet.public_utility", "SubnetPublicUtility"),
            ("aws_eip.eip_natgw", "NATGatewayElasticIP"),
            ("aws_nat_gateway.natgw", "NATGateway"),
            ("aws_route_table.routetable_private_utility", "ZoneRouteTable"),
        ] {
            let attributes = json!({"id": shoot.stored(&format!("Zones/{zone}/{key}")), "availability_zone": zone});
            resources.push(resource(format!("{address}_z{number}"), attributes));
        }
    }
    let file = json!({"version": 4, "outputs": {"vpc_id": {"value": shoot.stored("VPC")}}, "resources": resources});
    json!({"encoding": "base64", "data": BASE64_STANDARD.encode(file.to_string())})
}

async fn terraforms_cluster_is_taken_over_from_its_state_or_from_none(aws: Aws) {
    let mut shoot = as_terraform_left_it(aws).await;
    let (cloud, status, state) = (shoot.aws.summary().await, shoot.status().clone(), terraformers_state(&shoot));
    for state in [Value::Null, state.clone()] {
        shoot.objects.subject["status"] = json!({"state": state});
        assert_eq!(shoot.reconcile().await.cloud_changes, []);
        assert_eq!(
            (&shoot.aws.summary().await, &shoot.status()["providerStatus"]),
            (&cloud, &status["providerStatus"])
        );
    }
    let mut expected = status["state"].clone();
    expected["data"]["MigratedFromTerraform"] = json!("true");
    assert_eq!(shoot.status()["state"], expected);

    shoot.objects.subject["status"] = json!({"state": state});
    shoot.delete().await;
    assert_eq!(shoot.aws.summary().await.labels(), [""; 0]);
}

#[tokio::test]
async fn a_flow_state_opens_and_what_it_calls_deleted_is_no_id() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let state = shoot.status()["state"].clone();
    let stored = &mut shoot.objects.subject["status"]["state"];
    stored["kind"] = json!("FlowState");
    stored["data"]["EgressOnlyInternetGateway"] = json!("<deleted>");
    assert_eq!((shoot.reconcile().await.cloud_changes, &shoot.status()["state"]), (Vec::new(), &state));
}

#[tokio::test]
async fn a_state_of_an_unknown_kind_is_left_as_it_is() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    shoot.objects.subject["status"]["state"]["kind"] = json!("LaterState");
    let status = shoot.status().clone();
    for operation in [Reconcile, Delete] {
        assert!(shoot.finish(operation).await.err().unwrap().message.contains("LaterState"));
    }
    assert_eq!((shoot.writes(), shoot.status()), (Vec::new(), &status));
}

#[tokio::test]
async fn of_two_vpcs_with_the_clusters_tags_only_the_state_can_choose() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let twin = shoot.aws.read("CreateVpc CidrBlock=10.250.0.0/16", "/vpc/vpcId").await;
    let tags = format!("Tag.1.Key=Name Tag.1.Value={NAME} Tag.2.Key={CLUSTER_TAG} Tag.2.Value=owned");
    shoot.aws.run(&format!("CreateTags ResourceId.1={twin} {tags}")).await;
    assert!(shoot.reconcile().await.warnings.concat().contains(&twin));
    shoot.lose_status();
    shoot.fails(Reconcile, "ERR_INFRA_DEPENDENCIES", &twin).await;
    assert_eq!(shoot.writes(), [""; 0]);
    shoot.delete().await;
    assert_eq!(shoot.aws.summary().await.labels(), [""; 0]);
}

#[tokio::test]
async fn an_internet_gateway_that_was_made_but_never_attached_is_adopted() {
    let mut shoot = AwsShoot::simulated().await;
    let gateway = shoot.aws.read("CreateInternetGateway", "/internetGateway/internetGatewayId").await;
    let tags = format!("Tag.1.Key=Name Tag.1.Value={NAME} Tag.2.Key={CLUSTER_TAG} Tag.2.Value=1");
    shoot.aws.run(&format!("CreateTags ResourceId.1={gateway} {tags}")).await;
    assert!(!changes(&shoot.reconcile().await.cloud_changes).contains(&"created internet gateway".to_owned()));
    assert_eq!(shoot.stored("InternetGateway"), gateway);
}
