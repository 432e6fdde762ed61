//! VPCs, subnets, route tables, and the filters and tags by which they are found.

use serde_json::json;

use crate::contract::each;
use crate::support::aws::{Aws, on_both_aws};
use crate::support::cloud::text;

on_both_aws!(
    each_region_has_a_default_vpc_with_three_subnets,
    a_vpc_has_one_main_route_table,
    an_unknown_id_is_an_error_but_one_filtered_out_is_not,
    tags_go_on_and_off_several_kinds_at_once,
    deleting_a_tag_by_value_spares_another_value,
);

async fn each_region_has_a_default_vpc_with_three_subnets(mut aws: Aws) {
    aws.given_vpc().await;
    let vpc = aws.given_default_vpc().await;
    assert_eq!(each(&aws.filtered("DescribeVpcs", "isDefault", "true").await["vpcSet"], "vpcId"), [vpc.as_str()]);
    let subnets = aws.filtered("DescribeSubnets", "vpc-id", &vpc).await;
    assert_eq!(each(&subnets["subnetSet"], "availabilityZone"), ["eu-central-1a", "eu-central-1b", "eu-central-1c"]);
    aws.region = "eu-west-1".into();
    assert_ne!(aws.given_default_vpc().await, vpc);
}

async fn a_vpc_has_one_main_route_table(aws: Aws) {
    let vpc = aws.given_vpc().await;
    let extra = aws.ec2("CreateRouteTable", &[("VpcId", &vpc)]).await["routeTable"]["routeTableId"].take();
    let filters = [
        ("Filter.1.Name", "vpc-id"),
        ("Filter.1.Value.1", &vpc),
        ("Filter.2.Name", "association.main"),
        ("Filter.2.Value.1", "true"),
    ];
    let all = each(&aws.ec2("DescribeRouteTables", &filters[..2]).await["routeTableSet"], "routeTableId");
    let main = each(&aws.ec2("DescribeRouteTables", &filters).await["routeTableSet"], "routeTableId");
    assert_eq!((all.len(), main.len()), (2, 1));
    assert_ne!(extra, main[0]);
}

async fn an_unknown_id_is_an_error_but_one_filtered_out_is_not(aws: Aws) {
    for (action, param, id, code) in [
        ("DescribeVpcs", "VpcId.1", "vpc-0123456789abcdef0", "400 InvalidVpcID.NotFound"),
        ("DescribeRouteTables", "RouteTableId.1", "rtb-0123456789abcdef0", "400 InvalidRouteTableID.NotFound"),
        ("DescribeSecurityGroups", "GroupId.1", "sg-0123456789abcdef0", "400 InvalidGroup.NotFound"),
    ] {
        assert_eq!(aws.refusal("ec2", action, &[(param, id)]).await, code);
    }
    let group = aws.given_group(&aws.given_vpc().await, "a").await;
    let elsewhere = aws.given_default_vpc().await;
    let params = [("GroupId.1", group.as_str()), ("Filter.1.Name", "vpc-id"), ("Filter.1.Value.1", &elsewhere)];
    assert_eq!(aws.ec2("DescribeSecurityGroups", &params).await["securityGroupInfo"], json!([]));
}

async fn tags_go_on_and_off_several_kinds_at_once(aws: Aws) {
    let vpc = aws.given_vpc().await;
    let group = aws.given_group(&vpc, "a").await;
    let subnet = aws.ec2("CreateSubnet", &[("VpcId", &vpc), ("CidrBlock", "10.0.1.0/24")]).await;
    let subnet = text(&subnet["subnet"]["subnetId"]);
    let key = "kubernetes.io/cluster/a";
    let params = [("ResourceId.1", group.as_str()), ("ResourceId.2", &subnet), ("Tag.1.Key", key), ("Tag.1.Value", "")];
    aws.ec2("CreateTags", &params).await;
    let tagged = aws.filtered("DescribeSubnets", "tag-key", key).await["subnetSet"].take();
    assert_eq!(each(&tagged, "subnetId"), [subnet.as_str()]);
    assert_eq!(tagged[0]["tagSet"], json!([{"key": key, "value": ""}]));
    let tags = aws.filtered("DescribeTags", "key", "kubernetes.io/*").await;
    assert_eq!(each(&tags["tagSet"], "resourceType"), ["security-group", "subnet"]);
    for _ in 0..2 {
        aws.ec2("DeleteTags", &params).await;
        assert_eq!(aws.filtered("DescribeTags", "key", key).await["tagSet"], json!([]));
    }
}

async fn deleting_a_tag_by_value_spares_another_value(aws: Aws) {
    let vpc = aws.given_vpc().await;
    let tag = |value| [("ResourceId.1", vpc.as_str()), ("Tag.1.Key", "k"), ("Tag.1.Value", value)];
    let values = async || each(&aws.filtered("DescribeTags", "resource-id", &vpc).await["tagSet"], "value");
    aws.ec2("CreateTags", &tag("a & <b>")).await;
    aws.ec2("DeleteTags", &tag("other")).await;
    aws.ec2("DeleteTags", &tag("")).await;
    assert_eq!(values().await, ["a & <b>"]);
    aws.ec2("DeleteTags", &tag("")[..2]).await;
    assert!(values().await.is_empty());
}

#[tokio::test]
async fn one_missing_resource_keeps_a_tag_off_all() {
    let aws = Aws::simulated().await;
    let vpc = aws.given_vpc().await;
    let params = [("ResourceId.1", vpc.as_str()), ("ResourceId.2", "subnet-0123456789abcdef0"), ("Tag.1.Key", "k")];
    assert_eq!(aws.refusal("ec2", "CreateTags", &params).await, "400 InvalidSubnetID.NotFound");
    assert_eq!(aws.ec2("DescribeTags", &[]).await["tagSet"], json!([]));
}

#[tokio::test]
async fn an_unknown_filter_and_a_malformed_id_are_refused() {
    let aws = Aws::simulated().await;
    let filter = [("Filter.1.Name", "vpcid"), ("Filter.1.Value.1", "x")];
    assert_eq!(aws.refusal("ec2", "DescribeSubnets", &filter).await, "400 InvalidParameterValue");
    assert_eq!(
        aws.refusal("ec2", "DescribeSecurityGroups", &[("GroupId.1", "x")]).await,
        "400 InvalidGroupId.Malformed"
    );
}
