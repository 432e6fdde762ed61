//! Whether IAM's policies and the quota for elastic IPs allow what a dry run has planned.

use serde::Deserialize;
use trowel_api::v1::{CloudChange, cloud_change::Action};
use trowel_cloud::{Kind, Result, preflight::created};

use super::{
    context::Context,
    rules::{INBOUND, OUTBOUND},
};
use crate::client::{Address, List, Object, Service};

#[derive(Deserialize)]
struct AccountAttribute {
    #[serde(rename = "attributeName")]
    name: String,
    #[serde(default, rename = "attributeValueSet")]
    values: List<AttributeValue>,
}

#[derive(Deserialize)]
struct AttributeValue {
    #[serde(rename = "attributeValue")]
    value: String,
}

pub async fn check(cx: &Context<'_>) {
    let plan = cx.pass.plan();
    if plan.is_empty() {
        return;
    }
    let resources = |prefix: &dyn Fn(&str, &str) -> String| {
        let own =
            ["role", "instance-profile"].map(|kind| format!("{}:{kind}/{}", prefix("iam", ""), cx.named("nodes")));
        [own.to_vec(), vec![format!("{}:*", prefix("ec2", &cx.session.region.name))]].concat()
    };
    match cx.session.denied(Vec::from_iter(plan.iter().flat_map(actions).copied()), resources).await {
        // The rights that Gardener asks for do not include the simulator.
        Err(error) if error.kind == Kind::Unauthorized => {}
        denied => cx.pass.check_rights(&cx.pass.foresee("the credentials' rights", denied).unwrap_or_default()),
    }
    let needed = created(&plan, Address::KIND);
    if needed > 0
        && let Some((used, limit)) = cx.pass.foresee("the quota for elastic IPs", address_quota(cx).await)
    {
        cx.pass.check_quota("elastic IPs", needed, used, limit);
    }
}

async fn address_quota(cx: &Context<'_>) -> Result<(u64, Option<i64>)> {
    let (addresses, attributes) = futures::try_join!(
        cx.session.describe::<Address>(Address::DESCRIBE, &[]),
        cx.session.list::<AccountAttribute>(Service::Ec2, "DescribeAccountAttributes", Vec::new()),
    )?;
    let limit = attributes.iter().find(|attribute| attribute.name == "vpc-max-elastic-ips");
    let limit = limit.and_then(|attribute| attribute.values.items.first()?.value.parse().ok());
    Ok((addresses.len() as u64, limit))
}

fn actions(change: &CloudChange) -> &'static [&'static str] {
    match (change.kind.as_str(), change.action()) {
        ("VPC", Action::Create) => &["ec2:CreateVpc", "ec2:CreateTags"],
        ("DHCP options", Action::Create) => &["ec2:CreateDhcpOptions"],
        ("DNS settings of VPC", _) => &["ec2:ModifyVpcAttribute", "ec2:AssociateDhcpOptions"],
        ("IPv6 block of VPC", _) => &["ec2:AssociateVpcCidrBlock"],
        ("internet gateway", Action::Create) => &["ec2:CreateInternetGateway", "ec2:AttachInternetGateway"],
        ("egress-only gateway", Action::Create) => &["ec2:CreateEgressOnlyInternetGateway"],
        ("subnet", Action::Create) => &["ec2:CreateSubnet", "ec2:CreateTags"],
        ("settings of subnet", _) => &["ec2:ModifySubnetAttribute"],
        ("elastic IP", Action::Create) => &["ec2:AllocateAddress"],
        ("elastic IP", Action::Delete) => &["ec2:ReleaseAddress"],
        ("NAT gateway", Action::Create) => &["ec2:CreateNatGateway"],
        ("NAT gateway", Action::Delete) => &["ec2:DeleteNatGateway"],
        ("route table", Action::Create) => &["ec2:CreateRouteTable", "ec2:AssociateRouteTable"],
        ("route", Action::Create) => &["ec2:CreateRoute"],
        ("route", _) => &["ec2:ReplaceRoute"],
        ("endpoint", Action::Create) => &["ec2:CreateVpcEndpoint", "ec2:ModifyVpcEndpoint"],
        ("security group", Action::Create) => &["ec2:CreateSecurityGroup"],
        (INBOUND, _) => &["ec2:AuthorizeSecurityGroupIngress", "ec2:RevokeSecurityGroupIngress"],
        (OUTBOUND, _) => &["ec2:AuthorizeSecurityGroupEgress", "ec2:RevokeSecurityGroupEgress"],
        ("reservation of the Service range", _) => &["ec2:CreateSubnetCidrReservation"],
        ("key pair", Action::Create | Action::Update) => &["ec2:ImportKeyPair"],
        ("role", Action::Create) => &["iam:CreateRole"],
        ("role", _) => &["iam:UpdateAssumeRolePolicy"],
        ("policy", _) => &["iam:PutRolePolicy"],
        ("instance profile", _) => &["iam:CreateInstanceProfile"],
        ("role of instance profile", _) => &["iam:AddRoleToInstanceProfile", "iam:PassRole"],
        ("file system", _) => &["elasticfilesystem:CreateFileSystem", "elasticfilesystem:TagResource"],
        ("mount target in", Action::Create) => &["elasticfilesystem:CreateMountTarget"],
        (_, Action::Update) => &["ec2:CreateTags", "ec2:DeleteTags"],
        _ => &[],
    }
}
