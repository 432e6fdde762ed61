//! What the control plane and the nodes may do. Equal, as JSON, to what Kubermatic grants, so that
//! a takeover rewrites no policy.

use serde_json::{Value, json};

use crate::client::Region;

const EC2: &str = "ec2";
const ELB: &str = "elasticloadbalancing";

pub fn trust(region: &Region, account: &str) -> Value {
    let root = format!("arn:{}:iam::{account}:root", region.partition);
    let principals = [json!({"Service": region.ec2_principal()}), json!({"AWS": root})];
    document(principals.map(|principal| json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal})))
}

pub fn control_plane(region: &Region, cluster: &str) -> Value {
    let anywhere = |actions: Vec<String>| json!({"Effect": "Allow", "Action": actions, "Resource": ["*"]});
    let if_tagged = |actions, tags: &str| {
        with_condition(anywhere(actions), json!({"Null": {format!("{tags}/kubernetes.io/cluster/{cluster}"): "false"}}))
    };
    let always = [
        actions(
            EC2,
            "DescribeAvailabilityZones DescribeInstances DescribeRegions DescribeRouteTables DescribeSecurityGroups \
             DescribeSubnets DescribeVolumes CreateSecurityGroup DescribeVolumesModifications \
             ModifyInstanceAttribute ModifyVolume DescribeVpcs",
        ),
        actions(
            ELB,
            "DescribeLoadBalancers DescribeLoadBalancerAttributes DescribeListeners DescribeLoadBalancerPolicies \
             DescribeTargetGroups DescribeTargetHealth",
        ),
    ];
    let on_own_resources = "CreateTags AttachVolume AuthorizeSecurityGroupIngress DeleteRoute DeleteSecurityGroup \
        DeleteVolume DetachVolume RevokeSecurityGroupIngress";
    let new_balancers =
        "CreateLoadBalancer CreateLoadBalancerPolicy CreateLoadBalancerListeners CreateListener CreateTargetGroup";
    let on_own_balancers = "AddTags AttachLoadBalancerToSubnets ApplySecurityGroupsToLoadBalancer ConfigureHealthCheck \
        DeleteLoadBalancer DeleteLoadBalancerListeners DetachLoadBalancerFromSubnets \
        DeregisterInstancesFromLoadBalancer ModifyLoadBalancerAttributes RegisterInstancesWithLoadBalancer \
        SetLoadBalancerPoliciesForBackendServer DeleteListener DeleteTargetGroup DeregisterTargets ModifyListener \
        ModifyTargetGroup RegisterTargets SetLoadBalancerPoliciesOfListener";
    document([
        anywhere(always.concat()),
        if_tagged(actions(EC2, "CreateVolume CreateRoute"), "ec2:RequestTag"),
        if_tagged(actions(EC2, on_own_resources), "ec2:ResourceTag"),
        tag_on_creation(region, &["security-group"], json!("CreateSecurityGroup")),
        if_tagged(actions(ELB, new_balancers), "aws:RequestTag"),
        if_tagged(actions(ELB, on_own_balancers), "aws:ResourceTag"),
    ])
}

/// All but the first statement are for the EBS CSI driver.
pub fn worker(region: &Region, cluster: &str) -> Value {
    const STORAGE: &[&str] = &["volume", "snapshot"];
    let anywhere = |names| json!({"Effect": "Allow", "Action": actions(EC2, names), "Resource": "*"});
    let if_tagged = |name, tags: &str, (key, value): &(String, &str)| {
        with_condition(anywhere(name), json!({"StringLike": {format!("{tags}/{key}"): value}}))
    };
    let by_driver = (format!("ebs.csi.aws.com/{cluster}"), "true");
    let snapshots = [("CSIVolumeSnapshotName".to_owned(), "*"), by_driver.clone()];
    let volumes = [by_driver, ("CSIVolumeName".to_owned(), "*"), (format!("kubernetes.io/cluster/{cluster}"), "owned")];

    let mut statements = vec![
        json!({"Effect": "Allow", "Action": actions(EC2, "DescribeInstances DescribeRegions"), "Resource": ["*"]}),
        anywhere(
            "CreateSnapshot AttachVolume DetachVolume ModifyVolume DescribeAvailabilityZones DescribeInstances \
             DescribeSnapshots DescribeTags DescribeVolumes DescribeVolumesModifications",
        ),
        tag_on_creation(region, STORAGE, json!(["CreateVolume", "CreateSnapshot"])),
        on_kinds(region, "DeleteTags", STORAGE),
    ];
    statements.extend(volumes.iter().map(|tag| if_tagged("CreateVolume", "aws:RequestTag", tag)));
    statements.extend(volumes.iter().map(|tag| if_tagged("DeleteVolume", "ec2:ResourceTag", tag)));
    statements.extend(snapshots.iter().map(|tag| if_tagged("DeleteSnapshot", "ec2:ResourceTag", tag)));
    document(statements)
}

fn document(statements: impl IntoIterator<Item = Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": Value::from_iter(statements)})
}

fn actions(service: &str, names: &str) -> Vec<String> {
    names.split_whitespace().map(|name| format!("{service}:{name}")).collect()
}

fn on_kinds(region: &Region, name: &str, kinds: &[&str]) -> Value {
    let resources = kinds.iter().map(|kind| format!("arn:{}:ec2:*:*:{kind}/*", region.partition));
    json!({"Effect": "Allow", "Action": actions(EC2, name), "Resource": Value::from_iter(resources)})
}

fn tag_on_creation(region: &Region, kinds: &[&str], by: Value) -> Value {
    with_condition(on_kinds(region, "CreateTags", kinds), json!({"StringEquals": {"ec2:CreateAction": by}}))
}

fn with_condition(mut statement: Value, condition: Value) -> Value {
    statement["Condition"] = condition;
    statement
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_arn_is_of_the_regions_partition() {
        let region = Region::new("cn-north-1").unwrap();
        let all = json!([trust(&region, "1"), control_plane(&region, "c"), worker(&region, "c")]).to_string();
        assert_eq!((all.matches("arn:").count(), all.matches("arn:aws-cn:").count()), (6, 6));
    }
}
