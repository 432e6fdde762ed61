//! Security groups and their rules.

use serde_json::{Value, json};

use super::refused;
use crate::contract::each;
use crate::support::aws::{Aws, Params, Refusal, on_both_aws};
use crate::support::cloud::text;

const AUTHORIZE: &str = "AuthorizeSecurityGroupIngress";
const REVOKE: &str = "RevokeSecurityGroupIngress";
const DUPLICATE: &str = "400 InvalidPermission.Duplicate";

on_both_aws!(
    a_group_is_born_tagged_and_its_name_is_unique_in_its_vpc,
    each_kind_of_rule_is_added_once,
    a_description_is_kept_but_is_no_part_of_a_rule,
    rules_for_the_same_ports_are_shown_as_one_and_revoked_singly,
    egress_has_rules_of_its_own,
);

/// Sends one permission, whose parameters are given without their prefix.
async fn change(aws: &Aws, action: &str, group: &str, permission: Params<'_>) -> Result<Value, Refusal> {
    let names: Vec<_> = permission.iter().map(|(name, _)| format!("IpPermissions.1.{name}")).collect();
    let params = names.iter().zip(permission).map(|(name, (_, value))| (name.as_str(), *value));
    aws.try_call("ec2", action, &params.chain([("GroupId", group)]).collect::<Vec<_>>()).await
}

fn ssh<'a>(sources: Params<'a>) -> Vec<(&'a str, &'a str)> {
    [&[("IpProtocol", "tcp"), ("FromPort", "22"), ("ToPort", "22")], sources].concat()
}

fn ssh_from(cidr: &str) -> Vec<(&str, &str)> {
    [ssh(&[]), vec![("IpRanges.1.CidrIp", cidr)]].concat()
}

async fn new_group(aws: &Aws) -> String {
    aws.given_group(&aws.given_vpc().await, "nodes").await
}

/// Those of the group's only permission.
async fn ranges(aws: &Aws, group: &str) -> Value {
    let mut permissions = aws.shown_group(group).await["ipPermissions"].take();
    assert_eq!(each(&permissions, "ipProtocol"), ["tcp"], "{permissions}");
    permissions[0]["ipRanges"].take()
}

async fn a_group_is_born_tagged_and_its_name_is_unique_in_its_vpc(aws: Aws) {
    let vpc = aws.given_vpc().await;
    let params = [
        ("VpcId", vpc.as_str()),
        ("GroupName", "nodes"),
        ("GroupDescription", "for nodes"),
        ("TagSpecification.1.ResourceType", "security-group"),
        ("TagSpecification.1.Tag.1.Key", "owner"),
        ("TagSpecification.1.Tag.1.Value", ""),
    ];
    let id = text(&aws.ec2("CreateSecurityGroup", &params).await["groupId"]);
    let group = aws.shown_group(&id).await;
    assert_eq!(group["tagSet"], json!([{"key": "owner", "value": ""}]));
    assert_eq!((&group["groupDescription"], &group["ipPermissions"]), (&json!("for nodes"), &json!([])));
    assert_eq!(each(&group["ipPermissionsEgress"][0]["ipRanges"], "cidrIp"), ["0.0.0.0/0"]);
    assert_eq!(aws.refusal("ec2", "CreateSecurityGroup", &params).await, "400 InvalidGroup.Duplicate");

    let duplicate = new_group(&aws).await;
    aws.ec2("DeleteSecurityGroup", &[("GroupId", &id)]).await;
    assert_eq!(aws.refusal("ec2", "DeleteSecurityGroup", &[("GroupId", &id)]).await, "400 InvalidGroup.NotFound");
    let left = aws.filtered("DescribeSecurityGroups", "group-name", "nodes").await;
    assert_eq!(each(&left["securityGroupInfo"], "groupId"), [duplicate]);
}

async fn each_kind_of_rule_is_added_once(aws: Aws) {
    let group = new_group(&aws).await;
    let any = |protocol, source| vec![("IpProtocol", protocol), ("FromPort", "-1"), ("ToPort", "-1"), source];
    for permission in [
        vec![("IpProtocol", "-1"), ("Groups.1.GroupId", &group)],
        any("icmp", ("IpRanges.1.CidrIp", "0.0.0.0/0")),
        any("icmpv6", ("Ipv6Ranges.1.CidrIpv6", "::/0")),
    ] {
        change(&aws, AUTHORIZE, &group, &permission).await.unwrap();
        assert_eq!(refused(change(&aws, AUTHORIZE, &group, &permission).await), DUPLICATE);
    }
    let shown = aws.shown_group(&group).await["ipPermissions"].take();
    let of = |protocol: &str| shown.as_array().unwrap().iter().find(|it| it["ipProtocol"] == protocol).unwrap();
    assert_eq!((&of("-1")["groups"][0]["groupId"], &of("-1")["fromPort"]), (&json!(group), &Value::Null));
    assert_eq!([&of("icmp")["fromPort"], &of("icmp")["toPort"]], ["-1", "-1"]);
    assert_eq!(of("icmpv6")["ipv6Ranges"], json!([{"cidrIpv6": "::/0"}]));
    // A rule from the group itself does not keep it.
    aws.ec2("DeleteSecurityGroup", &[("GroupId", &group)]).await;
}

async fn a_description_is_kept_but_is_no_part_of_a_rule(aws: Aws) {
    let group = new_group(&aws).await;
    let bare = ssh_from("10.0.0.0/8");
    let described = [&bare[..], &[("IpRanges.1.Description", "ours")]].concat();
    change(&aws, AUTHORIZE, &group, &described).await.unwrap();
    assert_eq!(ranges(&aws, &group).await, json!([{"cidrIp": "10.0.0.0/8", "description": "ours"}]));
    assert_eq!(refused(change(&aws, AUTHORIZE, &group, &bare).await), DUPLICATE);
    change(&aws, REVOKE, &group, &bare).await.unwrap();
    assert_eq!(aws.shown_group(&group).await["ipPermissions"], json!([]));
}

