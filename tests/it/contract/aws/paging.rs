//! Lists that come in pages.

use serde_json::{Value, json};

use crate::contract::each;
use crate::support::aws::{Aws, allowing, on_both_aws};
use crate::support::cloud::text;

on_both_aws!(iam_pages_by_max_items);

async fn iam_pages_by_max_items(aws: Aws) {
    for name in ["a", "b", "c"] {
        aws.given_role(name).await;
    }
    let first = aws.iam("ListRoles", &[("MaxItems", "2")]).await;
    let last = aws.iam("ListRoles", &[("MaxItems", "2"), ("Marker", &text(&first["Marker"]))]).await;
    assert_eq!([&first["IsTruncated"], &last["IsTruncated"]], ["true", "false"]);
    let mut names = [each(&first["Roles"], "RoleName"), each(&last["Roles"], "RoleName")].concat();
    names.sort();
    assert_eq!(names, ["a", "b", "c"]);
}

#[tokio::test]
async fn ec2_pages_by_max_results_but_not_with_ids() {
    let aws = Aws::simulated().await;
    let mut vpcs = vec![aws.given_default_vpc().await];
    for _ in 0..5 {
        vpcs.push(aws.given_vpc().await);
    }
    vpcs.sort();
    let first = aws.ec2("DescribeVpcs", &[("MaxResults", "5")]).await;
    let last = aws.ec2("DescribeVpcs", &[("MaxResults", "5"), ("NextToken", &text(&first["nextToken"]))]).await;
    assert_eq!([each(&first["vpcSet"], "vpcId"), each(&last["vpcSet"], "vpcId")], [&vpcs[..5], &vpcs[5..]]);
    assert_eq!(last["nextToken"], Value::Null);

    for param in [("MaxResults", "4"), ("NextToken", "invented")] {
        assert_eq!(aws.refusal("ec2", "DescribeVpcs", &[param]).await, "400 InvalidParameterValue");
    }
    let both = [("MaxResults", "5"), ("VpcId.1", &vpcs[0])];
    assert_eq!(aws.refusal("ec2", "DescribeVpcs", &both).await, "400 InvalidParameterCombination");
}

#[tokio::test]
async fn a_page_size_pages_unasked_and_deleting_meanwhile_skips_nothing() {
    let aws = Aws::simulated_with(|options| options.aws.page_size = Some(1)).await;
    let subnets = aws.ec2("DescribeSubnets", &[]).await;
    assert_eq!((each(&subnets["subnetSet"], "subnetId").len(), subnets["nextToken"].is_string()), (1, true));

    let role = ("RoleName", "worker");
    aws.given_role("worker").await;
    for name in ["a", "b"] {
        aws.iam("PutRolePolicy", &[role, ("PolicyName", name), ("PolicyDocument", &allowing(&["*"]))]).await;
    }
    let first = aws.iam("ListRolePolicies", &[role]).await;
    assert_eq!(first["PolicyNames"], json!(["a"]));
    aws.iam("DeleteRolePolicy", &[role, ("PolicyName", "a")]).await;
    let last = aws.iam("ListRolePolicies", &[role, ("Marker", &text(&first["Marker"]))]).await;
    assert_eq!(last, json!({"PolicyNames": ["b"], "IsTruncated": "false"}));
}
