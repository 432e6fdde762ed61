//! VPCs with their attributes, DHCP options, gateways and IPv6 blocks.

use std::time::Duration;

use trowel_sandbox::aws::IPAM_POOL_ID;

use super::{LONG, Network};
use crate::contract::each;
use crate::support::aws::{Aws, on_both_aws};

on_both_aws!(
    a_new_vpc_resolves_names_but_gives_no_host_names,
    a_default_group_admits_itself_and_lets_everything_out,
    dhcp_options_are_born_tagged_and_outlive_their_vpc,
    a_vpc_stays_until_it_is_empty,
);

async fn a_new_vpc_resolves_names_but_gives_no_host_names(aws: Aws) {
    let vpc = aws.given_vpc().await;
    let attribute = async |name: &str| {
        aws.read(&format!("DescribeVpcAttribute VpcId={vpc} Attribute={name}"), &format!("/{name}/value")).await
    };
    assert_eq!([attribute("enableDnsSupport").await, attribute("enableDnsHostnames").await], ["true", "false"]);
    aws.run(&format!("ModifyVpcAttribute VpcId={vpc} EnableDnsHostnames.Value=true")).await;
    assert_eq!(attribute("enableDnsHostnames").await, "true");
}

async fn a_default_group_admits_itself_and_lets_everything_out(aws: Aws) {
    let vpc = aws.given_vpc().await;
    let group = aws.filtered("DescribeSecurityGroups", "vpc-id", &vpc).await["securityGroupInfo"][0].take();
    assert_eq!(group["groupName"], "default");
    assert_eq!(group["ipPermissions"][0]["groups"][0]["groupId"], group["groupId"]);
    assert_eq!(each(&group["ipPermissionsEgress"][0]["ipRanges"], "cidrIp"), ["0.0.0.0/0"]);
}

async fn dhcp_options_are_born_tagged_and_outlive_their_vpc(aws: Aws) {
    let vpc = aws.given_vpc().await;
    let create = "CreateDhcpOptions DhcpConfiguration.1.Key=domain-name DhcpConfiguration.1.Value.1=ec2.internal \
        TagSpecification.1.ResourceType=dhcp-options \
        TagSpecification.1.Tag.1.Key=Name TagSpecification.1.Tag.1.Value=a";
    let options = aws.read(create, "/dhcpOptions/dhcpOptionsId").await;
    aws.run(&format!("AssociateDhcpOptions DhcpOptionsId={options} VpcId={vpc}")).await;
    assert_eq!(aws.read(&format!("DescribeVpcs VpcId.1={vpc}"), "/vpcSet/0/dhcpOptionsId").await, options);
    let delete = format!("DeleteDhcpOptions DhcpOptionsId={options}");
    assert_eq!(aws.error(&delete).await, "DependencyViolation");

    aws.run(&format!("DeleteVpc VpcId={vpc}")).await;
    let found = aws.filtered("DescribeDhcpOptions", "tag:Name", "a").await;
    assert_eq!(each(&found["dhcpOptionsSet"], "dhcpOptionsId"), [options]);
}

async fn a_vpc_stays_until_it_is_empty(aws: Aws) {
    let vpc = aws.given_vpc().await;
    let delete_after = async |removal: String| {
        assert_eq!(aws.error(&format!("DeleteVpc VpcId={vpc}")).await, "DependencyViolation", "before {removal}");
        aws.run(&removal).await;
    };
    delete_after(format!("DeleteSubnet SubnetId={}", aws.given_subnet(&vpc, "10.0.0.0/24").await)).await;
    delete_after(format!("DeleteRouteTable RouteTableId={}", aws.given_table(&vpc).await)).await;
    delete_after(format!("DeleteSecurityGroup GroupId={}", aws.given_group(&vpc, "nodes").await)).await;

    let create = format!("CreateVpcEndpoint VpcId={vpc} ServiceName=com.amazonaws.eu-central-1.s3");
    let endpoint = aws.read(&create, "/vpcEndpoint/vpcEndpointId").await;
    delete_after(format!("DeleteVpcEndpoints VpcEndpointId.1={endpoint}")).await;

    let create = format!("CreateEgressOnlyInternetGateway VpcId={vpc}");
    let egress = aws.read(&create, "/egressOnlyInternetGateway/egressOnlyInternetGatewayId").await;
    delete_after(format!("DeleteEgressOnlyInternetGateway EgressOnlyInternetGatewayId={egress}")).await;

    let gateway = aws.read("CreateInternetGateway", "/internetGateway/internetGatewayId").await;
    let both = format!("InternetGatewayId={gateway} VpcId={vpc}");
    aws.run(&format!("AttachInternetGateway {both}")).await;
    assert_eq!(aws.error(&format!("AttachInternetGateway {both}")).await, "Resource.AlreadyAssociated");
    assert_eq!(aws.error(&format!("DeleteInternetGateway InternetGatewayId={gateway}")).await, "DependencyViolation");
    delete_after(format!("DetachInternetGateway {both}")).await;
    assert_eq!(aws.error(&format!("DetachInternetGateway {both}")).await, "Gateway.NotAttached");

    aws.run(&format!("DeleteVpc VpcId={vpc}")).await;
    assert_eq!(aws.error(&format!("DeleteVpc VpcId={vpc}")).await, "InvalidVpcID.NotFound");
}