async fn rules_for_the_same_ports_are_shown_as_one_and_revoked_singly(aws: Aws) {
    let group = new_group(&aws).await;
    let first = ssh_from("10.1.0.0/16");
    let second = ssh_from("10.2.0.0/16");
    change(&aws, AUTHORIZE, &group, &first).await.unwrap();
    change(&aws, AUTHORIZE, &group, &second).await.unwrap();
    assert_eq!(each(&ranges(&aws, &group).await, "cidrIp"), ["10.1.0.0/16", "10.2.0.0/16"]);
    change(&aws, REVOKE, &group, &first).await.unwrap();
    assert_eq!(each(&ranges(&aws, &group).await, "cidrIp"), ["10.2.0.0/16"]);
    assert_eq!(refused(change(&aws, REVOKE, &group, &first).await), "400 InvalidPermission.NotFound");
}

async fn egress_has_rules_of_its_own(aws: Aws) {
    let group = new_group(&aws).await;
    let everything = [("IpProtocol", "-1"), ("IpRanges.1.CidrIp", "0.0.0.0/0")];
    assert_eq!(refused(change(&aws, "AuthorizeSecurityGroupEgress", &group, &everything).await), DUPLICATE);
    change(&aws, AUTHORIZE, &group, &everything).await.unwrap();
    change(&aws, "RevokeSecurityGroupEgress", &group, &everything).await.unwrap();
    change(&aws, "AuthorizeSecurityGroupEgress", &group, &ssh_from("10.0.0.0/8")).await.unwrap();
    let shown = aws.shown_group(&group).await;
    assert_eq!(each(&shown["ipPermissions"], "ipProtocol"), ["-1"]);
    assert_eq!(each(&shown["ipPermissionsEgress"], "ipProtocol"), ["tcp"]);
}

#[tokio::test]
async fn a_batch_with_one_duplicate_adds_nothing_and_host_bits_hide_no_duplicate() {
    let aws = Aws::simulated().await;
    let group = new_group(&aws).await;
    change(&aws, AUTHORIZE, &group, &ssh_from("10.2.0.9/16")).await.unwrap();
    let batch = ssh(&[("IpRanges.1.CidrIp", "10.1.0.0/16"), ("IpRanges.2.CidrIp", "10.2.0.0/16")]);
    assert_eq!(refused(change(&aws, AUTHORIZE, &group, &batch).await), DUPLICATE);
    assert_eq!(each(&ranges(&aws, &group).await, "cidrIp"), ["10.2.0.0/16"]);
}

#[tokio::test]
async fn a_default_vpc_only_reports_a_rule_that_it_could_not_revoke() {
    let aws = Aws::simulated().await;
    let group = aws.given_group(&aws.given_default_vpc().await, "nodes").await;
    let reply = change(&aws, REVOKE, &group, &ssh_from("10.0.0.0/8")).await.unwrap();
    assert_eq!(each(&reply["unknownIpPermissionSet"], "fromPort"), ["22"]);
}

#[tokio::test]
async fn unsound_rules_and_the_sixty_first_are_refused() {
    let aws = Aws::simulated().await;
    let group = new_group(&aws).await;
    for permission in [
        ssh_from("::/0"),
        vec![("IpProtocol", "tcp"), ("IpRanges.1.CidrIp", "10.0.0.0/8")],
        ssh(&[("IpRanges.1.CidrIp", "10.0.0.0/8"), ("IpRanges.1.Description", "Trowel's")]),
        ssh(&[("IpRanges.1.CidrIp", "10.0.0.0/8"), ("IpRanges.2.CidrIp", "10.0.0.0/8")]),
    ] {
        assert_eq!(refused(change(&aws, AUTHORIZE, &group, &permission).await), "400 InvalidParameterValue");
    }
    for host in 0..60 {
        change(&aws, AUTHORIZE, &group, &ssh_from(&format!("10.0.0.{host}/32"))).await.unwrap();
    }
    let one_more = change(&aws, AUTHORIZE, &group, &ssh_from("10.0.1.0/32")).await;
    assert_eq!(refused(one_more), "400 RulesPerSecurityGroupLimitExceeded");
}

#[tokio::test]
async fn a_group_stays_while_an_interface_or_another_group_uses_it() {
    let aws = Aws::simulated().await;
    let vpc = aws.given_default_vpc().await;
    let group = aws.given_group(&vpc, "nodes").await;
    let other = aws.given_group(&vpc, "other").await;
    let delete = async |id: &str| aws.try_call("ec2", "DeleteSecurityGroup", &[("GroupId", id)]).await;

    let subnet = text(&aws.ec2("DescribeSubnets", &[]).await["subnetSet"][0]["subnetId"]);
    let created = aws.ec2("CreateNetworkInterface", &[("SubnetId", &subnet), ("SecurityGroupId.1", &group)]).await;
    assert_eq!(refused(delete(&group).await), "400 DependencyViolation");
    let interface = text(&created["networkInterface"]["networkInterfaceId"]);
    aws.ec2("DeleteNetworkInterface", &[("NetworkInterfaceId", &interface)]).await;

    change(&aws, AUTHORIZE, &other, &ssh(&[("Groups.1.GroupId", &group)])).await.unwrap();
    assert_eq!(refused(delete(&group).await), "400 DependencyViolation");
    delete(&other).await.unwrap();
    delete(&group).await.unwrap();
}
