//! Load balancers of both APIs, and what they hold on to.

use std::time::Duration;

use serde_json::json;
use trowel_sandbox::Service;

use super::{LONG, Network};
use crate::contract::each;
use crate::support::aws::{Aws, on_both_aws};

on_both_aws!(a_classic_balancer_shows_its_vpc_and_its_tags_apart, a_target_group_outlives_its_balancer);

const TAG: &str = "Tags.member.1.Key=owner Tags.member.1.Value=a";

pub fn create_classic(name: &str, subnet: &str) -> String {
    format!(
        "elb:CreateLoadBalancer LoadBalancerName={name} Subnets.member.1={subnet} {TAG} \
         Listeners.member.1.Protocol=TCP Listeners.member.1.LoadBalancerPort=80 Listeners.member.1.InstancePort=30080"
    )
}

/// The ARNs of a network load balancer and of the target group to which it forwards.
pub async fn given_balancer(aws: &Aws, Network { vpc, subnet, .. }: &Network) -> (String, String) {
    let create = format!("elbv2:CreateLoadBalancer Name=web Type=network Subnets.member.1={subnet} {TAG}");
    let balancer = aws.read(&create, "/LoadBalancers/0/LoadBalancerArn").await;
    let create = format!("elbv2:CreateTargetGroup Name=web Protocol=TCP Port=30080 VpcId={vpc} {TAG}");
    let group = aws.read(&create, "/TargetGroups/0/TargetGroupArn").await;
    let listen = format!(
        "elbv2:CreateListener LoadBalancerArn={balancer} Protocol=TCP Port=80 DefaultActions.member.1.Type=forward \
         DefaultActions.member.1.TargetGroupArn={group}"
    );
    aws.run(&listen).await;
    (balancer, group)
}

async fn a_classic_balancer_shows_its_vpc_and_its_tags_apart(aws: Aws) {
    let Network { vpc, subnet, .. } = aws.given_network().await;
    aws.run(&create_classic("web", &subnet)).await;
    assert_eq!(each(&aws.run("elb:DescribeLoadBalancers").await["LoadBalancerDescriptions"], "VPCId"), [vpc]);
    let tags = aws.run("elb:DescribeTags LoadBalancerNames.member.1=web").await;
    assert_eq!(tags["TagDescriptions"][0]["Tags"], json!([{"Key": "owner", "Value": "a"}]));
    for _ in 0..2 {
        aws.run("elb:DeleteLoadBalancer LoadBalancerName=web").await;
    }
    assert_eq!(aws.error("elb:DescribeLoadBalancers LoadBalancerNames.member.1=web").await, "LoadBalancerNotFound");
}

async fn a_target_group_outlives_its_balancer(aws: Aws) {
    let (balancer, group) = given_balancer(&aws, &aws.given_network().await).await;
    let its_groups = aws.run(&format!("elbv2:DescribeTargetGroups LoadBalancerArn={balancer}")).await;
    assert_eq!(each(&its_groups["TargetGroups"], "TargetGroupArn"), [group.as_str()]);
    let delete = format!("elbv2:DeleteTargetGroup TargetGroupArn={group}");
    assert_eq!(aws.error(&delete).await, "ResourceInUse");

    aws.run(&format!("elbv2:DeleteLoadBalancer LoadBalancerArn={balancer}")).await;
    let tags = aws.run(&format!("elbv2:DescribeTags ResourceArns.member.1={group}")).await;
    assert_eq!(each(&tags["TagDescriptions"][0]["Tags"], "Key"), ["owner"]);
    aws.run(&delete).await;
    assert_eq!(aws.run("elbv2:DescribeTargetGroups").await["TargetGroups"], json!([]));
}

#[tokio::test]
async fn interfaces_outlive_their_balancers_and_block_what_they_use() {
    let aws = Aws::simulated_with(|options| options.aws.interface_linger = LONG).await;
    let network = aws.given_network().await;
    let Network { vpc, subnet, gateway } = &network;
    let group = aws.given_group(vpc, "elb").await;
    aws.run(&format!("{} SecurityGroups.member.1={group}", create_classic("old", subnet))).await;
    let (balancer, _) = given_balancer(&aws, &network).await;
    aws.run("elb:DeleteLoadBalancer LoadBalancerName=old").await;
    aws.run(&format!("elbv2:DeleteLoadBalancer LoadBalancerArn={balancer}")).await;

    let left = aws.filtered("DescribeNetworkInterfaces", "requester-managed", "true").await;
    let name = balancer.split_once("loadbalancer/").unwrap().1;
    assert_eq!(each(&left["networkInterfaceSet"], "description"), [&format!("ELB {name}"), "ELB old"]);
    let blocked = [
        format!("DeleteSecurityGroup GroupId={group}"),
        format!("DeleteSubnet SubnetId={subnet}"),
        format!("DetachInternetGateway InternetGatewayId={gateway} VpcId={vpc}"),
    ];
    for line in &blocked {
        assert_eq!(aws.error(line).await, "DependencyViolation", "{line}");
    }
    aws.configure(|options| options.interface_linger = Duration::ZERO);
    for line in &blocked {
        aws.run(line).await;
    }
}

#[tokio::test]
async fn balancers_come_in_pages_and_their_tags_twenty_at_a_time() {
    let aws = Aws::simulated_with(|options| options.aws.page_size = Some(20)).await;
    let subnet = aws.given_network().await.subnet;
    for number in 1..=21 {
        aws.run(&create_classic(&format!("web-{number:02}"), &subnet)).await;
    }
    let aws = aws.front_door();
    let marker = aws.read("elb:DescribeLoadBalancers", "/NextMarker").await;
    let last = aws.run(&format!("elb:DescribeLoadBalancers Marker={marker}")).await;
    assert_eq!(each(&last["LoadBalancerDescriptions"], "LoadBalancerName"), ["web-21"]);
    let tags = |count| {
        let names: String = (1..=count).map(|n| format!(" LoadBalancerNames.member.{n}=web-{n:02}")).collect();
        format!("elb:DescribeTags{names}")
    };
    aws.run(&tags(20)).await;
    assert_eq!(aws.error(&tags(21)).await, "ValidationError");

    let seen = aws.simulator().take_requests();
    assert!(seen.iter().all(|request| request.service == Service::Elb && request.is_read()));
    assert_eq!(Vec::from_iter(seen.iter().map(|request| request.is_list())), [true, true, false, false]);
}