#[tokio::test]
async fn a_vpc_has_one_internet_gateway() {
    let aws = Aws::simulated().await;
    let Network { vpc, gateway, .. } = aws.given_network().await;
    let second = aws.read("CreateInternetGateway", "/internetGateway/internetGatewayId").await;
    let attach = format!("AttachInternetGateway InternetGatewayId={second} VpcId={vpc}");
    assert_eq!(aws.error(&attach).await, "InvalidParameterValue");
    let attached = aws.filtered("DescribeInternetGateways", "attachment.vpc-id", &vpc).await;
    assert_eq!(each(&attached["internetGatewaySet"], "internetGatewayId"), [gateway]);
}

#[tokio::test]
async fn an_ipv6_block_cannot_be_used_until_it_is_associated() {
    let aws = Aws::simulated_with(|options| options.aws.ipv6_association = LONG).await;
    let vpc = aws.given_vpc().await;
    let associate = format!("AssociateVpcCidrBlock VpcId={vpc} AmazonProvidedIpv6CidrBlock=true");
    let block = aws.read(&associate, "/ipv6CidrBlockAssociation/ipv6CidrBlock").await;
    assert_eq!(aws.error(&associate).await, "CidrLimitExceeded");
    let describe = format!("DescribeVpcs VpcId.1={vpc}");
    let state = "/vpcSet/0/ipv6CidrBlockAssociationSet/0/ipv6CidrBlockState/state";
    let subnet = format!("CreateSubnet VpcId={vpc} Ipv6Native=true Ipv6CidrBlock={}", block.replace("/56", "/64"));
    assert_eq!([aws.read(&describe, state).await, aws.error(&subnet).await], ["associating", "InvalidSubnet.Range"]);

    aws.configure(|options| options.ipv6_association = Duration::ZERO);
    assert_eq!(aws.read(&describe, state).await, "associated");
    aws.run(&subnet).await;
    let group = aws.filtered("DescribeSecurityGroups", "vpc-id", &vpc).await["securityGroupInfo"][0].take();
    assert_eq!(each(&group["ipPermissionsEgress"][0]["ipv6Ranges"], "cidrIpv6"), ["::/0"]);
}

#[tokio::test]
async fn the_ipam_pool_gives_each_block_to_one_vpc() {
    let aws = Aws::simulated().await;
    let create = |pool: &str, block: &str| format!("CreateVpc CidrBlock=10.0.0.0/16 Ipv6IpamPoolId={pool} {block}");
    let block = "/vpc/ipv6CidrBlockAssociationSet/0/ipv6CidrBlock";
    let first = create(IPAM_POOL_ID, "Ipv6CidrBlock=2001:db8:f000::/56");
    assert_eq!(aws.read(&first, block).await, "2001:db8:f000::/56");
    assert_eq!(aws.error(&first).await, "InvalidParameterValue");
    assert_eq!(aws.read(&create(IPAM_POOL_ID, "Ipv6NetmaskLength=56"), block).await, "2001:db8:f000:100::/56");
    assert_eq!(aws.error(&create("ipam-pool-1", "Ipv6NetmaskLength=56")).await, "InvalidIpamPoolId.NotFound");
}
