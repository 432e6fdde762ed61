//! Subnets: their blocks, attributes and reservations, and the interfaces that keep them.

use super::Network;
use crate::contract::each;
use crate::support::aws::{Aws, on_both_aws};

on_both_aws!(
    a_subnet_lies_in_its_vpc_and_overlaps_no_other,
    an_ipv6_only_subnet_has_its_own_defaults_and_can_hold_a_reservation,
    an_interface_keeps_its_subnet,
);

/// A VPC, and its /56 without the length.
async fn dual_stack_vpc(aws: &Aws) -> (String, String) {
    let vpc = aws.read("CreateVpc CidrBlock=10.0.0.0/16 AmazonProvidedIpv6CidrBlock=true", "/vpc/vpcId").await;
    let describe = format!("DescribeVpcs VpcId.1={vpc}");
    let block = aws.read(&describe, "/vpcSet/0/ipv6CidrBlockAssociationSet/0/ipv6CidrBlock").await;
    (vpc, block.strip_suffix("/56").unwrap().into())
}

async fn a_subnet_lies_in_its_vpc_and_overlaps_no_other(aws: Aws) {
    let (vpc, prefix) = dual_stack_vpc(&aws).await;
    let first = aws.given_subnet(&vpc, "10.0.0.0/24").await;
    let second = aws.given_subnet(&vpc, "10.0.1.0/24").await;
    assert_eq!(aws.error(&format!("CreateSubnet VpcId={vpc} CidrBlock=10.0.0.0/20")).await, "InvalidSubnet.Conflict");
    assert_eq!(aws.error(&format!("CreateSubnet VpcId={vpc} CidrBlock=10.1.0.0/24")).await, "InvalidSubnet.Range");

    let associate = |subnet: &str| format!("AssociateSubnetCidrBlock SubnetId={subnet} Ipv6CidrBlock={prefix}/64");
    aws.run(&associate(&first)).await;
    assert_eq!(aws.error(&associate(&second)).await, "InvalidSubnet.Conflict");
}

async fn an_ipv6_only_subnet_has_its_own_defaults_and_can_hold_a_reservation(aws: Aws) {
    let (vpc, prefix) = dual_stack_vpc(&aws).await;
    let create = format!("CreateSubnet VpcId={vpc} Ipv6Native=true Ipv6CidrBlock={prefix}/64");
    let id = aws.read(&create, "/subnet/subnetId").await;
    aws.run(&format!("ModifySubnetAttribute SubnetId={id} EnableDns64.Value=true")).await;
    let subnet = aws.run(&format!("DescribeSubnets SubnetId.1={id}")).await["subnetSet"][0].take();
    assert_eq!([&subnet["ipv6Native"], &subnet["enableDns64"]], ["true", "true"]);
    assert_eq!(subnet["privateDnsNameOptionsOnLaunch"]["hostnameType"], "resource-name");

    let services = format!("{prefix}10:0/108");
    aws.run(&format!("CreateSubnetCidrReservation SubnetId={id} ReservationType=explicit Cidr={services}")).await;
    let reserved = aws.run(&format!("GetSubnetCidrReservations SubnetId={id}")).await;
    assert_eq!(each(&reserved["subnetIpv6CidrReservationSet"], "cidr"), [services]);
}

async fn an_interface_keeps_its_subnet(aws: Aws) {
    let Network { subnet, .. } = aws.given_network().await;
    let create = format!("CreateNetworkInterface SubnetId={subnet}");
    let interface = aws.read(&create, "/networkInterface/networkInterfaceId").await;
    let delete = format!("DeleteSubnet SubnetId={subnet}");
    assert_eq!(aws.error(&delete).await, "DependencyViolation");
    aws.run(&format!("DeleteNetworkInterface NetworkInterfaceId={interface}")).await;
    aws.run(&delete).await;
}

#[tokio::test]
async fn an_attached_interface_names_its_instance_and_cannot_be_deleted() {
    let aws = Aws::simulated().await;
    let Network { subnet, .. } = aws.given_network().await;
    let id =
        aws.read(&format!("CreateNetworkInterface SubnetId={subnet}"), "/networkInterface/networkInterfaceId").await;
    aws.run(&format!("AttachNetworkInterface NetworkInterfaceId={id} InstanceId=i-1 DeviceIndex=0")).await;
    let found = aws.filtered("DescribeNetworkInterfaces", "attachment.instance-id", "i-1").await;
    assert_eq!(each(&found["networkInterfaceSet"], "status"), ["in-use"]);
    let delete = format!("DeleteNetworkInterface NetworkInterfaceId={id}");
    assert_eq!(aws.error(&delete).await, "InvalidNetworkInterface.InUse");
}

#[tokio::test]
async fn attributes_change_one_at_a_time_and_a_zone_must_exist() {
    let aws = Aws::simulated().await;
    let Network { vpc, subnet, .. } = aws.given_network().await;
    for line in [
        format!("ModifySubnetAttribute SubnetId={subnet} MapPublicIpOnLaunch.Value=true EnableDns64.Value=false"),
        format!("ModifyVpcAttribute VpcId={vpc} EnableDnsSupport.Value=true EnableDnsHostnames.Value=true"),
    ] {
        assert_eq!(aws.error(&line).await, "InvalidParameterCombination");
    }
    let elsewhere = format!("CreateSubnet VpcId={vpc} CidrBlock=10.0.1.0/24 AvailabilityZone=eu-west-1a");
    assert_eq!(aws.error(&elsewhere).await, "InvalidParameterValue");
}
