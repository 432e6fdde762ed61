//! Routes, the associations of route tables, and the gateway endpoints that add routes of their own.

use super::Network;
use crate::contract::each;
use crate::support::aws::{Aws, on_both_aws};

on_both_aws!(
    a_destination_has_one_route_which_can_be_replaced,
    a_table_stays_while_a_subnet_uses_it,
    an_endpoint_has_a_route_in_each_of_its_tables,
);

const S3: &str = "ServiceName=com.amazonaws.eu-central-1.s3";

async fn a_destination_has_one_route_which_can_be_replaced(aws: Aws) {
    let Network { vpc, gateway, subnet } = aws.given_network().await;
    let nat = aws.given_nat(&subnet, &aws.given_address().await).await;
    let table = aws.given_table(&vpc).await;
    let route = format!("RouteTableId={table} DestinationCidrBlock=0.0.0.0/0");
    aws.run(&format!("CreateRoute {route} GatewayId={gateway}")).await;
    assert_eq!(aws.error(&format!("CreateRoute {route} NatGatewayId={nat}")).await, "RouteAlreadyExists");
    aws.run(&format!("ReplaceRoute {route} NatGatewayId={nat}")).await;
    assert_eq!(each(&aws.routes(&table).await.into(), "natGatewayId"), [nat]);
    aws.run(&format!("DeleteRoute {route}")).await;
    assert_eq!(aws.error(&format!("DeleteRoute {route}")).await, "InvalidRoute.NotFound");
}

async fn a_table_stays_while_a_subnet_uses_it(aws: Aws) {
    let Network { vpc, subnet, .. } = aws.given_network().await;
    let (first, second) = (aws.given_table(&vpc).await, aws.given_table(&vpc).await);
    let old = aws.read(&format!("AssociateRouteTable RouteTableId={first} SubnetId={subnet}"), "/associationId").await;
    assert_eq!(aws.error(&format!("DeleteRouteTable RouteTableId={first}")).await, "DependencyViolation");

    let replace = format!("ReplaceRouteTableAssociation AssociationId={old} RouteTableId={second}");
    let new = aws.read(&replace, "/newAssociationId").await;
    let used = aws.filtered("DescribeRouteTables", "association.subnet-id", &subnet).await;
    assert_eq!(each(&used["routeTableSet"], "routeTableId"), [second.as_str()]);
    assert_eq!(
        aws.error(&format!("DisassociateRouteTable AssociationId={old}")).await,
        "InvalidAssociationID.NotFound"
    );
    aws.run(&format!("DisassociateRouteTable AssociationId={new}")).await;
    aws.run(&format!("DeleteRouteTable RouteTableId={second}")).await;
}

async fn an_endpoint_has_a_route_in_each_of_its_tables(aws: Aws) {
    let vpc = aws.given_vpc().await;
    let table = aws.given_table(&vpc).await;
    let id = aws.read(&format!("CreateVpcEndpoint VpcId={vpc} {S3}"), "/vpcEndpoint/vpcEndpointId").await;
    aws.run(&format!("ModifyVpcEndpoint VpcEndpointId={id} AddRouteTableId.1={table} IpAddressType=dualstack")).await;
    let endpoint = aws.run(&format!("DescribeVpcEndpoints VpcEndpointId.1={id}")).await["vpcEndpointSet"][0].take();
    assert_eq!([&endpoint["routeTableIdSet"][0], &endpoint["ipAddressType"]], [&table, "dualstack"]);
    assert_eq!(each(&aws.routes(&table).await.into(), "gatewayId"), [id.as_str()]);
    aws.run(&format!("ModifyVpcEndpoint VpcEndpointId={id} RemoveRouteTableId.1={table}")).await;
    assert!(aws.routes(&table).await.is_empty());
}

#[tokio::test]
async fn a_subnet_has_one_table_and_a_route_needs_a_target_in_its_vpc() {
    let aws = Aws::simulated().await;
    let Network { vpc, subnet, gateway } = aws.given_network().await;
    let (first, second) = (aws.given_table(&vpc).await, aws.given_table(&vpc).await);
    let associate = |table: &str| format!("AssociateRouteTable RouteTableId={table} SubnetId={subnet}");
    assert_eq!(aws.run(&associate(&first)).await["associationId"], aws.run(&associate(&first)).await["associationId"]);
    assert_eq!(aws.error(&associate(&second)).await, "Resource.AlreadyAssociated");

    let foreign = aws.given_network().await.gateway;
    let route = format!("RouteTableId={first} DestinationCidrBlock=0.0.0.0/0");
    assert_eq!(aws.error(&format!("CreateRoute {route} GatewayId={foreign}")).await, "InvalidParameterValue");
    assert_eq!(aws.error(&format!("ReplaceRoute {route} GatewayId={gateway}")).await, "InvalidParameterValue");
}

#[tokio::test]
async fn deleting_endpoints_succeeds_and_lists_what_it_could_not_do() {
    let aws = Aws::simulated().await;
    let vpc = aws.given_vpc().await;
    let table = aws.given_table(&vpc).await;
    let create = format!("CreateVpcEndpoint VpcId={vpc} {S3} RouteTableId.1={table}");
    let id = aws.read(&create, "/vpcEndpoint/vpcEndpointId").await;
    assert_eq!(aws.error(&create).await, "RouteAlreadyExists");
    let reply = aws.run(&format!("DeleteVpcEndpoints VpcEndpointId.1=vpce-0 VpcEndpointId.2={id}")).await;
    assert_eq!(each(&reply["unsuccessful"], "resourceId"), ["vpce-0"]);
    assert!(aws.routes(&table).await.is_empty());
}
