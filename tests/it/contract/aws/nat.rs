//! NAT gateways and their addresses.

use std::time::Duration;

use serde_json::Value;

use super::{LONG, Network};
use crate::contract::each;
use crate::support::aws::{Aws, on_both_aws};

on_both_aws!(a_gateway_holds_its_address_and_subnet_and_stays_listed_when_deleted);

async fn shown(aws: &Aws, nat: &str) -> Value {
    aws.run(&format!("DescribeNatGateways NatGatewayId.1={nat}")).await["natGatewaySet"][0].take()
}

async fn a_gateway_holds_its_address_and_subnet_and_stays_listed_when_deleted(aws: Aws) {
    let Network { vpc, subnet, .. } = aws.given_network().await;
    let address = aws.given_address().await;
    let nat = aws.given_nat(&subnet, &address).await;
    let ip = aws.read(&format!("DescribeAddresses AllocationId.1={address}"), "/addressesSet/0/publicIp").await;
    assert_eq!(each(&shown(&aws, &nat).await["natGatewayAddressSet"], "publicIp"), [ip]);
    let release = format!("ReleaseAddress AllocationId={address}");
    let delete_subnet = format!("DeleteSubnet SubnetId={subnet}");
    assert_eq!(aws.error(&release).await, "AuthFailure");
    assert_eq!(aws.error(&delete_subnet).await, "DependencyViolation");

    aws.run(&format!("DeleteNatGateway NatGatewayId={nat}")).await;
    assert_eq!(each(&aws.filtered("DescribeNatGateways", "vpc-id", &vpc).await["natGatewaySet"], "state"), ["deleted"]);
    aws.run(&release).await;
    aws.run(&delete_subnet).await;
    assert_eq!(aws.error("DescribeNatGateways NatGatewayId.1=nat-0123456789abcdef0").await, "NatGatewayNotFound");
}

#[tokio::test]
async fn a_gateway_comes_and_goes_slowly_and_leaves_a_black_hole() {
    let aws = Aws::simulated().await;
    aws.configure(|options| (options.nat_gateway_creation, options.nat_gateway_deletion) = (LONG, LONG));
    let Network { vpc, subnet, gateway } = aws.given_network().await;
    let address = aws.given_address().await;
    let nat = aws.given_nat(&subnet, &address).await;
    let pending = shown(&aws, &nat).await;
    assert_eq!(pending["state"], "pending");
    assert_eq!(pending["natGatewayAddressSet"][0]["publicIp"], Value::Null);
    aws.configure(|options| options.nat_gateway_creation = Duration::ZERO);
    assert_eq!(shown(&aws, &nat).await["state"], "available");

    let table = aws.given_table(&vpc).await;
    let route = format!("RouteTableId={table} DestinationCidrBlock=0.0.0.0/0 NatGatewayId={nat}");
    aws.run(&format!("CreateRoute {route}")).await;
    aws.run(&format!("DeleteNatGateway NatGatewayId={nat}")).await;
    assert_eq!(shown(&aws, &nat).await["state"], "deleting");
    let release = format!("ReleaseAddress AllocationId={address}");
    let detach = format!("DetachInternetGateway InternetGatewayId={gateway} VpcId={vpc}");
    assert_eq!([aws.error(&release).await, aws.error(&detach).await], ["AuthFailure", "DependencyViolation"]);

    aws.configure(|options| options.nat_gateway_deletion = Duration::ZERO);
    assert_eq!(each(&aws.routes(&table).await.into(), "state"), ["blackhole"]);
    assert_eq!(aws.error(&format!("ReplaceRoute {route}")).await, "InvalidNatGatewayID.NotFound");
    aws.run(&release).await;
    aws.run(&detach).await;
}

#[tokio::test]
async fn a_gateway_that_cannot_work_is_accepted_and_then_fails() {
    let aws = Aws::simulated_with(|options| options.aws.failing_nat_gateways = 1).await;
    let Network { subnet, .. } = aws.given_network().await;
    let cut_off = aws.given_subnet(&aws.given_vpc().await, "10.0.0.0/24").await;
    let address = aws.given_address().await;
    for (subnet, state, code) in [
        (&subnet, "failed", Some("InternalError")),
        (&cut_off, "failed", Some("Gateway.NotAttached")),
        (&subnet, "available", None),
        (&subnet, "failed", Some("Resource.AlreadyAssociated")),
    ] {
        let nat = shown(&aws, &aws.given_nat(subnet, &address).await).await;
        assert_eq!((nat["state"].as_str(), nat["failureCode"].as_str()), (Some(state), code));
        assert_eq!(nat["failureMessage"].is_string(), code.is_some());
    }
    assert_eq!(aws.error(&format!("ReleaseAddress AllocationId={address}")).await, "AuthFailure");
}
