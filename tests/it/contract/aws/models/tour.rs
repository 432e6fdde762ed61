//! One successful call of every action that the simulator has. Lists are read while they have most to show.

use serde_json::{Value, json};
use trowel_sandbox::aws::{IPAM_POOL_ID, WEB_IDENTITY_TOKEN};

use crate::contract::aws::balancers::{create_classic, given_balancer};
use crate::contract::aws::file_systems::file_system;
use crate::contract::aws::key_pairs::{ED25519, import};
use crate::contract::aws::{Network, refused};
use crate::support::aws::{Aws, allowing};
use crate::support::cloud::text;

pub async fn take(aws: &Aws) {
    let network = aws.given_network().await;
    ipv6(aws).await;
    routing(aws, &network).await;
    nodes(aws, &network).await;
    balancers(aws, &network).await;
    file_systems(aws, &network).await;
    identities(aws).await;
    let Network { vpc, gateway, subnet } = network;
    let script = format!(
        "DeleteSubnet SubnetId={subnet}
         DetachInternetGateway InternetGatewayId={gateway} VpcId={vpc}
         DeleteInternetGateway InternetGatewayId={gateway}
         DeleteVpc VpcId={vpc}"
    );
    run_all(aws, &script).await;
}

async fn run_all(aws: &Aws, script: &str) {
    for line in script.lines() {
        aws.run(line).await;
    }
}

/// Reads every list of EC2, both whole and as a first page.
async fn describe_all(aws: &Aws) {
    let lists = "AccountAttributes Addresses AvailabilityZones DhcpOptions EgressOnlyInternetGateways InternetGateways \
        IpamPools KeyPairs NatGateways NetworkInterfaces PrefixLists RouteTables SecurityGroups Subnets Tags \
        VpcEndpoints Vpcs";
    for page_size in [Some(1), None] {
        aws.configure(|options| options.page_size = page_size);
        for list in lists.split(' ') {
            aws.run(&format!("Describe{list}")).await;
        }
    }
}

async fn ipv6(aws: &Aws) {
    let create = format!("CreateVpc CidrBlock=10.0.0.0/16 Ipv6IpamPoolId={IPAM_POOL_ID} Ipv6NetmaskLength=56");
    let vpc = aws.read(&create, "/vpc/vpcId").await;
    let subnet = aws.given_subnet(&vpc, "10.0.0.0/24").await;
    let create = format!("CreateEgressOnlyInternetGateway VpcId={vpc} ClientToken=a");
    let egress = aws.read(&create, "/egressOnlyInternetGateway/egressOnlyInternetGatewayId").await;
    let table = aws.given_table(&vpc).await;
    let script = format!(
        "AssociateVpcCidrBlock VpcId={vpc} AmazonProvidedIpv6CidrBlock=true
         AssociateVpcCidrBlock VpcId={vpc} CidrBlock=10.1.0.0/16
         ModifyVpcAttribute VpcId={vpc} EnableDnsHostnames.Value=true
         DescribeVpcAttribute VpcId={vpc} Attribute=enableDnsHostnames
         CreateSubnet VpcId={vpc} Ipv6Native=true Ipv6CidrBlock=2001:db8:f000:1::/64
         AssociateSubnetCidrBlock SubnetId={subnet} Ipv6CidrBlock=2001:db8:f000::/64
         ModifySubnetAttribute SubnetId={subnet} EnableDns64.Value=true
         CreateSubnetCidrReservation SubnetId={subnet} ReservationType=prefix Cidr=10.0.0.64/28
         CreateSubnetCidrReservation SubnetId={subnet} ReservationType=explicit Cidr=2001:db8:f000::10:0/108
         CreateRoute RouteTableId={table} DestinationIpv6CidrBlock=::/0 EgressOnlyInternetGatewayId={egress}"
    );
    run_all(aws, &script).await;
    let first = "/subnetIpv6CidrReservationSet/0/subnetCidrReservationId";
    let reservation = aws.read(&format!("GetSubnetCidrReservations SubnetId={subnet}"), first).await;
    describe_all(aws).await;
    aws.run(&format!("DeleteSubnetCidrReservation SubnetCidrReservationId={reservation}")).await;
    aws.run(&format!("DeleteEgressOnlyInternetGateway EgressOnlyInternetGatewayId={egress}")).await;
}

