//! What makes AWS hard on a client and moto lacks: lag, client tokens, throttling and quotas.

use std::time::Duration;

use serde_json::json;
use trowel_sandbox::aws::Throttle;

use super::{LONG, Network};
use crate::contract::each;
use crate::support::aws::Aws;
use crate::support::eventually;

#[tokio::test]
async fn a_new_resource_is_not_found_for_a_while_but_already_takes_its_place() {
    let back_door = Aws::simulated_with(|options| options.aws.new_resource_lag = LONG).await;
    let aws = back_door.front_door();
    let vpc = back_door.given_vpc().await;
    let subnet = aws.given_subnet(&vpc, "10.0.0.0/24").await;
    let describe = format!("DescribeSubnets SubnetId.1={subnet}");
    let tag = format!("CreateTags ResourceId.1={subnet} Tag.1.Key=k");
    for line in [&describe, &tag, &format!("DeleteSubnet SubnetId={subnet}")] {
        assert_eq!(aws.error(line).await, "InvalidSubnetID.NotFound");
    }
    assert_eq!(aws.filtered("DescribeSubnets", "vpc-id", &vpc).await["subnetSet"], json!([]));
    assert_eq!(aws.error(&format!("CreateSubnet VpcId={vpc} CidrBlock=10.0.0.0/24")).await, "InvalidSubnet.Conflict");
    assert_eq!(aws.error(&format!("DeleteVpc VpcId={vpc}")).await, "DependencyViolation");
    back_door.run(&describe).await;

    aws.configure(|options| options.new_resource_lag = Duration::from_millis(20));
    eventually("the subnet", async || aws.try_line(&tag).await.map_err(|(_, code)| code)).await;
    aws.configure(|options| options.new_resource_lag = LONG);
    aws.run(&describe).await;
}

#[tokio::test]
async fn roles_and_profiles_lag_too() {
    let aws = Aws::simulated_with(|options| options.aws.new_resource_lag = LONG).await.front_door();
    let create = "iam:CreateInstanceProfile InstanceProfileName=nodes";
    let add = "iam:AddRoleToInstanceProfile InstanceProfileName=nodes RoleName=nodes";
    aws.given_role("nodes").await;
    aws.run(create).await;
    for line in ["iam:GetRole RoleName=nodes", "iam:GetInstanceProfile InstanceProfileName=nodes", add] {
        assert_eq!(aws.error(line).await, "NoSuchEntity");
    }
    assert_eq!(aws.run("iam:ListRoles").await["Roles"], json!([]));
    assert_eq!(aws.error(create).await, "EntityAlreadyExists");
    aws.configure(|options| options.new_resource_lag = Duration::ZERO);
    aws.run(add).await;
}

#[tokio::test]
async fn a_client_token_makes_one_resource_and_admits_no_other_parameters() {
    let aws = Aws::simulated().await;
    let Network { vpc, subnet, .. } = aws.given_network().await;
    let address = aws.given_address().await;
    for (create, field) in [
        (format!("CreateRouteTable VpcId={vpc}"), "routeTable"),
        (format!("CreateEgressOnlyInternetGateway VpcId={vpc}"), "egressOnlyInternetGateway"),
        (format!("CreateVpcEndpoint VpcId={vpc} ServiceName=com.amazonaws.eu-central-1.s3"), "vpcEndpoint"),
        (format!("CreateNatGateway SubnetId={subnet} AllocationId={address}"), "natGateway"),
    ] {
        let id = format!("/{field}/{field}Id");
        let once = format!("{create} ClientToken=once");
        assert_eq!(aws.read(&once, &id).await, aws.read(&once, &id).await);
        let changed = once.replace(&vpc, "vpc-0").replace(&subnet, "subnet-0");
        assert_eq!(aws.error(&changed).await, "IdempotentParameterMismatch");
        assert_eq!(aws.error(&format!("{create} ClientToken={}", "x".repeat(65))).await, "InvalidParameterValue");
    }
}

#[tokio::test]
async fn a_used_token_does_not_replace_a_deleted_gateway() {
    let aws = Aws::simulated().await;
    let subnet = aws.given_network().await.subnet;
    let create = format!("CreateNatGateway SubnetId={subnet} AllocationId={} ClientToken=a", aws.given_address().await);
    let nat = aws.read(&create, "/natGateway/natGatewayId").await;
    aws.run(&format!("DeleteNatGateway NatGatewayId={nat}")).await;
    assert_eq!(aws.read(&create, "/natGateway/state").await, "deleted");
}

#[tokio::test]
async fn each_account_region_and_action_has_its_own_bucket() {
    let back_door = Aws::simulated().await;
    back_door.configure(|options| options.throttle = Some(Throttle { burst: 2, per_second: 0 }));
    let aws = back_door.front_door();
    for (service, action, refusal) in [
        ("ec2", "DescribeVpcs", "503 RequestLimitExceeded"),
        ("ec2", "DescribeSubnets", "503 RequestLimitExceeded"),
        ("iam", "ListRoles", "400 Throttling"),
        ("elbv2", "DescribeLoadBalancers", "400 Throttling"),
    ] {
        aws.call(service, action, &[]).await;
        aws.call(service, action, &[]).await;
        assert_eq!(aws.refusal(service, action, &[]).await, refusal);
    }
    let mut other_region = aws.clone();
    other_region.region = "eu-west-1".into();
    for caller in [other_region, aws.other_account().await, back_door] {
        caller.run("DescribeVpcs").await;
    }
    aws.configure(|options| options.throttle = Some(Throttle { burst: 2, per_second: 100 }));
    eventually("a token", async || aws.try_line("DescribeVpcs").await.map_err(|(_, code)| code)).await;
}

#[tokio::test]
async fn quotas_limit_vpcs_and_addresses() {
    let aws = Aws::simulated().await;
    aws.configure(|options| options.quotas = [("vpcs".into(), 2), ("addresses".into(), 1)].into());
    aws.given_vpc().await;
    assert_eq!(aws.error("CreateVpc CidrBlock=10.0.0.0/16").await, "VpcLimitExceeded");
    let address = aws.given_address().await;
    assert_eq!(aws.error("AllocateAddress").await, "AddressLimitExceeded");
    let reported = aws.run("DescribeAccountAttributes AttributeName.1=vpc-max-elastic-ips").await;
    assert_eq!(each(&reported["accountAttributeSet"][0]["attributeValueSet"], "attributeValue"), ["1"]);
    aws.run(&format!("ReleaseAddress AllocationId={address}")).await;
    aws.given_address().await;
}