async fn routing(aws: &Aws, Network { vpc, gateway, subnet }: &Network) {
    let create = "CreateDhcpOptions DhcpConfiguration.1.Key=domain-name DhcpConfiguration.1.Value.1=ec2.internal";
    let options = aws.read(create, "/dhcpOptions/dhcpOptionsId").await;
    let address = aws.given_address().await;
    let nat = aws.given_nat(subnet, &address).await;
    // This one fails, because the address is taken.
    aws.given_nat(subnet, &address).await;
    let table = aws.given_table(vpc).await;
    let create = format!("CreateVpcEndpoint VpcId={vpc} ServiceName=com.amazonaws.eu-central-1.s3 ClientToken=a");
    let endpoint = aws.read(&create, "/vpcEndpoint/vpcEndpointId").await;
    let old = aws.read(&format!("AssociateRouteTable RouteTableId={table} SubnetId={subnet}"), "/associationId").await;
    let replace = format!("ReplaceRouteTableAssociation AssociationId={old} RouteTableId={table}");
    let association = aws.read(&replace, "/newAssociationId").await;
    let route = format!("RouteTableId={table} DestinationCidrBlock=0.0.0.0/0");
    let script = format!(
        "AssociateDhcpOptions DhcpOptionsId={options} VpcId={vpc}
         CreateRoute {route} GatewayId={gateway}
         ReplaceRoute {route} NatGatewayId={nat}
         ModifyVpcEndpoint VpcEndpointId={endpoint} AddRouteTableId.1={table}
         CreateTags ResourceId.1={nat} ResourceId.2={address} Tag.1.Key=k
         CreateTags ResourceId.1={endpoint} ResourceId.2={options} Tag.1.Key=k"
    );
    run_all(aws, &script).await;
    describe_all(aws).await;
    let script = format!(
        "DeleteTags ResourceId.1={nat} Tag.1.Key=k
         DeleteNatGateway NatGatewayId={nat}
         ReleaseAddress AllocationId={address}
         DescribeRouteTables
         DeleteRoute {route}
         DeleteVpcEndpoints VpcEndpointId.1={endpoint} VpcEndpointId.2=vpce-0
         DisassociateRouteTable AssociationId={association}
         DeleteRouteTable RouteTableId={table}
         AssociateDhcpOptions DhcpOptionsId=default VpcId={vpc}
         DeleteDhcpOptions DhcpOptionsId={options}"
    );
    run_all(aws, &script).await;
}

async fn nodes(aws: &Aws, Network { vpc, subnet, .. }: &Network) {
    let group = aws.given_group(vpc, "nodes").await;
    let list = aws.read("DescribePrefixLists", "/prefixListSet/0/prefixListId").await;
    let sources = format!(
        "IpProtocol=tcp FromPort=22 ToPort=22 IpRanges.1.CidrIp=10.0.0.0/8 IpRanges.1.Description=ssh \
         Ipv6Ranges.1.CidrIpv6=::/0 Groups.1.GroupId={group} PrefixListIds.1.PrefixListId={list}"
    );
    let rule: String = sources.split(' ').map(|part| format!(" IpPermissions.1.{part}")).collect();
    let create = format!("CreateNetworkInterface SubnetId={subnet} SecurityGroupId.1={group} Description=node");
    let interface = aws.read(&create, "/networkInterface/networkInterfaceId").await;
    let attach = format!("AttachNetworkInterface NetworkInterfaceId={interface} InstanceId=i-1 DeviceIndex=0");
    let attachment = aws.read(&attach, "/attachmentId").await;
    let associate =
        format!("AssociateAddress AllocationId={} NetworkInterfaceId={interface}", aws.given_address().await);
    let association = aws.read(&associate, "/associationId").await;
    aws.run(&format!("AuthorizeSecurityGroupIngress GroupId={group} {rule}")).await;
    aws.run(&format!("AuthorizeSecurityGroupEgress GroupId={group} {rule}")).await;
    aws.run(&import(ED25519)).await;
    describe_all(aws).await;
    let script = format!(
        "DescribeKeyPairs KeyName.1=nodes IncludePublicKey=true
         DeleteKeyPair KeyName=nodes
         RevokeSecurityGroupIngress GroupId={group} {rule}
         RevokeSecurityGroupEgress GroupId={group} {rule}
         DisassociateAddress AssociationId={association}
         DetachNetworkInterface AttachmentId={attachment}
         DeleteNetworkInterface NetworkInterfaceId={interface}
         DeleteSecurityGroup GroupId={group}"
    );
    run_all(aws, &script).await;
}

async fn balancers(aws: &Aws, network: &Network) {
    aws.run(&create_classic("old", &network.subnet)).await;
    let (balancer, group) = given_balancer(aws, network).await;
    let listeners = format!("elbv2:DescribeListeners LoadBalancerArn={balancer}");
    let listener = aws.read(&listeners, "/Listeners/0/ListenerArn").await;
    assert_eq!(aws.error(&format!("elbv2:DeleteTargetGroup TargetGroupArn={group}")).await, "ResourceInUse");
    let script = format!(
        "DescribeNetworkInterfaces
         elb:DescribeLoadBalancers
         elb:AddTags LoadBalancerNames.member.1=old Tags.member.1.Key=k Tags.member.1.Value=v
         elb:DescribeTags LoadBalancerNames.member.1=old
         elb:RemoveTags LoadBalancerNames.member.1=old Tags.member.1.Key=k
         elb:DeleteLoadBalancer LoadBalancerName=old
         elbv2:DescribeLoadBalancers
         elbv2:DescribeTargetGroups
         elbv2:AddTags ResourceArns.member.1={balancer} Tags.member.1.Key=k Tags.member.1.Value=v
         elbv2:DescribeTags ResourceArns.member.1={balancer} ResourceArns.member.2={group}
         elbv2:RemoveTags ResourceArns.member.1={balancer} TagKeys.member.1=k
         elbv2:DeleteListener ListenerArn={listener}
         elbv2:DeleteTargetGroup TargetGroupArn={group}
         elbv2:DeleteLoadBalancer LoadBalancerArn={balancer}"
    );
    run_all(aws, &script).await;
    assert_eq!(aws.error("elb:DescribeTags LoadBalancerNames.member.1=old").await, "LoadBalancerNotFound");
    assert_eq!(aws.error(&listeners).await, "LoadBalancerNotFound");
}

async fn file_systems(aws: &Aws, network: &Network) {
    let id = text(&aws.efs("POST", "file-systems", file_system()).await["FileSystemId"]);
    assert_eq!(refused(aws.try_efs("POST", "file-systems", file_system()).await), "409 FileSystemAlreadyExists");
    let mount = json!({"FileSystemId": id, "SubnetId": network.subnet});
    let target = text(&aws.efs("POST", "mount-targets", mount).await["MountTargetId"]);
    let groups_path = format!("mount-targets/{target}/security-groups");
    let groups = aws.efs("GET", &groups_path, Value::Null).await;
    aws.efs("PUT", &groups_path, groups).await;
    aws.efs("POST", &format!("resource-tags/{id}"), json!({"Tags": [{"Key": "k", "Value": "v"}]})).await;
    aws.run("DescribeNetworkInterfaces").await;
    for (method, path) in [
        ("GET", format!("file-systems?FileSystemId={id}")),
        ("GET", format!("mount-targets?FileSystemId={id}")),
        ("GET", format!("resource-tags/{id}?MaxResults=1")),
        ("DELETE", format!("resource-tags/{id}?tagKeys=k")),
        ("DELETE", format!("mount-targets/{target}")),
        ("DELETE", format!("file-systems/{id}")),
    ] {
        aws.efs(method, &path, Value::Null).await;
    }
}

async fn identities(aws: &Aws) {
    let arn = text(&aws.given_role("nodes").await["Arn"]);
    let policy = format!("PolicyName=rights PolicyDocument={}", allowing(&["ec2:*"]));
    let managed = aws.read(&format!("iam:CreatePolicy {policy}"), "/Policy/Arn").await;
    let trust = aws.own_trust();
    let (role, profile) = ("RoleName=nodes", "InstanceProfileName=nodes");
    let tag = "Tags.member.1.Key=k Tags.member.1.Value=v";
    let script = format!(
        "iam:UpdateAssumeRolePolicy {role} PolicyDocument={trust}
         iam:TagRole {role} {tag}
         iam:GetRole {role}
         iam:UntagRole {role} TagKeys.member.1=k
         iam:ListRoles
         iam:PutRolePolicy {role} {policy}
         iam:GetRolePolicy {role} PolicyName=rights
         iam:ListRolePolicies {role}
         iam:AttachRolePolicy {role} PolicyArn={managed}
         iam:ListAttachedRolePolicies {role}
         iam:CreateInstanceProfile {profile}
         iam:TagInstanceProfile {profile} {tag}
         iam:AddRoleToInstanceProfile {profile} {role}
         iam:GetInstanceProfile {profile}
         iam:ListInstanceProfiles
         iam:ListInstanceProfilesForRole {role}
         iam:SimulatePrincipalPolicy PolicySourceArn={arn} ActionNames.member.1=ec2:CreateVpc
         iam:GetAccountSummary
         iam:CreateUser UserName=a
         iam:PutUserPolicy UserName=a {policy}
         iam:CreateAccessKey UserName=a
         sts:GetCallerIdentity
         sts:AssumeRole RoleArn={arn} RoleSessionName=tour
         sts:AssumeRoleWithWebIdentity RoleArn={arn} RoleSessionName=tour WebIdentityToken={WEB_IDENTITY_TOKEN}
         iam:RemoveRoleFromInstanceProfile {profile} {role}
         iam:DeleteInstanceProfile {profile}
         iam:DetachRolePolicy {role} PolicyArn={managed}
         iam:DeleteRolePolicy {role} PolicyName=rights
         iam:DeleteRole {role}"
    );
    run_all(aws, &script).await;
    assert_eq!(aws.error("iam:GetRole RoleName=nodes").await, "NoSuchEntity");
}
